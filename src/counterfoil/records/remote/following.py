"""A client's view of its runs, which grows by the entries that come back with each reply."""

import threading
from collections.abc import Sequence
from pathlib import Path

from counterfoil.evidence import chain
from counterfoil.journal.shelf import BlankRuns
from counterfoil.model import reducer
from counterfoil.model.entries import decode_entry
from counterfoil.model.errors import IllegalEntry, StoreDamaged
from counterfoil.model.state import Run
from counterfoil.records.remote.outbox import Parcel

# Beyond those that this process holds: for how many runs it keeps the entries, and for how many its ticket.
_STATES_KEPT = 16
_TICKETS_KEPT = 4096


class Followed:
    def __init__(self, run: Run) -> None:
        self.run = run
        # How many entries the server was last known to have.
        self.count = 0
        self.ticket, self.secret = "", b""
        self.is_held = False
        # Whether a wait for the server was in vain. Until it answers again, only an action waits for it.
        self.gave_up = False
        # Outcomes that the server has yet to get, oldest first.
        self.kept: list[tuple[Path, Parcel]] = []
        self.delivering = threading.Lock()
        self._lock = threading.Lock()

    def fold(self, first: int, news: Sequence[bytes], count: int, known: int) -> None:
        """`known` is how many entries the server was known to have before it was asked."""
        with self._lock:
            run, self.count = self.run, max(self.count, count)
            try:
                if count < max(first, known):
                    raise IllegalEntry("it has fewer entries than before")
                # Another thread's reply may have brought some already.
                for raw in news[run.count - first :] if first <= run.count else ():
                    reducer.apply(run, decode_entry(raw, chain.entry_hash(raw)))
            except IllegalEntry as cause:
                raise StoreDamaged(
                    f"The server's record of run {run.id[:8]} has changed: {cause}. Run `counterfoil verify`."
                ) from cause

    def start_over(self, blank: Run) -> None:
        with self._lock:
            self.run = blank


class Following:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.blank_runs = BlankRuns()
        self._runs: dict[str, Followed] = {}
        # Those that are not held, least recently used first.
        self._idle: dict[str, None] = {}
        self._with_state: dict[str, None] = {}

    def of(self, run_id: str) -> Followed:
        with self._lock:
            followed = self._runs.get(run_id) or self._runs.setdefault(
                run_id, Followed(self.blank_runs.make(run_id))
            )
            if not followed.is_held:
                self._note_use(run_id)
            return followed

    def with_outcomes(self) -> list[Followed]:
        with self._lock:
            return [followed for followed in self._runs.values() if followed.kept]

    def _note_use(self, run_id: str) -> None:
        for order in (self._idle, self._with_state):
            order.pop(run_id, None)
            order[run_id] = None
        if len(self._with_state) > _STATES_KEPT and (oldest := self._take_oldest(self._with_state)):
            oldest.start_over(self.blank_runs.make(oldest.run.id))
        if len(self._idle) > _TICKETS_KEPT and (oldest := self._take_oldest(self._idle)):
            del self._runs[oldest.run.id]

    def _take_oldest(self, order: dict[str, None]) -> Followed | None:
        del order[run_id := next(iter(order))]
        oldest = self._runs.get(run_id)
        return None if oldest is None or oldest.is_held or oldest.kept else oldest
