"""The answer to a request that the gate has decided before, as when its reply was lost on the way."""

from counterfoil.gate import authority, tool_calls
from counterfoil.gate.requests import Admitted, Refused, Replayed, StepRequest
from counterfoil.journal import reading
from counterfoil.journal.appending import Appender
from counterfoil.journal.journal import Journal
from counterfoil.model.entries import StepRef
from counterfoil.model.step import Step
from counterfoil.model.vocabulary import DeniedBy, StepCode, StepStatus


def answer(
    journal: Journal, commit: Appender, step: Step, request: StepRequest
) -> Admitted | Refused | Replayed:
    """It records nothing."""
    run = commit.run
    if step.settled is not None and step.settled.denied_by == DeniedBy.COUNTERFOIL:
        reason = reading.quote(commit.reader, run, step.payloads.get("reason"))
        return Refused(step.index, step.settled.code or StepStatus.DENIED, reason, run.stop)
    if objection := authority.against_run(journal, commit, request):
        return Refused(step.index, objection.code, objection.message)
    if request.call and step.code == StepCode.REPLAYED and step.delivery and step.delivery.repeats:
        return _replayed(journal, commit, step, step.delivery.repeats)
    if step.settled is not None and (step.delivery is not None or step.approval is not None):
        return Refused(step.index, "request_settled", "This request has already had its outcome.")
    if step.opened.model is not None:
        return Admitted(step.index, step.opened.model.output_limit)
    approval = run.approvals.get(step.approval or "")
    if step.ruling and approval and approval.requested.prompt_user and approval.decided is None:
        return Admitted(step.index, prompt=f"(rule: {step.ruling.rule}).")
    return tool_calls.admitted(step, request)


def _replayed(journal: Journal, commit: Appender, step: Step, source: StepRef) -> Replayed:
    run, ref = commit.run, step.payloads.get("output")
    output = None if ref is None else journal.whole(commit.reader, run, ref)
    if source.run != run.id:
        run, _ = reading.unlocked_run(commit.reader, source.run)
    return Replayed(step.index, source, output, run.steps[source.step].code == StepCode.RESOLVED)
