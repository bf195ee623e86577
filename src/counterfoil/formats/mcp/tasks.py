"""MCP's tasks, in 2025-11-25 and in the later extension: a call gets a handle at once, and its result later."""

from typing import NamedTuple

from counterfoil.formats.mcp import messages
from counterfoil.jsonio import JsonObject, as_object, as_text

COMPLETED, FAILED, CANCELLED = "completed", "failed", "cancelled"
_GET, _RESULT, _CANCEL = "tasks/get", "tasks/result", "tasks/cancel"
_NOTIFICATIONS = ("notifications/tasks/status", "notifications/tasks")


class News(NamedTuple):
    task: str
    # None if the server could not say.
    status: str | None
    # What the call would have been answered with, had it been no task.
    reply: JsonObject | None = None


def started_by(request: JsonObject, reply: JsonObject) -> News | None:
    """None if the reply is no handle."""
    result = as_object(reply.get("result"))
    if result.get("resultType") == "task":
        return _of_state(result)
    if messages.needs_task(request) and "taskId" in as_object(result.get("task")):
        return _of_state(result["task"])
    return None


def in_notification(message: JsonObject) -> News | None:
    return _of_state(messages.params_of(message)) if message.get("method") in _NOTIFICATIONS else None


def asked_about(request: JsonObject) -> str | None:
    """The task whose state or result the request asks for."""
    is_question = request.get("method") in (_GET, _RESULT)
    return as_text(messages.params_of(request).get("taskId")) if is_question else None


def in_reply(request: JsonObject, reply: JsonObject) -> News | None:
    method, task = request.get("method"), as_text(messages.params_of(request).get("taskId"))
    if reply.get("error") is not None:
        # It may be the call's own error, or say that the task is forgotten. Nothing tells the two apart.
        return News(task, None) if method in (_GET, _RESULT) else None
    if method == _GET:
        return _of_state(as_object(reply.get("result")))._replace(task=task)
    if method == _RESULT:
        return News(task, COMPLETED, reply)
    return News(task, CANCELLED) if method == _CANCEL else None


def _of_state(state: JsonObject) -> News:
    task, status = as_text(state.get("taskId")), as_text(state.get("status"))
    if status == FAILED:
        said = {"isError": True, "content": [{"type": "text", "text": as_text(state.get("statusMessage"))}]}
        return News(task, status, {"error": state["error"]} if state.get("error") else {"result": said})
    has_result = status == COMPLETED and "result" in state
    return News(task, status, {"result": state["result"]} if has_result else None)
