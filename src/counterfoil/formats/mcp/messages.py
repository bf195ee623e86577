"""What the proxy must know of MCP's messages. All else passes through it unread."""

from typing import NamedTuple

from counterfoil import jsonio
from counterfoil.jsonio import JsonObject, as_object, as_objects, as_text
from counterfoil.model.vocabulary import RESOURCE_READ

MESSAGE_BYTES_MAX = 128 * 2**20
TOOL_CALL = "tools/call"
TOOL_LIST = "tools/list"
TOOLS_CHANGED = "notifications/tools/list_changed"
CANCELLED = "notifications/cancelled"
LISTEN = "subscriptions/listen"
INVALID_REQUEST, METHOD_NOT_FOUND, INTERNAL_ERROR = -32600, -32601, -32603
_PARSE_ERROR = -32700
# What the official SDKs report when a call that they passed on got no reply.
_TIMED_OUT, _CONNECTION_CLOSED = -32001, -32000
_VERSION_FIELD = "io.modelcontextprotocol/protocolVersion"
_CALL_ID_FIELDS = ("claudecode/toolUseId", "callId")
_SALVAGE_TRIES = 16

RequestId = str | int | float


class Call(NamedTuple):
    """A request that passes the gate."""

    name: str
    arguments: JsonObject
    reads_resource: bool
    # The id by which the client's hooks know it.
    call_id: str | None


def parse(raw: bytes) -> list[JsonObject] | None:
    """The message, or the members of a batch. None if it is not JSON-RPC."""
    try:
        value = jsonio.loads(raw)
    except ValueError:
        return None
    members = value if isinstance(value, list) else [value]
    return members if members and all(map(_is_message, members)) else None


def salvage(line: bytes) -> int | None:
    """Where a message starts in a line that begins with something else, printed with no line feed."""
    start = 0
    for _ in range(_SALVAGE_TRIES):
        if (start := line.find(b"{", start + 1)) < 0:
            break
        if (found := parse(line[start:])) and "jsonrpc" in found[0]:
            return start
    return None


def _is_message(value: object) -> bool:
    members = as_object(value)
    return "jsonrpc" in members or "method" in members or ("id" in members and is_response(members))


def is_response(message: JsonObject) -> bool:
    return "method" not in message and ("result" in message or "error" in message)


def id_of(holder: JsonObject, field: str = "id") -> RequestId | None:
    value = holder.get(field)
    return value if isinstance(value, str | int | float) and not isinstance(value, bool) else None


def params_of(message: JsonObject) -> JsonObject:
    return as_object(message.get("params"))


def describes_server(method: str) -> bool:
    return method in ("initialize", "server/discover", "prompts/get") or (
        method.endswith("/list") and method != "tasks/list"
    )


def plain_params(request: JsonObject) -> JsonObject:
    """What a request asks, less what it says of its client."""
    params = {} if request.get("method") == "initialize" else params_of(request)
    return {name: value for name, value in params.items() if name != "_meta"}


def stated_version(message: JsonObject) -> str:
    """From 2026-07-28 on, each request names its protocol version."""
    return as_text(as_object(params_of(message).get("_meta")).get(_VERSION_FIELD))


def call_of(message: JsonObject) -> Call | None:
    method, params = message.get("method"), params_of(message)
    if method not in (TOOL_CALL, RESOURCE_READ):
        return None
    meta = as_object(params.get("_meta"))
    call_id = next(filter(None, (as_text(meta.get(field)) for field in _CALL_ID_FIELDS)), None)
    if method == RESOURCE_READ:
        return Call(RESOURCE_READ, {"uri": params.get("uri")}, True, call_id)
    arguments = params.get("arguments")
    # No server should take anything but an object, and the record must show what was sent if one does.
    shown = (
        arguments if isinstance(arguments, dict) else {} if arguments is None else {"arguments": arguments}
    )
    return Call(as_text(params.get("name")), shown, False, call_id)


def with_argument(message: JsonObject, name: str, value: str) -> JsonObject:
    params = params_of(message)
    return message | {"params": params | {"arguments": as_object(params.get("arguments")) | {name: value}}}


def listed_tools(response: JsonObject) -> list[JsonObject]:
    return as_objects(as_object(response.get("result")).get("tools"))


def is_read_only(tool: JsonObject) -> bool:
    return as_object(tool.get("annotations")).get("readOnlyHint") is True


def asks_for_input(result: JsonObject) -> bool:
    return result.get("resultType") == "input_required"


def needs_task(request: JsonObject) -> bool:
    """In 2025-11-25 a request asks for a task, and then no other result will do."""
    return params_of(request).get("task") is not None and not stated_version(request)


def tells_of_lost_reply(error: JsonObject) -> bool:
    code = error.get("code")
    return code == _TIMED_OUT or (
        code == _CONNECTION_CLOSED and "connection closed" in as_text(error.get("message")).lower()
    )


def error(request_id: RequestId | None, code: int, text: str) -> JsonObject:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": f"Counterfoil: {text}"}}


def parse_error() -> JsonObject:
    return error(None, _PARSE_ERROR, "That is not a JSON-RPC message.")


def refusal(request: JsonObject, code: str, text: str) -> JsonObject:
    """A failed tool call is a result, since that is what a model gets to read."""
    if request.get("method") != TOOL_CALL:
        return error(id_of(request), INTERNAL_ERROR, text)
    return answer(request, {"isError": True}, text, {"counterfoil/code": code})


def answer(request: JsonObject, result: JsonObject, remark: str, meta: JsonObject) -> JsonObject:
    """A tool's result in the server's place, with a remark of ours after its content."""
    if needs_task(request):
        failure = error(id_of(request), INTERNAL_ERROR, remark)
        return failure | {"error": failure["error"] | {"data": {"_meta": meta}}}
    content = [*as_objects(result.get("content")), {"type": "text", "text": f"Counterfoil: {remark}"}]
    whole = result | {"content": content, "_meta": as_object(result.get("_meta")) | meta}
    if stated_version(request):
        whole.setdefault("resultType", "complete")
    return {"jsonrpc": "2.0", "id": request.get("id"), "result": whole}
