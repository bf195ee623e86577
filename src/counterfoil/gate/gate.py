"""The gate. Every capture path does the same three things: `admit`, act, `settle`.

Each method is one transaction and never waits inside it. A StoreError means that nothing was
recorded, so the action must not happen.
"""

from counterfoil.gate import authority, budget
from counterfoil.gate.budget import Objection, Reservation
from counterfoil.gate.requests import (
    Admitted,
    CountFirst,
    Decision,
    Lease,
    Outcome,
    Refused,
    StepRequest,
    Wait,
)
from counterfoil.gate.steps import StepWriter
from counterfoil.journal.appending import Appender, Packed
from counterfoil.journal.journal import Journal
from counterfoil.model.content import Contents, text_content
from counterfoil.model.entries import Noted, PlanStated, StepLinked, StopDecided
from counterfoil.model.state import Run, Step
from counterfoil.model.vocabulary import DeniedBy, StepStatus, StopKind


class Gate:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._steps = StepWriter(journal)

    def admit(self, lease: Lease, request: StepRequest) -> Decision:
        """Decide, and make the intent or the refusal durable, before the action happens."""
        payloads = self._journal.pack(lease.run, request.contents)
        with self._journal.append(lease.run) as commit:
            run = commit.run
            if not _holds(run, lease):
                return Refused(None, "lease_lost", "This attempt has ended, so it can do nothing more.")
            if request.id in run.step_by_request:
                return self._decide_again(commit, request, payloads)
            verdict = self._judge(commit, request)
            if isinstance(verdict, Wait | CountFirst):
                return verdict
            reservation = verdict if isinstance(verdict, Reservation) else None
            step = self._steps.open(
                commit, lease.attempt, request, payloads, gated=True, reservation=reservation
            )
            if isinstance(verdict, Objection):
                return self._refuse(commit, step, verdict)
            return Admitted(step.index, verdict.output_limit)

    def settle(self, run_id: str, index: int, outcome: Outcome) -> None:
        """Record how a step ended. It needs no lease: a late outcome is better than a doubt."""
        payloads = self._journal.pack(run_id, outcome.contents)
        with self._journal.append(run_id) as commit:
            step = commit.run.steps[index]
            resolves_doubt = step.status == StepStatus.IN_DOUBT and outcome.status != StepStatus.IN_DOUBT
            if step.status == StepStatus.RUNNING or resolves_doubt:
                self._steps.settle(commit, step, outcome, payloads)

    def report(self, lease: Lease, request: StepRequest, outcome: Outcome | None = None) -> int:
        """Record a step that the gate had no say in. With no outcome it stays open for `settle`."""
        payloads = self._journal.pack(lease.run, request.contents)
        results = self._journal.pack(lease.run, outcome.contents if outcome else {})
        with self._journal.append(lease.run) as commit:
            if request.id in commit.run.step_by_request:
                return commit.run.step_by_request[request.id]
            step = self._steps.open(commit, lease.attempt, request, payloads, gated=False)
            if outcome is not None:
                self._steps.settle(commit, step, outcome, results)
            return step.index

    def link(self, lease: Lease, origin: str, index: int, parent: int) -> None:
        with self._journal.append(lease.run) as commit:
            if commit.run.steps[index].parent != parent:
                commit.add(StepLinked(parent), origin, attempt=lease.attempt, step=index)

    def note(self, lease: Lease, origin: str, noted: Noted, step: int | None = None) -> None:
        plain = Noted(noted.code, self._steps.plain_facts(noted.facts))
        with self._journal.append(lease.run) as commit:
            commit.add(plain, origin, attempt=lease.attempt, step=step)

    def state_plan(self, lease: Lease, origin: str, source: str, step: int, contents: Contents) -> None:
        payloads = self._journal.pack(lease.run, contents)
        with self._journal.append(lease.run) as commit:
            commit.add(PlanStated(source), origin, attempt=lease.attempt, step=step, payloads=payloads)

    def _decide_again(self, commit: Appender, request: StepRequest, payloads: Packed) -> Admitted | Refused:
        """The first answer stands, if this is the same request and its grant still holds."""
        run = commit.run
        step = run.steps[run.step_by_request[request.id]]
        same_content = all(step.payloads.get(role) == payload.ref for role, payload in payloads.items())
        if step.opened.name != self._journal.masker.identifier(request.name) or not same_content:
            return Refused(None, "request_conflict", "Another request already has this id.")
        if step.settled is not None and step.settled.denied_by == DeniedBy.COUNTERFOIL:
            code = step.settled.code or StepStatus.DENIED
            return Refused(step.index, code, f"This request was already refused ({code}).", run.stop)
        if objection := self._against_grant(commit, request):
            return Refused(step.index, objection.code, objection.message)
        return Admitted(step.index, step.opened.model.output_limit if step.opened.model else None)

    def _against_grant(self, commit: Appender, request: StepRequest) -> Objection | None:
        if commit.run.authority is None:
            return None
        return authority.object_to(commit, request, self._journal.home.revoked(commit.reader))

    def _judge(self, commit: Appender, request: StepRequest) -> Reservation | Objection | Wait | CountFirst:
        run = commit.run
        # A budget stop refuses only spending: the tools of a reply that is paid for may still run.
        if run.stop is not None and run.stop.kind != StopKind.BUDGET:
            return Objection(run.stop.code, f"The run is stopping ({run.stop.code}).")
        if objection := self._against_grant(commit, request):
            return objection
        if request.model is not None:
            return budget.reserve(
                run, authority.purses(commit), self._journal.masker.identifier(request.name), request.model
            )
        return Reservation(None)

    def _refuse(self, commit: Appender, step: Step, objection: Objection) -> Refused:
        outcome = Outcome(status=StepStatus.DENIED, code=objection.code, denied_by=DeniedBy.COUNTERFOIL)
        reason = self._journal.pack(commit.run.id, {"reason": text_content(objection.message)})
        self._steps.settle(commit, step, outcome, reason)
        if objection.stop is not None:
            commit.add(StopDecided(objection.stop), step.origin, attempt=step.attempt, step=step.index)
        return Refused(step.index, objection.code, objection.message, commit.run.stop)


def _holds(run: Run, lease: Lease) -> bool:
    return run.open_attempt is not None and run.open_attempt.number == lease.attempt
