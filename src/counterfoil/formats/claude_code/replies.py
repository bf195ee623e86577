"""Makes one model call of the `assistant` lines that share a response's id, and a step of each tool call."""

from counterfoil.formats.claude_code.refusals import response_text
from counterfoil.formats.claude_code.thread import Call, Reply, Thread
from counterfoil.formats.logs.happenings import Act, Result, Served
from counterfoil.formats.logs.unique_ids import is_unique
from counterfoil.formats.logs.values import nanodollars, token_count
from counterfoil.formats.model_apis.anthropic import read_usage
from counterfoil.jsonio import JsonObject, as_object, as_objects, as_text
from counterfoil.model.vocabulary import Kind, StepStatus

_MADE_BY_CLIENT = "<synthetic>"
_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
_STANDARD = (None, "", "standard", "default")


def take_line(thread: Thread, line: JsonObject, message: JsonObject) -> None:
    content = message.get("content")
    if message.get("model") == _MADE_BY_CLIENT:
        if line.get("isApiErrorMessage") is True:
            act = thread.step(line, Kind.MESSAGE, "api_error", given=response_text(content))
            act.result = Result(status=StepStatus.ERROR, at=thread.at)
            thread.found.append(act)
        return
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else as_objects(content)
    identity = as_text(message.get("id")), as_text(line.get("requestId"))
    reply = thread.reply
    if reply is None or reply.identity != identity or identity == ("", ""):
        reply = _open(thread, identity, message, blocks)
    # Each line repeats the usage, and only the last has the whole output.
    if message.get("usage"):
        reply.message, reply.stated_usd = message, line.get("costUSD")
    reply.at, thread.answer, thread.interrupted = thread.at, reply, False
    for block in blocks:
        kind = block.get("type")
        if kind == "text":
            reply.texts.append(as_text(block.get("text")))
        elif kind == "tool_use":
            reply.calls += 1
            act = call_act(thread, as_text(block.get("id")), block, reply.calls)
            act.caused_by = reply.key
            open_call(thread, act)


def call_act(thread: Thread, call_id: str, block: JsonObject, number: int) -> Act:
    """Some providers behind a gateway number their calls afresh in each reply, so such an id is no key."""
    shared = f"call:{call_id}" if is_unique(call_id) else None
    return Act(
        key=shared or f"call:{thread.place()}.{number}",
        kind=Kind.TOOL_CALL,
        name=as_text(block.get("name")) or "unknown",
        at=thread.at,
        parent=thread.parent,
        subagent=thread.subagent,
        call_id=call_id or None,
        input=block.get("input"),
        shared=shared,
    )


def open_call(thread: Thread, act: Act) -> None:
    call_id = act.call_id or ""
    thread.started.pop(call_id, None)
    thread.calls[call_id] = Call(act.key, act.name, act.input, act.at, act.shared is not None)
    thread.found.append(act)


def close(thread: Thread) -> None:
    """Not before the next reply: a tool starts as its block closes, so its result can come between the lines."""
    if (reply := thread.reply) is None:
        return
    thread.reply = None
    counts = served(as_object(reply.message.get("usage")), reply.stated_usd)
    text = "".join(reply.texts)
    thread.found.append(
        Result(key=reply.key, status=StepStatus.OK, at=reply.at, output=text or None, served=counts)
    )


def served(usage: JsonObject, stated_usd: object = None) -> Served:
    if str in map(type, map(usage.get, _COUNTS)):
        usage = _unquoted(usage)
    speed, tier = usage.get("speed"), usage.get("service_tier")
    return Served(
        usage=read_usage(usage),
        stated_cost=nanodollars(stated_usd),
        tier=as_text(speed if speed not in _STANDARD else tier if tier not in _STANDARD else None) or None,
        # An advisor's or a fallback's tokens are billed, and the counts leave them out.
        incomplete=any(
            part.get("type") not in ("message", "compaction") for part in as_objects(usage.get("iterations"))
        ),
    )


def _unquoted(usage: JsonObject) -> JsonObject:
    """The counts by lifetime lie one level down."""

    def plain(members: JsonObject) -> JsonObject:
        return members | {
            name: token_count(value)
            for name, value in members.items()
            if "_tokens" in name and isinstance(value, str)
        }

    return plain(usage) | {name: plain(value) for name, value in usage.items() if isinstance(value, dict)}


def _open(thread: Thread, identity: tuple[str, str], message: JsonObject, blocks: list[JsonObject]) -> Reply:
    close(thread)
    if thread.command is not None:
        thread.found.append(thread.command)
        thread.command = None
    response, request = identity
    shared = f"reply:{response}" if is_unique(response) else None
    key = shared or (f"reply:{response}:{request}" if response else f"reply:{thread.place()}")
    thinking = as_text(blocks[0].get("thinking")) if blocks else ""
    thread.found.append(
        Act(
            key=key,
            kind=Kind.LLM,
            name=as_text(message.get("model")) or "unknown",
            at=thread.asked_at or thread.at,
            parent=thread.parent,
            subagent=thread.subagent,
            shared=shared,
            kept={"thinking": thinking} if thinking else None,
        )
    )
    thread.reply, thread.asked_at, thread.has_replied = Reply(key, identity, message), None, True
    return thread.reply
