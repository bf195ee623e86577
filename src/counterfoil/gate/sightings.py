"""One tool call can be seen by a hook, by the proxy or the API, and by the gateway. It stays one step."""

import re

from counterfoil.gate.requests import StepRequest
from counterfoil.model.state import Run
from counterfoil.model.step import Step
from counterfoil.model.vocabulary import Kind, Origin

_NOT_IN_TOOL_NAMES = re.compile(r"[^A-Za-z0-9]")


def opened_by_hook(run: Run, request: StepRequest) -> Step | None:
    """The step that a hook has opened for the call that the proxy now has."""
    if request.call_id is None:
        return None
    unjoined = (step for step in run.open_steps.values() if step.delivery is None and step.opened.gated)
    return next((step for step in unjoined if step.opened.call_id == request.call_id), None)


def sent_by_us(run: Run, report: StepRequest) -> Step | None:
    """The gated step for a call that the gateway has read out of the model's traffic."""
    if report.origin != Origin.GATEWAY or report.kind != Kind.TOOL_CALL or report.caused_by is None:
        return None
    # Frameworks respell a tool's name for the model, and put its server's in front.
    asked = "_" + _NOT_IN_TOOL_NAMES.sub("_", report.name)
    for step in run.steps[report.caused_by + 1 :]:
        unclaimed = step.delivery is not None and step.caused_by is None
        if unclaimed and asked.endswith("_" + _NOT_IN_TOOL_NAMES.sub("_", step.opened.name)):
            return step
    return None
