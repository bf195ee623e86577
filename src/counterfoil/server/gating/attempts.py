"""The start and the end of attempts, and their leases."""

import contextlib
import threading

from msgspec.structs import replace

from counterfoil.gate.conditions import Closing, Wanted
from counterfoil.gate.requests import Lease, StartRun
from counterfoil.journal import reading, timed_leases
from counterfoil.model.entries import StopReason
from counterfoil.model.errors import BadInput, Coded, RunNotFound
from counterfoil.model.vocabulary import CONTROLLED_KEY, UNNAMED_PROXY_KEY
from counterfoil.records import queries
from counterfoil.records.local_registrar import LocalRegistrar
from counterfoil.records.remote import wire
from counterfoil.records.remote.wire import Begun, Held, Renewed
from counterfoil.server.gating import inheritance
from counterfoil.server.gating.asker import NESTING_MAX, Asker, forbidden, registrar_of
from counterfoil.server.gating.serving import require_counts, require_origin, require_words, route

# A submission starts a process, and a server ends many runs a second.
_WITNESS_DELAY_S = 5.0
_submission_due = threading.Lock()


def _start(asker: Asker, request: StartRun) -> Begun:
    # Any other key has one newest run, which this would take the place of.
    if not (request.run.resume_key or UNNAMED_PROXY_KEY).startswith(UNNAMED_PROXY_KEY):
        raise forbidden("A run that has a name to be resumed by must be started under that name.")
    return _begun(asker, asker.opened.attempts.start(_of_new_run(asker, request)))


def _start_under_key(asker: Asker, asked: tuple[StartRun, str | None]) -> Begun:
    request, newest = asked
    if newest is not None:
        asker.require_reach(newest)
        if not asker.registrar.current(newest).is_finished:
            return _begun(asker, None)
    return _begun(asker, asker.opened.attempts.start_under_key(_of_new_run(asker, request), newest))


def _enqueue(asker: Asker, request: StartRun) -> str:
    return asker.opened.attempts.enqueue(_of_new_run(asker, request, has_attempt=False))


def _resume(asker: Asker, asked: tuple[StartRun, Wanted]) -> Begun:
    request, wanted = asked
    asker.require_contents()
    if asker.within is not None:
        inheritance.require_live(asker, asker.within, request)
        above, before = asker.registrar.terms_of(asker.within), asker.registrar.terms_of(asker.run_id)
        inheritance.require_inherited(above, request, before)
    lease, _ = asker.opened.attempts.resume(asker.run_id, _checked(asker, request), wanted)
    return Begun(lease, asker.registrar.secret(asker.run_id), timed_leases.lifetime_s())


def _stop(asker: Asker, asked: tuple[str, StopReason, list[str]]) -> None:
    asker.require_holder()
    once, reason, replacing = asked
    require_words(reason)
    asker.opened.attempts.stop(asker.lease, reason, replacing, once)


def _end(asker: Asker, asked: tuple[Closing, str]) -> None:
    asker.require_holder()
    verdict, origin = asked
    require_origin(origin)
    require_words(verdict)
    asker.opened.attempts.end_as(asker.lease, replace(verdict, ended=replace(verdict.ended, at=None)), origin)
    _tell_witnesses_soon(asker.registrar)


def _join(asker: Asker, _: None) -> float:
    asker.require_ticket()
    asker.require_guest()
    asker.opened.leases.take(asker.claim, 0)
    return timed_leases.lifetime_s()


def _renew(asker: Asker, all_held: list[Held]) -> list[Renewed]:
    return [_renew_one(Asker(asker.visit, held.run, held.ticket)) for held in all_held]


def _renew_one(asker: Asker) -> Renewed:
    leases = asker.opened.leases
    if not asker.run_id:
        return Renewed(leases.renew(asker.claim, 0))
    with contextlib.suppress(RunNotFound, Coded):
        asker.require_holder()
        is_held = leases.renew(asker.run_id, asker.holds)
        with asker.opened.store.read() as reader:
            return Renewed(is_held, reading.require_row(reader, asker.run_id).count)
    return Renewed(False)


def _abandon(asker: Asker, _: None) -> None:
    """The ticket's holder is gone, so nobody need wait for its lease to lapse."""
    if not asker.run_id:
        asker.opened.leases.forget(asker.claim, 0)
    elif asker.within == asker.run_id:
        asker.require_holder()
    elif asker.holds:
        asker.opened.leases.release(asker.run_id, asker.holds)
        asker.opened.attempts.recover(asker.run_id)
        _tell_witnesses_soon(asker.registrar)


def _recover(asker: Asker, _: None) -> None:
    """A reservation in the caller's way may be any project's. A run with none is left for its holder's return."""
    whole = registrar_of(asker.visit.home._replace(project=None)).opened
    run_ids = whole.leases.abandoned()
    with whole.store.read() as reader:
        rows = list(filter(None, map(reader.run, run_ids)))
    for row in rows:
        if queries.stored_summary(row).totals.reserved:
            whole.attempts.recover(row.id)


def _of_new_run(asker: Asker, request: StartRun, *, has_attempt: bool = True) -> StartRun:
    started = request.run
    if (
        started.imported is not None
        or started.at is not None
        or (started.resume_key or "").startswith(CONTROLLED_KEY)
    ):
        raise forbidden("A token that records runs cannot import one, or start one for a PRP controller.")
    if has_attempt and (asker.run_id != asker.claim or started.queue is not None):
        raise BadInput(
            "The request does not fit its ticket. Use the same version of Counterfoil as the server."
        )
    require_words(started.parent_run, started.resume_key)
    if asker.within is not None:
        if started.parent_run is None or not asker.reaches(started.parent_run):
            raise forbidden(
                f"This token is that of run {asker.within[:8]}, and begins runs only within it. "
                "Leave COUNTERFOIL_RUN as it was set."
            )
        if not asker.reaches(started.parent_run, NESTING_MAX - 1):
            # Its holder could neither use the new run nor end it.
            raise forbidden(f"Runs may be {NESTING_MAX} deep within one. Begin this one further out.")
        inheritance.require_live(asker, asker.within, request)
        if has_attempt:
            inheritance.require_inherited(asker.registrar.terms_of(asker.within), request, None)
        elif started.parent_run != asker.within:
            # Its worker gives it the rules of its parent, which may be a queued run that has none yet.
            request = replace(request, run=replace(started, parent_run=asker.within))
    return _checked(asker, request)


def _checked(asker: Asker, request: StartRun) -> StartRun:
    asker.require_ticket()
    require_origin(request.origin)
    require_counts(request.attempt)
    require_words(request.attempt.account)
    return replace(request, id=asker.claim, possession=request.possession or "")


def _begun(asker: Asker, lease: Lease | None) -> Begun:
    asker.may_follow = lease is not None
    return Begun(lease, asker.registrar.secret(lease.run) if lease else b"", timed_leases.lifetime_s())


def _tell_witnesses_soon(registrar: LocalRegistrar) -> None:
    def tell() -> None:
        _submission_due.release()
        registrar.tell_witnesses()

    with registrar.opened.store.read() as reader:
        if reader.witnesses() and _submission_due.acquire(blocking=False):
            timer = threading.Timer(_WITNESS_DELAY_S, tell)
            timer.daemon = True
            timer.start()


ROUTES = [
    route(wire.START, _start),
    route(wire.START_UNDER_KEY, _start_under_key),
    route(wire.ENQUEUE, _enqueue),
    route(wire.RESUME, _resume),
    route(wire.STOP, _stop),
    route(wire.END, _end),
    route(wire.JOIN, _join),
    route(wire.RENEW, _renew),
    route(wire.ABANDON, _abandon),
    route(wire.RECOVER, _recover),
]
