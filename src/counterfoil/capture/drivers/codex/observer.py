"""Records what Codex does, from its rollouts and, where it may run them, from its hooks."""

import asyncio
import time
from collections.abc import Mapping
from pathlib import Path

from counterfoil.capture.drivers.codex import hooks, rollouts
from counterfoil.capture.drivers.codex.rollouts import Rollout
from counterfoil.capture.drivers.codex.subagents import Subagents
from counterfoil.capture.drivers.codex.tool_calls import ToolCalls
from counterfoil.capture.drivers.driver import Wiring
from counterfoil.capture.drivers.hook_receiver import Answer, AwaitingApproval, HookReceiver, denial
from counterfoil.formats.codex import items
from counterfoil.formats.codex.items import Call
from counterfoil.formats.codex.rollout import THREAD_ID
from counterfoil.gate.requests import Admitted, Outcome, Pending, StepRequest
from counterfoil.jsonio import JsonObject, as_object, as_text
from counterfoil.model.content import Contents, text_content
from counterfoil.model.vocabulary import Kind, NoteCode, Origin, StepStatus

_POLL_S = 0.1
_SEARCH_EVERY_S = 0.3
# Some threads keep no file.
_LOOK_FOR_FILE_S = 5.0


class Observer(HookReceiver):
    def __init__(self, wiring: Wiring, sessions: Path, *, hooked: bool, conversing: bool) -> None:
        super().__init__(wiring.recorder)
        self.subagents = Subagents(wiring.recorder)
        self.calls = ToolCalls(wiring.recorder, wiring.trail, self.subagents, hooked=hooked)
        self.session: str | None = None
        self.awaits_hooks = hooked
        self._sessions, self._since_us = sessions, wiring.recorder.ambient.now_us()
        # In a conversation, the audience records the session, and the prompts of an agent with no hooks.
        self._notes_session, self._notes_prompts = not conversing, hooked or not conversing
        self._rollouts: dict[str, Rollout] = {}
        self._looking_until = 0.0

    @property
    def found_rollout(self) -> bool:
        return any(rollout.file for rollout in self._rollouts.values())

    async def before_request(self, headers: Mapping[str, str]) -> None:
        """What came before a model call is recorded before it."""
        async with self._turn:
            for name in ("session-id", "thread-id"):
                await self._follow(headers.get(name, ""))
            thread = headers.get("thread-id", "")
            # Only a rollout tells when its task has ended.
            if (
                headers.get("x-openai-subagent") == "collab_spawn"
                and thread in self._rollouts
                and self.found_rollout
            ):
                await self.subagents.at_work(thread, self._rollouts[thread].role)

    async def watch(self, *, searches: bool) -> None:
        """With `searches` it also looks for threads, since no gateway hears of them."""
        while True:
            await asyncio.sleep(_SEARCH_EVERY_S if searches else _POLL_S)
            threads = await asyncio.to_thread(rollouts.open_threads, self._sessions) if searches else []
            await asyncio.shield(self.catch_up(*threads))

    async def catch_up(self, *threads: str) -> None:
        async with self._turn:
            for thread in threads:
                if thread not in self._rollouts:
                    await self._follow(thread)
            await self._read()

    async def told(self, thread: str, call: Call, ended: JsonObject | None) -> None:
        """The app server has announced a call, or the item with which it `ended`."""
        await self.catch_up(thread)
        async with self._turn:
            if ended is None:
                await self.calls.began(self._subagent(thread), call)
            else:
                await self.calls.completed(self._subagent(thread), ended)

    async def admit_asking(self, thread: str, call: Call) -> bool:
        """Opens a call that waits for our word, so that the gate can judge it and the MCP proxy join it."""
        async with self._turn:
            request = self.calls.gate_request(self._subagent(thread), call, Origin.AGENT, None)
        while isinstance(decision := await self.calls.admit(call, request), Pending):
            await self._recorder.wait_for_answer(request, decision)
        return isinstance(decision, Admitted)

    def _subagent(self, thread: str) -> str | None:
        return None if thread == self.session else thread

    async def _follow(self, thread: str) -> None:
        """The first thread is the main agent's."""
        if thread not in self._rollouts and THREAD_ID.fullmatch(thread):
            self._rollouts[thread] = Rollout(self._sessions, thread, self._since_us)
            self._looking_until = time.monotonic() + _LOOK_FOR_FILE_S
            if self.session is None:
                self.session = thread
                if self._notes_session:
                    await self._recorder.note(Origin.AGENT, NoteCode.SESSION_STARTED, {"session": thread})
        if thread in self._rollouts:
            self._rollouts[thread].look_for_file()
        await self._read()

    async def _read(self) -> None:
        for thread, rollout in self._rollouts.items():
            if time.monotonic() < self._looking_until:
                rollout.look_for_file()
            for kind, payload in rollout.new_records():
                await self._take(self._subagent(thread), kind, payload)

    async def _take(self, subagent: str | None, kind: str, payload: JsonObject) -> None:
        item = as_object(payload.get("item"))
        match kind, item.get("type"):
            case "function_call" | "custom_tool_call", _:
                if self.awaits_hooks:
                    # With no gateway to refuse its first model call, this is the earliest that we can know.
                    self._recorder.fail(hooks.never_started())
                await self.calls.asked(subagent, items.asked_call(payload))
            case "custom_tool_call_output", _ if "name" in payload:
                # A script said this while it ran.
                pass
            case "function_call_output" | "custom_tool_call_output", _:
                await self.calls.answered(subagent, as_text(payload.get("call_id")), payload.get("output"))
            case "item_completed", "UserMessage" if self._notes_prompts and subagent is None:
                prompt = text_content(items.output_text(item.get("content")))
                await self._happened(Kind.PROMPT, "user", None, {"input": prompt})
            case "item_completed", "ContextCompaction":
                await self._happened(Kind.COMPACTION, "context", subagent, {})
            case "item_completed", "SubAgentActivity":
                if (call := await self.calls.step_of(as_text(item.get("id")))) is not None:
                    await self.subagents.dispatched(as_text(item.get("agent_thread_id")), call)
            case "task_complete" | "turn_aborted", _:
                await self.subagents.ended(subagent, payload)
            case "item_completed", _:
                await self.calls.completed(subagent, item)

    async def _happened(self, kind: str, name: str, subagent: str | None, contents: Contents) -> None:
        request = StepRequest(
            id=self._recorder.new_id(),
            origin=Origin.AGENT,
            kind=kind,
            name=name,
            subagent=subagent,
            contents=contents,
        )
        await self._recorder.report(request, Outcome(status=StepStatus.OK))

    async def _handle(self, name: str, event: JsonObject) -> Answer:
        subagent = as_text(event.get("agent_id")) or None
        await self._follow(subagent or as_text(event.get("session_id")))
        call = hooks.hooked_call(event)
        match name:
            case "SessionStart":
                self.awaits_hooks = False
            case "PreToolUse":
                if subagent is not None:
                    await self.subagents.at_work(subagent, as_text(event.get("agent_type")))
                folder = as_text(event.get("cwd")) or None
                return await self._admit(event, self.calls.gate_request(subagent, call, Origin.HOOK, folder))
            case "PostToolUse":
                await self.calls.responded(call, event.get("tool_response"))
        return None

    async def _admit(self, event: JsonObject, request: StepRequest) -> Answer:
        decision = await self.calls.admit(hooks.hooked_call(event), request)
        if isinstance(decision, Pending):
            return AwaitingApproval(request, decision)
        return None if isinstance(decision, Admitted) else denial(decision)

    def _withdrawn(self, event: JsonObject) -> None:
        self.calls.refused(hooks.hooked_call(event).id)
