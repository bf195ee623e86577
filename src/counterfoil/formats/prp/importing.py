"""Reads a PRP fixture or stream as a run. PRP signs nothing, so all that such a run says is asserted."""

import hashlib
import re
from collections.abc import Iterator

import msgspec

from counterfoil import jsonio
from counterfoil.formats.logs import times
from counterfoil.formats.logs.values import content_of
from counterfoil.formats.prp import kept_source
from counterfoil.formats.prp.imported_end import end_of
from counterfoil.formats.prp.imported_steps import Found, StepFinder
from counterfoil.formats.prp.reducer import Snapshot
from counterfoil.formats.prp.replay import Replay
from counterfoil.formats.prp.source import Source
from counterfoil.jsonio import JsonObject, as_count, as_object, as_text
from counterfoil.masking import Masker
from counterfoil.model.content import SOURCE_ROLE, Content, Draft, text_content
from counterfoil.model.entries import (
    AttemptEnded,
    AttemptStarted,
    ModelIntent,
    Noted,
    OutcomeStated,
    RunStarted,
    StepOpened,
    StepSettled,
    StopDecided,
)
from counterfoil.model.vocabulary import Disposition, Kind, NoteCode, RunStatus

_RUN_NAME = re.compile(r"(?!last\Z)\w[\w .+/-]{0,199}")


class ImportedRun:
    """Raises Refused or BadInput as `prp replay` does. Events count as PRP's reducer counts them."""

    def __init__(self, source: Source, masker: Masker) -> None:
        self._masker, self._identifier = masker, masker.identifier
        messages: list[JsonObject] = []
        replay = Replay(source, messages.append)
        self._events = replay.events()
        self.torn_line, subject = replay.torn_line, replay.subject
        kept_source.mask_across_deltas(self._events, masker)
        self.applied: list[JsonObject] = []
        self._snapshot = Snapshot(None, subject.identity, subject.capabilities)
        self._snapshot.feed(self._events, self.applied.append)
        self._ours = as_object((source.fixture or {}).get("counterfoil"))
        stream = {"identity": subject.identity, "capabilities": subject.capabilities, "messages": messages}
        self._head = (
            {"stream": stream} if source.fixture is None else {"fixture": source.fixture | {"events": []}}
        )
        self._started_at = _microseconds(self.applied[0]["emittedAt"])
        self.id = self._id()

    def drafts(self) -> Iterator[Draft]:
        head, *parts = map(Content, kept_source.chunks(self._head, self._events))
        yield Draft(self._started(), contents={SOURCE_ROLE: head})
        yield from (Draft(Noted(NoteCode.SOURCE_KEPT), contents={SOURCE_ROLE: part}) for part in parts)
        end = self._end()
        # A run with no attempt is one whose outcome is unknown.
        attempt = 1 if end is not None and end.status != RunStatus.UNKNOWN else None
        if attempt:
            yield Draft(AttemptStarted(), attempt=attempt)
        yield from self._steps(attempt)
        yield from self._losses()
        if (result := self._snapshot.result) is not None:
            disposition = result["reportedWorkDisposition"]
            claim = OutcomeStated("completed" if disposition == Disposition.DONE else disposition)
            yield Draft(claim, contents={"summary": text_content(result["summary"])}, attempt=attempt)
        if end is not None and attempt:
            yield Draft(end, attempt=attempt)
        elif end is not None and end.stop_reason is not None:
            yield Draft(StopDecided(end.stop_reason))

    def _id(self) -> str:
        """The same run always gets the same id, however its file was laid out and whatever was sent twice.

        Secrets are masked first, or the id would let a guess at one be tested.
        """
        digest = hashlib.sha256(b"counterfoil/import/prp/v1\n")
        digest.update(self._masker.mask(jsonio.canonical(self._head.get("fixture")))[0])
        for start in range(0, len(self.applied), 1000):
            digest.update(self._masker.mask(jsonio.canonical(self.applied[start : start + 1000]))[0])
        return digest.hexdigest()[:32]

    def _started(self) -> RunStarted:
        names = as_text(self._ours.get("name")), self._snapshot.identity["runId"].replace(":", "-")
        usable = (
            name for name in names if _RUN_NAME.fullmatch(name) and not self._masker.mask(name.encode())[1]
        )
        driver = as_text(as_object(as_object(self._snapshot.capabilities).get("driver")).get("kind"))
        agent = self._identifier(as_text(self._ours.get("agent")) or driver or "unknown")
        return RunStarted(agent, next(usable, None), imported=kept_source.FORMAT, at=self._started_at)

    def _end(self) -> AttemptEnded | None:
        if (terminal := self._snapshot.terminal) is None:
            return None
        exit_code = as_object(self._last("harness.exited").get("payload")).get("exitCode")
        end = end_of(terminal, self._ours, exit_code, self._identifier)
        return msgspec.structs.replace(end, at=self._time(self._last("run.terminal")["emittedAt"]))

    def _last(self, event_type: str) -> JsonObject:
        return next((event for event in reversed(self.applied) if event["eventType"] == event_type), {})

    def _steps(self, attempt: int | None) -> Iterator[Draft]:
        finder = StepFinder(ours_only=bool(self._ours))
        for event in self.applied:
            finder.add(event)
        indexes: dict[int | None, int] = {}
        for index, step in enumerate(finder.steps()):
            # Only the last attempt's checks judge the run, and the attempts have become one.
            within = None if step.kind == Kind.CHECK and step.turn < finder.turn else attempt
            yield Draft(self._opened(step, index, indexes), index, _contents("input", step.input), within)
            yield Draft(self._settled(step), index, _contents("output", step.output), within)
            if step.stated:
                indexes[step.rank] = index

    def _opened(self, step: Found, index: int, earlier: dict[int | None, int]) -> StepOpened:
        return StepOpened(
            kind=self._identifier(step.kind),
            name=self._identifier(step.name),
            request=str(index),
            parent=earlier.get(as_count(step.stated.get("parent"))),
            caused_by=earlier.get(as_count(step.stated.get("caused_by"))),
            subagent=self._word(step.stated.get("subagent")),
            call_id=self._word(step.call_id),
            at=self._time(step.began),
            model=step.model and ModelIntent(self._identifier(step.model.api), step.model.billing),
        )

    def _settled(self, step: Found) -> StepSettled:
        denied_by, at = self._word(step.stated.get("denied_by")), self._time(step.ended or step.began)
        return StepSettled(step.status or "", self._word(step.code), denied_by, step.charge, at=at)

    def _losses(self) -> Iterator[Draft]:
        counts = {
            NoteCode.EVENTS_MISSING: sum(gap["missingCount"] for gap in self._snapshot.gaps),
            NoteCode.EVENTS_LATE: len(self._snapshot.late),
        }
        return (
            Draft(Noted(code, {"events": min(count, 2**53 - 1)})) for code, count in counts.items() if count
        )

    def _word(self, value: object) -> str | None:
        return self._identifier(text) if (text := as_text(value)) else None

    def _time(self, text: str) -> int | None:
        return _microseconds(text) or self._started_at


def _contents(role: str, value: object) -> dict[str, Content]:
    return {} if value is None else {role: content_of(value)}


def _microseconds(text: str) -> int | None:
    """Of a valid RFC 3339 time. None for one that no run can have."""
    return times.microseconds(text.upper().replace(":60", ":59"))
