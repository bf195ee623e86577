"""`counterfoil import` as a user meets it."""

import gzip
import json
import os
import subprocess
from contextlib import closing

import pytest
from msgspec.structs import replace

from counterfoil.evidence import packed
from counterfoil.evidence.packed import zstd
from counterfoil.formats.logs import log_file
from counterfoil.model.entries import Noted
from counterfoil.records.writing import open_for_writing
from tests.support import prp_fixtures
from tests.support.claude import Claude
from tests.support.replies import Call, Turn
from tests.support.screen import Screen
from tests.support.shell import TOTALS
from tests.support.transcripts import (
    assistant,
    heading,
    result,
    saved_lines,
    stamped,
    summed,
    task,
    transcript,
    turn,
    unique,
    use,
)
from tests.support.workbench import used

LINES = transcript("a", *task("a"))
TEXT = "".join(json.dumps(line) + "\n" for line in LINES)


def test_a_folder_imports_its_logs_names_the_bad_ones_and_passes_over_the_rest(shell, desk):
    for number in range(13):
        desk.save(f"deep/er/{number}.jsonl", transcript(str(number), *task(str(number))))
    others = {"README.md": "# Logs", "a.meta.json": "{}", "empty.jsonl": "", "tsconfig.json": "{ // note\n}"}
    bad = {
        "bad.jsonl": TEXT.replace("\n", "\n<html>\n", 1),
        "cut.json": '{\n "plumbline_version": "0.1.0",\n',
    }
    for name, text in (others | bad).items():
        (desk.folder / name).write_text(text)
    os.mkfifo(desk.folder / "pipe.jsonl")
    for name, target in {"loop": desk.folder, "zero.jsonl": "/dev/zero", "gone": "nowhere"}.items():
        (desk.folder / name).symlink_to(target)

    ran = shell("import", desk.folder, code=2)

    assert "bad.jsonl, line 2: this is not JSON" in ran.stderr and "cut.json, line 3" in ran.stderr
    for said in (
        "Imported 13 new runs: 52 steps.",
        "above: 2 files",
        "Passed over 8 files",
        "counterfoil cost",
    ):
        assert said in ran.stdout
    named = [desk.folder / name for name in ("README.md", "pipe.jsonl", "empty.jsonl", "absent")]
    again = shell.json("import", *named, desk.folder / "deep", code=2)
    assert (len(again["runs"]), again["new"]) == (13, [])
    assert sorted(each["path"] for each in again["skipped"]) == sorted(map(str, named))


def test_an_imported_run_is_masked_marked_and_exports_but_cannot_resume(shell, desk):
    shell.environment["DESK_TOKEN"] = "plain-looking-value"
    lines = transcript(
        "a", assistant("r", use("c", command="env")), result("c", "plain-looking-value ghp_" + "a" * 36)
    )
    [run] = json.loads(
        shell("import", "-", "--json", input="".join(json.dumps(line) + "\n" for line in lines)).stdout
    )["runs"]
    stored = shell.stored_bytes()
    assert b"[masked:DESK_TOKEN] [masked:github-token]" in stored and b"plain-looking" not in stored
    shown = shell.show(run)
    assert (shown["imported"], shown["status"]) == ("claude-code", "unknown")
    assert "was imported" in shell("resume", run, code=None).stderr
    shell("export", run, "-o", "run.cf")
    assert shell.json("verify", "run.cf")["intact"]
    assert (
        "standard input, line 2" in shell("import", "-", input=TEXT.replace("\n", "\n?\n", 1), code=2).stderr
    )
    assert list((shell.folder.parent / "tmp").iterdir()) == []


SAVED = {
    "gzip": gzip.compress(TEXT.encode()),
    "zstd": zstd.compress(TEXT.encode()),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "bom": TEXT.replace("\n", "\n\n").encode("utf-8-sig"),
    "pretty": "\n".join(json.dumps(line, indent=2) for line in LINES).encode(),
    "torn": TEXT.encode() + b'{"type": "us',
}


def test_however_a_log_was_saved_it_is_the_same_run(desk):
    [plain] = desk.take(desk.save("plain", LINES)).imported
    for name, data in SAVED.items():
        (desk.folder / name).write_bytes(data)
        [again] = desk.take(desk.folder / name).imported
        assert (again.run, again.is_new, again.is_torn) == (plain.run, False, name == "torn")


def test_behalf_and_prp_files_may_be_packed_with_zstd(shell, desk):
    shell("vectors", ".")
    desk.folder.mkdir()
    fixture = json.dumps(prp_fixtures.fixture(prp_fixtures.whole_run())).encode()
    for name, data in {"behalf": (shell.folder / "tiny.jsonl").read_bytes(), "prp": fixture}.items():
        (desk.folder / name).write_bytes(zstd.compress(data))
    assert [each.is_new for each in desk.take().imported] == [True, True]


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (TEXT.encode() + b'{"a": "%s"}\n{}\n' % (b"x" * 2**17), "line 5 is longer than"),
        (zstd.compress(TEXT.encode() + (b" " * 999 + b"\n") * 2000), "unpacks to more than"),
        (TEXT.encode() + b"[" * 5000 + b"]" * 5000 + b"\n{}\n", "nested too deeply"),
        (SAVED["gzip"][:-30], "damaged"),
    ],
    ids=["line", "unpacked", "depth", "archive"],
)
def test_past_a_limit_a_log_is_refused(desk, monkeypatch, data, said):
    monkeypatch.setattr(log_file, "RECORD_BYTES_MAX", 2**17)
    monkeypatch.setattr(packed, "SPARE_BYTES", 2**17)
    desk.save("a.jsonl", []).write_bytes(data)
    outcome = desk.take()
    assert said in outcome.skipped[0].reason and outcome.imported == []


@pytest.mark.parametrize("pack", [bytes, zstd.compress])
def test_a_log_is_refused_by_its_whole_size(desk, monkeypatch, pack):
    monkeypatch.setattr(log_file, "UNPACKED_BYTES_MAX", len(TEXT.encode()) - 1)
    desk.save("a.jsonl", []).write_bytes(pack(TEXT.encode()))
    outcome = desk.take()
    assert "holds more than" in outcome.skipped[0].reason and outcome.imported == []


def test_with_no_path_it_offers_the_usual_folders(shell):
    assert "Name a file or a folder" in shell("import", code=2).stderr
    shell.environment["CODEX_HOME"] = str(shell.folder / "codex")
    saved_lines(shell.user_home / ".claude/projects/desk/a.jsonl", LINES)
    saved_lines(shell.folder / "codex/sessions/2026/a.jsonl", stamped([heading(1), *turn(2, "Go.")]))
    command = f"counterfoil import {shell.user_home}/.claude/projects {shell.folder}/codex/sessions"
    assert command in shell("import", code=2).stderr
    assert not shell.home.exists()
    with closing(Screen(shell, "import")) as screen:
        screen.wait_for("Import them?")
        screen.process.sendline("")
        assert screen.wait_for_exit() == 0 and screen.text.count(" is run ") == 2
    shell.environment["CLAUDE_CONFIG_DIR"] = str(shell.folder)
    assert len(shell.json("import", "--yes")["runs"]) == 1


def test_a_supervised_session_is_counted_once_and_what_it_did_later_is_imported(shell, proxy, model):
    claude = Claude(shell, proxy)
    model.script = lambda request: (
        Turn("Done.")
        if "tool_result" in json.dumps(request.body["messages"][-2:])
        else Turn("Looking.", [Call("Bash", {"command": "echo hi"})])
    )
    claude()
    live, logs = shell.show(), shell.user_home / ".claude/projects"
    assert f"already in run {live['id'][:8]}" in shell("import", logs).stdout
    [original] = logs.glob("*/*.jsonl")
    for more in (["--fork-session"], []):
        command = [claude.program, "-p", "go on", "--resume", original.stem, *more]
        subprocess.run(command, env=shell.environment, cwd=shell.folder, stdin=subprocess.DEVNULL, check=True)

    runs = shell.json("import", logs)["new"]

    assert summed(shell) == tuple(model.truth[name] for name in TOTALS)
    for run in map(shell.show, runs):
        assert [step["kind"] for step in run["steps"]] == ["prompt", "llm", "tool_call", "llm"]
    assert len(runs) == 2


def test_a_fork_of_a_supervised_session_is_known_without_the_sessions_own_log(desk, bench):
    lease = bench.start()
    bench.gate.note(lease, "hook", Noted("session_started", {"session": unique("original")}), None)
    bench.gate.admit(lease, bench.tool(call_id=unique("a 0")))
    for reply in ("a 0", "a done"):
        outcome = replace(used(10, 5), facts={"reply": unique(reply)})
        bench.gate.settle(lease.run, bench.gate.admit(lease, bench.model_call()).step, outcome)
    bench.attempts.end(lease, 0)
    [fork] = desk.take(desk.save("fork", transcript("fork", *task("a")[1:], *task("b")))).imported
    assert (fork.steps, fork.held_by) == (4, (lease.run,))


def test_what_a_session_did_after_its_supervisor_died_is_imported(desk, bench):
    lease = bench.start()
    bench.gate.note(lease, "hook", Noted("session_started", {"session": unique("a")}), None)
    bench.gate.admit(lease, bench.tool(call_id=unique("a 0")))
    bench.leases.release(lease.run, lease.attempt)
    # The death is found only now, long after the log's times.
    with open_for_writing(desk.home) as opened:
        opened.attempts.recover(lease.run)
    [later] = desk.take(desk.save("a", transcript("a", *task("later")))).imported
    assert later.steps == 4
