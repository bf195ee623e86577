"""The documents that --json prints. Scripts rely on their fields, so a field is only ever added."""

from collections.abc import Sequence

import msgspec

from counterfoil import jsonio
from counterfoil.evidence.report import Finding, Report
from counterfoil.evidence.verdicts import Verdict
from counterfoil.formats.conversations import join_request
from counterfoil.formats.model_apis.catalogue import APIS
from counterfoil.jsonio import JsonObject, as_object
from counterfoil.model.blockers import blocker_of
from counterfoil.model.entries import Delivery, PayloadRef, SignedReceipt, StopReason
from counterfoil.model.finding import FoundRun
from counterfoil.model.money import usd_text
from counterfoil.model.policy import payout_text
from counterfoil.model.state import Attempt, Run, Statement, Summary, Totals
from counterfoil.model.step import Step
from counterfoil.views import approvals, checks, payloads, text, wording
from counterfoil.views.payloads import ReadContent


def summary(run: Summary) -> JsonObject:
    return {
        "id": run.id,
        "name": run.name,
        "status": run.status,
        "agent": run.agent,
        "started_at": _time(run.started_at),
        "ended_at": _time(run.ended_at),
        "stop_reason": _stop_reason(run.stop_reason),
        "totals": _totals(run.totals),
        "account": run.account,
        "attempts": run.attempt,
        "effects_in_doubt": run.effects_in_doubt,
    }


def resolved(run: Run, index: int) -> JsonObject:
    status = run.steps[index].status
    return {"run": run.id, "step": index, "status": status, "in_doubt": list(run.effects.in_doubt)}


def listed(run: FoundRun) -> JsonObject:
    about = {"folder": run.folder, "models": run.models, "prompt": run.about, "imported": run.imported}
    return summary(run.summary) | about | {"undated": run.summary.undated}


def run_document(run: Run, status: str, read: ReadContent) -> JsonObject:
    return run_without_steps(run, status, read) | {"steps": [listed_step(run, step) for step in run.steps]}


def run_without_steps(run: Run, status: str, read: ReadContent) -> JsonObject:
    command = payloads.command_of(run, read)
    plan = run.plans[-1] if run.plans and "plan" in run.plans[-1].payloads else None
    return summary(run.summary()) | {
        "status": status,
        "disposition": run.end.disposition if run.end else None,
        "blocker": _blocker(run),
        "exit_code": run.end.exit_code if run.end else None,
        "budget_usd": _usd(run.budget),
        "command": command.get("argv"),
        "parent_run": run.parent_run,
        "queue": run.queue,
        "imported": run.imported,
        "erasures": [
            {
                "time": _time(each.time),
                "by": each.notice.by,
                "reason": each.notice.reason,
                "payloads": len(each.notice.digests),
            }
            for each in run.erasures
        ],
        "plan": plan and {"source": plan.source} | as_object(payloads.value_of(plan.payloads["plan"], read)),
        "outcome": _statement(run.outcomes[-1] if run.outcomes else None, "status", "summary", read),
        **checks.members(run, read),
        "cancellation": _statement(run.cancellation, "by", "reason", read),
        "history": [_attempt(attempt, read) for attempt in run.attempts],
        "notes": [
            {"code": note.noted.code, "time": _time(note.time), "step": note.step, "facts": note.noted.facts}
            for note in run.notes
        ],
    }


def step_document(run: Run, step: Step, read: ReadContent, receipt: SignedReceipt | None) -> JsonObject:
    content = {role: payloads.value_of(ref, read) for role, ref in step.payloads.items()}
    if (intent := step.opened.model) is not None and intent.api in APIS:
        try:
            request = join_request(run, step, APIS[intent.api].messages_field, read)
        except (ValueError, LookupError, TypeError):
            # Masking a secret can leave a part that is no longer JSON. The parts are then shown as stored.
            pass
        else:
            content = {"input": request} | {
                role: content[role] for role in ("output", "reason") if role in content
            }
    return (
        {"run": run.id}
        | listed_step(run, step)
        | {"content": content, "receipt": receipt and jsonio.loads_object(receipt.payload)}
        | {"approval_reason": approval_reason(run, step, read)}
    )


def approval_reason(run: Run, step: Step, read: ReadContent) -> object:
    approval = run.approvals.get(step.approval or "")
    return approval and _content(approval.payloads, "reason", read)


def report_document(report: Report, verdicts: Sequence[Verdict]) -> JsonObject:
    authority = msgspec.structs.asdict(report.authority)
    authority["identities"] = sorted(
        ({"issuer": each.issuer, "name": each.name} for each in report.authority.identities), key=str
    )
    return {
        "source": report.source,
        "intact": verdicts[0].state == "holds",
        "verdicts": {
            verdict.name: {"state": verdict.state, "summary": verdict.summary} for verdict in verdicts
        },
        "findings": [_finding(finding) for finding in report.findings],
        "warnings": [_finding(finding) for finding in report.warnings],
        "runs": report.runs,
        "entries": report.entries,
        "checkpoints": report.checkpoints,
        "receipts": report.receipts,
        "payloads": report.payloads,
        "erased_payloads": report.erased_payloads,
        "withheld_payloads": report.withheld_payloads,
        "signers": sorted(report.signers),
        "chain_head": report.chain_head,
        "log": report.log and str(report.log),
        "witnessed": [
            {"witness": str(each.witness), "time": _time(each.time_s * 10**6)} for each in report.cosignatures
        ],
        "authority": authority,
        "coverage": msgspec.structs.asdict(report.coverage),
        "period": report.period and {"since": _time(report.period[0]), "until": _time(report.period[1])},
        "manifest": report.manifest,
    }


def _statement(stated: Statement | None, word: str, role: str, read: ReadContent) -> JsonObject | None:
    if stated is None:
        return None
    return {word: stated.word, role: _content(stated.payloads, role, read), "time": _time(stated.time)}


def _attempt(attempt: Attempt, read: ReadContent) -> JsonObject:
    return {
        "attempt": attempt.number,
        "turn": attempt.started.turn,
        "started_at": _time(attempt.started_at),
        "ended_at": _time(attempt.ended_at),
        "status": attempt.ended and attempt.ended.status,
        "stop_reason": _stop_reason(attempt.ended.stop_reason if attempt.ended else None),
        "correction": _content(attempt.payloads, "correction", read),
        "worker": _content(attempt.payloads, "worker", read),
    }


def _content(refs: dict[str, PayloadRef], role: str, read: ReadContent) -> object:
    return payloads.value_of(refs[role], read) if role in refs else None


def _effect(delivery: Delivery | None) -> JsonObject | None:
    if delivery is None or not delivery.effect:
        return None
    return {
        "key": None if delivery.named else delivery.key,
        "key_named": delivery.named,
        "keyed_until": _time(delivery.keyed_until),
        "fingerprint": delivery.fingerprint,
        "grant": delivery.grant,
        "repeats": delivery.repeats and msgspec.structs.asdict(delivery.repeats),
    }


def _finding(found: Finding) -> JsonObject:
    return {
        "class": found.fault,
        "index": found.index,
        "step": found.step,
        "run": found.run,
        "detail": found.detail,
    }


def listed_step(run: Run, step: Step) -> JsonObject:
    opened, settled = step.opened, step.settled
    document = {
        "index": step.index,
        "kind": opened.kind,
        "name": opened.name,
        "status": step.status,
        "code": settled.code if settled else None,
        "denied_by": settled.denied_by if settled else None,
        "parent": step.parent,
        "caused_by": step.caused_by,
        "subagent": opened.subagent,
        "call_id": opened.call_id,
        "origin": step.origin,
        "gated": opened.gated,
        "late": step.late,
        "attempt": step.attempt,
        "effect": _effect(step.delivery),
        "policy": step.ruling and msgspec.structs.asdict(step.ruling),
        "waiting": step.waiting,
        "approval": approvals.document(run.approvals[step.approval])
        if step.approval in run.approvals
        else None,
        "paid_out": {payout.label: payout_text(payout.amount) for payout in step.payouts},
        "started_at": _time(step.started_at if wording.is_dated(run, step) else None),
        "ended_at": _time(step.ended_at if wording.is_dated(run, step) else None),
        "facts": opened.facts | (settled.facts if settled else {}),
    }
    if (intent := opened.model) is None:
        return document
    charge, usage = step.charge, step.charge.usage if step.charge else None
    return document | {
        "billing": intent.billing,
        "cost_usd": _usd(charge.cost if charge else None),
        "estimate": charge.estimate if charge else None,
        "reserved_usd": _usd(intent.reserved),
        "output_asked": intent.output_asked,
        "output_limit": intent.output_limit,
        "usage": usage
        and {
            "input_tokens": usage.input,
            "cache_read_tokens": usage.cache_read,
            "cache_write_tokens": usage.cache_write,
            "output_tokens": usage.output,
            "reasoning_tokens": usage.reasoning,
        },
    }


def _totals(totals: Totals) -> JsonObject:
    return {
        "model_calls": totals.model_calls,
        "tool_calls": totals.tool_calls,
        "input_tokens": totals.input_tokens,
        "cache_read_tokens": totals.cache_read_tokens,
        "cache_write_tokens": totals.cache_write_tokens,
        "output_tokens": totals.output_tokens,
        "reasoning_tokens": totals.reasoning_tokens,
        "cost_usd": usd_text(totals.billed) if totals.cost_is_known else None,
        "known_cost_usd": usd_text(totals.billed),
        "subscription_cost_usd": usd_text(totals.subscription),
        "reserved_usd": usd_text(totals.reserved),
        "estimated_calls": totals.estimated_calls,
        "unpriced_calls": totals.unpriced_calls,
        "paid_out": {label: payout_text(amount) for label, amount in totals.paid_out.items()},
    }


def _stop_reason(reason: StopReason | None) -> JsonObject | None:
    if reason is None:
        return None
    aggregate = reason.aggregate and msgspec.structs.asdict(reason.aggregate)
    return msgspec.structs.asdict(reason) | {"aggregate": aggregate}


def _blocker(run: Run) -> JsonObject | None:
    blocker = blocker_of(run.end, can_resume=not run.is_controlled)
    return None if blocker is None else blocker._asdict()


def _usd(nanos: int | None) -> str | None:
    return None if nanos is None else usd_text(nanos)


def _time(microseconds: int | None) -> str | None:
    return None if microseconds is None else text.iso_time(microseconds)
