import json
import subprocess
import sys

import pytest

from tests.claude_code.test_interactive import HUMAN_PAUSE_S, say, session
from tests.claude_code.test_resuming import REFUND, desk, last_said  # noqa: F401
from tests.support.replies import Call, Turn
from tests.support.shell import DUMMY_KEY, finish, outline, waiting


def bash(command):
    return Turn(calls=[Call("Bash", {"command": command})])


def test_it_is_denied_curl_sees_why_and_carries_on(claude, model, shell):
    model.script = [bash("touch before; echo a | env curl --version"), bash("touch after")]
    claude("--allowedTools", "Bash", options=("--deny", "Bash(curl *)"))
    assert "The policy denies this call (rule: deny Bash(curl *))" in last_said(model)
    assert [path.name for path in shell.folder.iterdir()] == ["after"]
    assert outline(shell.show(), "tool_call") == [("Bash", "denied"), ("Bash", "ok")]


def test_it_waits_for_an_approval_and_then_proceeds(claude, model, shell):
    model.script = [bash("touch approved"), bash("touch rejected")]
    supervisor = shell.start(
        *claude.command("--allowedTools", "Bash", options=("--ask", "Bash(touch *)")),
        stdin=subprocess.DEVNULL,
    )
    approval = waiting(shell)["id"]
    assert (shell.show()["status"], list(shell.folder.iterdir())) == ("waiting", [])
    shell("approve", approval)
    shell("reject", waiting(shell)["id"], "--reason", "not that one")
    assert f"counterfoil approve {approval}" in finish(supervisor).stderr
    assert ([path.name for path in shell.folder.iterdir()], "not that one" in last_said(model)) == (
        ["approved"],
        True,
    )
    assert outline(shell.show(), "tool_call") == [("Bash", "ok"), ("Bash", "denied")]


def test_no_answer_is_a_refusal_that_comes_before_the_hooks_timeout(claude, model, shell):
    model.script = [bash('cat "$TMPDIR"/counterfoil-*/settings.json > settings'), bash("touch unanswered")]
    claude("--allowedTools", "Bash", options=("--ask", "Bash(touch *)", "--approval-timeout", "2s"))
    (hook,) = json.loads((shell.folder / "settings").read_text())["hooks"]["PreToolUse"][0]["hooks"]
    assert (hook["timeout"] > 2, hook["onFailure"], (shell.folder / "unanswered").exists()) == (
        True,
        "block",
        False,
    )
    assert "Nobody approved this call in time" in last_said(model)


def test_a_hook_and_the_proxy_need_one_approval_and_count_one_payout(claude, desk, ledger, model, shell):  # noqa: F811
    model.script = [Turn(calls=[Call(REFUND, {"cents": 99})]), Turn(calls=[Call(REFUND, {"cents": 2})])]
    supervisor = shell.start(
        *claude.command(*desk, options=("--ask", "refund*", "--cap", "refund:cents<=100")),
        stdin=subprocess.DEVNULL,
    )
    shell("approve", waiting(shell)["id"])
    finish(supervisor)
    run = shell.show()
    assert (ledger.payloads, run["totals"]["paid_out"]) == ([{"cents": 99}], {"refund:cents": "99"})
    assert [step["code"] for step in run["steps"] if step["kind"] == "tool_call"] == [None, "payout_cap"]


@pytest.mark.parametrize(("options", "status"), [((), "denied"), (("--allow-own-commands",), "ok")])
def test_its_calls_on_counterfoil_itself_are_denied_by_default(claude, model, shell, options, status):
    own = [
        f"{sys.executable} -m counterfoil approvals",
        f"ls {shell.home}/../home",
        'ls "$COUNTERFOIL_HOME"',
        "echo > counterfoil.toml",
    ]
    model.script = [
        *map(bash, own),
        Turn(calls=[Call("Read", {"file_path": str(shell.home / "log.key")})]),
        bash("echo counterfoil approve"),
    ]
    claude("--allowedTools", "Bash", "Read", options=options)
    assert [status for _, status in outline(shell.show(), "tool_call")] == [status] * 5 + ["ok"]


def test_with_the_key_held_its_tools_see_only_a_token(claude, model, shell):
    model.script = [bash("env > seen")]
    claude("--allowedTools", "Bash", options=("--hold-key",))
    seen = (shell.folder / "seen").read_text()
    assert (DUMMY_KEY in seen, "counterfoil-run-" in seen) == (False, True)
    assert {call.headers["x-api-key"] for call in model.calls} == {DUMMY_KEY}
    claude.settings({"env": {"ANTHROPIC_API_KEY": "another-dummy-key"}})
    assert "cannot keep it" in claude(options=("--hold-key",), code=125).stderr


def test_a_rule_that_could_not_hold_is_refused_at_the_start(claude):
    assert "--no-hooks" in claude(options=("--no-hooks", "--deny", "Bash"), code=125).stderr


def test_in_an_interactive_session_its_own_prompt_asks(claude, model, shell):
    (slow := shell.folder / "slow").write_text("#!/bin/sh\ntouch started\n")
    slow.chmod(0o755)
    with session(claude, model, [bash("./slow"), Turn("It ran.")], "--ask", "Bash(slow)") as screen:
        say(screen, "run it")
        screen.wait_for("Do you want to proceed?")
        assert (
            "ask Bash(slow)" in screen.text,
            (shell.folder / "started").exists(),
            shell.json("approvals"),
        ) == (True, False, [])
        screen.read_for(HUMAN_PAUSE_S)
        screen.process.send("1")
        screen.wait_for("It ran.")
        step = next(step for step in shell.show()["steps"] if step["kind"] == "tool_call")
    assert (step["status"], step["approval"]["approved"], step["approval"]["identified_by"]) == (
        "ok",
        True,
        "agent_prompt",
    )
