"""What the screens make of claims, of an agent's own reports, and of an entry's id."""

import json

import pytest
from click.testing import CliRunner

from counterfoil.cli.runs import show as show_command
from counterfoil.gate.requests import Outcome, StartRun
from counterfoil.model.entries import AttemptStarted, OutcomeStated, RunStarted, StopReason
from counterfoil.model.errors import BadInput, RunNotFound
from counterfoil.model.references import entry_id
from counterfoil.views import farewell
from tests.support.scene import staging
from tests.support.workbench import done


@pytest.fixture
def show(shell, monkeypatch):
    monkeypatch.setenv("COUNTERFOIL_HOME", str(shell.home))

    def show(reference="last", *, as_json=False):
        arguments = [str(reference), *["--json"] * as_json]
        said = CliRunner().invoke(show_command, arguments, catch_exceptions=False).stdout
        return json.loads(said) if as_json else said

    return show


@pytest.mark.parametrize(
    ("stated", "exit_code", "expected"),
    [
        (None, 0, ["call_in_doubt"]),
        (None, 1, []),
        ("done", 0, ["call_in_doubt"]),
        ("completed", 3, ["call_in_doubt", "agent_failed"]),
        ("blocked", 0, []),
    ],
)
def test_only_a_claim_of_success_can_be_contradicted(bench, show, stated, exit_code, expected):
    lease = bench.start()
    bench.gate.admit(lease, bench.tool())
    if stated:
        bench.gate.state(lease, "agent", OutcomeStated(stated), {})
    run = bench.attempts.end(lease, exit_code)
    assert [each["code"] for each in show(as_json=True)["contradictions"]] == expected
    for screen in (show(), "\n".join(farewell.render(run, None, ()))):
        assert ("claims success, but the call at step 0 is in doubt" in screen) == bool(expected)


def test_a_call_that_was_left_waiting_for_approval_disputes_success(bench, show):
    lease, call = bench.start(), bench.tool(origin="agent")
    bench.gate.refer(lease, bench.gate.report(lease, call), call, 60_000)
    bench.attempts.end(lease, 0)
    assert show(as_json=True)["contradictions"] == [{"code": "approval_pending", "step": 0}]


def test_a_claim_from_an_earlier_attempt_is_not_held_against_a_later_one(bench, show):
    lease = bench.start()
    bench.gate.state(lease, "agent", OutcomeStated("done"), {})
    bench.attempts.end(lease, 1)
    assert "it then exited with code 1" in show()
    again, _ = bench.attempts.resume(lease.run, StartRun(RunStarted("agent"), AttemptStarted()), bool)
    bench.attempts.end(again, 1)
    assert show(as_json=True)["contradictions"] == []


def test_a_run_with_no_criteria_says_that_its_work_was_not_checked(bench, show):
    bench.attempts.end(bench.start(), 0)
    assert "the work was not checked" in show()
    assert show(as_json=True)["checks"] == []


def test_a_controlled_run_is_told_in_its_own_words_and_is_not_offered_a_resume(bench, show):
    lease = bench.attempts.start(StartRun(RunStarted("acp", resume_key="prp:1"), AttemptStarted()))
    said = bench.tool("assistant", b'"All \\u001b[2J done"', kind="message", origin="agent")
    bench.gate.report(lease, said, done())
    asked = bench.tool("input", b'{"prompt":"Which branch?"}', kind="question", origin="agent")
    bench.gate.report(lease, asked, Outcome(status="interrupted", code="unanswered"))
    bench.attempts.stop(lease, StopReason("cancel", "turn_interrupted", True))
    run, screen = bench.attempts.end(lease, 0), show()
    for phrase in ("controller interrupted its turn", r"says  All \x1b[2J", "asks  Which branch?", "nobody"):
        assert phrase in screen
    assert "in the agent's own report" in show("last:0")
    assert "resume" not in "".join(farewell.render(run, None, ()))


def test_every_entry_opens_by_its_id_in_the_home_and_in_a_bundle(shell, bench, show):
    run = bench.load(bench.sample_run())
    shell("export", "last", "-o", "run.cf")
    entries = [show(entry_id(run.id, seq), as_json=True) for seq in range(run.count)]
    for seq, entry in enumerate(entries):
        assert show(f"{shell.folder}/run.cf:e{seq}", as_json=True) == entry
        screen = show(entry["id"])
        assert (entry["hash"] in screen, "Says" in screen, "\x1b" in screen) == (True, True, False)
    assert [each["prev"] for each in entries[1:]] + [run.head] == [each["hash"] for each in entries]
    settled = entries[run.steps[1].receipt_seq]
    assert (settled["step"], settled["body"]) == (1, {"status": "ok"})
    assert settled["content"] == {"output": "refunded 1200.00 \x1b é"}
    assert settled["receipt"] == show("last:1", as_json=True)["receipt"] is not None
    with pytest.raises(RunNotFound, match=f"Its entries are e0 to e{run.count - 1}"):
        show(f"last:e{run.count}")


def test_the_table_of_budgets_fits_80_columns_whatever_the_name(shell):
    name = "acme/" + "frontend-" * 4 + "team"
    table = shell("budget", "set", name, "20", "--per", "day", "--max-tokens", "50000000").stdout.splitlines()
    assert (table[1], table[2].split()[:4]) == (name, ["cost", "today", "(UTC)", "$20.00"])
    assert max(map(len, table)) <= 80


def test_a_name_cannot_pass_for_an_entry(bench):
    with pytest.raises(BadInput, match="an entry"):
        bench.start(name="job:e3")


def test_a_reply_that_the_agent_repeats_is_previewed_once(shell, show):
    with staging(shell.home) as scene:
        scene.start("talk")
        scene.says("First I will look.")
        scene.says("It is fixed.")
        scene.reports("message", "assistant", "It is fixed.")
        scene.end()
    assert [show().count(said) for said in ("First I will look.", "It is fixed.")] == [1, 1]
