"""Erased content is gone from every file of the home, and the run still verifies."""

import json
import random
import sqlite3
import subprocess
from contextlib import closing

import pytest

from counterfoil.gate.requests import Outcome
from counterfoil.model.content import Content
from tests.support.client import call
from tests.support.replies import Call, Turn
from tests.support.screen import Screen
from tests.support.workbench import at_most, done, make_grant

ADDRESS = "Zoë.Private@example.test"


def home_bytes(shell):
    # In another process: closing a database's file here would drop this process's locks on it.
    return subprocess.run(
        ["cat", *(path for path in shell.home.iterdir() if path.is_file())], capture_output=True, check=True
    ).stdout


def test_the_bytes_leave_the_file_its_free_pages_and_its_wal(bench, shell):
    chance, lease = random.Random(0), bench.start()
    # They do not compress, so they lie in the file as they are: within a page, and across many.
    secrets = [b"SECRET" + chance.randbytes(size) for size in (40, 3000, 200_000)]
    for secret in secrets:
        for _ in range(30):
            bench.gate.report(lease, bench.tool(arguments=chance.randbytes(200)), done())
        bench.gate.report(lease, bench.tool(), Outcome(status="ok", contents={"output": Content(secret)}))
    bench.attempts.end(lease, 0)
    with bench.store.read() as reader:
        old_secret = reader.run(lease.run).secret
    pieces = [
        old_secret,
        *(
            secret[start : start + 16]
            for secret in secrets
            for start in (0, len(secret) // 2, len(secret) - 16)
        ),
    ]
    before = home_bytes(shell)
    assert all(piece in before for piece in pieces)

    assert (
        len(
            shell.json("erase", "--matching", "secret", "--reason", "a request", "--yes")["runs"][0][
                "payloads"
            ]
        )
        == 3
    )
    after = home_bytes(shell)
    assert [piece for piece in pieces if piece in after] == []
    assert shell.json("verify")["erased_payloads"] == 3


def test_matching_text_is_found_in_every_copy_and_spelling(shell, model):
    model.script = [
        Turn(calls=[Call("mail", {"to": ADDRESS}, "t1")]),
        Turn(f"Sent to {ADDRESS.upper()}."),
        Turn("Unrelated."),
    ]
    with shell.live_run() as live:
        call(live, "chat")
        call(
            live,
            "chat",
            messages=[{"role": "tool", "tool_call_id": "t1", "content": json.dumps({"sent": ADDRESS})}],
        )
        call(live, "chat")
    shell("erase", "--matching", ADDRESS.lower(), "--reason", "request 812", "--yes")
    stored = shell.stored_bytes().lower()
    assert b"private@example" not in stored
    assert b"unrelated" in stored
    [notice] = shell.show()["erasures"]
    assert (notice["reason"], notice["payloads"], bool(notice["by"])) == ("request 812", 5, True)
    for index in range(4):
        shell("show", f"last:{index}")
    assert shell.json("show", "last:1")["content"] == {"input": "[erased]", "output": "[erased]"}
    shell("export", "last", "-o", "run.cf")
    assert shell.json("verify", "run.cf")["erased_payloads"] == 5


def test_without_yes_it_only_previews(bench, shell):
    bench.sample_run()
    preview = shell("erase", "last:1", "--payload", "output", "--reason", "why not")
    assert "output of step 1 (Bash)" in preview.stdout
    assert "What stays" in preview.stdout
    assert "Nothing was erased" in preview.stderr
    assert b"1200.00" in shell.stored_bytes()


def test_at_a_terminal_it_asks(bench, shell):
    bench.sample_run()
    with closing(Screen(shell, "erase", "last:1", "--payload", "output")) as screen:
        screen.wait_for("Erase 1 payload for good?")
        screen.process.sendline("y")
        screen.wait_for("Why:")
        screen.process.sendline("typed in")
        assert screen.wait_for_exit() == 0
    assert shell.json("show", "last:1")["content"] == {"input": {"command": "ls"}, "output": "[erased]"}


def test_text_in_a_signed_field_is_listed_as_staying(bench, shell):
    bench.sample_run("ticket-for-acme")
    assert "will stay, in entries 0" in shell("erase", "--matching", "acme").stdout


def test_a_whole_run_and_a_second_erasure(bench, shell):
    bench.sample_run()
    for _ in range(2):
        shell("erase", "sample", "--reason", "all of it", "--yes")
    assert len(shell.show()["erasures"]) == 1
    assert "[erased]" in shell("show", "last").stdout
    assert shell.json("verify")["payloads"] == 0


def test_content_deleted_with_no_notice_is_still_a_finding(bench, shell):
    bench.sample_run()
    shell("erase", "last:2", "--reason", "one step", "--yes")
    with bench.store.write() as writer:
        writer.execute("DELETE FROM payloads WHERE instr(data, CAST('1200' AS BLOB))")
    assert "class=payload index=5" in shell("verify", code=1).stderr


def test_retention_takes_old_runs_and_leaves_new_and_live_ones(bench, shell):
    old, live = bench.sample_run("old"), bench.start(name="live")
    shell("run", "--name", "new", "--", "true")
    assert [run["run"] for run in shell.json("retention", "90d", "--yes")["runs"]] == [old.run]
    assert shell.json("erase", "live", "--reason", "now", "--yes", code=1)["still_running"] == [live.run]
    assert [bool(shell.show(name)["erasures"]) for name in ("old", "live", "new")] == [True, False, False]


def test_a_reader_that_holds_the_old_bytes_is_reported_and_a_repeat_finishes(bench, shell):
    bench.sample_run()
    with closing(sqlite3.connect(shell.home / "journal.db", isolation_level=None)) as other:
        other.execute("BEGIN")
        other.execute("SELECT * FROM payloads").fetchall()
        assert "may remain" in shell("erase", "last", "--reason", "all", "--yes", code=2).stderr
    shell("erase", "last", "--reason", "all", "--yes")
    assert b"1200.00" not in home_bytes(shell)


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["last", "--yes"],
        ["last:9"],
        ["last", "--payload", "ouput"],
        ["--matching", "a"],
        ["--matching", "acme", "--reason", "ACME asked", "--yes"],
    ],
)
def test_what_is_refused_erases_nothing(bench, shell, arguments):
    bench.sample_run()
    shell("erase", *arguments, code=2)
    assert shell.show()["erasures"] == []


def test_proof_can_be_shared_without_content(bench, shell):
    bench.sample_run()
    shell("export", "last", "--no-content", "-o", "proof.cf")
    path = shell.folder / "proof.cf"
    assert b"1200.00" not in path.read_bytes()
    assert b'"salt"' not in path.read_bytes()
    report = shell.json("verify", "proof.cf")
    assert (report["payloads"], report["withheld_payloads"], report["receipts"]) == (0, 4, 3)
    assert "Bash" in shell("show", "proof.cf").stdout

    full = shell("export", "last").stdout.splitlines(keepends=True)
    stripped = [
        full[0].replace("]}", '],"content_withheld":true}'),
        *(line for line in full[1:] if '"kind":"payload"' not in line),
    ]
    path.write_text("".join(stripped))
    assert "class=head" in shell("verify", "proof.cf", code=1).stderr


@pytest.mark.parametrize("spelt", [rb"A \u0026 b\/\ud83d\ude00", rb"a \\u0026 B\\\/\\ud83d\\ude00"])
def test_text_is_found_however_another_language_escaped_it(bench, shell, spelt):
    lease = bench.start()
    bench.gate.report(lease, bench.tool(arguments=b'"%s"' % spelt), done())
    bench.attempts.end(lease, 0)
    assert len(shell.json("erase", "--matching", "a & b/\U0001f600")["runs"][0]["payloads"]) == 1


def test_a_refusal_that_quotes_an_argument_goes_with_it(bench, shell):
    lease = bench.start(grant=make_grant(limits=(at_most("pay", "n", 1),)))
    bench.gate.admit(lease, bench.tool("pay", b'{"n": 987654321}'))
    bench.attempts.end(lease, 0)
    shell("erase", "last:0", "--payload", "input", "--reason", "private", "--yes")
    assert b"987654321" not in shell.stored_bytes()
