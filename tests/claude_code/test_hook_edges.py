"""Hook traffic that the real client seldom sends, posted by a stand-in that only waits."""

import json
import select
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from counterfoil.capture.drivers.claude_code import settings
from counterfoil.capture.drivers.claude_code.arguments import read_arguments
from counterfoil.capture.drivers.driver import Invocation
from counterfoil.capture.drivers.selection import select_driver
from counterfoil.model.errors import CannotSupervise
from tests.support.budgeted import require_budget_holds
from tests.support.client import call, fetch, send
from tests.support.replies import Call, Turn
from tests.support.shell import LiveRun, finish, outline

STAND_IN = """
import json, os, subprocess, sys
settings = json.load(open(sys.argv[2]))
subprocess.run(settings["hooks"]["SessionStart"][0]["hooks"][0]["command"], shell=True)
print(json.dumps({"settings": settings, "environment": dict(os.environ)}), flush=True)
sys.stdin.read()
"""


class Session(LiveRun):
    def __init__(self, process):
        started = json.loads(process.stdout.readline())
        super().__init__(process, started["environment"])
        self.settings = started["settings"]
        self.hook = self.settings["hooks"]["PreToolUse"][0]["hooks"][0]

    def post(self, event, call_id="t1", **fields):
        body = {"hook_event_name": event, "session_id": "s", "tool_use_id": call_id, "tool_name": "Bash"}
        return fetch(
            self.hook["url"], body | {"tool_input": {"command": "ls"}} | fields, headers=self.hook["headers"]
        )


@contextmanager
def session(shell, *options, code=0):
    program = shell.folder / "claude"
    program.write_text(f"#!{sys.executable}\n{STAND_IN}")
    program.chmod(0o755)
    live = Session(shell.start("run", *options, "--", program, "-p", "hi"))
    yield live
    live.stderr = finish(live.process, code).stderr


def gaps(run):
    return [note["step"] for note in run["notes"] if note["code"] == "hook_gap"]


def test_a_tool_call_is_gated_over_http_and_never_granted(shell):
    with session(shell) as live:
        assert (live.post("PreToolUse").status, live.post("PermissionRequest").body) == (200, b"")
        assert fetch(live.hook["url"], {"hook_event_name": "PreToolUse"}).status == 403
    kinds = {event: groups[0]["hooks"][0]["type"] for event, groups in live.settings["hooks"].items()}
    assert [event for event, kind in kinds.items() if kind != "http"] == ["SessionStart"]
    assert live.hook["onFailure"] == "block"
    assert set(live.settings) == {"env", "hooks", "disableAllHooks"}
    assert outline(shell.show(), "tool_call") == [("Bash", "in_doubt")]


def test_a_call_that_no_hook_saw_is_recorded_as_a_gap(shell, model):
    model.script = [Turn(calls=[Call("Bash", {"command": "unseen"}, "t0")])]
    with session(shell) as live:
        call(live)
        call(
            live,
            messages=[
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t0", "content": "x"}]}
            ],
        )
        live.post("PostToolUse", "t1", tool_response="ran")
        live.post("PreToolUse", "t2")
        listed = [
            {"tool_use_id": call_id, "tool_name": "Bash", "tool_response": "ran"}
            for call_id in ("t1", "t2", "t3")
        ]
        live.post("PostToolBatch", tool_calls=listed)
    run = shell.show()
    calls = [step for step in run["steps"] if step["kind"] == "tool_call"]
    assert [(step["status"], step["gated"]) for step in calls] == [
        ("ok", False),
        ("ok", False),
        ("in_doubt", True),
        ("in_doubt", False),
    ]
    assert gaps(run) == [step["index"] for step in calls]
    assert "a hook did not see this call" in shell("show", "last").stdout


def test_awkward_and_huge_results_are_stored_whole(shell):
    awkward = "lone \udcb2, NUL \x00, escape \x1b[2J, binary " + bytes(range(256)).decode("latin-1")
    huge = "0123456789 é\n" * 4_000_000
    with session(shell) as live:
        for call_id, result in (("t1", awkward), ("t2", huge)):
            live.post("PreToolUse", call_id)
            assert live.post("PostToolUse", call_id, tool_response=result).status == 200
    shell("export", "last", "-o", "run.cf")
    shell("verify", "run.cf")
    assert shell.json("show", "run.cf:0")["content"]["output"] == awkward
    assert shell.json("show", "last:1")["content"]["output"] == huge


def test_a_client_whose_hooks_fail_open_is_stopped(shell, model):
    with session(shell, code=125) as live:
        call(live, headers={"user-agent": "claude-cli/2.1.278 (external)"}, tools=[{"name": "Bash"}])
    assert "Upgrade it to 2.1.295" in live.stderr
    assert model.calls == []


def invocation(folder, *argv, **fields):
    return Invocation(
        argv or ["claude"], {"HOME": str(folder)} | fields.pop("environment", {}), folder, **fields
    )


@pytest.mark.parametrize(
    "policy", [{"allowManagedHooksOnly": True}, {"env": {"ANTHROPIC_BASE_URL": "http://localhost:1"}}]
)
def test_managed_settings_that_outrank_ours_are_refused(tmp_path, monkeypatch, policy):
    monkeypatch.setattr(settings, "MANAGED_FOLDER", tmp_path)
    (tmp_path / "managed-settings.json").write_text(json.dumps(policy))
    with pytest.raises(CannotSupervise, match=r"managed-settings\.json"):
        require_budget_holds(select_driver(invocation(tmp_path), None))


def test_the_vendors_own_address_keeps_its_features_and_names_what_is_lost(tmp_path):
    direct = select_driver(invocation(tmp_path), None)
    assert "Remote Control" in direct.notices[0]
    assert direct.kept_features == {
        "_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL": "1",
        "ENABLE_TOOL_SEARCH": "true",
    }
    chosen = select_driver(invocation(tmp_path, environment={"ENABLE_TOOL_SEARCH": "auto:5"}), None)
    assert chosen.kept_features["ENABLE_TOOL_SEARCH"] == "auto:5"
    elsewhere = select_driver(
        invocation(tmp_path, environment={"ANTHROPIC_BASE_URL": "http://localhost:1"}), None
    )
    assert (elsewhere.notices, elsewhere.kept_features) == ([], {})


def test_settings_are_read_in_the_clients_order(tmp_path):
    below = tmp_path / "repository/below"
    (below.parent / ".git").mkdir(parents=True)
    for place in (
        ".claude/settings.json",
        "repository/below/.claude/settings.json",
        "repository/.claude/settings.local.json",
    ):
        (tmp_path / place).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / place).write_text(json.dumps({"env": {"WINNER": place}}))

    def winner(*words):
        found = settings.read_settings(read_arguments(["claude", *words]), {"HOME": str(tmp_path)}, below)
        return Path(found.environment({"WINNER": "shell"})["WINNER"]).parts[:2]

    assert winner() == ("repository", ".claude")
    assert winner("--setting-sources", "user,project") == ("repository", "below")
    assert winner("--restricted") == ("shell",)


@pytest.mark.parametrize(
    ("argv", "driver"),
    [
        (["/opt/bin/claude", "-p"], "claude-code"),
        (["npx", "-y", "@anthropic-ai/claude-code@latest"], "claude-code"),
        (["python", "claude"], "command"),
        (["./claude.py"], "command"),
        (["node"], "command"),
    ],
)
def test_the_driver_follows_the_command(tmp_path, argv, driver):
    assert select_driver(invocation(tmp_path, *argv), None).name == driver


def test_a_prompt_is_not_taken_for_a_flag():
    arguments = read_arguments(["claude", "--append-system-prompt", "--bare", "-cp", "--", "--settings", "x"])
    assert (arguments.flags, arguments.settings) == ({"-c", "-p"}, None)
    assert arguments.rest == ["--append-system-prompt", "--bare", "-cp", "--", "--settings", "x"]


def test_a_result_is_answered_at_once_and_on_record_before_the_next_event_is(shell):
    with session(shell) as live:
        live.post("PreToolUse")
        with shell.journal_locked():
            assert live.post("PostToolUse", tool_response="ran").status == 200
            batch = send(
                live.hook["url"],
                {"hook_event_name": "PostToolBatch", "session_id": "s"},
                headers=live.hook["headers"],
            )
            assert select.select([batch.sock], [], [], 0.1)[0] == []
        with closing(batch):
            assert batch.getresponse().status == 200
        assert outline(shell.show(), "tool_call") == [("Bash", "ok")]
