"""Stores spans as an exporter sends them: in any order, more than once, and through several servers at a time.

What one request brings of one trace is one commit, with a claim for each span, by which a repeat is known. If
another commit to the trace came first, the work is done again on top of that one.

A stored step cannot be given a parent later, so a span waits in the store for its own, for a time.
"""

import random
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import msgspec

from counterfoil import jsonio
from counterfoil.formats.logs import assembly, naming
from counterfoil.formats.logs.sharing import claim_of
from counterfoil.formats.otlp.exchange import has_valid_ids
from counterfoil.formats.otlp.placing import placeable
from counterfoil.formats.otlp.reader import OtlpReader
from counterfoil.formats.otlp.spans import Event, Span
from counterfoil.formats.otlp.trace import Trace
from counterfoil.home import Home
from counterfoil.journal.bulk import BulkRun, Contested
from counterfoil.journal.outline import Outline
from counterfoil.journal.store import Reader, Writer
from counterfoil.model.entries import DEFAULT_PROJECT
from counterfoil.model.errors import BadInput, LimitExceeded, StoreLocked
from counterfoil.records import log_reading, writing
from counterfoil.records.intake import storing
from counterfoil.records.writing import OpenHome

# Most traces never show an agent, and must not fill the database.
EARLY_SPANS_KEPT_US = 3600 * 10**6
_TRIES = 12
# So that only other servers can come first.
_LOCKS = [threading.Lock() for _ in range(64)]


def receive(home: Home, spans: Sequence[Span], wait_us: int = 0) -> tuple[int, str]:
    """Returns how many spans were rejected for good, and why. All others are durable by then."""
    traces: dict[str, dict[int, Span]] = defaultdict(dict)
    for span in (valid := list(filter(has_valid_ids, spans))):
        traces[span.trace][claim_of(f"span:{span.trace}:{span.id}:{span.start}:{span.end}")] = span
    rejected, project = len(spans) - len(valid), home.project or DEFAULT_PROJECT
    why = "A span's id or its trace's is all zeros." if rejected else ""
    with writing.open_for_writing(home._replace(project=project)) as opened:
        terms = log_reading.terms_of(home, opened.journal.masker)
        with opened.store.write() as writer:
            writer.expire_early_spans(received_before=opened.journal.ambient.now_us() - EARLY_SPANS_KEPT_US)
        for trace, claimed in traces.items():
            if cause := _Arrival(opened, terms, _run_id(trace, project), claimed, wait_us).store():
                rejected, why = rejected + len(claimed), f"Trace {trace}: {cause}"
    return rejected, why


def store_overdue(home: Home, run_id: str) -> bool:
    """Stores the spans of a trace that have waited long enough. False if they cannot be, and were dropped."""
    with writing.open_for_writing(home) as opened:
        terms = log_reading.terms_of(home, opened.journal.masker)
        return _Arrival(opened, terms, run_id, {}, 0).store() is None


def _run_id(trace: str, project: str) -> str:
    return naming.run_id_of(OtlpReader.format, trace if project == DEFAULT_PROJECT else f"{project}\n{trace}")


class _Arrival:
    def __init__(
        self, opened: OpenHome, terms: assembly.Terms, run_id: str, spans: Mapping[int, Span], wait_us: int
    ) -> None:
        self._opened, self._terms, self._run_id, self._spans = opened, terms, run_id, spans
        self._now, self._wait_us = opened.journal.ambient.now_us(), wait_us
        # As this try found the store: the run's head, and the spans that waited, if it had to look at them.
        self._head: str | None = None
        self._early: dict[int, bytes] | None = None
        # What its commit does to those that wait.
        self._leaving: list[int] = []
        self._joining: dict[int, bytes] = {}
        self._due_at: int | None = None

    def store(self) -> str | None:
        """Why they cannot be stored, if so."""
        for tried in range(_TRIES):
            try:
                with _LOCKS[hash(self._run_id) % len(_LOCKS)]:
                    return self._try_or_drop()
            except Contested:
                time.sleep(random.uniform(0, 0.02 * tried))
        raise StoreLocked(
            f"Run {self._run_id[:8]} keeps changing, or is being imported. Send the spans again."
        )

    def _try_or_drop(self) -> str | None:
        try:
            self._try()
        except (BadInput, LimitExceeded, RecursionError) as problem:
            # Those that wait may not be to blame, and get a try of their own once they are due.
            if not self._spans:
                self._leaving = self._leaving or list(self._early or ())
                self._change_only_those_waiting()
            return (
                "An attribute is nested too deeply." if isinstance(problem, RecursionError) else str(problem)
            )
        return None

    def _try(self) -> None:
        opened = self._opened
        self._early, self._leaving, self._joining = None, [], {}
        with opened.store.read() as reader:
            # Whatever is committed after this line makes our own commit fail.
            self._head = _head_of(reader, self._run_id)
            known = reader.holders(list(self._spans))
            new = {claim: span for claim, span in self._spans.items() if claim not in known}
            if self._spans and not new:
                return
            can_store = self._head is not None or Trace(list(new.values())).has_agent_work
            self._due_at = self._now + self._wait_us if can_store else None
            placed = self._placed(reader, new)
        self._leaving = [claim for claim in placed if self._early and claim in self._early]
        if self._head is None and not Trace(list(placed.values())).has_agent_work:
            # They make no run. Those that are overdue must go, or they would be looked at for ever.
            placed, self._leaving = {}, [] if new else self._leaving
        self._joining = {claim: self._held(span) for claim, span in new.items() if claim not in placed}
        if not (placed and self._add(placed)):
            self._change_only_those_waiting()

    def _placed(self, reader: Reader, new: Mapping[int, Span]) -> dict[int, Span]:
        """The new spans and those that wait, as far as each has its parent or has waited long enough."""
        overdue = [] if self._wait_us else list(new.values())
        if new and not placeable(list(new.values()), _settled(reader, new.values()), overdue):
            return {}
        self._early = reader.early_spans(self._run_id)
        held = {claim: _restored(data) for claim, data in self._early.items()}
        spans = {claim: span for claim, (span, _) in held.items()} | dict(new)
        overdue += (span for span, due_at in held.values() if not new and (due_at or 0) <= self._now)
        found = placeable(list(spans.values()), _settled(reader, spans.values()), overdue)
        return {claim: span for claim, span in spans.items() if span in found}

    def _add(self, spans: Mapping[int, Span]) -> bool:
        """Whether they made any entry."""
        opened = self._opened
        bulk = BulkRun(opened.journal, Outline(self._run_id), self._turn, opened.home.path)
        earlier = None if bulk.is_new else storing.earlier_of(opened.store, bulk)
        stored = bulk.run.count
        places = {_place_of(span.trace, each) for span in spans.values() for each in (span.id, span.parent)}
        # The assembler changes the id of a span that shares one, so each try works on copies.
        trace = Trace([msgspec.structs.replace(span) for span in spans.values()])
        for session, chunks in assembly.sessions(trace.happenings()):
            assembler = assembly.Assembler(OtlpReader.format, session, self._terms, earlier)
            drafts = [draft for chunk in chunks for draft in assembler.feed(chunk)]
            # Added at once, they are one commit.
            bulk.add([*drafts, *assembler.finish()], [*spans, *places])
        if bulk.run.count > stored:
            bulk.publish()
        return bulk.run.count > stored

    def _held(self, span: Span) -> bytes:
        fields = msgspec.to_builtins(span) | {"due_at": self._due_at}
        return self._opened.journal.masker.mask(jsonio.dumps(fields))[0]

    def _change_only_those_waiting(self) -> None:
        if self._leaving or self._joining:
            with self._turn():
                pass

    @contextmanager
    def _turn(self) -> Iterator[Writer]:
        run_id, project = self._run_id, self._opened.home.project or DEFAULT_PROJECT
        with self._opened.store.write() as writer:
            writer.lock_key(run_id)
            if _head_of(writer, run_id) != self._head or (
                self._early is not None and writer.early_spans(run_id).keys() != self._early.keys()
            ):
                raise Contested
            writer.delete_early_spans(run_id, self._leaving)
            writer.add_early_spans(run_id, project, self._joining, self._now, self._due_at)
            yield writer


def _head_of(reader: Reader, run_id: str) -> str | None:
    return row.head if (row := reader.run(run_id)) else None


def _place_of(trace: str, span_id: str | None) -> int:
    """The claim of a span that is stored, or is no longer waited for."""
    return claim_of(f"place:{trace}:{span_id}")


def _settled(reader: Reader, spans: Collection[Span]) -> set[str]:
    parents = {_place_of(span.trace, span.parent): span.parent for span in spans if span.parent}
    return {parents[claim] for claim in reader.holders(list(parents))}


def _restored(data: bytes) -> tuple[Span, int | None]:
    """With the time when it is due."""
    try:
        fields = jsonio.loads(data)
    except ValueError:
        raise BadInput("An attribute is nested too deeply.") from None
    due_at = fields.pop("due_at")
    return Span(**fields | {"events": [Event(**event) for event in fields["events"]]}), due_at
