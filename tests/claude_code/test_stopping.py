"""Budgets, timeouts and kills, against the real Claude Code."""

import signal
import subprocess
from decimal import Decimal

import psutil
import pytest

from tests.support.replies import Call, Turn
from tests.support.shell import finish, is_gone, outline, wait_until

SLEEPER = Call("Bash", {"command": "echo $$ > pid.tmp; mv pid.tmp pid; exec sleep 300"})


def sleeper_pid(shell):
    wait_until((shell.folder / "pid").exists, "the tool has started")
    return int((shell.folder / "pid").read_text())


@pytest.mark.parametrize("counts_tokens", [True, False])
def test_half_a_dollar_is_enough_to_work(claude, shell, model, counts_tokens):
    model.counts_tokens = counts_tokens
    model.script = [
        Turn(calls=[Call("Bash", {"command": "echo hi"})], cache_write=12_000, output=100),
        Turn("Fixed."),
    ]
    assert claude(options=["--budget", "0.50"]).stdout == "Fixed.\n"
    first = next(step for step in shell.show()["steps"] if step["kind"] == "llm")
    assert first["output_asked"] == 128_000
    assert first["output_limit"] == model.calls[0].body["max_tokens"] < 20_000
    assert Decimal(first["reserved_usd"]) <= Decimal("0.50")


def test_a_thinking_budget_stays_below_a_lowered_limit(claude, model):
    assert claude("--model", "claude-sonnet-4-5", options=["--budget", "0.50"]).stdout == "Done.\n"
    sent = model.calls[0].body
    assert 1024 <= sent["thinking"]["budget_tokens"] < sent["max_tokens"] < 32_000


def test_a_spent_budget_stops_the_client_at_once(claude, shell, model):
    model.script = lambda request: Turn(
        calls=[Call("Bash", {"command": "echo again"})], input=2000, output=5000
    )
    result = claude(options=["--budget", "0.50"], code=124)
    run = shell.show()
    assert "API Error: 402 Counterfoil:" in result.stdout
    assert (run["status"], run["disposition"], run["exit_code"]) == ("cancelled", "blocked", 1)
    spent = Decimal(run["totals"]["cost_usd"])
    assert Decimal("0.25") < spent <= Decimal("0.50")
    assert run["stop_reason"] == {
        "kind": "budget",
        "code": "budget_hard_stop",
        "retryable": True,
        "limit_class": "run_cost",
        "account": None,
        "aggregate": {"unit": "usd_micros", "observed": spent * 10**6, "limit": 500_000, "window": "run"},
    }
    assert [status for _, status in outline(run, "llm")] == ["ok"] * len(model.calls) + ["denied"]


def test_a_killed_supervisor_takes_the_agent_and_its_shell_along(claude, shell, model):
    model.script = [Turn(calls=[SLEEPER])]
    supervisor = shell.start(*claude.command("--allowedTools", "Bash"), stdin=subprocess.DEVNULL)
    tool = sleeper_pid(shell)
    family = [process.pid for process in psutil.Process(supervisor.pid).children(recursive=True)]
    supervisor.kill()
    finish(supervisor, -signal.SIGKILL)
    wait_until(lambda: all(map(is_gone, [tool, *family])), "the tree has ended")
    run = shell.show()
    assert (run["status"], outline(run, "tool_call")) == ("interrupted", [("Bash", "in_doubt")])
    assert len(model.calls) == 1
    shell("verify")


def test_an_interrupt_is_no_success_though_the_client_exits_with_zero(claude, shell, model):
    model.script = [Turn(calls=[SLEEPER])]
    supervisor = shell.start(*claude.command("--allowedTools", "Bash"), stdin=subprocess.DEVNULL)
    tool = sleeper_pid(shell)
    supervisor.send_signal(signal.SIGINT)
    finish(supervisor, 124)
    run = shell.show()
    assert (run["status"], run["stop_reason"]["code"]) == ("cancelled", "user_interrupt")
    assert outline(run, "tool_call") == [("Bash", "interrupted")]
    assert is_gone(tool)
