"""Receives Claude Code's hook events, and records the session around its tool calls."""

import asyncio
from collections.abc import Awaitable, Callable

from counterfoil.capture.drivers.claude_code.subagents import Subagents
from counterfoil.capture.drivers.claude_code.tool_calls import ToolCalls
from counterfoil.capture.drivers.hook_receiver import Answer, HookReceiver
from counterfoil.capture.recorder import Recorder
from counterfoil.capture.tool_trail import ToolTrail
from counterfoil.formats.claude_code.refusals import Verdict
from counterfoil.gate.requests import Outcome, StepRequest
from counterfoil.jsonio import JsonObject, as_text
from counterfoil.model.content import Contents, text_content
from counterfoil.model.record import Facts
from counterfoil.model.vocabulary import Kind, NoteCode, Origin, StepStatus

_TRANSCRIPT_POLL_S = 0.25
_DONE = Outcome(status=StepStatus.OK)


class Hooks(HookReceiver):
    # The client goes on while these are committed, as far as its next event, which waits for its turn.
    _ANSWERED_FIRST = ("PostToolUse", "PostToolUseFailure")

    def __init__(self, recorder: Recorder, trail: ToolTrail, unanswered: Verdict, has_prompt: bool) -> None:
        super().__init__(recorder)
        self.subagents = Subagents(recorder)
        self._tools = ToolCalls(recorder, trail, self.subagents, unanswered, has_prompt)
        self._session = ""
        self._mode = ""
        self._compactions: dict[str, int] = {}
        self.handlers: dict[str, Callable[[JsonObject], Awaitable[Answer]]] = {
            "PreToolUse": self._tools.before,
            "PermissionRequest": self._tools.approval_asked,
            "PermissionDenied": self._tools.denied_by_auto_mode,
            "PostToolUse": self._tools.succeeded,
            "PostToolUseFailure": self._tools.failed,
            "PostToolBatch": self._tools.batch_ended,
            "SubagentStart": self.subagents.start,
            "SubagentStop": self.subagents.stop,
            "UserPromptSubmit": self._prompt,
            "PreCompact": self._compaction_started,
            "PostCompact": self._compaction_ended,
            "SessionEnd": self._session_ended,
        }

    async def watch_transcripts(self) -> None:
        while True:
            await asyncio.sleep(_TRANSCRIPT_POLL_S)
            await asyncio.shield(self.read_transcripts())

    async def read_transcripts(self) -> None:
        async with self._turn:
            await self._tools.read_transcripts()

    def tell_never_started(self) -> None:
        if self._recorder.failure is None:
            self._recorder.tell_once(
                "Claude Code never started Counterfoil's hooks, so no tool call was gated."
            )

    async def _handle(self, name: str, event: JsonObject) -> Answer:
        if (handler := self.handlers.get(name)) is None:
            return None
        if not event.get("agent_id"):
            await self._follow_session(event)
        return await handler(event)

    async def _admit(self, event: JsonObject, request: StepRequest) -> Answer:
        return await self._tools.admit(event, request)

    def _withdrawn(self, event: JsonObject) -> None:
        self._tools.withdrawn(event)

    async def _follow_session(self, event: JsonObject) -> None:
        """No event announces a change of mode, or reaches us at a session's start; later events show both."""
        session, mode = as_text(event.get("session_id")), as_text(event.get("permission_mode"))
        if session != self._session:
            self._session = session
            facts: Facts = {"session": session, "mode": mode} if mode else {"session": session}
            await self._recorder.note(Origin.HOOK, NoteCode.SESSION_STARTED, facts)
        if mode and self._mode and mode != self._mode:
            await self._report(event, Kind.MODE_CHANGE, mode, _DONE, facts={"from": self._mode, "to": mode})
        self._mode = mode or self._mode

    async def _prompt(self, event: JsonObject) -> None:
        prompt = as_text(event.get("prompt"))
        name = "notification" if prompt.startswith("<task-notification>") else "user"
        await self._report(event, Kind.PROMPT, name, _DONE, contents={"input": text_content(prompt)})

    async def _compaction_started(self, event: JsonObject) -> None:
        step = await self._report(event, Kind.COMPACTION, as_text(event.get("trigger")) or "auto", None)
        self._compactions[as_text(event.get("agent_id"))] = step

    async def _compaction_ended(self, event: JsonObject) -> None:
        if (step := self._compactions.pop(as_text(event.get("agent_id")), None)) is not None:
            summary = text_content(as_text(event.get("compact_summary")))
            await self._recorder.settle(step, Outcome(status=StepStatus.OK, contents={"output": summary}))

    async def _session_ended(self, event: JsonObject) -> None:
        await self._tools.read_transcripts()
        await self._recorder.note(
            Origin.HOOK, NoteCode.SESSION_ENDED, {"reason": as_text(event.get("reason")) or "other"}
        )

    async def _report(
        self,
        event: JsonObject,
        kind: str,
        name: str,
        outcome: Outcome | None,
        facts: Facts | None = None,
        contents: Contents | None = None,
    ) -> int:
        place = self.subagents.place(as_text(event.get("agent_id")))
        request = StepRequest(
            id=self._recorder.new_id(),
            origin=Origin.HOOK,
            kind=kind,
            name=name,
            parent=place.parent,
            subagent=place.subagent,
            facts=facts or {},
            contents=contents or {},
        )
        return await self._recorder.report(request, outcome)
