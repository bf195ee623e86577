"""The gate. Every capture path does the same three things: `admit`, act, `settle`.

Each method is one transaction and never waits inside it. A StoreError means that nothing was
recorded, so the action must not happen.
"""

import msgspec

from counterfoil.gate import authority, budget, effects, sightings
from counterfoil.gate.budget import Objection, Reservation
from counterfoil.gate.effects import EffectJudge, Sent
from counterfoil.gate.requests import (
    Admitted,
    CallAsk,
    CountFirst,
    Decision,
    Lease,
    Outcome,
    Reconcile,
    Refused,
    Replayed,
    StepRequest,
    Wait,
)
from counterfoil.gate.steps import StepWriter
from counterfoil.journal.appending import Appender, Packed
from counterfoil.journal.journal import Journal
from counterfoil.journal.leases import Leases
from counterfoil.model.content import Content, Contents, text_content
from counterfoil.model.entries import Noted, OutcomeStated, PlanStated, StepJoined, StepLinked, StopDecided
from counterfoil.model.errors import Coded
from counterfoil.model.record import Facts
from counterfoil.model.state import Run
from counterfoil.model.step import Step
from counterfoil.model.vocabulary import DeniedBy, Origin, StepCode, StepStatus, StopKind


class Gate:
    def __init__(self, journal: Journal, leases: Leases) -> None:
        self._journal = journal
        self._steps = StepWriter(journal)
        self._effects = EffectJudge(journal, leases)

    def admit(self, lease: Lease, request: StepRequest) -> Decision:
        """Decide, and make the intent or the refusal durable, before the action happens."""
        payloads = self._journal.pack(lease.run, request.contents)
        with self._journal.append(lease.run) as commit:
            run = commit.run
            if refusal := fenced(run, lease):
                return refusal
            if request.id in run.step_by_request:
                return self._decide_again(commit, request, payloads)
            if request.call is not None:
                return self._admit_call(commit, lease, request, request.call, payloads)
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
            if step.delivery is not None and not outcome.first_hand:
                # The client gave up before the proxy had an outcome, which says nothing of the call itself.
                if step.settled is None:
                    self._steps.settle(commit, step, effects.unanswered(step, "no_reply"), {})
            elif step.settled is None or (step.can_settle and outcome.status != StepStatus.IN_DOUBT):
                self._steps.settle(commit, step, outcome, payloads)

    def report(self, lease: Lease, request: StepRequest, outcome: Outcome | None = None) -> int:
        """Record a step that the gate had no say in. With no outcome it stays open for `settle`."""
        payloads = self._journal.pack(lease.run, request.contents)
        results = self._journal.pack(lease.run, outcome.contents if outcome else {})
        with self._journal.append(lease.run) as commit:
            run = commit.run
            if request.id in run.step_by_request:
                return run.step_by_request[request.id]
            # A program finds such a step again after a restart, so only the open attempt may write one.
            if request.place is not None and (refusal := fenced(run, lease)):
                raise Coded(refusal.message, refusal.code)
            if (sent := sightings.sent_by_us(run, request)) is not None:
                linked = StepLinked(caused_by=request.caused_by)
                commit.add(linked, request.origin, attempt=lease.attempt, step=sent.index)
                return sent.index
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

    def state(
        self,
        lease: Lease,
        origin: str,
        body: PlanStated | OutcomeStated,
        contents: Contents,
        step: int | None = None,
    ) -> None:
        payloads = self._journal.pack(lease.run, contents)
        with self._journal.append(lease.run) as commit:
            commit.add(body, origin, attempt=lease.attempt, step=step, payloads=payloads)

    def _admit_call(
        self, commit: Appender, lease: Lease, request: StepRequest, ask: CallAsk, payloads: Packed
    ) -> Decision:
        """A call that a hook has just admitted stays that step, and is judged here for being a repeat."""
        run = commit.run
        for orphan in self._effects.orphans(run, ask.sender):
            self._steps.settle(commit, orphan, effects.unanswered(orphan, "sender_died"), {}, Origin.RECOVERY)
        step = sightings.opened_by_hook(run, request)
        if step is not None:
            ask = msgspec.structs.replace(ask, target=step.opened.name)
            request = msgspec.structs.replace(request, name=step.opened.name)
        objection = self._against_run(commit, request)
        delivery, verdict = self._effects.judge(commit, ask, placed=request.place is not None)
        verdict = objection or verdict
        if isinstance(verdict, Reconcile):
            return verdict
        if objection is not None:
            delivery = msgspec.structs.replace(delivery, repeats=None)
        if step is None:
            step = self._steps.open(commit, lease.attempt, request, payloads, gated=True, delivery=delivery)
        else:
            news = {
                "changed_input" if role == "input" else role: payload
                for role, payload in payloads.items()
                if step.payloads.get(role) != payload.ref
            }
            commit.add(
                StepJoined(delivery), request.origin, attempt=lease.attempt, step=step.index, payloads=news
            )
        if isinstance(verdict, Objection):
            return self._refuse(commit, step, verdict)
        if isinstance(verdict, Sent):
            return self._replay(commit, step, verdict)
        return _admitted(step, request)

    def _replay(self, commit: Appender, step: Step, source: Sent) -> Replayed:
        ref = source.step.payloads.get("output")
        output = None if ref is None else self._journal.whole(commit.reader, source.run, ref)
        facts: Facts = {"of_step": source.step.index}
        facts |= {"of_run": source.run.id} if source.run is not commit.run else {}
        contents = {} if output is None else {"output": Content(output, needed=True)}
        outcome = Outcome(status=StepStatus.OK, code=StepCode.REPLAYED, facts=facts)
        self._steps.settle(commit, step, outcome, self._journal.pack(commit.run.id, contents))
        return Replayed(step.index, source.ref, output, source.step.code == StepCode.RESOLVED)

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
        if objection := self._against_run(commit, request):
            return Refused(step.index, objection.code, objection.message)
        if step.delivery is not None and step.settled is not None:
            return Refused(step.index, "request_settled", "This request has already had its outcome.")
        return _admitted(step, request)

    def _against_run(self, commit: Appender, request: StepRequest) -> Objection | None:
        run = commit.run
        # A budget stop refuses only spending: the tools of a reply that is paid for may still run.
        if run.stop is not None and run.stop.kind != StopKind.BUDGET:
            return Objection(run.stop.code, f"The run is stopping ({run.stop.code}).")
        if run.authority is None:
            return None
        return authority.object_to(commit, request, self._journal.home.revoked(commit.reader))

    def _judge(self, commit: Appender, request: StepRequest) -> Reservation | Objection | Wait | CountFirst:
        run = commit.run
        if objection := self._against_run(commit, request):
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
        return Refused(step.index, objection.code, objection.message + objection.aside, commit.run.stop)


def fenced(run: Run, lease: Lease) -> Refused | None:
    """Why this attempt may do nothing at all, if that is so."""
    if run.cancellation is not None:
        message = f"Run {run.id[:8]} was cancelled by {run.cancellation.word}, so it may do nothing more."
        return Refused(None, authority.CANCELLED, message, run.stop)
    if run.open_attempt is None or run.open_attempt.number != lease.attempt:
        return Refused(None, "lease_lost", "This attempt has ended, so it can do nothing more.")
    return None


def _admitted(step: Step, request: StepRequest) -> Admitted:
    if step.delivery is not None and request.call is not None:
        return Admitted(step.index, key=request.call.key or step.delivery.key, resends=step.delivery.repeats)
    return Admitted(step.index, step.opened.model.output_limit if step.opened.model else None)
