"""Takes each of Claude Code's tool calls through the gate, and finds out how it ended."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from counterfoil import jsonio
from counterfoil.capture.drivers.claude_code.subagents import Subagents
from counterfoil.capture.drivers.claude_code.transcript import TranscriptTail
from counterfoil.capture.drivers.hook_receiver import Answer, AwaitingApproval, denial, permission
from counterfoil.capture.recorder import Recorder
from counterfoil.capture.tool_trail import ToolTrail
from counterfoil.formats.claude_code import refusals
from counterfoil.formats.claude_code.plans import Plans
from counterfoil.formats.claude_code.refusals import Verdict
from counterfoil.formats.claude_code.tools import DISPATCH_TOOLS, memory_written
from counterfoil.gate.requests import Admitted, Outcome, Pending, StepRequest
from counterfoil.jsonio import JsonObject, as_object, as_objects, as_text
from counterfoil.model.content import Content, Contents, text_content
from counterfoil.model.vocabulary import Kind, NoteCode, Origin, StepStatus


@dataclass
class _OpenCall:
    step: int
    tool: str
    arguments: Any
    transcript: TranscriptTail
    approval_asked: bool = False


class ToolCalls:
    def __init__(
        self,
        recorder: Recorder,
        trail: ToolTrail,
        subagents: Subagents,
        unanswered: Verdict,
        has_prompt: bool,
    ) -> None:
        """`unanswered` is who refused a call that needed approval, where the wording does not say."""
        self._recorder, self._trail, self._subagents, self._unanswered = (
            recorder,
            trail,
            subagents,
            unanswered,
        )
        self._has_prompt, self._plans = has_prompt, Plans()
        self._open: dict[str, _OpenCall] = {}
        # Calls that have ended, until the batch that lists them again.
        self._ended: set[str] = set()

    async def before(self, event: JsonObject) -> Answer:
        """We never answer `allow`: that would grant what the user's settings do not."""
        asking = {"folder": as_text(event.get("cwd")) or None, "can_prompt": self._can_prompt(event)}
        return await self.admit(event, replace(self._request(event, event), **asking))

    async def admit(self, event: JsonObject, request: StepRequest) -> Answer:
        if isinstance(decision := await self._recorder.admit(request), Pending):
            return AwaitingApproval(request, decision)
        call_id, tool = as_text(event.get("tool_use_id")), as_text(event.get("tool_name"))
        if not isinstance(decision, Admitted):
            self._ended.add(call_id)
            return denial(decision)
        self._open[call_id] = _OpenCall(
            decision.step, tool, event.get("tool_input"), TranscriptTail(_transcript(event))
        )
        if tool in DISPATCH_TOOLS:
            self._subagents.dispatching(decision.step, event.get("tool_input"))
        if decision.prompt is None:
            return None
        self._open[call_id].approval_asked = True
        return permission("ask", f"This call needs your approval {decision.prompt}")

    def withdrawn(self, event: JsonObject) -> None:
        self._ended.add(as_text(event.get("tool_use_id")))

    def _can_prompt(self, event: JsonObject) -> bool:
        # In its other modes the client may answer a question without the person.
        return self._has_prompt and event.get("permission_mode") in ("default", "acceptEdits", "plan")

    async def approval_asked(self, event: JsonObject) -> None:
        # This event names no call, so it is matched by content.
        for call in self._open.values():
            if (call.tool, call.arguments) == (event.get("tool_name"), event.get("tool_input")):
                call.approval_asked = True

    async def succeeded(self, event: JsonObject) -> None:
        response = event.get("tool_response")
        step = await self._end(event, StepStatus.OK, {"output": Content(jsonio.dumps(response))})
        tool, arguments = as_text(event.get("tool_name")), as_object(event.get("tool_input"))
        if stated := self._plans.after_tool(tool, arguments, as_object(response)):
            await self._recorder.state_plan(
                Origin.HOOK, stated.source, step, {"plan": Content(jsonio.dumps(stated.plan))}
            )
        if written := memory_written(tool, arguments):
            await self._report_memory(step, *written, as_text(event.get("agent_id")))

    async def failed(self, event: JsonObject) -> None:
        status = StepStatus.INTERRUPTED if event.get("is_interrupt") is True else StepStatus.ERROR
        await self._end(event, status, {"output": text_content(as_text(event.get("error")))})

    async def denied_by_auto_mode(self, event: JsonObject) -> None:
        await self._refuse(
            as_text(event.get("tool_use_id")), refusals.BY_AUTO_MODE, as_text(event.get("reason"))
        )

    async def batch_ended(self, event: JsonObject) -> None:
        """The batch is the only event to list a call that was refused or never valid."""
        for call in as_objects(event.get("tool_calls")):
            call_id, text = (
                as_text(call.get("tool_use_id")),
                refusals.response_text(call.get("tool_response")),
            )
            verdict = refusals.verdict_of(text)
            if verdict is None and call_id in self._open and self._open[call_id].approval_asked:
                verdict = self._unanswered
            if call_id in self._ended:
                pass
            elif verdict is None:
                await self._record_gap(event, call)
            elif call_id in self._open:
                await self._refuse(call_id, verdict, text)
            else:
                await self._recorder.report(self._request(event, call), _outcome(verdict, text))
            self._ended.discard(call_id)

    async def read_transcripts(self) -> None:
        for call_id, call in list(self._open.items()):
            for refusal in call.transcript.new_refusals():
                if refusal.call_id == call_id:
                    await self._refuse(call_id, refusal.verdict, refusal.text)

    async def _end(self, event: JsonObject, status: str, contents: Contents) -> int:
        call_id = as_text(event.get("tool_use_id"))
        self._ended.add(call_id)
        if (call := self._open.pop(call_id, None)) is None:
            step = await self._recorder.report(
                self._request(event, event), Outcome(status=status, contents=contents)
            )
            await self._note_gap(step)
            return step
        # Another hook may rewrite a call after we have seen it.
        if event.get("tool_input") and event["tool_input"] != call.arguments:
            contents = contents | {"changed_input": Content(jsonio.dumps(event["tool_input"]))}
        await self._recorder.settle(call.step, Outcome(status=status, contents=contents))
        if call.tool in DISPATCH_TOOLS:
            await self._subagents.dispatched(call.step, event.get("tool_response"))
        return call.step

    async def _refuse(self, call_id: str, verdict: Verdict, text: str) -> None:
        if (call := self._open.pop(call_id, None)) is not None:
            self._ended.add(call_id)
            await self._recorder.settle(call.step, _outcome(verdict, text))
            await self._subagents.dispatched(call.step, None)

    async def _record_gap(self, event: JsonObject, listed: JsonObject) -> None:
        """The call gave the model something, but no hook said whether it ran or how it ended."""
        output = {"output": Content(jsonio.dumps(listed.get("tool_response")))}
        outcome = Outcome(status=StepStatus.IN_DOUBT, code="no_hook", contents=output)
        if (call := self._open.pop(as_text(listed.get("tool_use_id")), None)) is None:
            await self._note_gap(await self._recorder.report(self._request(event, listed), outcome))
        else:
            await self._recorder.settle(call.step, outcome)
            await self._note_gap(call.step)

    async def _note_gap(self, step: int) -> None:
        await self._recorder.note(Origin.HOOK, NoteCode.HOOK_GAP, {}, step)

    async def _report_memory(self, step: int, operation: str, path: str, agent_id: str) -> None:
        request = StepRequest(
            id=self._recorder.new_id(),
            origin=Origin.HOOK,
            kind=Kind.MEMORY,
            name=operation,
            parent=step,
            caused_by=step,
            subagent=agent_id or None,
            contents={"input": text_content(path)},
        )
        await self._recorder.report(request, Outcome(status=StepStatus.OK))

    def _request(self, event: JsonObject, call: JsonObject) -> StepRequest:
        call_id, place = (
            as_text(call.get("tool_use_id")),
            self._subagents.place(as_text(event.get("agent_id"))),
        )
        return StepRequest(
            id=self._recorder.new_id(),
            origin=Origin.HOOK,
            kind=Kind.TOOL_CALL,
            name=as_text(call.get("tool_name")),
            parent=place.parent,
            subagent=place.subagent,
            caused_by=self._trail.claim(call_id),
            call_id=call_id or None,
            argument_names=tuple(as_object(call.get("tool_input"))),
            contents={"input": Content(jsonio.dumps(call.get("tool_input")))},
        )


def _outcome(verdict: Verdict, text: str) -> Outcome:
    contents = {"reason": text_content(text)}
    return Outcome(status=verdict.status, code=verdict.code, denied_by=verdict.denied_by, contents=contents)


def _transcript(event: JsonObject) -> Path:
    main = as_text(event.get("transcript_path"))
    if agent_id := as_text(event.get("agent_id")):
        return Path(main.removesuffix(".jsonl"), "subagents", f"agent-{agent_id}.jsonl")
    return Path(main)
