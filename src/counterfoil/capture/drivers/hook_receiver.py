"""Takes in hook events, which Claude Code and Codex shape alike, and holds a call while it waits for approval."""

import asyncio
import contextlib
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from counterfoil import jsonio
from counterfoil.capture.listener import Exchange, HungUp, is_token
from counterfoil.capture.recorder import Recorder
from counterfoil.gate.requests import Decision, Pending, Refused, StepRequest
from counterfoil.jsonio import JsonObject, as_text
from counterfoil.model.errors import BadInput, Error, LimitExceeded

if TYPE_CHECKING:
    from aiohttp import web

TOKEN_HEADER = "x-counterfoil-token"
_HOOK_TIMEOUT_S = 600
# A longer timer overflows in JavaScript, and fires at once.
_TIMER_S_MAX = 2_000_000


class AwaitingApproval(NamedTuple):
    request: StepRequest
    pending: Pending


Answer = JsonObject | AwaitingApproval | None


class HookReceiver:
    # Events that tell of what is over, and that a later event always follows before the agent acts again.
    _ANSWERED_FIRST: ClassVar[tuple[str, ...]] = ()

    def __init__(self, recorder: Recorder) -> None:
        self.token = recorder.ambient.new_id()
        self._recorder = recorder
        # One event at a time, so that each sees the steps of those before it.
        self._turn = asyncio.Lock()
        recorder.masker.learn(self.token, "hook-token")

    async def serve(self, exchange: Exchange) -> "web.Response":
        from aiohttp import web

        if not is_token(exchange.request.headers.get(TOKEN_HEADER, ""), self.token):
            return web.Response(status=403)
        try:
            event = jsonio.loads_object(await exchange.body())
        except (BadInput, LimitExceeded):
            event = None
        if event is None:
            # The client blocks the call for this, or else lists it in its batch, where the gap is recorded.
            return web.Response(status=400)
        name = as_text(event.get("hook_event_name"))
        # "No objection" is an empty body: Claude Code would paste {} into its compaction prompt.
        no_objection = web.Response()
        try:
            async with self._turn:
                if name in self._ANSWERED_FIRST:
                    with contextlib.suppress(ConnectionError):
                        await no_objection.prepare(exchange.request)
                        await no_objection.write_eof()
                answer = await self._handle(name, event)
            while isinstance(answer, AwaitingApproval):
                answer = await self._after_answer(exchange, event, answer)
        except Error as failure:
            if name != "PreToolUse":
                raise
            # A denial holds even in a client that lets a failed hook pass.
            answer = permission("deny", str(failure))
        return no_objection if answer is None else web.json_response(answer)

    async def _handle(self, name: str, event: JsonObject) -> Answer:
        raise NotImplementedError

    async def _admit(self, event: JsonObject, request: StepRequest) -> Answer:
        """Take a parked call to the gate again."""
        raise NotImplementedError

    def _withdrawn(self, event: JsonObject) -> None:
        """The client no longer waits for a parked call."""

    async def _after_answer(self, exchange: Exchange, event: JsonObject, parked: AwaitingApproval) -> Answer:
        """The wait is out of turn, so that the agent's other calls go on."""
        try:
            async with exchange.while_connected():
                await self._recorder.wait_for_answer(*parked)
        except HungUp:
            self._withdrawn(event)
            raise
        async with self._turn:
            return await self._admit(event, parked.request)


def hook_timeout_s(approval_timeout_ms: int) -> int:
    """Our refusal of an unanswered call must come before the client gives up on the hook."""
    return min(_HOOK_TIMEOUT_S + approval_timeout_ms // 1000, _TIMER_S_MAX)


def denial(decision: Decision) -> JsonObject:
    return permission(
        "deny", decision.message if isinstance(decision, Refused) else "The call was not admitted."
    )


def permission(decision: str, reason: str) -> JsonObject:
    answer = {"permissionDecision": decision, "permissionDecisionReason": f"Counterfoil: {reason}"}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse"} | answer}
