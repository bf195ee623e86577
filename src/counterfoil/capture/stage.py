"""An agent that we talk with, from its start to its exit, and whoever gives it its cues."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any, Protocol

from counterfoil import jsonio
from counterfoil.capture.drivers.audience import Audience
from counterfoil.capture.drivers.conversation import TurnEnd
from counterfoil.capture.drivers.driver import Driver
from counterfoil.capture.process.agent_process import END_GRACE_S, AgentProcess, CannotStart
from counterfoil.capture.process.pipes import Pipes, ProtocolViolation
from counterfoil.capture.recorder import Recorder
from counterfoil.formats.prp import words as prp
from counterfoil.model.entries import StopReason
from counterfoil.model.errors import CannotSupervise, Error
from counterfoil.model.vocabulary import StopKind

# For an agent to say that it is ready, and to open its session. A package runner may first install it.
READY_S = 120.0
# For it to exit once its input has ended.
EXIT_S = 3.0


class Stage:
    def __init__(
        self,
        recorder: Recorder,
        driver: Driver,
        agent: AgentProcess,
        pipes: Pipes,
        audience: Audience,
        launch: Callable[[], Awaitable[None]],
    ) -> None:
        self.recorder, self.driver, self.audience = recorder, driver, audience
        self._agent, self._pipes, self._launch = agent, pipes, launch
        self.conversation = driver.converse(pipes, audience)
        self.turn_end: TurnEnd | None = None
        self.cannot_start: CannotStart | None = None
        # Set once the agent has gone, with all that it started.
        self.deserted = asyncio.Event()
        self._is_prompted = self._left_unasked = self._exited_by_itself = False
        self._sweeping: asyncio.Task[None] | None = None

    async def start(self) -> None:
        """This and `open` raise Error once they have recorded why the run cannot go on."""
        if not self.conversation.starts_with_turn:
            await self._start_process()
            await self._promptly(self.conversation.greet(), "say that it is ready")

    async def open(self) -> None:
        await self._promptly(self.conversation.open(), "open its session")

    @property
    def resumes_session(self) -> bool:
        resumption = self.driver.invocation.resumption
        return self.driver.abilities.resume and resumption is not None and bool(resumption.session)

    @property
    def is_in_turn(self) -> bool:
        return self._is_prompted and self.turn_end is None

    async def turn(self, text: str | None) -> None:
        """Returns once the turn is over and the agent has had time to exit. With no text it only goes on."""
        resumption, starts_now = self.driver.invocation.resumption, self.conversation.starts_with_turn
        # A plain command finds the notice in its environment.
        notice = resumption.notice if resumption is not None and not starts_now else None
        prompt = "\n\n".join(filter(None, (notice, text)))
        if starts_now:
            await self._start_process()
        if prompt and not self.driver.hooked:
            await self.audience.prompted(prompt)
        self._is_prompted = True
        async with self._faults_recorded():
            ended = self.turn_end = await self.conversation.turn(prompt)
        self._left_unasked = ended.completed is False and self._pipes.stdout.at_eof()
        if ended.completed is False and ended.message:
            await self.audience.diagnose("turn_failed", ended.message)
        elif (claim := _result_in(ended.message)) is not None:
            await self.audience.proposed(claim)
        await self.conversation.close()
        await asyncio.wait([self._agent.exited], timeout=None if ended.completed is None else EXIT_S)

    async def close(self) -> None:
        self._exited_by_itself = self._agent.exited.done()
        if await self._agent.is_started():
            with contextlib.suppress(TimeoutError, Error):
                await asyncio.wait_for(self.conversation.close(), EXIT_S)

    async def record_exit(self, code: int | None) -> None:
        """Call it once the agent's processes are gone."""
        if self._sweeping is not None:
            self._sweeping.cancel()
        await self.audience.finish()
        if not await self._agent.is_started() or self.cannot_start is not None:
            return
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._pipes.log_ended(), EXIT_S)
        exited = {"exitCode": code, "logTail": self.log, "logTruncated": self._pipes.log.is_cut}
        await self.recorder.report_event(prp.HARNESS_EXITED, exited)
        if code == 0 and (self._left_unasked or self.turn_end is None):
            await self.recorder.stop(StopReason(StopKind.FAULT, prp.RESULT_MISSING, retryable=True))

    def exit_code(self, of_process: int | None) -> int:
        """What the turn came to. An agent that we had to end may have done its work all the same."""
        completed = self.turn_end.completed if self.turn_end else False
        if completed is None:
            return of_process or 0
        # The code of a process that we ended says only that.
        return 0 if completed else (of_process if self._exited_by_itself else None) or 1

    @property
    def log(self) -> str:
        return self._pipes.log.text

    async def _start_process(self) -> None:
        try:
            await self._launch()
        except CannotStart as problem:
            self.cannot_start = problem
            raise
        self._sweeping = asyncio.create_task(self._sweep())

    async def _sweep(self) -> None:
        """A child that lingers would hold the agent's stdout open, and the turn with it."""
        await asyncio.wait([self._agent.exited])
        await self._agent.end_all(END_GRACE_S)
        self.deserted.set()

    async def _promptly(self, step: Coroutine[Any, Any, None], what: str) -> None:
        async with self._faults_recorded():
            try:
                await asyncio.wait_for(step, READY_S)
            except TimeoutError:
                raise ProtocolViolation(
                    f"The agent did not {what} within {READY_S:.0f} seconds. Check that --driver suits it."
                ) from None

    @contextlib.asynccontextmanager
    async def _faults_recorded(self) -> AsyncIterator[None]:
        try:
            yield
        except Error as problem:
            if self.recorder.failure is None:
                diagnostic = {"code": problem.code, "message": str(problem)}
                await self.recorder.report_event(prp.HARNESS_DIAGNOSTIC, diagnostic)
                stop = StopReason(StopKind.FAULT, problem.code, retryable=True)
                await self.recorder.stop(stop, replacing=prp.REPLACEABLE_STOPS)
                if isinstance(problem, CannotSupervise):
                    # The failure is ours and not the agent's, as when the gateway finds it.
                    self.recorder.fail(problem)
                else:
                    self.recorder.tell_once(str(problem))
            raise


def _result_in(message: str) -> jsonio.JsonObject | None:
    """A message may be one whole result, in PRP's form."""
    if message.lstrip()[:1] != "{":
        return None
    from counterfoil.formats.prp.validation import check_result

    claim = jsonio.loads_object(message.encode(errors="replace"))
    return None if check_result(claim) else claim


class Conductor(Protocol):
    has_controller: bool

    async def conduct(self, stage: Stage) -> None:
        """Returns when the agent's work is over. It is cancelled if the run is stopped first."""


class OneTurn:
    """The conductor of `run --prompt`."""

    has_controller = False

    def __init__(self, prompt: str) -> None:
        self._prompt = prompt

    async def conduct(self, stage: Stage) -> None:
        with contextlib.suppress(Error):
            await stage.start()
            await stage.open()
            await stage.turn(None if stage.resumes_session else self._prompt)
