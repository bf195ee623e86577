"""Keeps one step for each of Codex's tool calls, though a hook, its rollout and its app server may all tell of it."""

from collections import OrderedDict, defaultdict
from dataclasses import dataclass, field
from typing import TypeVar

from msgspec.structs import replace

from counterfoil import jsonio
from counterfoil.capture.drivers.codex.subagents import Subagents
from counterfoil.capture.recorder import Recorder
from counterfoil.capture.tool_trail import ToolTrail
from counterfoil.formats.codex import items
from counterfoil.formats.codex.items import Call
from counterfoil.formats.logs.happenings import Result
from counterfoil.formats.logs.values import content_of
from counterfoil.gate.requests import Admitted, Decision, Outcome, Pending, StepRequest
from counterfoil.jsonio import JsonObject, as_object
from counterfoil.model.content import Content, text_content
from counterfoil.model.vocabulary import Kind, NoteCode, Origin, StepStatus

# Whatever else tells of a call does so within moments.
CALLS_REMEMBERED = 10_000
_Value = TypeVar("_Value")


@dataclass
class _Script:
    step: int
    caused_by: int | None
    # The call whose output will tell of it next: its own, or one that waits for it.
    awaited_by: str
    cell: str | None = None
    output: list[str] = field(default_factory=list)


@dataclass
class _Open:
    step: int
    call: Call
    script: int | None = None
    # What the hook after it said, which has no exit code.
    response: Content | None = None


class ToolCalls:
    """A `thread` is a subagent's id, or None for the main agent."""

    def __init__(self, recorder: Recorder, trail: ToolTrail, subagents: Subagents, *, hooked: bool) -> None:
        self._recorder, self._trail, self._subagents, self._hooked = recorder, trail, subagents, hooked
        self._scripts: dict[str | None, list[_Script]] = defaultdict(list)
        self._open: dict[str, _Open] = {}
        self._ended: OrderedDict[str, None] = OrderedDict()
        # The step of each recent call, whoever recorded it, and how many steps have been looked at for that.
        self._steps: OrderedDict[str, int] = OrderedDict()
        self._steps_seen = 0
        # Calls that the model made directly, and that something else is expected to record.
        self._expected: dict[str, Call] = {}
        self.interrupted = False

    def gate_request(self, thread: str | None, call: Call, origin: str, folder: str | None) -> StepRequest:
        names = tuple(as_object(call.arguments))
        return replace(self._request(thread, call), origin=origin, argument_names=names, folder=folder)

    async def admit(self, call: Call, request: StepRequest) -> Decision:
        decision = await self._recorder.admit(request)
        if isinstance(decision, Admitted):
            self._open[call.id] = _Open(decision.step, call, request.parent)
        elif not isinstance(decision, Pending):
            self.refused(call.id)
        return decision

    def refused(self, call_id: str) -> None:
        self._open.pop(call_id, None)
        _remember(self._ended, call_id, None)

    def open_call(self, call_id: str) -> Call | None:
        return self._open[call_id].call if call_id in self._open else None

    async def began(self, thread: str | None, call: Call) -> None:
        """An MCP call is left until it ends, since `counterfoil mcp` may be about to record it."""
        if not call.is_mcp and call.id not in self._open and call.id not in self._ended:
            request = self._request(thread, call)
            self._open[call.id] = _Open(await self._report(request, None), call, request.parent)

    async def responded(self, call: Call, response: object) -> None:
        if (opened := self._open.get(call.id)) is None:
            return
        opened.response = (
            text_content(response) if isinstance(response, str) else Content(jsonio.dumps(response))
        )
        if call.name != items.SHELL:
            await self.end(None, call, Outcome(status=StepStatus.OK, contents={"output": opened.response}))

    async def completed(self, thread: str | None, item: JsonObject) -> None:
        if (call := items.item_call(item)) is not None:
            await self.end(thread, call, _outcome(items.item_result(item)))

    async def asked(self, thread: str | None, call: Call) -> None:
        if call.name == items.RUN_SCRIPT:
            request = self._script_request(thread, call)
            step = await self._recorder.report(request)
            self._scripts[thread].append(_Script(step, request.caused_by, call.id))
        elif call.name == items.WAIT_FOR_SCRIPT:
            # The wait is a call of the model's too, though what it hears is the script's output.
            await self._recorder.report(self._script_request(thread, call), Outcome(status=StepStatus.OK))
            for script in self._scripts[thread]:
                if script.cell == str(as_object(call.arguments).get("cell_id")):
                    script.awaited_by = call.id
        else:
            self._expected[call.id] = call
            if not self._hooked:
                await self.began(thread, call)

    async def answered(self, thread: str | None, call_id: str, output: object) -> None:
        text = items.output_text(output)
        if script := next((each for each in self._scripts[thread] if each.awaited_by == call_id), None):
            await self._script_answered(self._scripts[thread], script, text)
        elif call := self._expected.get(call_id):
            if result := items.told_result(call, text):
                await self.end(thread, call, _outcome(result))
            del self._expected[call_id]

    async def _script_answered(self, running: list[_Script], script: _Script, text: str) -> None:
        script.output.append(text)
        if (cell := items.yielded_cell(text)) is not None:
            script.cell = cell
            return
        running.remove(script)
        # While another script runs, a call may be that one's.
        if text.partition("\n")[0] in items.SCRIPT_ENDS and not running:
            await self._end_itemless(script.step)
        output = {"output": text_content("\n".join(script.output))}
        await self._recorder.settle(script.step, Outcome(status=items.script_status(text), contents=output))

    async def _end_itemless(self, script: int) -> None:
        """Codex makes no item of a call that it rejects, or that its sandbox stops. A command may also run on."""
        for opened in [
            each for each in self._open.values() if each.script == script and not each.call.is_mcp
        ]:
            if opened.call.name != items.SHELL or opened.response is not None:
                contents = {} if opened.response is None else {"output": opened.response}
                outcome = Outcome(status=StepStatus.ERROR, code="rejected_or_stopped", contents=contents)
                await self.end(None, opened.call, outcome)

    async def end(self, thread: str | None, call: Call, outcome: Outcome) -> None:
        if call.id in self._ended:
            return
        _remember(self._ended, call.id, None)
        if self.interrupted and outcome.status == StepStatus.ERROR:
            # Codex reports a command that it killed as failed, though that may be half done.
            outcome = replace(outcome, status=StepStatus.INTERRUPTED)
        if (opened := self._open.pop(call.id, None)) is not None:
            await self._recorder.settle(opened.step, outcome)
            return
        request = self._request(thread, call)
        # `counterfoil mcp` may have made a step of it.
        if (proxied := await self.step_of(call.id) if call.is_mcp else None) is None:
            await self._report(request, outcome)
        elif request.parent is not None and request.parent < proxied:
            await self._recorder.link(Origin.AGENT, proxied, request.parent)

    async def step_of(self, call_id: str) -> int | None:
        steps = (await self._recorder.current()).steps
        count = len(steps)
        for step in steps[max(self._steps_seen, count - CALLS_REMEMBERED) : count]:
            if step.opened.call_id is not None:
                _remember(self._steps, step.opened.call_id, step.index)
        self._steps_seen = count
        return self._steps.get(self._recorder.masker.identifier(call_id))

    async def _report(self, request: StepRequest, outcome: Outcome | None) -> int:
        await self._recorder.room.wait()
        step = await self._recorder.report(request, outcome)
        if self._hooked:
            await self._recorder.note(Origin.AGENT, NoteCode.HOOK_GAP, {}, step)
        return step

    def _script_request(self, thread: str | None, call: Call) -> StepRequest:
        request, source = self._request(thread, call), {"input": content_of(call.arguments)}
        return replace(request, kind=Kind.SCRIPT, parent=self._subagents.step(thread), contents=source)

    def _request(self, thread: str | None, call: Call) -> StepRequest:
        parent, cause = self._subagents.step(thread), self._trail.claim(call.id)
        if cause is None and call.id not in self._expected and (running := self._scripts[thread]):
            parent, cause = running[-1].step, running[-1].caused_by
        return StepRequest(
            id=self._recorder.new_id(),
            origin=Origin.AGENT,
            kind=Kind.TOOL_CALL,
            name=call.name,
            parent=parent,
            caused_by=cause,
            subagent=thread,
            call_id=call.id or None,
            contents={"input": Content(jsonio.dumps(call.arguments))},
        )


def _remember(recent: OrderedDict[str, _Value], call_id: str, value: _Value) -> None:
    recent[call_id] = value
    if len(recent) > CALLS_REMEMBERED:
        recent.popitem(last=False)


def _outcome(result: Result) -> Outcome:
    role = "reason" if result.status == StepStatus.DENIED else "output"
    contents = {role: content_of(result.output)}
    return Outcome(
        status=result.status,
        code=result.code,
        denied_by=result.denied_by,
        facts=result.facts,
        contents=contents,
    )
