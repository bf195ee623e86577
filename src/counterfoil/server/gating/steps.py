"""Admission and outcomes. An attempt's holder may do all of it, and a guest only what a proxy needs."""

import msgspec

from counterfoil.gate.gate import NOT_ITS_SENDER, fenced
from counterfoil.gate.interventions import Resolution
from counterfoil.gate.requests import Admitted, Decision, Outcome, Pending, Refused, StepRequest
from counterfoil.model.content import Contents
from counterfoil.model.entries import EventReported, Noted, OutcomeStated, PlanStated, StepRef
from counterfoil.model.vocabulary import Kind, NoteCode, Origin
from counterfoil.paths import Survey
from counterfoil.records.remote import wire
from counterfoil.server.gating.asker import Asker, forbidden
from counterfoil.server.gating.serving import require_counts, require_origin, require_words, route

_STATEMENTS: dict[str, type[PlanStated | OutcomeStated | EventReported]] = {
    PlanStated.TYPE: PlanStated,
    OutcomeStated.TYPE: OutcomeStated,
    EventReported.TYPE: EventReported,
}
_NOTES_OF_PROXY = (NoteCode.SERVER_JUNK, NoteCode.SERVER_DESCRIBED, NoteCode.TASK_ACCEPTED)
_ONLY_A_PROXY = "Within a supervised run, an agent's token records only what passes `counterfoil mcp`."


def _admit(asker: Asker, request: StepRequest) -> Decision:
    if not asker.is_holder:
        asker.require_entries()
        if refusal := fenced(asker.run(), asker.lease):
            return refusal
        asker.require_guest()
        is_call = request.kind == Kind.TOOL_CALL and request.origin == Origin.PROXY and request.model is None
        if not is_call or request.call is None or request.call.sender != asker.claim or request.can_prompt:
            raise forbidden(_ONLY_A_PROXY)
    return asker.opened.gate.admit(asker.lease, _checked(asker, request))


def _refer(asker: Asker, asked: tuple[int, StepRequest, int]) -> Admitted | Pending | Refused:
    asker.require_holder()
    index, request, timeout_ms = asked
    return asker.opened.gate.refer(asker.lease, index, _checked(asker, request), timeout_ms)


def _settle(asker: Asker, asked: tuple[str, int, Outcome]) -> None:
    once, index, outcome = asked
    if not asker.is_holder:
        run = asker.run()
        step = run.steps[index]
        # Its ticket is enough, so that another command can deliver what a proxy left behind.
        if step.delivery is None or step.delivery.sender != asker.claim:
            asker.require_guest()
            if not step.waiting and step.can_settle:
                raise forbidden(NOT_ITS_SENDER)
            if not step.waiting:
                return
    asker.opened.gate.settle(asker.run_id, index, _checked_outcome(outcome), once, asker.holds or None)


def _report(asker: Asker, asked: tuple[StepRequest, Outcome | None]) -> int:
    asker.require_holder()
    request, outcome = asked
    return asker.opened.gate.report(
        asker.lease, _checked(asker, request), outcome and _checked_outcome(outcome)
    )


def _link(asker: Asker, asked: tuple[str, int, int]) -> None:
    asker.require_holder()
    require_origin(asked[0])
    asker.opened.gate.link(asker.lease, *asked)


def _note(asker: Asker, asked: tuple[str, str, Noted, int | None, Contents]) -> None:
    once, origin, noted, step, contents = asked
    if not asker.is_holder:
        asker.require_guest()
        if origin != Origin.PROXY or noted.code not in _NOTES_OF_PROXY:
            raise forbidden(_ONLY_A_PROXY)
    require_origin(origin)
    require_words(noted.code, list(noted.facts))
    asker.opened.gate.note(asker.lease, origin, noted, step, contents, once)


def _state(asker: Asker, asked: tuple[str, str, str, dict[str, str], Contents, int | None]) -> None:
    asker.require_holder()
    once, origin, kind, fields, contents, step = asked
    require_origin(origin)
    require_words(fields)
    asker.opened.gate.state(
        asker.lease, origin, msgspec.convert(fields, _STATEMENTS[kind]), contents, step, once
    )


def _is_answered(asker: Asker, pending: Pending) -> bool:
    asker.require_entries()
    return asker.opened.gate.is_answered(asker.lease, pending)


def _reconcile(asker: Asker, asked: tuple[str, int, bool, str | None, bytes | None]) -> None:
    """The doubt may be another run's, under a shared key. Whoever could resume that run could say the same."""
    asker.require_contents()
    once, index, done, why, result = asked
    if asker.run().steps[index].origin != Origin.API:
        raise forbidden("Only a person may resolve this call. `counterfoil resolve` does.")
    asker.opened.interventions.resolve(
        StepRef(asker.run_id, index), Resolution(done, "reconcile", why, result, Origin.API), once
    )


def _checked(asker: Asker, request: StepRequest) -> StepRequest:
    require_origin(request.origin)
    require_words(request.id, request.kind, list(request.facts), request.call and request.call.sender)
    if request.model is not None:
        require_words(request.model.api, request.model.billing)
        require_counts(request.model)
    # Our own disk is never asked, and an agent is never the person at its own prompt.
    can_prompt = request.can_prompt and asker.within is None
    return msgspec.structs.replace(request, survey=request.survey or Survey(), can_prompt=can_prompt)


def _checked_outcome(outcome: Outcome) -> Outcome:
    require_words(outcome.status, outcome.denied_by, list(outcome.facts))
    require_counts(outcome.metering)
    return outcome


ROUTES = [
    route(wire.ADMIT, _admit),
    route(wire.REFER, _refer),
    route(wire.SETTLE, _settle),
    route(wire.REPORT, _report),
    route(wire.LINK, _link),
    route(wire.NOTE, _note),
    route(wire.STATE, _state),
    route(wire.IS_ANSWERED, _is_answered),
    route(wire.RECONCILE, _reconcile),
]
