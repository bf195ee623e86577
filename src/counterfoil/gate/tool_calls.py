"""The admission of a tool call, in order: authority, limits, policy, earlier attempts, caps, approval."""

from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from counterfoil import jsonio, paths
from counterfoil.evidence.salting import fingerprint
from counterfoil.gate import approvals, authority, caps, effects, limits, sightings, terms
from counterfoil.gate.approvals import Approvals
from counterfoil.gate.budget import Objection
from counterfoil.gate.effects import EffectJudge, Sent
from counterfoil.gate.requests import (
    Admitted,
    Decision,
    Lease,
    Outcome,
    Pending,
    Reconcile,
    Replayed,
    StepRequest,
)
from counterfoil.gate.steps import StepWriter
from counterfoil.journal.appending import Appender, Packed
from counterfoil.journal.journal import Journal
from counterfoil.journal.leases import Leases
from counterfoil.model.accounts import Meter, Standing
from counterfoil.model.content import text_content
from counterfoil.model.entries import StepCleared
from counterfoil.model.policy import Policy, Verdict
from counterfoil.model.record import Facts
from counterfoil.model.step import Step
from counterfoil.model.vocabulary import Origin, StepCode, StepStatus

if TYPE_CHECKING:
    from counterfoil.gate.policy.evaluator import Evaluator, Judgement
    from counterfoil.gate.policy.facts import ToolCall

POLICY_DENIED = "policy_denied"


class _Assessed(NamedTuple):
    policy: Policy
    call: "ToolCall"
    judgement: "Judgement"


class ToolCallGate:
    def __init__(self, journal: Journal, leases: Leases) -> None:
        self.journal, self.steps = journal, StepWriter(journal)
        self.effects, self.approvals = EffectJudge(journal, leases), Approvals(journal)

    def admit(
        self,
        commit: Appender,
        lease: Lease,
        request: StepRequest,
        payloads: Packed,
        evaluator: "Evaluator | None",
    ) -> Decision:
        if request.call is not None:
            self.effects.settle_orphans(commit, request.call.sender)
        return _Admission(self, commit, lease, request, payloads).decide(evaluator)


class _Admission:
    """A call that waits for approval, or that a hook has admitted, keeps its step and is judged afresh."""

    def __init__(
        self, gate: ToolCallGate, commit: Appender, lease: Lease, request: StepRequest, payloads: Packed
    ) -> None:
        run = commit.run
        self._gate, self._commit, self._lease, self._payloads = gate, commit, lease, payloads
        parked = run.step_by_request.get(request.id)
        self._step = sightings.opened_by_hook(run, request) if parked is None else run.steps[parked]
        if (
            parked is None
            and self._step is not None
            and self._step.waiting
            and self._differs_from(self._step)
        ):
            # A person may be reading that step's arguments.
            self._step = None
        if self._step is not None and parked is None and request.call is not None:
            opened = self._step.opened
            call = replace(request.call, target=opened.name)
            request = replace(
                request, name=opened.name, call=call, parent=self._step.parent, subagent=opened.subagent
            )
        self._request, self._cleared = request, StepCleared()

    def decide(self, evaluator: "Evaluator | None") -> Decision:
        commit, request = self._commit, self._request
        assessed = None if evaluator is None else self._assess(evaluator)
        held = limits.standings(commit, Meter.TOOL_CALLS, Meter.TIME) if self._step is None else []
        objection = (
            authority.against_run(self._gate.journal, commit, request)
            or self._against_limits(held)
            or _denial(assessed)
        )
        verdict: effects.Verdict = objection
        if request.call is not None:
            delivery, repeat = self._gate.effects.judge(
                commit, request.call, placed=request.place is not None
            )
            verdict = objection or repeat
            self._cleared = replace(
                self._cleared, delivery=replace(delivery, repeats=None) if objection else delivery
            )
        if isinstance(verdict, Reconcile):
            return verdict
        # A keyed retry is the effect that was already counted and approved.
        is_retry = self._cleared.delivery is not None and self._cleared.delivery.repeats is not None
        if verdict is None and assessed is not None and not is_retry:
            verdict = self._count_payouts(assessed)
            if verdict is None and assessed.judgement.ruling.verdict == Verdict.ASK:
                if not isinstance(answer := self._ask(assessed), Objection | None):
                    return answer
                verdict = answer
        step = self._write()
        if isinstance(verdict, Objection):
            return self._gate.steps.refuse(commit, step, verdict)
        if isinstance(verdict, Sent):
            return self._replay(step, verdict)
        return replace(admitted(step, request), warnings=self._gate.steps.warn(commit, step, held))

    def _assess(self, evaluator: "Evaluator") -> _Assessed:
        from counterfoil.gate.policy.facts import ToolCall

        commit, request = self._commit, self._request
        call = ToolCall(
            request.name,
            terms.arguments_of(request),
            request.folder or evaluator.policy.folder,
            str(request.facts.get("server", "")),
            terms.subagent_of(commit.run, request.parent, request.subagent),
            request.call is not None and not request.call.effect,
            terms.grant_of(authority.chain_at(commit, commit.now)),
            request.survey or paths.Disk(),
        )
        judgement = evaluator.judge(call)
        rule = self._gate.journal.masker.mask(judgement.ruling.rule.encode(errors="replace"))[0].decode(
            errors="replace"
        )
        self._cleared = replace(self._cleared, ruling=replace(judgement.ruling, rule=rule))
        return _Assessed(evaluator.policy, call, judgement)

    def _against_limits(self, held: list[Standing]) -> Objection | None:
        if self._step is not None:
            return None
        name = self._gate.journal.masker.identifier(self._request.name)
        arguments = self._payloads["input"].ref if "input" in self._payloads else None
        objection = limits.against_tool_call(self._commit, name, arguments)
        return objection or limits.against_accounts(self._commit, held)

    def _count_payouts(self, assessed: _Assessed) -> Objection | None:
        counted = caps.judge(
            self._commit, assessed.policy.caps, assessed.call, self._step.payouts if self._step else ()
        )
        if isinstance(counted, Objection):
            return counted
        self._cleared = replace(self._cleared, payouts=counted)
        return None

    def _ask(self, assessed: _Assessed) -> Objection | Pending | Admitted | None:
        """None if the call is approved."""
        commit, step, gate = self._commit, self._step, self._gate
        request = self._request
        # A hook's name for an MCP tool holds its server, and the proxy, which judges it again, knows no folder.
        is_hooked = request.origin == Origin.HOOK or (step is not None and step.origin == Origin.HOOK)
        folder = None if request.name.startswith("mcp__") else request.folder
        asked = [request.name, "" if is_hooked else assessed.call.server, folder, assessed.call.arguments]
        marked = fingerprint(commit.secret, jsonio.canonical(asked))
        if step is None and folder is not None:
            self._payloads = {
                **self._payloads,
                **gate.journal.pack(commit.run.id, {"folder": text_content(folder)}),
            }
        own = commit.run.approvals.get(step.approval or "") if step is not None else None
        if step is not None and own is not None and not step.waiting and own.requested.fingerprint == marked:
            # The hook has had its answer, and the proxy now has the same call.
            gate.approvals.answer_at_prompt(commit, step, approved=True)
            return None
        known = approvals.open_for(commit.run, marked)
        # Equal calls that wait together share a refusal. An approval goes to one of them.
        if own is not None and step is not None and step.waiting and own.closed and not own.used:
            known = own
        if known is not None and ((objection := approvals.objection_to(commit, known)) or known.decided):
            self._cleared = replace(self._cleared, approval=known.requested.id)
            return objection
        timeout_ms, why = assessed.policy.approval_timeout_ms, _why(assessed)
        if self._request.can_prompt:
            step = self._write()
            gate.approvals.request(commit, step, marked, timeout_ms, prompt_user=assessed.policy.user)
            return Admitted(step.index, prompt=why)
        if step is None:
            self._cleared = StepCleared(ruling=self._cleared.ruling)
            step = self._write()
        elif not step.waiting and self._differs_from(step):
            # Whoever approves must see what will be sent.
            cleared = StepCleared(ruling=self._cleared.ruling, payouts=step.payouts)
            changed = {"changed_input": self._payloads["input"]}
            commit.add(
                cleared, request.origin, attempt=self._lease.attempt, step=step.index, payloads=changed
            )
        approval = (
            known
            if step.waiting and known is own and known
            else gate.approvals.request(commit, step, marked, timeout_ms)
        )
        return Pending(
            step.index,
            approval.requested.id,
            approval.expires_at,
            why,
            known is None,
            assessed.policy.webhook,
        )

    def _differs_from(self, step: Step) -> bool:
        asked = self._payloads.get("input")
        return asked is not None and asked.ref != step.payloads.get(
            "changed_input", step.payloads.get("input")
        )

    def _write(self) -> Step:
        commit, request, attempt = self._commit, self._request, self._lease.attempt
        if (step := self._step) is None:
            return self._gate.steps.open(
                commit, attempt, request, self._payloads, gated=True, cleared=self._cleared
            )
        news = {
            "changed_input" if role == "input" else role: payload
            for role, payload in self._payloads.items()
            if step.payloads.get(role) != payload.ref
        }
        if request.id not in commit.run.step_by_request:
            # The step keeps the id of the hook's request.
            commit.answer(request.id)
        commit.add(self._cleared, request.origin, attempt=attempt, step=step.index, payloads=news)
        return step

    def _replay(self, step: Step, source: Sent) -> Replayed:
        commit, journal, ref = self._commit, self._gate.journal, source.step.payloads.get("output")
        output, copy = (
            (None, None) if ref is None else journal.copy(commit.reader, source.run, ref, commit.run.id)
        )
        facts: Facts = {"of_step": source.step.index}
        facts |= {"of_run": source.run.id} if source.run is not commit.run else {}
        outcome = Outcome(status=StepStatus.OK, code=StepCode.REPLAYED, facts=facts)
        self._gate.steps.settle(commit, step, outcome, {"output": copy} if copy else {})
        return Replayed(step.index, source.ref, output, source.step.code == StepCode.RESOLVED)


def admitted(step: Step, request: StepRequest) -> Admitted:
    if step.delivery is None or request.call is None:
        return Admitted(step.index)
    return Admitted(step.index, key=request.call.key or step.delivery.key, resends=step.delivery.repeats)


def _denial(assessed: _Assessed | None) -> Objection | None:
    if assessed is None or assessed.judgement.ruling.verdict != Verdict.DENY:
        return None
    advice = "" if assessed.judgement.unreadable else " Do not try to get round it."
    return Objection(POLICY_DENIED, f"The policy denies this call {_why(assessed)}{advice}")


def _why(assessed: _Assessed) -> str:
    return f"(rule: {assessed.judgement.ruling.rule}). {assessed.judgement.why}".rstrip()
