"""Finds every way in which a runner's stream, or a fixture, breaks the protocol.

It asks more than validation does: a valid fixture may still have a gap, or an event after its terminal.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from counterfoil.formats.prp import stream
from counterfoil.formats.prp.bindings import ToolCalls, mismatch, strangers
from counterfoil.formats.prp.findings import UNSUPPORTED_VERSION, Finding, fingerprint, under
from counterfoil.formats.prp.reducer import REQUEST_ENDINGS, request_in
from counterfoil.formats.prp.source import LINE_BYTES_MAX, OVERSIZED_LINE, Source
from counterfoil.formats.prp.validation import check_event, check_fixture, check_request
from counterfoil.formats.prp.words import RESULT, TERMINAL
from counterfoil.jsonio import JsonObject, as_object, as_text
from counterfoil.model.errors import BadInput

LISTED_PER_CODE_MAX = 1000
# No frame of the durable wire can hold more.
MESSAGE_BYTES_MAX = 2**20


class Place(NamedTuple):
    line: int | None = None
    pointer: str = ""


class Violation(NamedTuple):
    line: int | None
    finding: Finding


class Report:
    def __init__(self) -> None:
        self.events = 0
        self.violations: list[Violation] = []
        self.counts = Counter[str]()

    def add(self, place: Place, findings: Iterable[Finding]) -> None:
        for finding in under(place.pointer, findings):
            self.counts[finding.code] += 1
            if self.counts[finding.code] <= LISTED_PER_CODE_MAX:
                self.violations.append(Violation(place.line, finding))


def check(source: Source) -> Report:
    """Raises BadInput if the file is no PRP at all."""
    return _check_stream(source) if source.fixture is None else _check_fixture(source.fixture)


def _check_fixture(fixture: JsonObject) -> Report:
    report, order = Report(), _EventOrder()
    report.add(Place(), check_fixture(fixture))
    events = fixture["events"] if isinstance(fixture.get("events"), list) else []
    report.events, seen = len(events), set()
    for index, event in enumerate(() if report.counts[UNSUPPORTED_VERSION] else events):
        if check_event(event):
            order.pass_over(event)
        elif event["sourceEventId"] not in seen:
            seen.add(event["sourceEventId"])
            report.add(Place(None, f"/events/{index}"), order.add(event))
    return report


def _check_stream(source: Source) -> Report:
    report, order, bindings, commands = Report(), _EventOrder(), _StreamBindings(), _CommandOrder()
    is_prp = False
    for value in source.values():
        place = Place(source.position) if source.has_lines else Place(None, f"/{source.position}")
        if MESSAGE_BYTES_MAX < source.size <= LINE_BYTES_MAX:
            report.add(
                place, [Finding(OVERSIZED_LINE, "", f"the line is longer than {MESSAGE_BYTES_MAX >> 20} MiB")]
            )
        kind, document, findings = stream.classify(value)
        is_prp = is_prp or as_text(as_object(value).get("schema")).startswith("paperclip.")
        report.events += kind == stream.EVENT
        if findings:
            report.add(place, findings)
            order.pass_over(document)
        elif kind == stream.COMMAND:
            report.add(place, commands.sent(document))
        elif kind == stream.COMMAND_RECEIPT:
            report.add(place, under("/message", commands.answered(document)))
        elif kind == stream.EVENT:
            place = place._replace(pointer=place.pointer + stream.pointer_to_event(value))
            is_new, findings = bindings.add(document, place)
            report.add(place, [*findings, *(order.add(document) if is_new else ())])
    if not is_prp:
        raise BadInput(f"{source.name} holds no PRP message. Give a fixture, or a runner's events.")
    for place, finding in bindings.unfinished():
        report.add(place, [finding])
    return report


class _StreamBindings:
    """A fixture's bindings, for events that are not all in memory. A run that did not succeed may have no result."""

    def __init__(self) -> None:
        self._subject, self._calls = stream.Subject(), ToolCalls[Place]()
        self._digests: dict[str, bytes] = {}
        self._endings: dict[str, JsonObject] = {}

    def add(self, event: JsonObject, place: Place) -> tuple[bool, list[Finding]]:
        """Whether the event is a new one of this run, and what is wrong with it."""
        if findings := list(strangers(event, self._subject.identity)):
            return event["runId"] == self._subject.identity["runId"] and self._is_new(event), findings
        if not self._is_new(event):
            same = self._digests[event["sourceEventId"]] == _digest(event)
            return False, [] if same else [
                mismatch("/sourceEventId", "was used before, for a different event")
            ]
        self._subject.learn(event)
        if (event_type := event["eventType"]) in self._endings:
            findings.append(mismatch("/eventType", f"this is a second {event_type}"))
        elif event_type in (RESULT, TERMINAL):
            self._endings[event_type] = event["payload"]
        return True, [*findings, *self._calls.add(event, place)]

    def _is_new(self, event: JsonObject) -> bool:
        if event["sourceEventId"] in self._digests:
            return False
        self._digests[event["sourceEventId"]] = _digest(event)
        return True

    def unfinished(self) -> Iterator[tuple[Place, Finding]]:
        yield from self._calls.unpaired()
        if TERMINAL not in self._endings:
            yield Place(), mismatch("", f"the stream ends with no valid {TERMINAL}")
        elif self._endings[TERMINAL]["runTerminalState"] == "succeeded" and RESULT not in self._endings:
            yield Place(), mismatch("", f"the run succeeded with no valid {RESULT}")


class _EventOrder:
    def __init__(self) -> None:
        self._cursors: dict[str, int] = {}
        self._ended_by: str | None = None
        self._requests_open: dict[str, bool] = {}

    def add(self, event: JsonObject) -> Iterator[Finding]:
        source, seq = _source_of(event), int(event["sourceSeq"])
        expected = self._cursors.get(source, 0) + 1
        if seq < expected:
            yield Finding(
                "late_event", "/sourceSeq", f"is {seq}, but {source} had already reached {expected - 1}"
            )
        elif seq > expected:
            missing = f"{expected} is" if seq == expected + 1 else f"{expected} to {seq - 1} are"
            yield Finding("source_gap", "/sourceSeq", f"is {seq}, so {missing} missing from {source}")
        self._cursors[source] = max(seq, expected - 1)
        # A control plane may go on to assess a run that its runner has ended.
        may_follow = event["sourceKind"] == "control_plane" and source != self._ended_by
        if event["eventType"] == TERMINAL:
            self._ended_by = self._ended_by or source
        elif self._ended_by and seq >= expected and not may_follow:
            yield Finding("after_terminal", "/eventType", f"{event['eventType']} comes after {TERMINAL}")
        yield from under("/payload", self._follow_request(event["eventType"], event["payload"]))

    def pass_over(self, invalid: Any) -> None:
        """An invalid event has been reported already, and should not also leave a gap."""
        source = _source_of(as_object(invalid))
        if as_object(invalid).get("sourceSeq") == (expected := self._cursors.get(source, 0) + 1):
            self._cursors[source] = expected

    def _follow_request(self, event_type: str, payload: JsonObject) -> Iterator[Finding]:
        if event_type == "runtime_request.created":
            request = request_in(payload)
            pointer, request_id = "" if request is payload else "/request", as_text(request.get("requestId"))
            if "schema" in request and (findings := check_request(request)):
                yield from under(pointer, findings)
            elif not request_id or request_id in self._requests_open:
                why = "was used before" if request_id else "is missing, so the request cannot be answered"
                yield Finding("request_order", f"{pointer}/requestId", why)
            self._requests_open[request_id] = True
        elif event_type in REQUEST_ENDINGS:
            request_id = as_text(payload.get("requestId"))
            if not self._requests_open.get(request_id):
                why = "has ended already" if request_id in self._requests_open else "was never created"
                yield Finding("request_order", "/requestId", f"request {request_id[:160]!r} {why}")
            else:
                self._requests_open[request_id] = False


class _CommandOrder:
    """For a stream that holds the controller's commands too, and for the runner's receipts."""

    def __init__(self) -> None:
        self._sent: dict[str, bytes] = {}
        self._accepted: set[str] = set()
        self._last_sent = self._last_accepted = self._highest_answered = 0

    def sent(self, command: JsonObject) -> Iterator[Finding]:
        if command["commandId"] in self._sent:
            if self._sent[command["commandId"]] != _digest(command):
                yield Finding("command_order", "/commandId", "was used before, for a different command")
            return
        if command["controllerSeq"] != self._last_sent + 1:
            yield Finding(
                "command_order", "/controllerSeq", f"must be {self._last_sent + 1}, the next number"
            )
        self._sent[command["commandId"]], self._last_sent = _digest(command), command["controllerSeq"]

    def answered(self, receipt: JsonObject) -> Iterator[Finding]:
        seq = receipt.get("controllerSeq")
        if not isinstance(seq, int | float):
            return
        # A restarted runner's first receipt may have any number, and a refusal may use the next one up.
        in_reach = not self._highest_answered or seq <= self._highest_answered + 1
        if receipt["status"] == "accepted":
            if receipt["commandId"] in self._accepted:
                yield Finding("command_order", "/commandId", "was accepted twice")
            elif seq <= self._last_accepted or not in_reach:
                yield Finding(
                    "command_order", "/controllerSeq", f"command {seq} was accepted out of its turn"
                )
            self._accepted.add(receipt["commandId"])
            self._last_accepted = max(self._last_accepted, int(seq))
        if receipt["status"] != "rejected" or seq == self._highest_answered + 1:
            self._highest_answered = max(self._highest_answered, int(seq))


def _source_of(event: JsonObject) -> str:
    return f"{as_text(event.get('sourceKind'))}:{as_text(event.get('sourceInstanceId'))}"


def _digest(document: JsonObject) -> bytes:
    return hashlib.blake2b(fingerprint(document), digest_size=16).digest()
