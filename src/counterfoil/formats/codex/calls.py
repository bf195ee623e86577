"""Makes a step of each call that the model asked for, and of each that its scripts made beneath it."""

from dataclasses import dataclass, field

from counterfoil import jsonio
from counterfoil.formats.codex import items
from counterfoil.formats.codex.items import Call
from counterfoil.formats.codex.thread import Thread
from counterfoil.formats.logs.happenings import Act, Planned, Result
from counterfoil.formats.logs.times import LATEST_US
from counterfoil.formats.logs.unique_ids import is_unique
from counterfoil.jsonio import JsonObject, as_object, as_objects, as_text
from counterfoil.model.vocabulary import DeniedBy, Kind, StepStatus

# The provider runs these, so no output follows.
_HOSTED = ("web_search_call", "image_generation_call")
CALL_TYPES = frozenset(
    ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call", *_HOSTED)
)
OUTPUT_TYPES = frozenset(("function_call_output", "custom_tool_call_output", "tool_search_output"))
_INNER_ID = "exec-"


@dataclass(slots=True)
class _Open:
    call: Call
    act: Act
    said: list[str] = field(default_factory=list)
    is_settled: bool = False


class Calls:
    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        # By call id, until the model is given an output.
        self._unanswered: dict[str, _Open] = {}
        # Scripts by their cells and commands by their processes, while they run on after a first output.
        self._cells: dict[str, _Open] = {}
        self._processes: dict[str, _Open] = {}
        self._script: Act | None = None

    def asked(self, item: JsonObject, caused_by: str) -> None:
        thread, call = self._thread, _call(item)
        is_script = call.name in (items.RUN_SCRIPT, items.WAIT_FOR_SCRIPT)
        act = self._act(call, Kind.SCRIPT if is_script else Kind.TOOL_CALL, caused_by)
        opened = _Open(call, act, is_settled=thread.is_seen_again(act.shared))
        if not opened.is_settled:
            thread.found.append(act)
        if call.name == items.RUN_SCRIPT:
            self._script = act
        if item.get("type") in _HOSTED:
            status = StepStatus.ERROR if item.get("status") == "failed" else StepStatus.OK
            self._settle(opened, Result(status=status, output=item.get("result")))
        else:
            self._unanswered[call.id] = opened

    def answered(self, item: JsonObject) -> bool:
        """False for the output of no known call."""
        call_id, output = as_text(item.get("call_id")), item.get("output", item.get("tools"))
        if item.get("type") == "custom_tool_call_output" and "name" in item:
            # A script said this while it ran.
            return True
        if (opened := self._unanswered.pop(call_id, None)) is None:
            return False
        wrapped = as_object(output)
        text = items.output_text(wrapped.get("content", wrapped.get("text")) if wrapped else output)
        if opened.act.kind == Kind.SCRIPT:
            self._script_answered(opened, text)
        elif (result := items.told_result(opened.call, text)) is None:
            opened.said.append(text)
            self._processes[items.running_process(text) or call_id] = opened
        else:
            if any(part.get("type") != "input_text" for part in as_objects(output)):
                result.output = output
            self._settle(opened, result)
            self._follow_up(opened, text)
        return True

    def completed(self, item: JsonObject) -> None:
        """An item repeats a call of the model's with its exit code, or is all that tells of a script's call."""
        if (call := items.item_call(item)) is None:
            return
        if (opened := self._unanswered.get(call.id) or self._take_running(call.id)) is not None:
            self._settle(opened, items.item_result(item))
        elif (script := self._script) is not None and call.id.startswith(_INNER_ID):
            act = self._act(call, Kind.TOOL_CALL, script.caused_by)
            act.parent, act.at = script.key, _moment(item.get("started_at_ms")) or act.at
            self._thread.found.append(act)
            self._settle(_Open(call, act), items.item_result(item))

    def dispatched(self, call_id: object, subagent: object) -> None:
        if (opened := self._unanswered.get(as_text(call_id))) is not None and as_text(subagent):
            self._thread.started.append((as_text(subagent), opened.act.key))

    def end(self) -> None:
        for opened in (*self._cells.values(), *self._processes.values()):
            said = "\n".join(opened.said)
            self._settle(opened, Result(status=StepStatus.IN_DOUBT, code="still_running", output=said))

    def _take_running(self, call_id: str) -> _Open | None:
        process = next(
            (process for process, each in self._processes.items() if each.call.id == call_id), None
        )
        return None if process is None else self._processes.pop(process)

    def _act(self, call: Call, kind: str, caused_by: str | None) -> Act:
        shared = f"call:{call.id}" if is_unique(call.id) else None
        act = self._thread.act(kind, call.name or "unknown", key=shared, given=call.arguments)
        act.caused_by, act.call_id, act.shared = caused_by, call.id or None, shared
        return act

    def _script_answered(self, opened: _Open, text: str) -> None:
        script: _Open | None = opened
        if opened.call.name == items.WAIT_FOR_SCRIPT:
            self._settle(opened, Result(status=StepStatus.OK))
            script = self._cells.pop(str(as_object(opened.call.arguments).get("cell_id")), None)
        if script is not None:
            script.said.append(text)
            if (cell := items.yielded_cell(text)) is not None:
                self._cells[cell] = script
            else:
                self._settle(script, Result(status=items.script_status(text), output="\n".join(script.said)))

    def _follow_up(self, opened: _Open, text: str) -> None:
        thread, call, arguments = self._thread, opened.call, as_object(opened.call.arguments)
        if call.name == "update_plan" and thread.subagent is None and "plan" in arguments:
            plan = [
                {"id": str(number), "text": as_text(each.get("step")), "status": as_text(each.get("status"))}
                for number, each in enumerate(as_objects(arguments["plan"]), 1)
            ]
            thread.found.append(Planned("todo_list", {"items": plan}))
        elif call.name == "spawn_agent":
            if subagent := as_text(as_object(jsonio.loads_object(text)).get("agent_id")):
                thread.started.append((subagent, opened.act.key))
        elif call.name == "write_stdin" and (process := str(arguments.get("session_id"))) in self._processes:
            result = items.told_result(self._processes[process].call, text)
            if result is not None and result.facts:
                command = self._processes.pop(process)
                result.output = "\n".join(command.said)
                self._settle(command, result)

    def _settle(self, opened: _Open, result: Result) -> None:
        if opened.is_settled:
            return
        thread, call = self._thread, opened.act
        opened.is_settled, result.key, result.at = True, call.key, thread.at
        thread.found.append(result)
        if result.denied_by == DeniedBy.HOOK:
            hook = thread.act(Kind.HOOK, f"PreToolUse:{call.name}", key=f"denial:{call.key}")
            hook.caused_by, hook.facts = call.key, {"verdict": "deny", "event": "PreToolUse"}
            reason = as_text(result.output).partition(" hook: ")[2]
            thread.happened(hook, call.shared and hook.key, reason or None)


def _call(item: JsonObject) -> Call:
    call_id = as_text(item.get("call_id")) or as_text(item.get("id"))
    match item.get("type"):
        case "local_shell_call":
            command = as_object(item.get("action")).get("command")
            return Call(call_id, items.SHELL, {"command": items.script_of(command)})
        case "tool_search_call":
            return Call(call_id, "tool_search", item.get("arguments"))
        case "web_search_call":
            return Call(call_id, "web_search", item.get("action"))
        case "image_generation_call":
            return Call(call_id, "image_generation", {"prompt": item.get("revised_prompt")})
    return items.asked_call(item)


def _moment(milliseconds: object) -> int | None:
    return milliseconds * 1000 if type(milliseconds) is int and 0 < milliseconds < LATEST_US // 1000 else None
