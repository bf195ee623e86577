"""The gate. Every capture path does the same three things: `admit`, act, `settle`.

Each method is one transaction and never waits inside it. A StoreError means that nothing was
recorded, so the action must not happen. A request that has no id of its own can be given one as `once`.
"""

import functools
from typing import TYPE_CHECKING

from counterfoil.gate import authority, budget, effects, limits, repeats, sightings, terms
from counterfoil.gate.budget import Objection, Reservation
from counterfoil.gate.referrals import Referrals
from counterfoil.gate.requests import (
    Admitted,
    CountFirst,
    Decision,
    Lease,
    Outcome,
    Pending,
    Refused,
    StepRequest,
    Wait,
)
from counterfoil.gate.steps import StepWriter
from counterfoil.gate.tool_calls import ToolCallGate
from counterfoil.journal.appending import Appender, Packed
from counterfoil.journal.journal import Journal
from counterfoil.journal.leases import Leases
from counterfoil.model import reducer
from counterfoil.model.accounts import Meter, Standing
from counterfoil.model.content import Contents
from counterfoil.model.entries import EventReported, Noted, OutcomeStated, PlanStated, StepLinked, StopLifted
from counterfoil.model.errors import Coded
from counterfoil.model.state import Run
from counterfoil.model.vocabulary import DeniedBy, Kind, StepCode, StepStatus, StopKind

if TYPE_CHECKING:
    from counterfoil.gate.policy.evaluator import Evaluator

NOT_ITS_SENDER = "Only whoever sent a call may say how it ended."
_ATTEMPTS_KEPT = 4096


class _FencedOut(Exception):
    def __init__(self, refusal: Refused) -> None:
        self.refusal = refusal


class Gate:
    def __init__(self, journal: Journal, leases: Leases) -> None:
        self._journal = journal
        self._steps = StepWriter(journal)
        self._tool_calls = ToolCallGate(journal, leases)
        self._referrals = Referrals(journal)
        # An attempt's policy never changes.
        self._evaluator = functools.lru_cache(maxsize=_ATTEMPTS_KEPT)(self._load_evaluator)

    def admit(self, lease: Lease, request: StepRequest) -> Decision:
        """Decide, and make the intent or the refusal durable, before the action happens."""
        payloads = self._journal.pack(lease.run, request.contents)
        is_tool_call = request.kind == Kind.TOOL_CALL
        try:
            evaluator = self._evaluator(lease) if is_tool_call else None
        except _FencedOut as out:
            return out.refusal
        with self._journal.append(lease.run) as commit:
            run = commit.run
            if refusal := fenced(run, lease):
                return refusal
            if (joined := run.answered.get(request.id)) is not None:
                return repeats.answer(self._journal, commit, run.steps[joined], request)
            if request.id in run.step_by_request and (again := self._decide_again(commit, request, payloads)):
                return again
            if is_tool_call:
                return self._tool_calls.admit(commit, lease, request, payloads, evaluator)
            return self._admit_model_call(commit, lease, request, payloads)

    def refer(
        self, lease: Lease, index: int, request: StepRequest, timeout_ms: int
    ) -> Admitted | Pending | Refused:
        """The agent itself wants a person's word on an open call. Ask again as for `admit`."""
        try:
            evaluator = self._evaluator(lease)
        except _FencedOut as out:
            return out.refusal
        with self._journal.append(lease.run) as commit:
            return fenced(commit.run, lease) or self._referrals.judge(
                commit,
                commit.run.step_at(index),
                request,
                timeout_ms,
                evaluator.policy.webhook if evaluator else None,
            )

    def settle(
        self, run_id: str, index: int, outcome: Outcome, once: str | None = None, last_held: int | None = None
    ) -> None:
        """Record how a step ended. It needs no lease: a late outcome is better than a doubt."""
        payloads = self._journal.pack(run_id, outcome.contents)
        with self._journal.append(run_id) as commit:
            step = commit.run.step_at(index)
            if last_held is not None and (step.attempt or 0) > last_held:
                # After a restore, an old holder's index may be that of another call.
                raise Coded(NOT_ITS_SENDER, "forbidden")
            if commit.is_repeat(once):
                return
            if step.waiting:
                # Whatever its client makes of it, it was never let go.
                self._steps.add_settled(commit, step, reducer.lost_outcome(step), step.origin, {})
                return
            if outcome.denied_by == DeniedBy.USER or (
                outcome.status in (StepStatus.OK, StepStatus.ERROR) and outcome.code is None
            ):
                self._tool_calls.approvals.answer_at_prompt(commit, step, approved=outcome.denied_by is None)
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
            if (linked_to := run.answered.get(request.id)) is not None:
                return linked_to
            # A program finds such a step again after a restart, so only the open attempt may write one.
            if request.place is not None and (refusal := fenced(run, lease)):
                raise Coded(refusal.message, refusal.code)
            if (sent := sightings.sent_by_us(run, request)) is not None:
                commit.answer(request.id)
                linked = StepLinked(caused_by=request.caused_by)
                commit.add(linked, request.origin, attempt=lease.attempt, step=sent.index)
                return sent.index
            step = self._steps.open(commit, lease.attempt, request, payloads, gated=False)
            if outcome is not None:
                self._steps.settle(commit, step, outcome, results)
            return step.index

    def link(self, lease: Lease, origin: str, index: int, parent: int) -> None:
        with self._journal.append(lease.run) as commit:
            if commit.run.step_at(index).parent != parent:
                commit.add(StepLinked(parent), origin, attempt=lease.attempt, step=index)

    def note(
        self,
        lease: Lease,
        origin: str,
        noted: Noted,
        step: int | None = None,
        contents: Contents | None = None,
        once: str | None = None,
    ) -> None:
        plain = Noted(noted.code, self._steps.plain_facts(noted.facts))
        self.state(lease, origin, plain, contents or {}, step, once)

    def state(
        self,
        lease: Lease,
        origin: str,
        body: PlanStated | OutcomeStated | EventReported | Noted,
        contents: Contents,
        step: int | None = None,
        once: str | None = None,
    ) -> None:
        payloads = self._journal.pack(lease.run, contents)
        with self._journal.append(lease.run) as commit:
            if step is not None:
                commit.run.step_at(step)
            if not commit.is_repeat(once):
                commit.add(body, origin, attempt=lease.attempt, step=step, payloads=payloads)

    def is_answered(self, lease: Lease, pending: Pending) -> bool:
        """Whether it is worth asking again. This only reads."""
        run = self._journal.current(lease.run)
        approval, step = run.approvals[pending.approval], run.steps[pending.step]
        is_over = (
            approval.decided is not None
            or approval.closed
            or self._journal.ambient.now_us() >= approval.expires_at
        )
        is_stopping = run.stop is not None and run.stop.kind != StopKind.BUDGET
        return is_over or is_stopping or not step.waiting

    def withdraw(self, lease: Lease, pending: Pending) -> None:
        """The caller waits no longer. Its request stays open for an equal call."""
        self.settle(
            lease.run, pending.step, Outcome(status=StepStatus.INTERRUPTED, code=StepCode.APPROVAL_PENDING)
        )

    def _load_evaluator(self, lease: Lease) -> "Evaluator | None":
        """Only the open attempt's policy is known, and no other answer may be kept for a lease."""
        run = self._journal.current(lease.run)
        if refusal := fenced(run, lease):
            raise _FencedOut(refusal)
        return terms.load_evaluator(self._journal, run)

    def _admit_model_call(
        self, commit: Appender, lease: Lease, request: StepRequest, payloads: Packed
    ) -> Decision:
        held = limits.standings(commit, Meter.COST, Meter.TOKENS, Meter.TIME)
        verdict = self._judge(commit, request, held)
        if isinstance(verdict, Wait | CountFirst):
            return verdict
        reservation = verdict if isinstance(verdict, Reservation) else None
        step = self._steps.open(commit, lease.attempt, request, payloads, gated=True, reservation=reservation)
        if isinstance(verdict, Objection):
            return self._steps.refuse(commit, step, verdict)
        if budget.can_lift(commit.run):
            commit.add(StopLifted(), request.origin, attempt=lease.attempt)
        return Admitted(step.index, verdict.output_limit, warnings=self._steps.warn(commit, step, held))

    def _decide_again(self, commit: Appender, request: StepRequest, payloads: Packed) -> Decision | None:
        """The first answer stands, for the same request while its grant holds. One that waits has had none."""
        run = commit.run
        step = run.steps[run.step_by_request[request.id]]
        same_content = all(step.payloads.get(role) == payload.ref for role, payload in payloads.items())
        if step.opened.name != self._journal.masker.identifier(request.name) or not same_content:
            return Refused(None, "request_conflict", "Another request already has this id.")
        return None if step.waiting else repeats.answer(self._journal, commit, step, request)

    def _judge(
        self, commit: Appender, request: StepRequest, held: list[Standing]
    ) -> Reservation | Objection | Wait | CountFirst:
        objection = authority.against_run(self._journal, commit, request)
        if objection := objection or limits.against_tokens(commit) or limits.against_accounts(commit, held):
            return objection
        if request.model is None:
            return Reservation(None)
        purses = limits.purses(commit, held) + authority.purses(commit)
        return budget.reserve(
            commit.run, purses, self._journal.masker.identifier(request.name), request.model
        )


def fenced(run: Run, lease: Lease) -> Refused | None:
    """Why this attempt may do nothing at all, if that is so."""
    if run.cancellation is not None:
        message = f"Run {run.id[:8]} was cancelled by {run.cancellation.word}, so it may do nothing more."
        return Refused(None, authority.CANCELLED, message, run.stop)
    if run.open_attempt is None or run.open_attempt.number != lease.attempt:
        return Refused(None, "lease_lost", "This attempt has ended, so it can do nothing more.")
    return None
