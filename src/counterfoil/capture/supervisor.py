"""Runs one agent from start to end: wires up its capture paths, watches it, and stops it."""

import asyncio
import contextlib
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from counterfoil.capture.drivers.driver import Driver, Wiring
from counterfoil.capture.gateway import gateway
from counterfoil.capture.gateway.context import Context
from counterfoil.capture.gateway.destinations import Destination
from counterfoil.capture.gateway.held_keys import HeldKeys
from counterfoil.capture.gateway.upstream import Upstream
from counterfoil.capture.listener import Listener, LoopbackServer
from counterfoil.capture.process import terminal
from counterfoil.capture.process.agent_process import AgentProcess, CannotStart, Command
from counterfoil.capture.recorder import Recorder
from counterfoil.capture.run_options import Limits
from counterfoil.capture.tool_trail import ToolTrail
from counterfoil.model.entries import Aggregate, StopReason
from counterfoil.model.errors import Error
from counterfoil.model.vocabulary import NoteCode, Origin, StopKind
from counterfoil.prices.book import PriceBook

# After TERM, before KILL.
END_GRACE_S = 3.0
# After a budget stop: for replies that are paid for to arrive, and then for the agent to exit by itself.
PAID_CALLS_GRACE_S = 60.0
EXIT_GRACE_S = 3.0
CANCELLATION_POLL_S = 0.25
_EXIT_BY_INTERRUPT = 128 + signal.SIGINT


class AgentExit(NamedTuple):
    code: int | None
    interrupted_by_user: bool = False
    cannot_start: CannotStart | None = None


class Supervisor:
    def __init__(
        self,
        recorder: Recorder,
        driver: Driver,
        agent: AgentProcess,
        limits: Limits,
        held_keys: HeldKeys | None,
        approval_timeout_ms: int,
    ) -> None:
        self._recorder, self._driver, self._agent, self._limits = recorder, driver, agent, limits
        self._held_keys, self._approval_timeout_ms = held_keys, approval_timeout_ms
        self._listener = Listener(recorder)
        self._server = LoopbackServer(self._listener.handle)
        self._upstream = Upstream(driver.environment)
        self._trail = ToolTrail(recorder, hooks_expected=driver.hooked)
        self._signalled: asyncio.Future[StopReason] = asyncio.get_running_loop().create_future()
        self._interrupted = False
        self._forwarding: set[asyncio.Task[None]] = set()
        self._catch_signals()

    async def supervise(
        self,
        destinations: dict[str, Destination],
        prices: PriceBook,
        scratch: Path,
        if_orphaned: Sequence[str],
    ) -> AgentExit:
        """Returns once the agent and all that it started are gone. A failure of ours is left in the recorder."""
        try:
            command = await self._wire_up(destinations, prices, scratch)
            with terminal.modes_restored():
                await self._agent.start(command, if_orphaned)
                await self._run_to_end()
        except CannotStart as problem:
            with contextlib.suppress(Error):
                await self._recorder.note(Origin.SUPERVISOR, NoteCode.CANNOT_START, {})
            return AgentExit(problem.exit_code, cannot_start=problem)
        except OSError as cause:
            self._recorder.fail(
                Error(f"Cannot set up the run: {cause}. Check the space in the temporary folder.")
            )
        finally:
            await self._wind_down()
        code = self._agent.exited.result() if self._agent.exited.done() else None
        by_user = code == _EXIT_BY_INTERRUPT or (self._interrupted and self._driver.hides_interrupts)
        return AgentExit(code, by_user)

    async def _wire_up(
        self, destinations: dict[str, Destination], prices: PriceBook, scratch: Path
    ) -> Command:
        recorder, driver = self._recorder, self._driver
        address = await self._server.start()
        variables: dict[str, str] = {}
        if driver.chosen_session is not None:
            await recorder.note(
                Origin.SUPERVISOR, NoteCode.SESSION_STARTED, {"session": driver.chosen_session}
            )
        if destinations:
            # The price table loads while the agent does.
            ready = asyncio.get_running_loop().run_in_executor(None, prices.warm_up)
            context = Context(
                recorder, self._upstream, prices, ready, driver, self._trail, driver.invocation.has_budget
            )
            front_door = gateway.Gateway(context, destinations, self._held_keys)
            recorder.masker.learn(front_door.token, "gateway-token")
            self._listener.routes[gateway.ROUTE] = front_door.serve
            variables = front_door.variables(address)
        return driver.launch(
            Wiring(
                recorder,
                self._trail,
                address,
                self._listener.routes,
                variables,
                scratch,
                self._approval_timeout_ms,
            )
        )

    async def _run_to_end(self) -> None:
        timeout = asyncio.create_task(self._timeout())
        watches: list[asyncio.Future[Any]] = [
            timeout,
            asyncio.create_task(self._recorder.failed.wait()),
            asyncio.create_task(self._gate_stop()),
            asyncio.create_task(self._cancellation()),
        ]
        endings: list[asyncio.Future[Any]] = [self._agent.exited, self._signalled]
        await asyncio.wait(endings + watches, return_when=asyncio.FIRST_COMPLETED)
        reason = next((future.result() for future in (self._signalled, timeout) if future.done()), None)
        for task in watches:
            task.cancel()

        # The stop is recorded first, so that the gate refuses whatever the dying agent tries.
        if reason is not None:
            with contextlib.suppress(Error):
                await self._recorder.stop(reason)
        exited_by_itself = self._agent.exited.done()
        left = await self._agent.end_all(END_GRACE_S)
        if self._agent.exited.done() and self._agent.exited.result() is None:
            self._recorder.fail(Error("The watchdog process was killed, so the agent was ended too."))
        elif exited_by_itself and left:
            self._recorder.tell_once(f"Ended {left} process{'es' * (left > 1)} that the agent left running.")
            with contextlib.suppress(Error):
                await self._recorder.note(Origin.SUPERVISOR, NoteCode.PROCESSES_ENDED, {"count": left})

    async def _timeout(self) -> StopReason:
        limit_ms, started = self._limits.timeout_ms, time.monotonic()
        if limit_ms is None:
            return await asyncio.Future[StopReason]()
        await asyncio.sleep(limit_ms / 1000)
        aggregate = Aggregate("ms", round((time.monotonic() - started) * 1000), limit_ms, "run")
        return StopReason(StopKind.TIME, "timeout", retryable=True, aggregate=aggregate)

    async def _cancellation(self) -> None:
        """Returns once someone has cancelled the run. The gate has been refusing since they did."""
        with contextlib.suppress(Error):
            while (await self._recorder.current()).cancellation is None:
                await asyncio.sleep(CANCELLATION_POLL_S)

    async def _gate_stop(self) -> None:
        """Returns when a stop by the gate should end the agent. An interactive session stays open."""
        if self._driver.interactive:
            await asyncio.Future()
        with contextlib.suppress(Error):
            while True:
                await self._recorder.gate_stopped.wait()
                self._recorder.gate_stopped.clear()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._listener.wait_until_idle(), PAID_CALLS_GRACE_S)
                await asyncio.sleep(EXIT_GRACE_S)
                # Someone may have raised the budget meanwhile.
                if (await self._recorder.current()).stop is not None:
                    return

    async def _wind_down(self) -> None:
        await self._listener.close()
        await self._server.close()
        await self._upstream.close()
        with contextlib.suppress(Error):
            await self._driver.finish()
            await self._trail.finish()
        if (failure := self._recorder.failure) is not None:
            with contextlib.suppress(Error):
                await self._recorder.stop(StopReason(StopKind.FAULT, failure.code, retryable=True))

    def _catch_signals(self) -> None:
        def heeded(number: signal.Signals) -> bool:
            # A signal that is ignored, as under nohup, stays so.
            return signal.getsignal(number) != signal.SIG_IGN

        loop = asyncio.get_running_loop()
        for number in filter(heeded, (signal.SIGTERM, signal.SIGHUP)):
            loop.add_signal_handler(number, self._cancel, number)
        terminal.watch_keyboard_signals(
            [number for number in (signal.SIGINT, signal.SIGQUIT) if heeded(number)], self._pass_on
        )

    def _cancel(self, number: signal.Signals) -> None:
        if not self._signalled.done():
            self._signalled.set_result(StopReason(StopKind.CANCEL, number.name.lower(), retryable=True))

    def _pass_on(self, number: int, from_terminal: bool) -> None:
        """What Ctrl-C means is the agent's to decide. The terminal has sent it there too."""
        self._interrupted |= number == signal.SIGINT
        if not from_terminal:
            task = asyncio.create_task(self._agent.signal(number))
            self._forwarding.add(task)
            task.add_done_callback(self._forwarding.discard)
