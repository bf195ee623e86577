"""What the client did around the model: its hooks' objections, changes of mode, and compaction."""

from counterfoil.formats.claude_code import prompts
from counterfoil.formats.claude_code.thread import Call, Thread
from counterfoil.formats.logs.happenings import Act, Result
from counterfoil.jsonio import JsonObject, as_count, as_object, as_objects, as_text
from counterfoil.model.record import Facts
from counterfoil.model.vocabulary import Kind, StepStatus

_BEFORE_CALL = "PreToolUse"
_GATING_EVENTS = (_BEFORE_CALL, "PermissionRequest")


def take_system(thread: Thread, line: JsonObject) -> None:
    if line.get("subtype") == "compact_boundary":
        details = as_object(line.get("compactMetadata"))
        counts = (("tokens_before", details.get("preTokens")), ("tokens_after", details.get("postTokens")))
        facts: Facts = {name: count for name, given in counts if (count := as_count(given)) is not None}
        release_compaction(thread)
        trigger = _word(details.get("trigger")) or "auto"
        thread.compaction = thread.step(line, Kind.COMPACTION, trigger, facts=facts)
    elif line.get("hookErrors") or line.get("preventedContinuation") is True:
        hook, errors = next(iter(as_objects(line.get("hookInfos"))), {}), line.get("hookErrors")
        # This summary has a tool-use id too, but it concerns the end of a turn.
        event = "Stop" if line.get("subtype") == "stop_hook_summary" else _word(hook.get("event"))
        reason = "\n".join(map(as_text, errors)) if isinstance(errors, list) else ""
        blocks = line.get("preventedContinuation") is True
        _objection(thread, line, line, _word(hook.get("name")), event, reason, blocks)


def take_attachment(thread: Thread, line: JsonObject) -> None:
    news = as_object(line.get("attachment"))
    match news.get("type"):
        case "queued_command":
            # It was typed while the agent worked, and has no line of its own.
            return prompts.take(thread, line, news.get("prompt"))
        case "hook_blocking_error":
            error = news.get("blockingError")
            reason, blocks = as_text(error) or as_text(as_object(error).get("blockingError")), True
        case "hook_stopped_continuation":
            reason, blocks = as_text(news.get("message")), False
        case "hook_permission_decision" if news.get("decision") == "deny":
            reason, blocks = "", True
        case "hook_non_blocking_error" | "hook_error_during_execution":
            reason, blocks = as_text(news.get("stderr")) or as_text(news.get("content")), False
        case _:
            return None
    name, event = _word(news.get("hookName")), _word(news.get("hookEvent"))
    return _objection(thread, line, news, name, event, reason, blocks)


def take_mode(thread: Thread, line: JsonObject) -> None:
    if (mode := _word(line.get("permissionMode"))) and mode != thread.mode:
        if thread.mode:
            act = thread.step(line, Kind.MODE_CHANGE, mode, facts={"from": thread.mode, "to": mode})
            # The same line may be a prompt too.
            act.key, act.shared = f"mode:{act.key}", act.shared and f"mode:{act.shared}"
            thread.found.append(act)
        thread.mode = mode


def release_compaction(thread: Thread) -> None:
    """It is held until its summary has had the chance to come."""
    if thread.compaction is not None:
        thread.found.append(thread.compaction)
        thread.compaction = None


def denial(thread: Thread, call: Call, name: str, event: str, reason: str) -> Act:
    """Keyed by the call, since both its result and a line of news may tell of it."""
    call.blocked = True
    return Act(
        key=f"denial:{call.key}",
        kind=Kind.HOOK,
        name=name or f"{_BEFORE_CALL}:{call.name}",
        at=thread.at,
        parent=thread.parent,
        caused_by=call.key,
        subagent=thread.subagent,
        facts={"verdict": "deny", "event": event or _BEFORE_CALL},
        shared=call.shared("denial"),
        result=Result(status=StepStatus.OK, at=thread.at, output=reason or None),
    )


def _objection(
    thread: Thread, line: JsonObject, news: JsonObject, name: str, event: str, reason: str, blocks: bool
) -> None:
    call_id = as_text(news.get("toolUseID"))
    call = thread.calls.get(call_id) if call_id else None
    if blocks and event in _GATING_EVENTS:
        if call is not None:
            thread.found.append(denial(thread, call, name, event, reason))
            return
        if thread.denied.get(call_id):
            return
    # After a call, a hook can only complain.
    verdict = "deny" if blocks and not event.startswith("PostToolUse") else "warn"
    facts: Facts = {"verdict": verdict, "event": event} if event else {"verdict": verdict}
    act = thread.step(line, Kind.HOOK, name or event or "unknown", facts=facts)
    act.caused_by = call.key if call is not None else f"call:{call_id}" if "Tool" in event else None
    act.result = Result(status=StepStatus.OK, at=thread.at, output=reason or None)
    thread.found.append(act)


def _word(value: object) -> str:
    """Names and facts cannot be erased, so they take no prose."""
    text = as_text(value)
    return text if len(text) <= 100 and " " not in text else ""
