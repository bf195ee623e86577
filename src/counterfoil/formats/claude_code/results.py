"""How each tool call ended, and what followed from it."""

from counterfoil.formats.claude_code import harness, refusals, replies, tools
from counterfoil.formats.claude_code.thread import Call, Thread
from counterfoil.formats.logs.happenings import Act, Planned, Result
from counterfoil.jsonio import JsonObject, as_object, as_objects, as_text
from counterfoil.model.vocabulary import Kind, StepStatus


def answered_call(thread: Thread, block: JsonObject) -> Call | None:
    call_id = as_text(block.get("tool_use_id"))
    if call_id in thread.started:
        replies.open_call(thread, thread.started[call_id])
    return thread.calls.pop(call_id, None)


def settle(thread: Thread, call: Call, line: JsonObject, block: JsonObject) -> None:
    """The output is what the model was given. The line's `toolUseResult` repeats it, images and all."""
    content = block.get("content")
    if isinstance(content, list) and all(part.get("type") == "text" for part in as_objects(content)):
        content = refusals.response_text(content) or content
    result = Result(key=call.key, status=StepStatus.OK, at=thread.at, output=content)
    thread.found.append(result)
    if block.get("is_error") is True:
        text = refusals.response_text(content)
        verdict = refusals.BY_HOOK if call.blocked else refusals.verdict_in_transcript(line, text)
        result.status, result.code, result.denied_by = verdict or (StepStatus.ERROR, None, None)
        if verdict is refusals.END_UNKNOWN:
            # The line was written when the session was resumed.
            result.at = None
        elif verdict is refusals.BY_HOOK:
            thread.denied.put(as_text(block.get("tool_use_id")), True)
            if not call.blocked:
                reason = text.partition(" hook error: ")[2] or text
                thread.found.append(harness.denial(thread, call, "", "", reason))
        return
    arguments, details = as_object(call.arguments), as_object(line.get("toolUseResult"))
    if details.get("interrupted") is True:
        result.status = StepStatus.INTERRUPTED
    elif (stated := thread.plans.after_tool(call.name, arguments, details)) is not None:
        if thread.subagent is None:
            thread.found.append(Planned(stated.source, stated.plan))
    elif written := tools.memory_written(call.name, arguments):
        thread.found.append(_memory(thread, call, *written))


def _memory(thread: Thread, call: Call, operation: str, path: str) -> Act:
    return Act(
        key=f"memory:{call.key}",
        kind=Kind.MEMORY,
        name=operation,
        at=thread.at,
        parent=call.key,
        caused_by=call.key,
        subagent=thread.subagent,
        input=path,
        shared=call.shared("memory"),
        result=Result(status=StepStatus.OK, at=thread.at),
    )
