"""One turn with `codex app-server`."""

import asyncio

from counterfoil import __version__, jsonio
from counterfoil.capture.drivers.audience import Audience
from counterfoil.capture.drivers.codex.app_server import ThreadStart
from counterfoil.capture.drivers.codex.observer import Observer
from counterfoil.capture.drivers.codex.peer import Peer
from counterfoil.capture.drivers.codex.requests import Requests
from counterfoil.capture.drivers.conversation import Conversation, TurnEnd
from counterfoil.capture.drivers.json_lines import AgentLeft, AgentRefused
from counterfoil.capture.process.pipes import Pipes, ProtocolViolation
from counterfoil.formats.codex import items
from counterfoil.jsonio import JsonObject, as_object, as_objects, as_text

_PLAN_STATES = {"inProgress": "in_progress", "completed": "completed"}


class CodexConversation(Conversation):
    def __init__(self, pipes: Pipes, audience: Audience, observer: Observer, opening: ThreadStart) -> None:
        super().__init__(pipes, audience)
        self._observer, self._opening, self._requests = observer, opening, Requests(audience, observer)
        self._peer = Peer(pipes, audience, self._notified, self._requests.answer)
        self._thread = ""
        # Each comes to hold the turn, as the server then describes it.
        self._began: asyncio.Future[JsonObject] = asyncio.get_running_loop().create_future()
        self._ended: asyncio.Future[JsonObject] = asyncio.get_running_loop().create_future()

    async def greet(self) -> None:
        client = {"name": "counterfoil", "version": __version__}
        await self._peer.call("initialize", {"clientInfo": client})
        await self.pipes.send({"method": "initialized"})
        if self._opening.key is not None:
            await self._peer.call("account/login/start", {"type": "apiKey", "apiKey": self._opening.key})

    async def open(self) -> None:
        settings, resumed, _ = self._opening
        if resumed is None:
            opened = await self._peer.call("thread/start", settings)
        else:
            opened = await self._peer.call(
                "thread/resume", settings | {"threadId": resumed, "excludeTurns": True}
            )
        self._thread = as_text(as_object(opened.get("thread")).get("id"))
        if not self._thread:
            raise ProtocolViolation("Codex opened a thread with no id.")
        await self.audience.session_started(self._thread)
        await self._observer.catch_up(self._thread)

    async def turn(self, text: str) -> TurnEnd:
        try:
            await self._peer.call("turn/start", {"threadId": self._thread, "input": _input(text)})
            turn = await self._peer.until(self._ended)
        except (AgentRefused, AgentLeft) as failure:
            return TurnEnd(False, str(failure))
        finally:
            await self._peer.requests.withdraw_all()
        await self._observer.catch_up()
        if turn.get("status") == "completed":
            return TurnEnd(True, self.audience.last_message)
        why = as_text(as_object(turn.get("error")).get("message"))
        # It passes a provider's refusal on as the JSON that it came in.
        why = as_text(as_object((jsonio.loads_object(why) or {}).get("error")).get("message")) or why
        return TurnEnd(False, why or f"Codex's turn was {as_text(turn.get('status')) or 'not completed'}.")

    async def steer(self, text: str) -> bool:
        return await self._during_turn("turn/steer", "expectedTurnId", {"input": _input(text)})

    async def interrupt(self) -> bool:
        await self._observer.catch_up()
        self._observer.calls.interrupted = True
        return await self._during_turn("turn/interrupt", "turnId", {})

    async def close(self) -> None:
        await super().close()
        await self._peer.close()

    async def _during_turn(self, method: str, turn_field: str, parameters: JsonObject) -> bool:
        try:
            turn = await self._peer.until(self._began)
            await self._peer.call(method, {"threadId": self._thread, turn_field: turn.get("id")} | parameters)
        except (AgentRefused, AgentLeft):
            return False
        return True

    async def _notified(self, method: str, told: JsonObject) -> None:
        thread = as_text(told.get("threadId"))
        if method in ("item/started", "item/completed"):
            await self._item(thread, as_object(told.get("item")), has_ended=method == "item/completed")
        elif thread != self._thread:
            return
        elif method in ("turn/started", "turn/completed"):
            for reached in (self._began, self._ended)[: 1 + (method == "turn/completed")]:
                if not reached.done():
                    reached.set_result(as_object(told.get("turn")))
        elif method == "turn/plan/updated":
            await self.audience.planned(
                [
                    (as_text(each.get("step")), _PLAN_STATES.get(as_text(each.get("status")), "pending"))
                    for each in as_objects(told.get("plan"))
                ]
            )

    async def _item(self, thread: str, item: JsonObject, *, has_ended: bool) -> None:
        if (call := items.item_call(item)) is not None:
            if has_ended:
                self._requests.announced.pop(call.id, None)
            else:
                self._requests.announced[call.id] = thread, call
            await self._observer.told(thread, call, item if has_ended else None)
        elif has_ended and thread == self._thread:
            await self._observer.catch_up()
            if item.get("type") in ("agentMessage", "plan"):
                await self.audience.said(as_text(item.get("text")))
            elif item.get("type") == "reasoning" and isinstance(summary := item.get("summary"), list):
                await self.audience.said("\n\n".join(map(as_text, summary)), reasoning=True)


def _input(text: str) -> list[JsonObject]:
    return [{"type": "text", "text": text}]
