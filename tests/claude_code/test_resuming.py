import json

import psutil
import pytest

from tests.support.mcp_client import server_command, set_mode
from tests.support.replies import Call, Turn
from tests.support.shell import outline, wait_until

REFUND = "mcp__desk__refund"


@pytest.fixture
def desk(ledger, shell):
    """Claude Code's arguments for using the desk, whose configuration `wrap` has changed."""
    command, *arguments = server_command(ledger)
    (shell.folder / "mcp.json").write_text(
        json.dumps({"mcpServers": {"desk": {"command": command, "args": arguments}}})
    )
    shell("wrap", "mcp.json")
    return "--mcp-config", "mcp.json", "--strict-mcp-config", "--allowedTools", "mcp__desk"


def last_said(model):
    return json.dumps(model.calls[-1].body["messages"])


def test_a_call_seen_by_the_hook_and_the_proxy_is_one_step(claude, desk, ledger, model, shell):
    model.script = [
        Turn(calls=[Call(REFUND, {"cents": 400}), Call("mcp__desk__lookup", {})]),
        Turn(calls=[Call(REFUND, {"cents": 400})]),
    ]
    claude(*desk)
    run = shell.show()
    calls = [step for step in run["steps"] if step["kind"] == "tool_call"]
    assert [(step["status"], step["origin"], bool(step["effect"])) for step in calls] == [
        ("ok", "hook", effect) for effect in (True, False, True)
    ]
    assert (len(ledger.requests), len(shell.json("runs")), run["totals"]["tool_calls"]) == (2, 1, 3)
    shell("verify")


@pytest.mark.parametrize("victim", ["client", "supervisor"])
def test_killed_in_the_middle_of_an_effect_and_resumed_it_causes_one(
    claude, desk, ledger, model, shell, victim
):
    model.script = [Turn(text="I shall refund now.", calls=[Call(REFUND, {"cents": 400})])]
    set_mode(ledger, "silent")
    supervisor = shell.start(*claude.command(*desk, "--session-id", "5f0c1f0e-3a52-4b7e-9d53-0d6f3f1f7a11"))
    supervisor.stdin.close()
    wait_until(lambda: ledger.requests, "the refund is out")
    (watchdog,) = psutil.Process(supervisor.pid).children()
    (watchdog.children()[0] if victim == "client" else supervisor).kill()
    supervisor.wait()
    set_mode(ledger, None)

    model.script = [
        Turn(calls=[Call(REFUND, {"cents": 400})]),
        Turn(calls=[Call(REFUND, {"cents": 399})]),
        *[Turn(status=402)] * 5,
    ]
    shell("resume", "last", "--correction", "The order is ord_17.", code=1)
    said, run = last_said(model), shell.show()
    doubt = next(step["index"] for step in run["steps"] if step["status"] == "in_doubt" and step["effect"])
    assert [
        phrase
        for phrase in (
            "I shall refund now.",
            f"{REFUND} (step {run['id'][:8]}:{doubt})",
            "ord_17",
            "counterfoil resolve",
        )
        if phrase not in said
    ] == []
    assert said.count("fix the failing test") == 1
    assert outline(run, "tool_call") == [(REFUND, "in_doubt"), (REFUND, "denied"), (REFUND, "denied")]

    shell("resolve", f"last:{doubt}", "--done")
    model.script = [Turn(calls=[Call(REFUND, {"cents": 400})])]
    shell("resume", "last")
    assert "did happen" in last_said(model)
    assert "not sent again" in last_said(model)
    assert (ledger.payloads, shell.show()["status"], len(shell.json("runs"))) == (
        [{"cents": 400}],
        "succeeded",
        1,
    )
    assert len({call.headers["x-claude-code-session-id"] for call in model.calls}) == 1
    shell("verify")


def test_the_clients_word_on_a_failure_does_not_settle_the_proxys_doubt(claude, desk, ledger, model, shell):
    model.script = [Turn(calls=[Call(REFUND, {"mode": "die"})]), Turn(calls=[Call(REFUND, {})])]
    claude(*desk)
    assert (outline(shell.show(), "tool_call")[0], len(ledger.requests)) == ((REFUND, "in_doubt"), 1)


@pytest.mark.parametrize("options", [(), ("--no-hooks",)])
def test_a_budget_stop_goes_on_in_the_same_session(claude, model, shell, options):
    model.script = [Turn(text="Step one.", calls=[Call("Bash", {"command": "echo hi"})], input=100_000)]
    claude(options=("--budget", "0.52", *options), code=124)
    spent = float(shell.show()["totals"]["cost_usd"])
    shell("resume", "last", "--budget", "2.00")
    assert "Step one." in last_said(model)
    assert float(shell.show()["totals"]["cost_usd"]) > spent > 0


def test_an_agent_that_never_heard_from_its_model_starts_again_with_the_correction(claude, model, shell):
    model.script = lambda request: Turn(status=402)
    claude("--append-system-prompt", "Be brief.", code=1)
    model.script = []
    shell("resume", "last", "--correction", "Only the unit tests.")
    sent = json.dumps(model.calls[-1].body)
    assert [
        phrase
        for phrase in ("fix the failing test", "Be brief.", "Only the unit tests.")
        if phrase not in sent
    ] == []
