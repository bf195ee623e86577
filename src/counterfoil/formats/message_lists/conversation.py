"""One list of messages as steps."""

from collections import defaultdict

from counterfoil import jsonio
from counterfoil.formats.logs.documents import digest
from counterfoil.formats.logs.happenings import Act, NotUnderstood, Result, Served
from counterfoil.formats.logs.values import text_or_parts
from counterfoil.jsonio import JsonObject, as_object, as_objects, as_text
from counterfoil.model.vocabulary import Kind, StepStatus

_PROMPTING = ("system", "developer", "user")
_ANSWERING = ("tool", "function")
ROLES = (*_PROMPTING, "assistant", *_ANSWERING)
_MODELLED = ("role", "content", "tool_calls", "function_call")


class Conversation:
    def __init__(self, model: str) -> None:
        self.happenings: list[Act | NotUnderstood] = []
        # A digest of all up to the user's first message, which is as much identity as a list has.
        self.opening = ""
        self._model, self._key, self._has_opened = model or "unknown", "", False
        self._unanswered: dict[tuple[str, str], list[Act]] = defaultdict(list)

    def add(self, value: object) -> None:
        message = as_object(value)
        role, content = role_of(message), text_or_parts(message.get("content"))
        self._key = digest(self._key, value)
        if not self._has_opened:
            self.opening, self._has_opened = self._key, role == "user"
        kept = {name: each for name, each in message.items() if name not in _MODELLED and each is not None}
        if role in _PROMPTING:
            done = Result(status=StepStatus.OK)
            self.happenings.append(
                Act(key=self._key, kind=Kind.PROMPT, name=role, input=content, kept=kept or None, result=done)
            )
        elif role == "assistant":
            self._reply(message, content, kept)
        elif role not in _ANSWERING or not self._answer(message, content):
            self.happenings.append(NotUnderstood(self._key, role or "message", value))

    def _reply(self, message: JsonObject, content: object, kept: JsonObject) -> None:
        said = content or as_text(message.get("refusal")) or None
        result = Result(status=StepStatus.OK, output=said, served=Served())
        self.happenings.append(
            Act(key=self._key, kind=Kind.LLM, name=self._model, kept=kept or None, result=result)
        )
        calls = as_objects(message.get("tool_calls"))
        if function := as_object(message.get("function_call")):
            calls.append({"function": function})
        for number, call in enumerate(calls):
            asked, call_id = as_object(call.get("function") or call.get("custom")), as_text(call.get("id"))
            act = Act(
                key=f"{self._key}-{number}",
                kind=Kind.TOOL_CALL,
                name=as_text(asked.get("name")) or "unknown",
                caused_by=self._key,
                call_id=call_id or None,
                input=_arguments(asked.get("arguments", asked.get("input"))),
                kept=None if asked else call,
            )
            self.happenings.append(act)
            self._unanswered[("id", call_id) if call_id else ("name", act.name)].append(act)

    def _answer(self, message: JsonObject, content: object) -> bool:
        call_id = as_text(message.get("tool_call_id"))
        waiting = self._unanswered.get(("id", call_id) if call_id else ("name", as_text(message.get("name"))))
        if not waiting:
            return False
        # Ids repeat, so it answers the latest reply. Calls within one reply are answered in their order.
        position = len(waiting) - 1
        while position and waiting[position - 1].caused_by == waiting[-1].caused_by:
            position -= 1
        failed = as_text(content).startswith("Error:")
        waiting.pop(position).result = Result(
            status=StepStatus.ERROR if failed else StepStatus.OK, output=content
        )
        return True


def role_of(message: JsonObject) -> str:
    return as_text(message.get("role")).strip().lower()


def _arguments(given: object) -> object:
    """Text that a model got wrong stays text."""
    parsed = jsonio.loads_object(given) if isinstance(given, str) else None
    return given if parsed is None else parsed
