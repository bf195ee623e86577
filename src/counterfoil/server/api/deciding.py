"""The operations by which a person acts on a run. Each entry bears the caller's name."""

from typing import Annotated, Any

from msgspec import UNSET, Meta

from counterfoil import jsonio
from counterfoil.jsonio import JsonObject
from counterfoil.model.access import Need
from counterfoil.model.errors import BadInput
from counterfoil.records import approvals, interventions
from counterfoil.server.api.operations import Asked, Operation
from counterfoil.server.api.reading import OfRun, OfStep
from counterfoil.server.routes import Visit
from counterfoil.views import approvals as approvals_view
from counterfoil.views import documents
from counterfoil.views.api import run_shapes, step_shapes

_Reason = Annotated[str, Meta(max_length=10_000, description="Why. It is kept with the caller's name.")]


class Answer(Asked, kw_only=True):
    approval: str
    reason: _Reason | None = None


class Resolution(OfStep, kw_only=True):
    done: bool
    result: Annotated[Any, Meta(description="If it is done: the result to give the agent.")] = UNSET
    reason: _Reason | None = None


class Cancellation(OfRun, kw_only=True):
    reason: _Reason | None = None


def list_approvals(visit: Visit, _: Asked) -> JsonObject:
    """The calls that wait for a person, in every run."""
    return {"approvals": [approvals_view.waiting_call(*each) for each in approvals.waiting(visit.home)]}


def approve(visit: Visit, asked: Answer) -> JsonObject:
    """Let a waiting call go, once, with exactly its arguments."""
    return _decide(visit, asked, True)


def reject(visit: Visit, asked: Answer) -> JsonObject:
    """Refuse a waiting call. The agent is told the reason."""
    return _decide(visit, asked, False)


def resolve(visit: Visit, asked: Resolution) -> JsonObject:
    """Say whether a call in doubt happened."""
    result = None if asked.result is UNSET else jsonio.dumps(asked.result)
    if result is not None and not asked.done:
        raise BadInput("A call that did not happen has no result. Leave it out.")
    run = interventions.resolve(
        visit.home, asked.run, asked.index, asked.done, asked.reason, result, by=visit.by
    )
    return documents.resolved(run, asked.index)


def cancel(visit: Visit, asked: Cancellation) -> JsonObject:
    """Cancel a run for good. It undoes nothing."""
    run = interventions.cancel(visit.home, asked.run, asked.reason, by=visit.by)
    return documents.summary(run.summary())


def _decide(visit: Visit, asked: Answer, approved: bool) -> JsonObject:
    run, approval = approvals.decide(visit.home, asked.approval, approved, asked.reason, by=visit.by)
    return approvals_view.placed(run, approval)


OPERATIONS = [
    Operation("GET", "/approvals", Need.READ, list_approvals, step_shapes.WaitingCalls),
    Operation("POST", "/approvals/{approval}/approve", Need.DECIDE, approve, step_shapes.Decided),
    Operation("POST", "/approvals/{approval}/reject", Need.DECIDE, reject, step_shapes.Decided),
    Operation("POST", "/runs/{run}/steps/{index}/resolve", Need.DECIDE, resolve, step_shapes.Resolved),
    Operation("POST", "/runs/{run}/cancel", Need.DECIDE, cancel, run_shapes.Summary),
]
