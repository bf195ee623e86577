import json
from contextlib import closing
from pathlib import Path

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterfoil.capture.terms import Terms, own_policy
from counterfoil.gate import budget
from counterfoil.gate.conditions import Wanted
from counterfoil.gate.requests import (
    Admitted,
    CountFirst,
    Decision,
    Lease,
    Metering,
    Outcome,
    Pending,
    Refused,
    StartRun,
    StepRequest,
    Wait,
)
from counterfoil.journal.sqlite import SqliteStore
from counterfoil.model.entries import (
    AttemptStarted,
    ModelIntent,
    Noted,
    PlanStated,
    RunLimits,
    RunStarted,
    StopReason,
)
from counterfoil.model.errors import BadInput
from counterfoil.model.pricing import CacheWrites, InputBound, Price, Rates, Usage
from counterfoil.settings import Layers, Settings
from tests.support.workbench import PRICE, Workbench, done, used


def test_requests_and_decisions_survive_json(bench):
    for request in (bench.tool(arguments=b"\xff"), bench.model_call()):
        assert msgspec.json.decode(msgspec.json.encode(request), type=StepRequest) == request
    for decision in (Admitted(1, 2), Refused(None, "code", "message"), Wait(), CountFirst()):
        assert msgspec.json.decode(msgspec.json.encode(decision), type=Decision) == decision


def test_a_request_sent_twice_is_decided_once(bench):
    lease = bench.start(budget=5_000_000)
    request, too_dear = bench.model_call(), bench.model_call(tokens=10**6)
    assert bench.gate.admit(lease, request) == bench.gate.admit(lease, request) == Admitted(0, 490)
    assert bench.gate.admit(lease, too_dear).step == bench.gate.admit(lease, too_dear).step == 1
    bench.gate.settle(lease.run, 0, used(1, 1))
    bench.gate.settle(lease.run, 0, used(9, 9))
    assert bench.load(lease).totals.spent == 11_000


def test_only_admission_is_fenced_and_a_late_outcome_replaces_the_doubt(bench):
    lease = bench.start(budget=10**9)
    step = bench.gate.admit(lease, bench.model_call()).step
    assert bench.attempts.end(lease, 0).totals.spent == 10_100_000
    assert bench.gate.admit(lease, bench.tool()).code == "lease_lost"
    bench.gate.settle(lease.run, step, used(10, 10))
    run = bench.load(lease)
    assert (run.steps[0].status, run.steps[0].late, len(run.steps)) == ("ok", True, 1)
    assert (run.totals.spent, run.totals.model_calls, run.totals.estimated_calls) == (110_000, 1, 0)


def test_a_dead_attempt_reads_as_recovery_will_record_it(bench):
    lease = bench.start(budget=10**9)
    bench.gate.admit(lease, bench.tool())
    bench.gate.admit(lease, bench.model_call())
    bench.attempts.recover(lease.run)
    assert bench.load(lease).status == "running"

    bench.leases.release(lease.run, lease.attempt)
    presumed = bench.load(lease)
    bench.attempts.recover(lease.run)
    recorded = bench.load(lease)
    assert recorded.count == presumed.count + 3
    assert (presumed.status, [step.status for step in presumed.steps]) == ("interrupted", ["in_doubt"] * 2)
    assert (recorded.end, recorded.totals) == (presumed.end, presumed.totals)


def test_a_stop_refuses_tools_unless_it_is_the_budgets(bench):
    lease = bench.start(budget=1, interactive=True)
    assert bench.gate.admit(lease, bench.model_call()).code == "budget_hard_stop"
    assert isinstance(bench.gate.admit(lease, bench.tool()), Admitted)
    bench.attempts.stop(lease, StopReason("time", "timeout", True))
    assert bench.gate.admit(lease, bench.tool()).code == "timeout"


def test_a_budget_stop_holds_for_cheaper_calls_until_it_is_raised(bench):
    lease = bench.start(budget=10**8)
    assert isinstance(bench.gate.admit(lease, bench.model_call(tokens=10**6)), Refused)
    assert isinstance(bench.gate.admit(lease, bench.model_call()), Refused)
    with pytest.raises(BadInput, match="already"):
        bench.interventions.raise_budget(lease.run, 10**8, "me")
    bench.interventions.raise_budget(lease.run, 10**9, "me")
    assert isinstance(bench.gate.admit(lease, bench.model_call()), Admitted)


def test_nothing_is_recorded_for_a_call_that_must_wait_or_be_counted(bench):
    lease = bench.start(budget=15_000_000)
    assert bench.gate.admit(lease, bench.model_call(tokens=10**6, can_count=True)) == CountFirst()
    assert bench.gate.admit(lease, bench.model_call(bound=None, can_count=True)) == CountFirst()
    assert bench.gate.admit(lease, bench.model_call()) == Admitted(0)
    assert bench.gate.admit(lease, bench.model_call()) == Wait()
    assert len(bench.load(lease).steps) == 1
    assert bench.gate.admit(lease, bench.model_call(bound=None)).code == "unbounded_input"


def test_a_free_model_needs_no_room(bench):
    lease = bench.start(budget=0)
    assert bench.gate.admit(
        lease, bench.model_call(price=Price((Rates(0, 0, 0, 0, 0),), "user"))
    ) == Admitted(0)


def test_an_assumed_charge_is_capped_by_the_reservation_but_a_reported_one_is_not():
    intent = ModelIntent("test", "billed", PRICE, reserved=500_000)
    assumed = Metering(usage=Usage(input=10, output=1), assumed_output=10**6)
    assert budget.charge(intent, assumed).cost == 500_000
    assert budget.charge(intent, Metering(usage=Usage(input=1000), assumed_output=5)).cost == 1_000_000


TIERED = Price(
    (PRICE.tiers[0], Rates(2 * 10**9, 1, 4 * 10**9, 8 * 10**9, 3 * 10**10, above=500)), "test", web_search=7
)
fractions = st.floats(0, 1)


@given(
    limit=st.integers(0, 10**8),
    calls=st.lists(
        st.tuples(st.integers(1, 1000), st.integers(0, 5000), fractions, fractions, st.booleans()),
        max_size=12,
    ),
)
def test_spend_and_reservations_never_pass_the_budget(tmp_path_factory, limit, calls):
    folder = tmp_path_factory.mktemp("home")
    with closing(SqliteStore(folder / "journal.db")) as store:
        bench = Workbench(store, folder)
        lease, unsettled = bench.start(budget=limit), []
        for tokens, asked, written, answered, settle_one in calls:
            bound = InputBound(tokens, CacheWrites.LONG, web_searches=2)
            decision = bench.gate.admit(lease, bench.model_call(asked=asked, bound=bound, price=TIERED))
            if isinstance(decision, Admitted):
                cached, output = int(tokens * written), int((decision.output_limit or asked) * answered)
                usage = Usage(tokens - cached, 0, cached, cached, output, web_searches=2)
                unsettled.append((decision.step, Outcome(status="ok", metering=Metering(usage=usage))))
            if settle_one and unsettled:
                bench.gate.settle(lease.run, *unsettled.pop(0))
            totals = bench.load(lease).totals
            assert totals.spent + totals.reserved <= limit
        assert bench.attempts.end(lease, 0).totals.spent <= limit


def test_only_a_gated_action_gets_a_receipt(bench):
    lease = bench.start()
    bench.gate.report(lease, bench.tool(), done())
    bench.gate.settle(lease.run, bench.gate.admit(lease, bench.tool()).step, done())
    with bench.store.read() as reader:
        assert [
            entry["step"]
            for entry in (json.loads(sealed.raw) for sealed in reader.entries(lease.run))
            if "receipt" in entry
        ] == [1]


def under_policy(bench, **given):
    policy = own_policy(Layers(Settings(), Settings(), Settings(**given)), Path("/project"))
    request = StartRun(RunStarted("agent"), AttemptStarted(hooks=True))
    return bench.attempts.start(Terms(policy, None, RunLimits()).applied_to(request))


def test_a_lease_that_is_shown_too_early_is_still_held_to_its_policy(bench):
    lease = under_policy(bench, deny=["Bash(ls *)"])
    bench.attempts.end(lease, 1)
    early = Lease(lease.run, 2)
    assert bench.gate.admit(early, bench.tool()).code == "lease_lost"
    bench.attempts.resume(lease.run, StartRun(RunStarted("agent"), AttemptStarted()), Wanted())
    assert bench.gate.admit(early, bench.tool()).code == "policy_denied"


@pytest.mark.parametrize("index", [-1, 1])
def test_nothing_is_recorded_of_a_step_that_the_run_lacks(bench, index):
    lease, gate = bench.start(), bench.gate
    gate.admit(lease, bench.tool())
    before = bench.load(lease).count
    for request in (
        lambda: gate.settle(lease.run, index, done()),
        lambda: gate.refer(lease, index, bench.tool(), 1000),
        lambda: gate.link(lease, "hook", index, 0),
        lambda: gate.note(lease, "hook", Noted("hook_gap"), index),
        lambda: gate.state(lease, "hook", PlanStated("todo"), {}, index),
    ):
        with pytest.raises(BadInput, match=f"has no step {index}"):
            request()
    assert bench.load(lease).count == before


def test_an_approval_holds_only_in_the_folder_that_it_was_shown_with(bench, shell):
    lease = under_policy(bench, ask=["Bash(ls *)"], approval_timeout=10**12)
    shell("approve", bench.gate.admit(lease, bench.tool(folder="/a")).approval)
    assert isinstance(bench.gate.admit(lease, bench.tool(folder="/b")), Pending)
    assert "Folder    /b" in shell("approvals").stdout
    assert isinstance(bench.gate.admit(lease, bench.tool(folder="/a")), Admitted)


def test_a_failure_that_only_a_hook_saw_still_counts_against_a_cap(bench):
    lease = under_policy(bench, caps=["refund:cents<=100"])
    step = bench.gate.admit(lease, bench.tool("refund", b'{"cents":99}')).step
    bench.gate.settle(lease.run, step, Outcome(status="error"))
    assert bench.gate.admit(lease, bench.tool("refund", b'{"cents":99}')).code == "payout_cap"
