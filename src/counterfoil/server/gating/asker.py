"""Who is asking the gate about a run, and so what they may do with it. docs/remote.md has the table."""

import functools
import threading
from functools import cached_property

from counterfoil.gate.attempts import require_resumable
from counterfoil.gate.requests import Lease
from counterfoil.home import Home
from counterfoil.journal import reading
from counterfoil.model.access import Need
from counterfoil.model.errors import CannotResume, Coded, RunNotFound
from counterfoil.model.references import RUN_ID
from counterfoil.model.state import Run
from counterfoil.model.vocabulary import UNNAMED_PROXY_KEY
from counterfoil.records import queries
from counterfoil.records.local_registrar import LocalRegistrar
from counterfoil.records.remote import wire
from counterfoil.records.writing import open_home
from counterfoil.server.routes import Visit

NESTING_MAX = 32
_FACTS_KEPT = 100_000

_registrars: dict[Home, LocalRegistrar] = {}
_opening = threading.Lock()


def registrar_of(home: Home) -> LocalRegistrar:
    """One for each project. All that it remembers is a cache, so any server can take any request."""
    with _opening:
        if home not in _registrars:
            _registrars[home] = LocalRegistrar(open_home(home, for_others=True))
        return _registrars[home]


def close_homes() -> None:
    with _opening:
        while _registrars:
            _registrars.popitem()[1].close()


def forbidden(why: str) -> Coded:
    return Coded(why, "forbidden")


class Asker:
    def __init__(self, visit: Visit, run_id: str = "", ticket: str = "", attempt: int = 0) -> None:
        self.visit, self.registrar = visit, registrar_of(visit.home)
        self.opened, self.run_id, self.lease = self.registrar.opened, run_id, Lease(run_id, attempt)
        self.claim = wire.digest_of(ticket)
        self._has_ticket = bool(ticket)
        # The run whose token it shows, if it is a supervised agent's.
        self.within = visit.caller.run
        # Set by each check that shows that it may read the run's entries.
        self.may_follow = False

    def reaches(self, run_id: str, levels: int = NESTING_MAX) -> bool:
        """Raises RunNotFound for what is no run of the caller's project."""
        parent = _parent_of(self.visit.home, run_id)
        for _ in range(levels):
            if self.within in (None, run_id, parent):
                return True
            try:
                parent = _parent_of(self.visit.home, parent) if parent else None
            except RunNotFound:
                break
        return False

    def require_reach(self, run_id: str) -> None:
        if not self.reaches(run_id):
            raise forbidden(
                f"This token is that of run {(self.within or '')[:8]}, and run {run_id[:8]} was not begun within "
                "that one. Pick another name, or open the run from outside."
            )

    def require_ticket(self) -> None:
        if not self._has_ticket:
            raise forbidden("The request has no ticket. Use the same version of Counterfoil as the server.")

    @cached_property
    def holds(self) -> int:
        """The attempt that the ticket began, or 0. An agent never holds the run that its token is for."""
        self.require_reach(self.run_id)
        if not self._has_ticket or self.within == self.run_id:
            return 0
        try:
            attempt = _attempt_of(self.visit.home, self.run_id, self.claim)
        except StopIteration:
            return 0
        self.may_follow = True
        return attempt

    @property
    def is_holder(self) -> bool:
        """An old holder is fenced out of the gate, but what it has seen may still be recorded."""
        return self.holds > 0 and self.lease.attempt <= self.holds

    def require_holder(self) -> None:
        if not self.is_holder:
            raise forbidden(f"Only the process that began this attempt of run {self.run_id[:8]} may do that.")

    def require_guest(self) -> None:
        """A guest is a proxy: in the run of its agent, or in a session that has a doubt about its server."""
        self.require_reach(self.run_id)
        if self.within is None and not (self.run().resume_key or "").startswith(UNNAMED_PROXY_KEY):
            self.require_holder()
        self.may_follow = True

    def require_entries(self) -> None:
        if not self.holds and self.within is None:
            self.require_contents()
        self.may_follow = True

    def require_contents(self) -> None:
        """As for resuming the run: it holds it, or could."""
        if not self.holds and not self.visit.caller.meets(Need.READ):
            self._require_resumable()
        self.may_follow = True

    def _require_resumable(self) -> None:
        if self.within == self.run_id:
            raise forbidden("An agent may not read or resume the run that supervises it. Ask the user to.")
        run, named = self.run(), f"Run {self.run_id[:8]}"
        if run.imported is not None or run.is_controlled:
            raise CannotResume(
                f"{named} was imported, or is a PRP controller's, so there is no agent to resume."
            )
        # Whoever opens one of these by its name, or works on its queue, gets it.
        if run.resume_key is not None or run.queue is not None:
            return
        if run.is_finished:
            how = (
                "was cancelled, for good"
                if run.cancellation
                else "has finished, so there is nothing to resume"
            )
            raise CannotResume(f"{named} {how}. Start a new run.")
        if run.open_attempt is not None and self.opened.leases.is_held(run.id, run.open_attempt.number):
            require_resumable(run)

    def run(self) -> Run:
        return self.opened.journal.current(self.run_id)


# Neither of these ever changes, and a failure is not remembered.


@functools.lru_cache(maxsize=_FACTS_KEPT)
def _parent_of(home: Home, run_id: str) -> str | None:
    with registrar_of(home).opened.store.read() as reader:
        row = reader.run(run_id) if RUN_ID.fullmatch(run_id) else None
    return queries.stored_summary(reading.found(run_id[:32], row if row and row.count else None)).parent_run


@functools.lru_cache(maxsize=_FACTS_KEPT)
def _attempt_of(home: Home, run_id: str, claim: str) -> int:
    return next(each.number for each in registrar_of(home).current(run_id).attempts if each.request == claim)
