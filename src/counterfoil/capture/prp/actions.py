"""What each of a controller's commands does to the agent. As a conductor, it lasts as long as the agent's work."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

from counterfoil.capture.prp import answers
from counterfoil.capture.prp.answers import Rejected
from counterfoil.capture.prp.opening import Preparation
from counterfoil.capture.prp.outbox import Outbox
from counterfoil.capture.stage import Stage
from counterfoil.formats.prp import words
from counterfoil.jsonio import JsonObject, as_text
from counterfoil.model.entries import StopReason
from counterfoil.model.errors import Error, own_fault
from counterfoil.model.vocabulary import StopKind
from counterfoil.records.writing import OpenHome

# For an interrupted agent to end its turn by itself, before it is ended.
INTERRUPT_S = 5.0
# For it to take a steer or an interrupt.
_HEARING_S = 30.0
_TURN_ID_CHARACTERS_MAX = 160

_Result = TypeVar("_Result")
Action = Callable[[JsonObject], Coroutine[Any, Any, JsonObject]]


class Actions:
    has_controller = True
    _stage: Stage
    _opening: Preparation
    outbox: Outbox

    def __init__(self, opened: OpenHome, *, has_criteria: bool = False) -> None:
        self._opened = opened
        # The agent's work may be over while the run goes on to its checks, which can still be stopped.
        self._checks_follow = has_criteria
        self._staged, self._over = asyncio.Event(), asyncio.Event()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._turn: asyncio.Task[None] | None = None
        self._stops: set[str] = set()
        self.is_draining = False
        self._actions: dict[str, Action] = {
            "run.prepare": lambda _: self._opening.prepare(),
            "session.open": lambda _: self._opening.open(),
            "turn.start": self._start_turn,
            "turn.steer": self._steer,
            "runner.drain": self._drain,
            "request.resolve": lambda payload: answers.resolve(
                self._opened, self._stage, self.outbox, payload
            ),
            "session.budget.increase": lambda payload: answers.raise_budget(
                self._opened, self._stage, payload
            ),
        }

    async def conduct(self, stage: Stage) -> None:
        self._stage, self._opening = stage, Preparation(stage, self.outbox.projection, self._over.set)
        self._staged.set()
        self._begin(self._end_if_deserted())
        try:
            await self._over.wait()
        finally:
            self._over.set()
            # Whatever waits for a slow controller must now be let through to its refusal.
            stage.recorder.room.set()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    @property
    def is_over(self) -> bool:
        return self._over.is_set()

    def end(self) -> None:
        self._checks_follow = False
        self._over.set()
        self._staged.set()

    async def perform(self, command_type: str, payload: JsonObject) -> JsonObject:
        """Raises Rejected if nothing was done, and any other Error if it failed."""
        if (code := words.STOP_BY_COMMAND.get(command_type)) is not None:
            await self.stop(code, payload)
            return {}
        if (action := self._actions.get(command_type)) is None:
            raise Rejected(f"This runner does not take {command_type}.", "unsupported_command")
        await self._staged.wait()
        if self.is_over:
            raise _ended()
        await asyncio.wait([task := self._begin(action(payload))])
        if task.cancelled():
            raise answers.Failed("The run ended before this command was done.", answers.RUN_ENDED)
        return task.result()

    async def stop(self, code: str, payload: JsonObject) -> None:
        """From the commit on, the gate refuses the agent everything, whether or not it listens.

        It never waits for the agent, so it may be called while a command is under way.
        """
        await self._staged.wait()
        if self.is_over and code in self._stops:
            return
        if self.is_over and not (self._checks_follow and self._stage.turn_end is not None):
            raise _ended()
        if code == words.TURN_INTERRUPTED:
            self._require_turn(payload)
        was_stopping = bool(self._stops)
        self._stops.add(code)
        kind = StopKind.SUSPENSION if code == words.SUSPENDED else StopKind.CANCEL
        reason = StopReason(kind, code, retryable=code != words.RUN_CANCELLED)
        await self._stage.recorder.stop(reason, replacing=_replaced_by(code))
        if not was_stopping and not self.is_over:
            self._begin(self._let_turn_end())

    async def _start_turn(self, payload: JsonObject) -> JsonObject:
        text = _text_of(payload)
        turn_id = as_text(payload.get("turnId", self.outbox.projection.identity["turnId"]))
        if not 0 < len(turn_id) <= _TURN_ID_CHARACTERS_MAX or not turn_id.isprintable():
            raise Rejected(
                f"/payload/turnId must have 1 to {_TURN_ID_CHARACTERS_MAX} printable characters.",
                answers.INVALID,
            )
        if self._turn is not None:
            raise Rejected(
                "This run has had its turn. Send turn.steer, or start a new run.", "turn_already_started"
            )
        if self.is_draining or self._stops:
            raise Rejected("The runner takes no new turn. Start another runner.", "runner_draining")
        if not self._stage.recorder.room.is_set():
            raise Rejected("Too many events are unacknowledged. Take them, and try again.", "backpressure")
        await self._opening.open()
        await self._report("turn.submitted", {"turnId": turn_id})
        await self._report("turn.started", {})
        self._turn = self._begin(self._take_turn(text))
        return {"turnId": turn_id}

    async def _take_turn(self, text: str) -> None:
        try:
            with contextlib.suppress(Error):
                await self._stage.turn(text)
        except Exception as bug:
            self._stage.recorder.fail(own_fault(bug))
        self._over.set()

    async def _steer(self, payload: JsonObject) -> JsonObject:
        stage, text = self._stage, _text_of(payload)
        if not stage.driver.abilities.steer:
            raise Rejected(f"The {stage.driver.name} driver cannot steer a turn.", "unsupported_command")
        self._require_turn(payload)
        if self._stops or not stage.is_in_turn or not await self._heard(stage.conversation.steer(text)):
            raise answers.Failed(
                "The agent did not take it, perhaps as its turn was ending.", "steer_not_taken"
            )
        if not stage.driver.hooked:
            await stage.audience.prompted(text)
        return {}

    async def _let_turn_end(self) -> None:
        try:
            if self._turn is not None and self._stage.is_in_turn:
                async with asyncio.timeout(INTERRUPT_S):
                    if await self._stage.conversation.interrupt():
                        await asyncio.wait([self._turn])
        finally:
            self._over.set()

    async def _drain(self, payload: JsonObject) -> JsonObject:
        if not self.is_draining:
            self.is_draining = True
            await self._report("runner.draining", {})
        return {}

    async def _end_if_deserted(self) -> None:
        await self._stage.deserted.wait()
        # A command under way will find out by itself, and can say more.
        await asyncio.gather(*(self._tasks - {asyncio.current_task()}), return_exceptions=True)
        self._over.set()

    def _require_turn(self, payload: JsonObject) -> None:
        if self._turn is None:
            raise Rejected("No turn is under way.", "no_active_turn")
        if payload.get("turnId") not in (None, self.outbox.projection.turn_id):
            raise Rejected("/payload/turnId is not the turn that is under way.", "no_active_turn")

    async def _heard(self, telling: Awaitable[bool]) -> bool:
        try:
            return await asyncio.wait_for(telling, _HEARING_S)
        except TimeoutError:
            return False

    async def _report(self, event_type: str, payload: JsonObject) -> None:
        await self._stage.recorder.report_event(event_type, payload)

    def _begin(self, work: Coroutine[Any, Any, _Result]) -> asyncio.Task[_Result]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            # Whoever needs the error has the task. The loop would log one that nobody asked for.
            task.exception()


def _replaced_by(code: str) -> tuple[str, ...]:
    """A suspension undoes no stop, and a controller that hangs up after one has not changed its mind."""
    if code == words.SUSPENDED:
        return ()
    return words.REPLACEABLE_STOPS + (() if code == words.CONTROLLER_CLOSED else (words.SUSPENDED,))


def _ended() -> Rejected:
    return Rejected("The run has ended. Start a new one.", answers.RUN_ENDED)


def _text_of(payload: JsonObject) -> str:
    if not (text := as_text(payload.get("text"))).strip():
        raise Rejected("/payload/text must be a string that is not empty.", answers.INVALID)
    return text
