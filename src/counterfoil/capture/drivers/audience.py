"""Hears what an agent says over its own protocol, and records it. Every driver that converses reports here."""

import asyncio
import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from counterfoil import jsonio
from counterfoil.capture.recorder import Recorder
from counterfoil.capture.tool_trail import ToolTrail
from counterfoil.formats.prp import words
from counterfoil.gate.requests import Outcome, Pending, Refused, StepRequest
from counterfoil.jsonio import JsonObject, as_object
from counterfoil.model.content import Content, Contents, text_content
from counterfoil.model.vocabulary import Kind, NoteCode, Origin, StepCode, StepStatus


class Permission(NamedTuple):
    allowed: bool
    # Why not, in words for the model.
    reason: str = ""


class Audience:
    """Each method may wait, for a person or for a slow controller."""

    def __init__(
        self, recorder: Recorder, trail: ToolTrail, patience_ms: int, *, has_controller: bool
    ) -> None:
        """`patience_ms` is how long a request waits for its answer."""
        self._recorder, self._trail = recorder, trail
        self._patience_ms, self._has_controller = patience_ms, has_controller
        self._calls: dict[str, int] = {}
        # The questions that wait, by step.
        self.questions: dict[int, asyncio.Future[object]] = {}
        self.session: str | None = None
        self.last_message = ""
        self.has_result = False

    async def session_started(self, session: str) -> None:
        """A later attempt's resumption will name this session."""
        self.session = session
        await self._recorder.note(Origin.AGENT, NoteCode.SESSION_STARTED, {"session": session})

    async def prompted(self, text: str) -> None:
        await self._happened(Kind.PROMPT, "user", text, Origin.SUPERVISOR)

    async def said(self, text: str, *, reasoning: bool = False) -> None:
        """A whole message. Its pieces could each hold part of a secret, which masking would miss."""
        if text.strip():
            self.last_message = self.last_message if reasoning else text
            await self._happened(Kind.MESSAGE, "reasoning" if reasoning else "assistant", text, Origin.AGENT)

    async def planned(self, items: Sequence[tuple[str, str]]) -> None:
        """The whole plan: each item's text, and `pending`, `in_progress` or `completed`."""
        listed = [{"id": str(n), "text": text, "status": status} for n, (text, status) in enumerate(items, 1)]
        plan = {"plan": Content(jsonio.dumps({"items": listed}))}
        await self._recorder.state_plan(Origin.AGENT, "todo_list", None, plan)

    async def call_began(self, call_id: str, name: str, arguments: object) -> int:
        """A tool call that we only hear of. One that is already open, as by a hook, keeps its step."""
        if call_id in self._calls:
            return self._calls[call_id]
        await self._recorder.room.wait()
        known = self._recorder.masker.identifier(call_id)
        for step in list((await self._recorder.current()).open_steps.values()):
            if step.opened.call_id == known:
                return step.index
        request = self._call(call_id, name, arguments, self._trail.claim(call_id))
        self._calls[call_id] = await self._recorder.report(request)
        return self._calls[call_id]

    async def call_ended(
        self, call_id: str, status: str, output: object, code: str | None = None, changed_input: object = None
    ) -> None:
        """It does nothing for a call that `call_began` did not open, or that was refused."""
        if (step := self._calls.pop(call_id, None)) is not None:
            content = text_content(output) if isinstance(output, str) else Content(jsonio.dumps(output))
            contents = {"output": content}
            if changed_input is not None:
                contents["changed_input"] = Content(jsonio.dumps(changed_input))
            await self._recorder.settle(step, Outcome(status=status, code=code, contents=contents))

    async def permit(
        self, call_id: str, name: str, arguments: object, request: JsonObject | None = None
    ) -> Permission:
        """The agent asks whether it may make a call. `request` is that question, if the agent puts it in PRP."""
        if request is not None and call_id not in self._calls:
            opening = self._call(call_id, name, arguments, None, _as_asked(request))
            self._calls[call_id] = await self._recorder.report(opening)
        step, call = (
            await self.call_began(call_id, name, arguments),
            self._call(call_id, name, arguments, None),
        )
        while isinstance(decision := await self._recorder.refer(step, call, self._patience_ms), Pending):
            await self._recorder.wait_for_answer(call, decision)
        return Permission(False, decision.message) if isinstance(decision, Refused) else Permission(True)

    async def ask(
        self, prompt: str, choices: Sequence[str] = (), request: JsonObject | None = None
    ) -> object | None:
        """The controller's response to a question, or None if none comes. `answer_text` reads one."""
        contents = {"input": Content(jsonio.dumps({"prompt": prompt, "choices": choices}))}
        step = await self._recorder.report(
            self._request(Kind.QUESTION, "input", contents | _as_asked(request), Origin.AGENT)
        )
        outcome = Outcome(status=StepStatus.INTERRUPTED, code=StepCode.UNANSWERED)
        answer: asyncio.Future[object] = asyncio.get_running_loop().create_future()
        self.questions[step] = answer
        try:
            with contextlib.suppress(TimeoutError):
                # The runner settles the step of a question that it answers, and the first outcome stands.
                await asyncio.wait_for(answer, self._patience_ms / 1000 if self._has_controller else 0)
        except asyncio.CancelledError:
            outcome = Outcome(status=StepStatus.INTERRUPTED)
            raise
        finally:
            del self.questions[step]
            await self._recorder.settle(step, outcome)
        return None if answer.cancelled() else answer.result()

    async def diagnose(self, code: str, message: str) -> None:
        """Something odd that does not end the run, such as a line that is no JSON."""
        await self.event(words.HARNESS_DIAGNOSTIC, {"code": code, "message": message})

    async def event(self, event_type: str, payload: JsonObject, item_id: str | None = None) -> None:
        await self._recorder.room.wait()
        await self._recorder.report_event(event_type, payload, item_id, Origin.AGENT)

    async def proposed(self, result: JsonObject) -> None:
        """The agent's own structured result. Only its first valid one counts."""
        from counterfoil.formats.prp.validation import check_result

        if not self.has_result and not check_result(result):
            self.has_result = True
            await self._recorder.state_outcome(
                Origin.AGENT, result["reportedWorkDisposition"], result["summary"]
            )
        await self.event(words.RESULT, result)

    async def finish(self) -> None:
        for step in self._calls.values():
            await self._recorder.settle(step, Outcome(status=StepStatus.IN_DOUBT, code="attempt_ended"))

    async def _happened(self, kind: str, name: str, text: str, origin: str) -> None:
        await self._recorder.room.wait()
        request = self._request(kind, name, {"input": text_content(text)}, origin)
        await self._recorder.report(request, Outcome(status=StepStatus.OK))

    def _request(self, kind: str, name: str, contents: Contents, origin: str) -> StepRequest:
        return StepRequest(id=self._recorder.new_id(), origin=origin, kind=kind, name=name, contents=contents)

    def _call(
        self, call_id: str, name: str, arguments: object, cause: int | None, more: Contents | None = None
    ) -> StepRequest:
        return StepRequest(
            id=self._recorder.new_id(),
            origin=Origin.AGENT,
            kind=Kind.TOOL_CALL,
            name=name,
            call_id=call_id,
            caused_by=cause,
            contents={"input": Content(jsonio.dumps(arguments))} | (more or {}),
        )


def answer_text(response: object) -> str:
    """PRP gives a response no shape, so the usual ones are read."""
    if isinstance(response, str):
        return response
    named = (
        as_object(response).get(name) for name in ("text", "value", "choice", "key", "decision", "action")
    )
    return next((each for each in named if isinstance(each, str)), None) or jsonio.dumps(response).decode()


def _as_asked(request: JsonObject | None) -> Contents:
    return {} if request is None else {"request": Content(jsonio.dumps(request))}
