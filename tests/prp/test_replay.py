"""`prp replay`: the reducer's rules, the published goldens, and every way in which events may arrive."""

import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterfoil.formats.prp import source
from counterfoil.formats.prp.reducer import Snapshot
from tests.support import prp_fixtures as prp
from tests.support.errors import refused
from tests.support.prp_commands import invoke, saved
from tests.support.requirements import outside_data
from tests.support.screen import Screen

RUN = prp.whole_run(
    ("item.started", {"kind": "assistant_message"}, "said"), ("item.delta", {"text": "Né\n"}, "said")
)
LINES = prp.lines(RUN)


def reduced(*batches):
    snapshot = Snapshot("name", prp.IDENTITY, prp.CAPABILITIES)
    for batch in batches:
        snapshot.feed(batch)
    return snapshot.document()


def summaries(document):
    return [moment["summary"] for moment in document["timeline"]]


@pytest.fixture
def replay(tmp_path):
    return lambda content, *options: invoke("prp", "replay", saved(tmp_path / "run", content), *options)[1]


def test_each_golden_matches_to_the_byte_from_its_fixture_and_from_its_events(replay):
    folder = outside_data("prp/fixtures/replay")
    goldens = sorted(folder.glob("golden/*.snapshot.json"))
    assert len(goldens) >= 9
    for golden in goldens:
        name = golden.name.removesuffix(".snapshot.json")
        fixture, summary = (folder / f"{name}.json").read_bytes(), golden.with_name(f"{name}.summary.json")
        events = json.loads(fixture)["events"]
        assert replay(fixture) == golden.read_bytes()
        assert replay(fixture, "--summary") == replay(events, "--summary") == summary.read_bytes()
        unknown = {"fixtureName": None, "identity": None, "capabilities": None}
        assert json.loads(replay(events)) | {"identity": None} == json.loads(golden.read_bytes()) | unknown


@pytest.mark.parametrize(
    ("name", "pointer"),
    [("", "/protocolVersion"), ("semantic-tool-", "/events/0/payload/semantic_tool/schemaVersion")],
)
def test_the_published_fixtures_of_a_later_version_are_refused(name, pointer):
    with refused("bad_input", f"unsupported_required_version at {pointer}:"):
        invoke("prp", "replay", outside_data(f"prp/fixtures/replay/{name}unsupported-required-version.json"))


def test_the_item_rule():
    document = reduced(
        prp.events(
            ("item.delta", {"text": "lost"}),
            ("item.delta", {"text": "a", "kind": 3}, "one"),
            ("item.delta", {"text": "b", "kind": ""}, "one"),
            ("item.completed", {"text": ""}, "one"),
            ("item.started", {"kind": "command", "text": "ls"}, "two"),
            ("item.failed", {"text": "gone", "message": ""}, "two"),
            ("item.delta", {"text": 5}, "two"),
            ("item.failed", {}, "three"),
        )
    )
    assert [tuple(item.values()) for item in document["items"]] == [
        ("one", "", "completed", "ab"),
        ("two", "command", "running", "gone"),
        ("three", "diagnostic", "failed", ""),
    ]
    expected = ["lost", "a", "b", "Completed item", "Started command", "", "Item updated", "Item failed"]
    assert summaries(document) == expected
    assert ["itemId" in moment for moment in document["timeline"][:2]] == [False, True]


def test_the_request_rule():
    document = reduced(
        prp.events(
            ("runtime_request.created", {"request": prp.request("a")}),
            ("runtime_request.created", {"request": prp.request("a", prompt="Again?")}),
            ("runtime_request.created", {"request": None, "requestId": "b", "type": "input"}),
            ("runtime_request.created", {"request": [], "requestId": "c"}),
            ("runtime_request.expired", {"requestId": "a"}),
            ("runtime_request.cancelled", {"requestId": "c \ufeff"}),
            ("runtime_request.resolved", {}),
        )
    )
    assert [tuple(request.values()) for request in document["requests"]] == [
        ("a", "runtime", "permission", "expired", "May I?"),
        ("b", "runtime", "input", "pending", ""),
    ]
    assert summaries(document) == [
        *("permission: May I?", "permission: Again?", "input request", "runtime request"),
        *("Expired permission: May I?", "Cancelled runtime request c", "Resolved runtime request"),
    ]


def test_no_transition_is_refused_and_a_terminal_closes_nothing():
    first, last = prp.terminal(), prp.terminal("failed", "failed")
    events = prp.events(
        *("session.closed", "session.resumed", "turn.interrupted", "turn.started"),
        *(("run.terminal", first), ("run.terminal", last)),
        *(("runtime.phase.changed", {"phase": "tidying_up"}), ("runtime.phase.changed", {})),
        ("runner.diagnostic", {"message": "", "code": "out_of_DISK"}),
        *(("harness.diagnostic", {"message": "Hm"}), "harness.diagnostic", "mcp_app.tool_input"),
    )
    document = reduced(events)
    states = [
        document[name] for name in ("runPhase", "sessionState", "turnState", "activeTurnId", "terminal")
    ]
    assert states == ["tidying_up", "running", "running", "turn-1", last]
    assert summaries(document)[4:] == [
        *("Run succeeded", "Run failed", "Phase changed to tidying up", "Phase changed to unknown"),
        *("Out of DISK", "Hm", "harness diagnostic", "mcp_app tool_input"),
    ]
    assert (reduced(events[:5])["runPhase"], reduced(events[:3])["activeTurnId"]) == ("terminal", None)


def test_each_source_has_its_own_cursor_and_a_late_event_closes_no_gap():
    late, other = prp.event(2, "turn.started"), {"sourceKind": "control_plane", "sourceEventId": "theirs"}
    document = reduced(
        [prp.event(1, "session.started"), prp.event(2**53 - 1, "turn.failed"), late, late],
        [prp.event(2, "run.attached", **other), late],
    )
    far, near = document["gaps"]
    assert (far["missingCount"], far["missing"], far["truncated"]) == (2**53 - 3, list(range(2, 258)), True)
    assert list(near.values()) == ["control_plane:runner-1", 1, 2, 1, [1], False]
    assert document["sourceCursors"] == {"runner:runner-1": 2**53 - 1, "control_plane:runner-1": 2}
    assert document["outOfOrderEventIds"] == document["duplicateEventIds"] == ["event-2"]
    assert (document["turnState"], document["integrity"]) == ("failed", "gap_detected")
    assert [reduced([prp.event(seq, "turn.failed")])["gaps"][0]["truncated"] for seq in (257, 258)] == [
        False,
        True,
    ]


def test_only_a_repeat_within_a_batch_is_listed_and_the_list_is_in_utf_16_order():
    events = [prp.event(seq, "turn.started", sourceEventId=name) for seq, name in enumerate("\uff5e😀a", 1)]
    assert reduced(events, events)["duplicateEventIds"] == []
    for document in (reduced(events * 3), reduced(events, events * 2)):
        assert (document["duplicateEventIds"], document["integrity"]) == (["a", "😀", "\uff5e"], "complete")


STEPS = st.one_of(
    st.sampled_from(["session.started", "turn.started", "turn.failed", ("run.terminal", prp.terminal())]),
    st.tuples(
        st.sampled_from(["item.started", "item.delta", "item.completed", "item.failed"]),
        st.fixed_dictionaries({"text": st.sampled_from(["", "a", "b"])}),
        st.sampled_from(["one", "two"]),
    ),
    st.tuples(
        st.sampled_from(["runtime_request.created", "runtime_request.resolved"]),
        st.fixed_dictionaries({"requestId": st.sampled_from("xy")}),
    ),
)


@given(
    st.lists(st.tuples(STEPS, st.sampled_from("ab"), st.sampled_from([1, 1, 1, 3])), max_size=12), st.data()
)
def test_repeats_and_reconnects_at_any_point_leave_the_same_state(steps, data):
    events, cursors = [], {"a": 0, "b": 0}
    for event, (_, name, stride) in zip(prp.events(*(step for step, _, _ in steps)), steps, strict=True):
        cursors[name] += stride
        events.append(event | {"sourceInstanceId": name, "sourceSeq": cursors[name]})
    batches, sent = [], 0
    while sent < len(events):
        acknowledged, sent = data.draw(st.integers(0, sent)), data.draw(st.integers(sent + 1, len(events)))
        batches.append(
            events[acknowledged:sent] + data.draw(st.lists(st.sampled_from(events[:sent]), max_size=2))
        )
    at_once = [event for batch in batches for event in batch]
    assert reduced(*batches) | {"duplicateEventIds": []} == reduced(events)
    repeated = {event["sourceEventId"] for event in at_once if at_once.count(event) > 1}
    assert reduced(at_once) == reduced(events) | {"duplicateEventIds": sorted(repeated)}


RECEIPT = prp.enveloped("command_receipt", commandId="c", controllerSeq=1, status="accepted")
STDOUT = [RECEIPT, *(prp.enveloped(event=event) for event in RUN), prp.enveloped("diagnostic", message="Bye")]
LAYOUTS = {
    "lines": LINES,
    "envelopes": prp.lines(STDOUT),
    "with commands": prp.lines([prp.command(1, "run.prepare"), *RUN]),
    "array": json.dumps(RUN),
    "indented array": json.dumps(STDOUT, indent=1),
    "array of lines": "[\n" + ",\n".join(LINES.splitlines()) + "\n]",
    "gzip": gzip.compress(LINES.encode()),
    "windows": "\ufeff\r\n" + LINES.replace("\n", "\r\n \r\n"),
    "no last newline": LINES.strip(),
    "torn last line": LINES + LINES[:70],
    "whole numbers as fractions": LINES.replace('"sourceSeq": 3', '"sourceSeq": 3.0'),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_stream_in_any_layout_gives_its_fixtures_snapshot(replay, layout):
    assert replay(LAYOUTS[layout]) == replay(prp.fixture(RUN)).replace(b'"tidy-up"', b"null")


def test_a_stream_that_does_not_say_whose_it_is_gets_no_made_up_identity(replay):
    document = json.loads(
        replay(prp.events(("harness.ready", {"identity": prp.IDENTITY | {"runId": "other"}})))
    )
    assert document["identity"] == {"runId": "run-7", "normalizedSessionId": "session-7"}
    assert (document["fixtureName"], document["capabilities"], document["terminal"]) == (None, None, None)


def test_a_long_snapshot_is_written_as_javascript_would(replay):
    halves = [("item.delta", {"text": half}, "said") for half in "\ud83d\ude00"]
    run = prp.whole_run(*halves, *["sandbox.metric"] * 6000, verdict=prp.terminal(share=2.0, empty={}))
    written = replay(run)
    assert (
        written
        == json.dumps(json.loads(written), indent=2, ensure_ascii=False).encode(errors="backslashreplace")
        + b"\n"
    )
    assert all(text.encode() in written for text in ('"text": "😀"', '"summary": "\\ud83d"', '"share": 2,'))
    assert json.loads(written) == reduced(run) | {"fixtureName": None}
    assert replay(prp.fixture(run)).replace(b'"tidy-up"', b"null") == written


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (LINES.encode("utf-16"), "UTF-16"),
        (gzip.compress(LINES.encode(), mtime=0)[:-30], "damaged gzip"),
        (json.dumps(prp.fixture(), indent=1)[:900], "invalid_json: Unterminated string starting at: line "),
        (json.dumps(prp.fixture()) + "\n{}", "invalid_json: Extra data"),
        (prp.fixture(name=""), "schema_validation at /name"),
        (prp.fixture(RUN[:-1]), "binding_mismatch at /events"),
        ("{oops\n" + LINES, "line 1: invalid_json"),
        (
            LINES + "[" * 5000 + "]" * 5000 + "\n",
            "line 9: invalid_json: the line is not JSON (it is nested too deeply)",
        ),
        (LINES.replace('"priority": 1', '"priority": NaN'), "line 1: invalid_json"),
        (LINES.encode().replace(b"turn-1", b"\xff"), "is not UTF-8"),
        ([*RUN, None], "line 9: schema_validation: expected object, got null"),
        ([*RUN, prp.event(9, "turn.lost")], "line 9: schema_validation at /eventType"),
        ([*RUN, prp.event(9, "run.terminal")], "line 9: schema_validation at /payload/schema"),
        ([*RUN, prp.event(9, "turn.failed", runId="other")], "line 9: binding_mismatch at /runId"),
        (
            [*RUN, prp.event(9, "turn.failed", normalizedSessionId="x")],
            "binding_mismatch at /normalizedSessionId",
        ),
        ([prp.enveloped(event=RUN[0] | {"schemaVersion": 2})], "_version at /message/event/schemaVersion"),
        (json.dumps([RUN[0], RUN[1] | {"priority": 9}]), "schema_validation at /1/priority"),
        ([RECEIPT], "holds no whole PRP event"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 70 else "",
)
def test_a_refusal_names_the_file_the_place_and_the_code(replay, tmp_path, content, message):
    with refused("bad_input", str(tmp_path / "run"), message):
        replay(content)


def test_a_document_or_a_line_past_its_limit_is_refused(replay, monkeypatch):
    monkeypatch.setattr(source, "DOCUMENT_BYTES_MAX", 2**20)
    monkeypatch.setattr(source, "LINE_BYTES_MAX", 2**20)
    large = prp.event(9, "sandbox.metric", {"text": "a" * 3 * 2**20})
    for content in (prp.fixture([*RUN, large]), json.dumps(prp.fixture([*RUN, large]))):
        with refused("limit_exceeded", "larger than the 1 MiB"):
            replay(content)
    with refused("bad_input", "line 9: oversized_line"):
        replay([*RUN, large])


def test_the_command_reads_stdin_exits_with_2_on_a_refusal_and_keeps_control_codes_off_a_terminal(shell):
    torn = shell("prp", "replay", "-", "--summary", input=LINES[:-9])
    assert json.loads(torn.stdout)["runTerminalState"] is None
    assert "standard input, line 8, is cut short" in torn.stderr
    refusal = shell("prp", "replay", "-", input=json.dumps(prp.fixture(protocolVersion=2)), code=2)
    assert (refusal.stdout, "unsupported_required_version at /protocolVersion" in refusal.stderr) == (
        "",
        True,
    )
    saved(shell.folder / "run", prp.events(("item.delta", {"text": "\x9b2J"})))
    screen = Screen(shell, "prp", "replay", "run")
    assert screen.wait_for_exit() == 0
    assert b"\\u009b2J" in screen.raw
