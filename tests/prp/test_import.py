"""A PRP fixture or stream as a run of ours, and back again."""

import gzip
import json

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from counterfoil.capture.resuming import Changes, options_to_resume
from counterfoil.formats.prp import kept_source, source
from counterfoil.formats.prp.kept_source import source_fixture
from counterfoil.formats.prp.validation import check_fixture
from counterfoil.gate.requests import Admitted, Outcome, Refused
from counterfoil.home import Home
from counterfoil.records.recorded import open_recorded
from tests.support import prp_fixtures as prp
from tests.support.errors import refused
from tests.support.prp_commands import invoke, saved
from tests.support.requirements import outside_data
from tests.support.workbench import done, used

SECRET = "sk-ant-" + "q7" * 15
EXECUTION = {
    "schema": "paperclip.tool.execution.v1",
    "executionId": "exec-1",
    "transport": "builtin",
    "operation": "read",
    "target": "notes.txt",
    "status": "running",
    "output": None,
    "outputBytes": 0,
    "outputTruncated": False,
    "outputDigest": None,
}


def usage(delta, total=None, **more):
    """Each is the input tokens, the output tokens and the dollars."""
    fields = ("inputTokens", "outputTokens", "providerCostUsd")
    readings = {"runDelta": delta, "cumulative": total or delta}
    return "usage.reported", {
        name: dict(zip(fields, each, strict=True)) for name, each in readings.items()
    } | more


WORK = prp.whole_run(
    ("item.started", {"kind": "assistant_message"}, "said"),
    *(("item.delta", {"text": text}, "said") for text in ("I will ", "tidy up.")),
    ("item.completed", {}, "said"),
    usage((100, 20, 0.07), model="small-1"),
    ("item.started", {"kind": "command", "text": "rm old.txt"}, "rm"),
    ("item.failed", {"message": "No such file"}, "rm"),
    ("tool.execution.started", EXECUTION),
    ("tool.execution.completed", EXECUTION | {"status": "completed", "output": "Buy milk"}),
    ("semantic_tool.input", prp.receipt("input"), "item-1"),
    ("semantic_tool.result", prp.receipt("result", outcome="denied", code="no_claim"), "item-1"),
    ("item.completed", {"kind": "assistant_message", "text": "Told twice", "derived": True}, "again"),
    ("item.started", {"kind": "file_change", "text": "notes.txt"}, "edit"),
    ("harness.exited", {"exitCode": 3}),
    claim=prp.result("blocked", "Out of money."),
    verdict=prp.terminal("cancelled", "cancelled", "blocked", stopReason=prp.STOP_REASON),
)


class User:
    def __init__(self, shell):
        self.home, self._folder = Home.locate(), shell.folder

    def save(self, content):
        return saved(self._folder / "file", content)

    def json(self, *arguments):
        return json.loads(invoke(*arguments, "--json")[1])

    def imports(self, content):
        (run,) = self.json("import", self.save(content))["runs"]
        return run

    def shows(self, content):
        return self.json("show", self.save(content))

    def source(self, run):
        with open_recorded(self.home, run) as recorded:
            return source_fixture(recorded.run, recorded.content)

    def stored_payloads(self, run):
        with open_recorded(self.home, run) as recorded:
            return b"".join(recorded.content(ref.digest) for _, _, ref in recorded.run.payload_refs())


@pytest.fixture
def user(shell, monkeypatch):
    monkeypatch.setenv("COUNTERFOIL_HOME", str(shell.home))
    monkeypatch.delenv("COUNTERFOIL_KEY_FILE", raising=False)
    return User(shell)


def outline(run):
    return [(step["kind"], step["name"], step["status"]) for step in run["steps"]]


def test_a_fixture_becomes_a_run_that_verifies_and_reads_as_its_file_does(user):
    run = user.json("show", user.imports(prp.fixture(WORK)))
    assert (run["name"], run["status"], run["disposition"], run["exit_code"]) == (
        "run-7",
        "cancelled",
        "blocked",
        3,
    )
    assert {name: run["stop_reason"][name] for name in ("kind", "code", "retryable", "aggregate")} == {
        name: prp.STOP_REASON[name] for name in ("kind", "code", "retryable", "aggregate")
    }
    assert (run["outcome"]["status"], run["outcome"]["summary"]) == ("blocked", "Out of money.")
    assert outline(run) == [
        ("message", "assistant", "ok"),
        ("llm", "small-1", "ok"),
        ("tool_call", "command", "error"),
        ("tool_call", "read", "ok"),
        ("tool_call", "notes.add", "denied"),
        ("tool_call", "file_change", "in_doubt"),
    ]
    totals = [run["totals"][name] for name in ("model_calls", "tool_calls", "input_tokens", "cost_usd")]
    assert totals == [1, 4, 100, "0.07"]
    times = [(each["started_at"][11:19], each["ended_at"][11:19]) for each in (run, run["steps"][0])]
    assert times == [("09:00:01", "09:00:20"), ("09:00:04", "09:00:07")]
    contents = [user.json("show", f"last:{index}")["content"] for index in (0, 2)]
    assert contents == [{"input": "I will tidy up."}, {"input": "rm old.txt", "output": "No such file"}]
    from_file = user.shows(prp.fixture(WORK))
    assert [from_file[name] for name in ("id", "steps", "totals")] == [run["id"], run["steps"], run["totals"]]
    assert user.json("verify")["intact"]
    assert b"not signed, so all of this is asserted" in invoke("show", "last")[1]
    assert user.json("why", "last:2")["verification"] == "asserted"


def test_each_published_fixture_imports_and_is_exported_again_as_it_came(user):
    for golden in sorted(outside_data("prp/fixtures/replay/golden").glob("*.summary.json")):
        fixture = json.loads((golden.parents[1] / golden.name.replace(".summary", "")).read_text())
        run = user.json("show", user.imports(fixture))
        assert run["status"] == json.loads(golden.read_text())["runTerminalState"]
        assert run["outcome"]["summary"] == fixture["result"]["summary"]
        assert json.loads(invoke("export", run["id"], "--format", "prp")[1]) == fixture
    assert len(user.json("runs")) >= 9


def test_importing_again_adds_nothing_however_the_file_is_laid_out(user):
    resent = prp.lines(prp.enveloped(event=dict(reversed(event.items()))) for event in WORK[:5] + WORK[2:])
    layouts = (
        WORK,
        json.dumps(WORK, indent=1),
        gzip.compress(resent.encode()),
        "\ufeff" + resent.replace("\n", "\r\n"),
    )
    assert len({user.imports(layout) for layout in layouts}) == len(user.json("runs")) == 1
    assert user.imports(WORK[:-1]) != user.imports(WORK)


def test_an_imported_run_cannot_be_resumed_cancelled_or_passed_off_as_receipts(user):
    for events in (
        prp.whole_run(claim=prp.result("yielded"), verdict=prp.terminal("failed", "failed")),
        WORK[:9],
    ):
        run = user.imports(events)
        with refused("cannot_resume", "was imported"):
            options_to_resume(user.home, run, Changes())
        with refused("bad_input", "was imported"):
            invoke("cancel", run)
    with refused("bad_input", "no receipts"):
        invoke("export", run, "--format", "behalf")


def test_a_stream_with_no_end_is_unknown_and_says_what_it_lacks(user):
    content = prp.lines([*WORK[:3], *WORK[6:9], WORK[4]]) + prp.lines(WORK[9:10])[:50]
    assert b"without line 8, which is cut short" in invoke("import", user.save(content))[1]
    run = user.json("show", "last")
    assert (run["status"], run["disposition"], run["outcome"]) == ("unknown", None, None)
    assert outline(run)[-1] == ("tool_call", "command", "in_doubt")
    losses = {note["code"]: note["facts"]["events"] for note in run["notes"] if note["facts"]}
    assert losses == {"events_missing": 3, "events_late": 1}
    assert user.source("last") is None
    assert check_fixture(json.loads(invoke("export", "last", "--format", "prp")[1])) == []


def test_what_we_do_not_model_survives_in_chunks(user, monkeypatch):
    monkeypatch.setattr(kept_source, "_CHUNK_BYTES", 2000)
    odd = prp.fixture([WORK[0] | {"later": {"half": "\ud800"}}, *WORK[1:], WORK[3]], later=[1.5])
    assert json.dumps(user.source(user.imports(odd))) == json.dumps(odd)
    assert len(user.json("show", "last")["notes"]) > 3
    around = user.source(user.imports([prp.command(1, "run.prepare"), *WORK]))
    parts = [around[name] for name in ("identity", "capabilities", "commands", "events")]
    assert parts == [prp.IDENTITY, prp.CAPABILITIES, [prp.command(1, "run.prepare")], WORK]
    anonymous = user.source(user.imports(WORK[1:]))
    assert (anonymous["identity"]["companyId"], anonymous["capabilities"]["steer"]) == ("unknown", False)
    assert "no whole identity" in anonymous["description"]


def test_a_secret_is_masked_even_in_pieces_and_erasing_a_step_takes_the_source_too(user):
    pieces = [
        ("item.delta", {"text": text}, "said") for text in ("It is " + SECRET[:9], SECRET[9:20], SECRET[20:])
    ]
    events = prp.whole_run(*pieces, ("item.started", {"kind": f"tool {SECRET}", "text": SECRET}, "used"))
    run = user.imports(prp.fixture([*events, events[4]], description=SECRET))
    assert b"q7q7" not in user.stored_payloads(run) + invoke("export", run, "--no-content")[1]
    assert user.json("show", f"{run}:0")["content"] == {"input": "It is [masked:api-key]"}
    assert user.source(run)["description"] == "[masked:api-key]"
    invoke("erase", f"{run}:0", "--reason", "asked", "--yes")
    assert b"It is" not in user.stored_payloads(run)
    assert user.source(run) is None


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (prp.fixture(protocolVersion=2), "unsupported_required_version at /protocolVersion"),
        ([*WORK, prp.event(21, "turn.lost")], "line 21: schema_validation at /eventType"),
        (json.dumps(prp.fixture(), indent=1)[:-40], "invalid_json"),
        (prp.lines(WORK).encode("utf-16"), "UTF-16"),
        ('{"name": "Ada"}\n', "is in no format that can be imported"),
    ],
    ids=["version", "event", "torn", "UTF-16", "other"],
)
def test_a_file_that_is_refused_leaves_nothing(user, content, reason):
    code, printed = invoke("import", user.save(content), "--json")
    assert (code, user.json("runs")) == (2, [])
    assert reason in json.loads(printed)["skipped"][0]["reason"]


def test_a_stream_too_large_to_hold_is_refused(user, monkeypatch):
    monkeypatch.setattr(source, "DOCUMENT_BYTES_MAX", 2**12)
    with refused("limit_exceeded", "that can be imported"):
        user.shows(WORK)


@pytest.mark.parametrize(
    ("reports", "expected"),
    [
        ([usage((10, 1, 0.1)), usage((20, 2, 0.2), (30, 3, 0.3))], (2, 30, "0.30")),
        # Here `runDelta` is the run's total so far, in a session that an earlier run has used.
        ([usage((10, 1, 0.1), (510, 51, 5.1)), usage((30, 3, 0.3), (530, 53, 5.3))], (2, 30, "0.30")),
        ([usage((10, 1, 0.1)), usage((10, 1, 0.1))], (1, 10, "0.10")),
        ([usage((10, 1, 0.1)), usage((4, 1, 0.1))], (2, 14, "0.20")),
        ([usage((0, 0, 0), (10, 1, 0.1), runDeltaAvailable=False)], (1, 10, "0.10")),
        ([usage((10, 1, 0))], (1, 10, None)),
        ([usage((-5, 1, 1e300)), ("usage.reported", {"runDelta": []})], (1, 0, None)),
    ],
)
def test_each_token_counts_once_and_a_missing_price_is_never_zero(user, reports, expected):
    totals = user.shows(prp.whole_run(*reports))["totals"]
    assert (totals["model_calls"], totals["input_tokens"], totals["cost_usd"]) == expected


def test_one_call_told_of_twice_is_one_step_and_one_id_used_twice_is_two(user):
    run = user.shows(
        prp.whole_run(
            ("item.started", {"kind": "tool"}, "item-1"),
            ("mcp_app.tool_input", prp.receipt("input"), "item-1"),
            ("mcp_app.tool_result", prp.receipt("result"), "item-1"),
            ("item.completed", {"kind": "tool"}, "item-1"),
            ("item.started", {"kind": "command"}, "exec-1"),
            ("tool.execution.completed", EXECUTION | {"status": "cancelled"}),
            *[
                (event_type, {"kind": "reasoning"}, "same")
                for event_type in ("item.started", "item.completed")
            ]
            * 2,
        )
    )
    calls = [("tool_call", "notes.add", "ok"), ("tool_call", "command", "interrupted")]
    assert outline(run) == [*calls, *[("message", "reasoning", "ok")] * 2]


JUNK = st.sampled_from(
    [None, True, -1, 0, 1, 1e300, 10**30, "", "ok", "running", "last", "a b\x1b\ud800", [], {}]
)
STEP_FIELDS = (
    "kind",
    "name",
    "parent",
    "caused_by",
    "subagent",
    "input",
    "output",
    "status",
    "code",
    "denied_by",
)
CHARGES = st.fixed_dictionaries(
    {"cost": JUNK, "estimate": JUNK, "usage": st.fixed_dictionaries({"input": JUNK})}
)
MARKS = st.fixed_dictionaries(
    {"step": st.integers(0, 2) | JUNK, "charge": CHARGES | JUNK, "api": JUNK, "billing": JUNK}
    | dict.fromkeys(STEP_FIELDS, JUNK)
)
AGGREGATES = st.fixed_dictionaries(dict.fromkeys(("unit", "observed", "limit", "window"), JUNK))
STOPS = st.fixed_dictionaries({"kind": JUNK, "code": JUNK, "account": JUNK, "aggregate": AGGREGATES})
RUN_MARKS = st.fixed_dictionaries(
    {"status": st.sampled_from(["succeeded", "failed", "running"]) | JUNK, "stop_reason": STOPS | JUNK}
    | dict.fromkeys(("name", "agent", "disposition", "exit_code"), JUNK)
)
REUSED_FIXTURES = settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])


@REUSED_FIXTURES
@given(
    st.lists(st.tuples(st.sampled_from(["item.completed", "usage.reported"]), MARKS), max_size=3), RUN_MARKS
)
def test_what_a_file_says_in_our_name_is_not_trusted(user, steps, run_mark):
    events = prp.whole_run(
        *((event_type, {"counterfoil": mark}) for event_type, mark in steps),
        verdict=prp.terminal("failed", "failed"),
    )
    run_id = user.imports(prp.fixture(events, counterfoil=run_mark))
    run = user.json("show", run_id)
    assert (run["status"], run["name"] in ("run-7", "ok", "running")) == ("failed", True)
    assert 0 <= run["totals"]["input_tokens"] <= 3
    assert all(step["status"] != "running" for step in run["steps"])
    assert b"\x1b" not in invoke("show", run_id)[1]


def final_state(recorded):
    run = recorded.run
    steps = [
        (
            step.opened.kind,
            step.opened.name,
            step.parent,
            step.caused_by,
            step.opened.subagent,
            step.status,
            step.code,
        )
        for step in run.steps
    ]
    charges = [step.charge and msgspec.structs.replace(step.charge, price=None) for step in run.steps]
    return (
        run.name,
        run.agent,
        recorded.status,
        run.stop_reason,
        run.end.disposition,
        run.end.exit_code,
        run.totals,
        steps,
        charges,
    )


OUTCOMES = [done(), Outcome(status="error", code="raised"), Outcome(status="denied", denied_by="user"), None]
ACTIONS = st.one_of(
    st.tuples(st.just("tool"), st.sampled_from(OUTCOMES)),
    st.tuples(
        st.sampled_from(["billed", "subscription"]), st.sampled_from([used(50, 20), used(9, 900), None])
    ),
    st.tuples(st.just("billed"), st.just(Outcome(status="error", code="http_500"))),
)


@REUSED_FIXTURES
@given(
    st.lists(ACTIONS, max_size=6),
    st.sampled_from([None, 2 * 10**7]),
    st.sampled_from(["exits 0", "exits 3", "is interrupted", "is cancelled", "dies"]),
    st.booleans(),
)
def test_export_then_import_keeps_the_final_state(user, bench, actions, budget, ending, settles_last):
    lease, opened = bench.start(budget=budget, name="weekly report"), []
    for what, outcome in actions:
        links = {"caused_by": opened[-1][0], "subagent": "helper"} if opened else {}
        decision = bench.gate.admit(
            lease, bench.tool(**links) if what == "tool" else bench.model_call(billing=what)
        )
        if isinstance(decision, Admitted | Refused) and decision.step is not None:
            opened.append((decision.step, outcome if isinstance(decision, Admitted) else None))
            if opened[-1][1] and not settles_last:
                bench.gate.settle(lease.run, *opened[-1])
    for step, outcome in reversed(opened if settles_last else []):
        if outcome:
            bench.gate.settle(lease.run, step, outcome)
    if ending == "is cancelled":
        bench.interventions.cancel(lease.run, "owner", None)
    if ending == "dies":
        bench.leases.release(lease.run, lease.attempt)
    else:
        bench.attempts.end(
            lease, 0 if ending == "exits 0" else 3, interrupted_by_user=ending == "is interrupted"
        )

    copy = user.imports(invoke("export", lease.run, "--format", "prp")[1])

    with open_recorded(user.home, lease.run) as original, open_recorded(user.home, copy) as imported:
        assert final_state(imported) == final_state(original)
