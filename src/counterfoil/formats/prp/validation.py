"""Whether a document is valid PRP, version 1. Each check returns its findings, and changes nothing.

A check goes in stages, and stops after the first that finds anything: required versions, shapes, and
for a fixture the bindings between its parts. Each part has at most one finding about its shape.
"""

from collections.abc import Callable, Iterator
from typing import Any

from counterfoil.formats.prp.bindings import RECEIPT, ToolCalls, mismatch, strangers
from counterfoil.formats.prp.findings import (
    SCHEMA_VALIDATION,
    UNSUPPORTED_VERSION,
    Finding,
    fingerprint,
    misfits,
    same_json,
    under,
)
from counterfoil.formats.prp.shapes import envelopes, outcomes
from counterfoil.formats.prp.shapes.activity import ACTIVITY_SHAPES
from counterfoil.formats.prp.shapes.outcomes import RECEIPT_PHASES
from counterfoil.formats.prp.shapes.requests import Request
from counterfoil.formats.prp.words import RESULT, TERMINAL
from counterfoil.jsonio import JsonObject, as_object

_PAYLOAD_VERSIONS = (f"{RECEIPT}/schemaVersion", "/payload/stopReason/schemaVersion")
# Only these fields are checked in the payloads of all types of event.
_CHECKED_FIELDS = frozenset(("semantic_tool", "stopReason", *envelopes.AnyPayload.__struct_encode_fields__))
_FREE_FORM = envelopes.EVENT_TYPES - {RESULT, TERMINAL, *ACTIVITY_SHAPES, *RECEIPT_PHASES}


def check_event(value: object) -> list[Finding]:
    if findings := misfits(value, envelopes.Event):
        return _unsupported(value, "/schemaVersion", *_PAYLOAD_VERSIONS) or findings
    return check_payload(as_object(value)["eventType"], as_object(value)["payload"])


def check_payload(event_type: str, payload: JsonObject) -> list[Finding]:
    """For an event whose other fields are valid. Pointers start at the event."""
    if not _CHECKED_FIELDS.isdisjoint(payload) and (findings := _check_shared_fields(payload)):
        return findings
    if event_type in _FREE_FORM:
        return []
    if event_type in ACTIVITY_SHAPES:
        findings = misfits(payload, ACTIVITY_SHAPES[event_type])
    elif event_type in RECEIPT_PHASES:
        findings = _check_receipt(payload, RECEIPT_PHASES[event_type])
    elif event_type in (RESULT, TERMINAL):
        findings = check_result(payload) if event_type == RESULT else check_terminal(payload)
    else:
        return [Finding(SCHEMA_VALIDATION, "/eventType", f"{event_type[:80]!r} is not an event of version 1")]
    return findings and under("/payload", findings)


def check_command(value: object) -> list[Finding]:
    return misfits(value, envelopes.Command)


def check_identity(value: object) -> list[Finding]:
    return misfits(value, envelopes.Identity)


def check_capabilities(value: object) -> list[Finding]:
    return _unsupported(value, "/semanticTools/schemaVersion") or misfits(value, envelopes.Capabilities)


def check_request(value: object) -> list[Finding]:
    return misfits(value, Request)


def check_result(value: object) -> list[Finding]:
    return misfits(value, outcomes.Result)


def check_terminal(value: object) -> list[Finding]:
    return (
        _unsupported(value, "/stopReason/schemaVersion")
        or misfits(value, outcomes.Terminal)
        or _repeats(value, "/stopReason/relatedReceiptIds")
    )


def check_fixture(value: object) -> list[Finding]:
    fixture = as_object(value)
    findings = _unsupported(value, "/fixtureVersion", "/protocolVersion") or misfits(value, envelopes.Fixture)
    for field, check in _PARTS.items():
        if field in fixture:
            findings += under(f"/{field}", check(fixture[field]))
    for field, check in _LISTS.items():
        for index, item in enumerate(items if isinstance(items := fixture.get(field), list) else ()):
            if found := check(item):
                findings += under(f"/{field}/{index}", found)
    unsupported = [finding for finding in findings if finding.code == UNSUPPORTED_VERSION]
    return unsupported or findings or list(_unbound(fixture))


_Check = Callable[[object], list[Finding]]
_PARTS: dict[str, _Check] = {
    "identity": check_identity,
    "capabilities": check_capabilities,
    "result": check_result,
}
_LISTS: dict[str, _Check] = {"commands": check_command, "events": check_event, "requests": check_request}


def _check_shared_fields(payload: JsonObject) -> list[Finding]:
    is_versioned = "semantic_tool" in payload or "stopReason" in payload
    findings = _unsupported({"payload": payload}, *_PAYLOAD_VERSIONS) if is_versioned else []
    return findings or under("/payload", misfits(payload, envelopes.AnyPayload))


def _check_receipt(payload: JsonObject, phase: str) -> list[Finding]:
    if "semantic_tool" not in payload:
        return []
    receipt = payload["semantic_tool"]
    findings = misfits(receipt, outcomes.ToolReceipt)
    if not findings and receipt["phase"] != phase:
        findings = [Finding(SCHEMA_VALIDATION, "/phase", f"must be {phase!r} in this type of event")]
    lists = ("/content/references", "/artifactRefs", "/targets", "/causalRefs")
    return under("/semantic_tool", findings or _repeats(receipt, *lists))


def _at(value: object, pointer: str) -> Any:
    for step in pointer.split("/")[1:]:
        value = as_object(value).get(step)
    return value


def _unsupported(value: object, *pointers: str) -> list[Finding]:
    return [
        Finding(
            UNSUPPORTED_VERSION, pointer, f"version {version} is required, and only version 1 is supported"
        )
        for pointer in pointers
        if type(version := _at(value, pointer)) in (int, float) and version != 1
    ]


def _repeats(value: object, *pointers: str) -> list[Finding]:
    """Items are compared with their unknown fields, which a shape does not see."""
    return [
        Finding(SCHEMA_VALIDATION, pointer, "lists the same item twice")
        for pointer in pointers
        if (items := _at(value, pointer)) and len(set(map(fingerprint, items))) < len(items)
    ][:1]


def misnumbered(commands: list[JsonObject]) -> Iterator[Finding]:
    for index, command in enumerate(commands):
        if command["controllerSeq"] != index + 1:
            message = f"must be {index + 1}, since commands are numbered from 1 in order"
            yield mismatch(f"/commands/{index}/controllerSeq", message)


def _unbound(fixture: JsonObject) -> Iterator[Finding]:
    identity, calls = fixture["identity"], ToolCalls[int]()
    run_id, session_id = identity["runId"], identity["normalizedSessionId"]
    firsts: dict[str, JsonObject] = {}
    endings: dict[str, list[JsonObject]] = {RESULT: [], TERMINAL: []}
    for index, event in enumerate(fixture["events"]):
        if event["runId"] != run_id or event.get("normalizedSessionId", session_id) != session_id:
            yield from under(f"/events/{index}", strangers(event, identity))
        if (first := firsts.get(event["sourceEventId"])) is not None:
            if not same_json(first, event):
                yield mismatch(f"/events/{index}/sourceEventId", "was used before, for a different event")
            continue
        firsts[event["sourceEventId"]] = event
        if event["eventType"] in RECEIPT_PHASES:
            yield from under(f"/events/{index}", calls.add(event, index))
        elif event["eventType"] in endings:
            endings[event["eventType"]].append(event)
    for index, finding in calls.unpaired():
        yield from under(f"/events/{index}", [finding])
    yield from misnumbered(fixture["commands"])
    for event_type, events in endings.items():
        if len(events) != 1:
            yield mismatch("/events", f"must hold exactly one {event_type}, not {len(events)}")
    if len(endings[RESULT]) == 1 and not same_json(endings[RESULT][0]["payload"], fixture["result"]):
        yield mismatch("/result", f"differs from the payload of {RESULT}")
