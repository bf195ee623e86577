"""Makes a run's entries of what a reader found. It does no I/O, and holds little for each step."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from counterfoil import jsonio
from counterfoil.formats.logs.assembled_steps import Steps
from counterfoil.formats.logs.charges import Pricer
from counterfoil.formats.logs.earlier import Earlier
from counterfoil.formats.logs.happenings import (
    Act,
    Claimed,
    Finished,
    Happening,
    NotUnderstood,
    Planned,
    Result,
    Session,
)
from counterfoil.formats.logs.log_file import Unreadable
from counterfoil.formats.logs.naming import Names
from counterfoil.formats.logs.values import content_of
from counterfoil.masking import Masker
from counterfoil.model.content import SOURCE_ROLE, Content, Draft
from counterfoil.model.entries import (
    AttemptEnded,
    AttemptStarted,
    Noted,
    OutcomeStated,
    PayloadRef,
    PlanStated,
    RunStarted,
)
from counterfoil.model.vocabulary import Disposition, NoteCode, RunStatus

# Happenings are taken a few at a time, since a search for secrets or a query costs much the same for one.
CHUNK_HAPPENINGS = 128


class Terms(NamedTuple):
    """What every run of one import is assembled with."""

    masker: Masker
    names: Names
    pricer: Pricer


def sessions(happenings: Iterable[Happening]) -> Iterator[tuple[Session, Iterator[list[Happening]]]]:
    """Each session, with all that belongs to it in chunks. They are to be used up before the next is taken."""
    stream = iter(happenings)
    upcoming = next((each for each in stream if isinstance(each, Session)), None)

    def chunks() -> Iterator[list[Happening]]:
        nonlocal upcoming
        chunk: list[Happening] = []
        for happening in stream:
            if type(happening) is Session:
                upcoming = happening
                break
            chunk.append(happening)
            if len(chunk) == CHUNK_HAPPENINGS:
                yield chunk
                chunk = []
        yield chunk

    while upcoming is not None:
        session, upcoming, own = upcoming, None, chunks()
        yield session, own
        for _ in own:
            pass


class Assembler:
    """`feed` it a session's happenings, then `finish`. With `earlier` it gives only what that run lacks."""

    def __init__(self, format: str, session: Session, terms: Terms, earlier: Earlier | None = None) -> None:
        self._format, self._session, self._terms = format, session, terms
        self._is_started, self._earlier = earlier is not None, earlier or Earlier()
        if earlier is not None and session.recall is not None:
            session.recall(list(earlier.recalled.values()))
        self._drafts: list[Draft] = []
        self.steps = Steps(self._drafts, terms.names, terms.pricer, self._earlier)
        self.not_understood = self._plans = 0
        self._plan: Planned | None = None
        self._claim: Claimed | None = None
        self._end: Finished | None = None

    def feed(self, chunk: Sequence[Happening]) -> list[Draft]:
        """Nothing comes before the first step, which may be what dates the run."""
        acts = [each for each in chunk if type(each) is Act]
        stand_ins = self._terms.masker.identifiers([act.call_id for act in acts if act.call_id])
        steps, unknown = self.steps, []
        for each in chunk:
            if type(each) is Act:
                steps.open(each, stand_ins)
            elif type(each) is Result:
                steps.settle(each)
            elif isinstance(each, NotUnderstood):
                unknown.append(
                    {
                        "type": each.type,
                        "record": str(each.value) if isinstance(each.value, Unreadable) else each.value,
                    }
                )
            elif isinstance(each, Planned):
                self._plan, self._plans = each, self._plans + 1
                if self._plans > self._earlier.plans:
                    self._state_plan(each)
            elif isinstance(each, Claimed):
                self._claim = each
            elif isinstance(each, Finished):
                self._end = each
        if unknown:
            self.not_understood += len(unknown)
            noted = Noted(NoteCode.RECORDS_UNKNOWN, {"records": len(unknown)})
            self._drafts.append(Draft(noted, contents={SOURCE_ROLE: Content(jsonio.dumps(unknown))}))
        return self._taken(acts) if self._is_started or acts else []

    def finish(self) -> list[Draft]:
        self.steps.finish()
        if self.steps.covers_stored:
            plan = self._plan if self._plans == self._earlier.plans else None
            if plan is not None and self._differs(jsonio.dumps(plan.plan), self._earlier.plan):
                self._state_plan(plan)
            self._state_claim()
            self._state_end()
        return self._taken([])

    def _taken(self, acts: Sequence[Act]) -> list[Draft]:
        taken = [*([] if self._is_started else [self._start(acts)]), *self._drafts]
        self._is_started = True
        self._drafts.clear()
        return taken

    def _start(self, acts: Sequence[Act]) -> Draft:
        session, names = self._session, self._terms.names
        at = (
            min((act.at for act in acts if act.at is not None), default=None)
            if session.at is None
            else session.at
        )
        started = RunStarted(
            names.name(session.agent), names.run_name(session.name), imported=self._format, at=at
        )
        held = {"header": session.kept, "command": {"folder": session.folder} if session.folder else None}
        return Draft(
            started,
            contents={
                role: Content(jsonio.dumps(value)) for role, value in held.items() if value is not None
            },
        )

    def _state_plan(self, plan: Planned) -> None:
        # A plan repeats the one before it and the prompt, either of which may be what was erased.
        contents = {} if self._earlier.erased else {"plan": Content(jsonio.dumps(plan.plan))}
        self._drafts.append(Draft(PlanStated(self._terms.names.word(plan.source)), contents=contents))

    def _state_claim(self) -> None:
        if (claim := self._claim) is None:
            return
        status, stored = self._terms.names.word(claim.status), self._earlier.claim
        summary = None if claim.summary is None or self._earlier.erased else content_of(claim.summary)
        if stored is None or stored[0] != status or (summary and self._differs(summary.data, stored[1])):
            self._drafts.append(
                Draft(OutcomeStated(status), contents={"summary": summary} if summary else {})
            )

    def _differs(self, data: bytes, stored: PayloadRef | None) -> bool:
        if self._earlier.erased:
            return False
        return stored is None or self._terms.masker.mask(data)[0] != self._earlier.content.get(stored.digest)

    def _state_end(self) -> None:
        """A run with no attempt is one whose outcome is unknown. One that went on after its end gets another."""
        stored, end = self._earlier.end, self._end
        if end is None and (stored is None or not self.steps.added):
            return
        status = RunStatus.UNKNOWN if end is None else self._terms.names.word(end.status)
        disposition = Disposition.DONE if status == RunStatus.SUCCEEDED else Disposition.YIELDED
        ended = AttemptEnded(
            status, disposition, at=(end.at if end else None) or self.steps.latest_at or None
        )
        if ended != stored:
            attempt = self._earlier.attempts + 1
            self._drafts += [Draft(AttemptStarted(), attempt=attempt), Draft(ended, attempt=attempt)]


def whole_run(
    format: str, session: Session, chunks: Iterable[Sequence[Happening]], terms: Terms
) -> Iterator[Draft]:
    assembler = Assembler(format, session, terms)
    yield from itertools.chain.from_iterable(map(assembler.feed, chunks))
    yield from assembler.finish()
