"""The interactive client, driven through a pseudo-terminal."""

import json
import re
import threading
from contextlib import closing, contextmanager

from tests.support.replies import Call, Turn
from tests.support.screen import Screen
from tests.support.shell import DUMMY_KEY, counted, outline

ESCAPE, SHIFT_TAB = "\x1b", "\x1b[Z"
# Typed keys that arrive together are read as a paste, and a dialog ignores keys as it opens.
HUMAN_PAUSE_S = 0.6


@contextmanager
def session(claude, model, turns, *options):
    shell = claude.shell
    state = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [DUMMY_KEY[-20:]]},
        "projects": {str(shell.folder): {"hasTrustDialogAccepted": True}},
    }
    (shell.user_home / ".claude.json").write_text(json.dumps(state))
    model.script = lambda request: turns.pop(0) if request.body.get("tools") else Turn('{"title": "A test"}')
    arguments = ["--permission-mode", "default", "--allowedTools", "Bash(./slow)"]
    with closing(Screen(shell, "run", *options, "--", claude.program, *arguments)) as screen:
        screen.wait_for("? for shortcuts")
        yield screen


def say(screen, words):
    screen.read_for(HUMAN_PAUSE_S)
    screen.process.send(words)
    screen.wait_for(lambda: re.search(rf"^\u276f.*{re.escape(words)}", screen.text, re.MULTILINE))
    screen.read_for(HUMAN_PAUSE_S)
    screen.process.send("\r")


def test_a_refused_prompt_esc_and_clear(claude, shell, model):
    slow = shell.folder / "slow"
    slow.write_text("#!/bin/sh\ntouch started\nexec sleep 300\n")
    slow.chmod(0o755)
    turns = [
        Turn("May I?", [Call("Bash", {"command": "touch refused"})]),
        Turn("This takes a while.", [Call("Bash", {"command": "./slow"})]),
        Turn("An endless answer that never gets to its point.", hold=threading.Event(), hold_after=3),
        Turn("A fresh start."),
        Turn("<summary>We started afresh.</summary>"),
    ]

    def tool_statuses():
        return [status for _, status in outline(shell.show(), "tool_call")]

    with session(claude, model, turns) as screen:
        say(screen, "make a file")
        screen.wait_for("Do you want to proceed?")
        screen.read_for(HUMAN_PAUSE_S)
        screen.process.send(re.search(r"(\d)\. No", screen.text)[1])
        screen.wait_for(lambda: tool_statuses() == ["denied"])

        say(screen, "run the slow one")
        screen.wait_for((shell.folder / "started").exists)
        screen.process.send(ESCAPE)
        screen.wait_for(lambda: tool_statuses() == ["denied", "interrupted"])

        say(screen, "talk forever")
        screen.wait_for(lambda: any(b"An endless" in call.sent for call in model.calls))
        screen.read_for(HUMAN_PAUSE_S)
        screen.process.send(ESCAPE)
        screen.wait_for(lambda: any(call.client_left for call in model.calls))

        screen.read_for(HUMAN_PAUSE_S)
        screen.process.send("\x15")
        say(screen, "/clear")
        screen.wait_for(lambda: "make a file" not in screen.text)
        screen.process.send(SHIFT_TAB)
        screen.wait_for("accept edits on")
        say(screen, "begin again")
        screen.wait_for("A fresh start.")
        say(screen, "/compact")
        screen.wait_for(lambda: outline(shell.show(), "compaction") == [("manual", "ok")])
        say(screen, "/exit")
        assert screen.wait_for_exit() == 0
        assert "Next: counterfoil show" in screen.text

    run = shell.show()
    assert run["status"] == "succeeded"
    refused, stopped = (step for step in run["steps"] if step["kind"] == "tool_call")
    assert (refused["denied_by"], stopped["code"]) == ("user", "stopped_by_user")
    assert not (shell.folder / "refused").exists()
    [cut] = [step for step in run["steps"] if step["kind"] == "llm" and step["status"] != "ok"]
    assert (cut["status"], cut["code"], cut["estimate"]) == ("interrupted", "client_hung_up", "partial")
    assert len(outline(run, "prompt")) == 4
    assert outline(run, "mode_change") == [("acceptEdits", "ok")]
    sessions = [note["facts"]["session"] for note in run["notes"] if note["code"] == "session_started"]
    assert len(set(sessions)) == 2
    # The cut reply reported only its first output token.
    assert counted(run["totals"]) == dict(model.truth) | {"output_tokens": model.truth["output_tokens"] - 4}
    shell("verify")


def test_a_budget_stop_leaves_the_session_open_to_be_raised(claude, shell, model):
    turns = [Turn("That was dear.", input=12_000, output=100_000), Turn("Back at work.")]
    model.counts_tokens = False
    with session(claude, model, turns, "--budget", "0.50") as screen:
        say(screen, "first")
        screen.wait_for("That was dear.")
        say(screen, "second")
        screen.wait_for("API Error: 402")
        screen.read_for(4)
        stopped = shell.show()
        assert (stopped["status"], stopped["stop_reason"]["code"]) == ("running", "budget_hard_stop")
        assert "budget raise" in " ".join(screen.text.split())

        shell("budget", "raise", "last", "5.00")
        say(screen, "third")
        screen.wait_for("Back at work.")
        say(screen, "/exit")
        assert screen.wait_for_exit() == 0
    run = shell.show()
    assert (run["status"], run["stop_reason"], run["budget_usd"]) == ("succeeded", None, "5.00")
