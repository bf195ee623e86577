"""The sentences that several views share, so that each idea has one wording."""

from collections.abc import Iterable

from counterfoil.model import assessment
from counterfoil.model.entries import Noted, StopReason
from counterfoil.model.money import usd_display
from counterfoil.model.policy import payout_text
from counterfoil.model.pricing import Estimate
from counterfoil.model.state import Attempt, Run, Summary, Totals
from counterfoil.model.step import Step
from counterfoil.model.vocabulary import (
    PROXY_AGENT,
    PYTHON_AGENT,
    DeniedBy,
    Disposition,
    Kind,
    NoteCode,
    RunStatus,
    StepCode,
    StepStatus,
    StopKind,
)
from counterfoil.views import checks, text

ESTIMATES: dict[str, str] = {
    Estimate.PRICE: "the model has no listed price, so a cautious one was used",
    Estimate.RESERVATION: "no usage arrived, so it is charged its reservation",
    Estimate.PARTIAL: "the reply stopped early, so its usage is assumed",
}
_DENIERS: dict[str, str] = {
    DeniedBy.COUNTERFOIL: "Counterfoil",
    DeniedBy.USER: "the user",
    DeniedBy.SETTINGS: "the agent's settings",
    DeniedBy.HOOK: "a hook of the user's",
}
_CODES = {
    "attempt_ended": "the run ended before its outcome was known",
    "client_hung_up": "the agent hung up",
    "reply_cut": "the reply was cut off",
    "reply_too_large": "the reply passed the size limit",
    "not_sent": "it was not sent",
    "stopped_by_user": "stopped by the user, perhaps half done",
    "no_hook": "no hook reported its outcome",
    "invalid_call": "the agent's client rejected the call",
    "rejected_or_stopped": "the agent's client rejected the call, or its sandbox stopped it",
    "no_result": "the agent never sent its result to the model",
    "authorization_cancelled": "its grant was revoked",
    "authorization_expired": "its grant expired",
    "command_not_allowed": "its worker does not allow this command",
    "too_many_takeovers": "too many workers have died while they had it",
    "user_interrupt": "interrupted with Ctrl-C",
    "sigterm": "Counterfoil was sent SIGTERM",
    "sigint": "Counterfoil was sent SIGINT",
    "sighup": "the terminal was closed",
    "task_cancelled": "its task was cancelled",
    "client_died": "its client died, or left a call unanswered",
    "client_cancelled": "the agent cancelled it",
    "server_died": "the server ended before it answered",
    "sender_died": "the proxy died before it had an answer",
    "result_not_fetched": "its task completed, but the client never fetched the result",
    "no_reply": "no reply came",
    "replay_differs": "it differs from the run that was replayed",
    "not_logged": "the log gives no result for it",
    "input_required": "the server asked a question first",
    "result_unrecorded": "its result could not be recorded",
    "approval_pending": "it is waiting for approval",
    "repeat_limit": "one call kept giving the same result (repeat_limit)",
    "effect_in_doubt": "it left an effect in doubt",
    "unanswered": "nobody answered it",
    "turn_interrupted": "the controller interrupted its turn",
    "run_cancelled": "the controller cancelled it",
    "controller_closed": "the controller hung up",
    "session_closed": "the controller closed the session",
    "runner_suspended": "its runner was suspended, and the same --run-id takes it up again",
    "runner_shutdown": "the controller shut the runner down",
    "harness_protocol_violation": "the agent broke the protocol that its driver speaks",
    "agent_refused": "the agent refused to start its session",
    "agent_needs_login": "the agent needs a login",
    "semantic_result_missing": "the agent ended without giving a result",
}
# An attempt that reads as interrupted for any other reason has lost its supervisor.
_PLANNED_INTERRUPTIONS = ("client_died", "effect_in_doubt", "runner_suspended")
_DEATHS = {PYTHON_AGENT: "its process died", PROXY_AGENT: "the proxy died"}
_LABELS: dict[tuple[str, str], str] = {
    (Kind.LLM, "unknown"): "model",
    (Kind.PROMPT, "user"): "prompt",
    (Kind.PROMPT, "observation"): "sees",
    (Kind.MESSAGE, "assistant"): "says",
    (Kind.MESSAGE, "reasoning"): "thinks",
    (Kind.QUESTION, "input"): "asks",
    (Kind.CHECK, assessment.COMMAND): "check",
    (Kind.CHECK, assessment.ARTIFACT): "artifact",
}
_NOTES: dict[str, str] = {
    NoteCode.ROUTE_PASSED: "passed through",
    NoteCode.ROUTE_UNMETERED: "passed through at an unknown cost",
    NoteCode.ROUTE_REFUSED: "refused",
    NoteCode.HOOK_GAP: "a hook did not see this call",
    NoteCode.SESSION_STARTED: "session started",
    NoteCode.SESSION_ENDED: "session ended",
    NoteCode.BUDGET_WARNING: "past its warning threshold",
    NoteCode.SERVER_JUNK: "the server printed something on stdout that is no message",
    NoteCode.SERVER_DESCRIBED: "a server described itself",
    NoteCode.TASK_ACCEPTED: "the server accepted it as a task",
    NoteCode.EVENTS_MISSING: "events missing from the imported file",
    NoteCode.EVENTS_LATE: "events that came out of order, and were left out",
    NoteCode.RECORDS_UNKNOWN: "records that were not understood, and are kept as they came",
    NoteCode.MORE_RUNS: "this is the file's first run. More that `counterfoil import` would take from it",
    NoteCode.LINE_CUT_SHORT: "the last line is cut short, and was left out. Its number",
    NoteCode.CANNOT_START: "the command could not start",
    NoteCode.PROCESSES_ENDED: "processes left running, and ended",
}


def cost(run: Run) -> str:
    totals = run.totals
    if totals.model_requests == 0:
        unheld = "" if run.budget is None else ", so the budget held nothing"
        return f"unknown (no model call was observed{unheld})"
    amount = usd_display(totals.billed)
    if totals.subscription:
        amount += f" billed, and {usd_display(totals.subscription)} at list price on a subscription"
    if totals.unpriced_calls:
        return f"unknown ({text.counted(totals.unpriced_calls, 'call')} with no cost known; {amount} for the rest)"
    if run.budget is not None:
        amount += f"{',' if totals.subscription else ''} of a {usd_display(run.budget)} budget"
    return amount + (
        f" ({text.counted(totals.estimated_calls, 'call')} estimated)" if totals.estimated_calls else ""
    )


def is_dated(run: Run, step: Step) -> bool:
    return run.imported is None or step.opened.at is not None


def started(run: Run, at: int | None, ended_at: int | None) -> str:
    """A log that gives no end, or one before the start, says nothing of how long it took."""
    if at is None:
        return "unknown (the log gives no time)"
    if ended_at is None or (run.imported is not None and ended_at <= at):
        return text.local_time(at)
    return f"{text.local_time(at)}, and took {text.duration(ended_at - at)}"


def calls(totals: Totals) -> str:
    return f"{text.counted(totals.model_calls, 'model call')}, {text.counted(totals.tool_calls, 'tool call')}"


def paid_out(amounts: dict[str, int]) -> str:
    return ", ".join(f"{payout_text(amount)} ({text.line(label)})" for label, amount in amounts.items())


def step_cost(step: Step) -> str:
    if (charge := step.charge) is None:
        return ""
    return (
        "unknown"
        if charge.cost is None
        else ("~" if charge.estimate else "") + usd_display(charge.cost, aligned=True)
    )


def why_ended(run: Run) -> str | None:
    if run.cancellation is not None:
        return f"{text.line(run.cancellation.word)} cancelled it"
    if run.end is None:
        return None if run.stop is None else why_stopped(run.stop)
    return why_attempt_ended(run, run.attempts[-1])


def why_attempt_ended(run: Run, attempt: Attempt) -> str | None:
    if (end := attempt.ended) is None:
        return None
    stop = end.stop_reason
    if run.imported is not None and stop is None and not end.exit_code and not assessment.checks_in(run, 1):
        return None
    if end.status == RunStatus.INTERRUPTED and (stop is None or stop.code not in _PLANNED_INTERRUPTIONS):
        if assessment.checks_in(run, attempt.number):
            return "the supervisor died while it was checking the work"
        return _DEATHS.get(run.agent, "the supervisor died before the agent had finished")
    if stop is not None:
        return why_stopped(stop)
    notes = (note for note in run.notes if attempt.started_at <= note.time <= (attempt.ended_at or 0))
    if any(note.noted.code == NoteCode.CANNOT_START for note in notes):
        return "the command could not start"
    if assessment.fall_short(tried := assessment.checks_in(run, attempt.number)):
        return f"the agent finished, but {checks.why_failed(tried)}"
    if end.exit_code:
        return f"the {'server' if run.agent == PROXY_AGENT else 'agent'} exited with code {end.exit_code}"
    return (
        "its code raised an exception"
        if (end.status, end.disposition) == (RunStatus.FAILED, Disposition.YIELDED)
        and run.agent == PYTHON_AGENT
        else None
    )


def children_in_doubt(children: Iterable[Summary]) -> list[str]:
    return [
        f"Its child run {text.line(child.name or '')} has {text.counted(child.effects_in_doubt, 'effect')} in doubt: "
        f"counterfoil show {child.id[: text.SHORT_ID]}"
        for child in children
        if child.effects_in_doubt
    ]


def how_to_resolve(run: Run) -> list[str]:
    """A line on the first effect in doubt, if there is one."""
    if (step := next(iter(run.effects.in_doubt.values()), None)) is None:
        return []
    return [
        f"Check whether {text.line(step.opened.name)} happened, then run: "
        f"counterfoil resolve {run.id[: text.SHORT_ID]}:{step.index} --done (or --not-done)"
    ]


def why_stopped(reason: StopReason) -> str:
    if reason.account is not None:
        return f"the account {text.line(reason.account)} is used up ({text.line(reason.code)})"
    if reason.aggregate and (reason.aggregate.unit == "tokens" or reason.code == "tool_call_limit"):
        return text.line(
            f"it reached its limit of {reason.aggregate.limit:,} {reason.aggregate.unit} ({reason.code})"
        )
    if reason.kind == StopKind.BUDGET and reason.aggregate:
        whose = "grant" if reason.limit_class == "grant_cost" else "budget"
        return f"its {whose} is used up ({text.line(reason.code)})"
    if reason.kind == StopKind.TIME and reason.aggregate:
        return f"it ran for the {text.duration(reason.aggregate.limit * 1000)} allowed ({text.line(reason.code)})"
    if reason.kind == StopKind.FAULT and reason.code not in _CODES:
        return f"Counterfoil could not go on ({text.line(reason.code)})"
    return _code(reason.code)


def step_label(step: Step) -> str:
    kind, name = text.line(step.opened.kind), text.line(step.opened.name)
    if kind in (Kind.TOOL_CALL, Kind.LLM):
        return _LABELS.get((kind, name), name)
    return _LABELS.get((kind, name)) or f"{kind.replace('_', ' ')}: {name}"


def step_facts(step: Step) -> str:
    """What a hook, a change of mode or a compaction came to, to go before its content."""
    facts = step.opened.facts | (step.settled.facts if step.settled else {})
    before, after = facts.get("tokens_before"), facts.get("tokens_after")
    match step.opened.kind:
        case Kind.HOOK if "verdict" in facts:
            return f"[{text.line(str(facts['verdict']))}] "
        case Kind.MODE_CHANGE if "from" in facts:
            return f"from {text.line(str(facts['from']))} "
        case Kind.COMPACTION if isinstance(before, int):
            return f"from {before:,}{f' to {after:,}' if isinstance(after, int) else ''} tokens "
    return ""


def step_status(step: Step) -> str:
    if step.opened.kind == Kind.CHECK:
        return checks.word(step)
    return RunStatus.WAITING if step.waiting else step.status


def why_settled(step: Step) -> str | None:
    if (settled := step.settled) is None:
        return None
    if step.opened.kind == Kind.CHECK:
        return checks.finding(step)
    if "of_step" in settled.facts and settled.status != StepStatus.OK:
        return text.line(f"not sent: as step {settled.facts['of_step']} ended in the run that was replayed")
    if settled.code == "policy_denied" and step.ruling is not None:
        return f"by the policy ({text.line(step.ruling.rule)})"
    if settled.code == StepCode.APPROVAL_PENDING:
        return "not made: it was still waiting for approval"
    if settled.denied_by is not None:
        return f"by {_DENIERS.get(settled.denied_by) or text.line(settled.denied_by)} ({text.line(settled.code or '')})"
    facts = {name: text.line(str(value)) for name, value in settled.facts.items()}
    match settled.code:
        case StepCode.RESOLVED:
            return f"resolved as {'done' if settled.status == StepStatus.OK else 'not done'} by {facts.get('by')}"
        case StepCode.REPLAYED if "of_step" not in facts:
            return "not sent: answered by the replay around this run"
        case StepCode.REPLAYED:
            run = f" of run {facts['of_run'][: text.SHORT_ID]}" if "of_run" in facts else ""
            return f"not sent: answered with the result of step {facts.get('of_step')}{run}"
        case StepCode.SAME_EFFECT:
            return f"the same effect as step {facts.get('as_step')}, which settled the doubt"
        case "raised":
            return f"raised {facts.get('exception')}"
    return _code(settled.code) if settled.code else None


def why_sent_again(run: Run, step: Step) -> str | None:
    earlier = step.delivery.repeats if step.delivery else None
    if earlier is None or step.status == StepStatus.DENIED or step.code == StepCode.REPLAYED:
        return None
    elsewhere = "" if earlier.run == run.id else f" of run {text.line(earlier.run[: text.SHORT_ID])}"
    return f"step {earlier.step}{elsewhere} sent again, under its saved key"


def _code(code: str) -> str:
    return _CODES.get(code) or text.line(
        code.replace("http_", "the provider answered ").replace("jsonrpc_", "the server answered with error ")
    )


def note(noted: Noted) -> str:
    if noted.code == NoteCode.REPLAY_OF:
        live = f", live from its step {noted.facts['until']}" if "until" in noted.facts else ""
        return text.line(f"a replay of run {str(noted.facts.get('run'))[: text.SHORT_ID]}{live}")
    if noted.code == NoteCode.HELD_ELSEWHERE:
        steps, holder = noted.facts.get("steps"), str(noted.facts.get("run"))[: text.SHORT_ID]
        return text.line(f"run {holder} holds {steps} of this log's steps, so they are not counted here")
    facts = " ".join(str(value) for value in noted.facts.values() if not isinstance(value, bool))
    return text.line(_NOTES.get(noted.code, noted.code) + (f": {facts}" if facts else ""))
