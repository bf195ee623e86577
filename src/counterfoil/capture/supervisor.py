"""Runs one agent from start to end: wires up its capture paths, watches it, and stops it."""

import asyncio
import contextlib
import signal
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

from counterfoil.capture import checks
from counterfoil.capture.drivers.audience import Audience
from counterfoil.capture.drivers.driver import Driver, Wiring
from counterfoil.capture.gateway.destinations import Destination
from counterfoil.capture.gateway.held_keys import HeldKeys
from counterfoil.capture.process import terminal
from counterfoil.capture.process.agent_process import END_GRACE_S, AgentProcess, CannotStart, Command
from counterfoil.capture.process.pipes import Pipes
from counterfoil.capture.reception import Reception
from counterfoil.capture.recorder import Recorder
from counterfoil.capture.run_options import RunOptions
from counterfoil.capture.stage import Conductor, Stage
from counterfoil.capture.terms import Terms
from counterfoil.capture.tool_trail import ToolTrail
from counterfoil.capture.watches import Watches
from counterfoil.model.entries import StopReason
from counterfoil.model.errors import Error
from counterfoil.model.policy import APPROVAL_TIMEOUT_MS
from counterfoil.model.vocabulary import NoteCode, Origin, StopKind
from counterfoil.prices.book import PriceBook

_EXIT_BY_INTERRUPT = 128 + signal.SIGINT


class AgentExit(NamedTuple):
    code: int | None
    interrupted_by_user: bool = False
    cannot_start: CannotStart | None = None
    # The last word of an agent that we talked with, and the end of its stderr.
    answer: str = ""
    log: str = ""


class Talk(NamedTuple):
    """How to reach an agent whose prompt is ours to give, and who gives it."""

    pipes: Pipes
    conductor: Conductor


class Supervisor:
    def __init__(
        self,
        recorder: Recorder,
        driver: Driver,
        agent: AgentProcess,
        options: RunOptions,
        prices: PriceBook,
        held_keys: HeldKeys | None,
        terms: Terms,
        talk: Talk | None,
    ) -> None:
        self._recorder, self._driver, self._agent, self._options = recorder, driver, agent, options
        self._talk = talk
        self._approval_timeout_ms = terms.policy.approval_timeout_ms if terms.policy else 0
        self._must_be_metered = terms.must_be_metered
        self._trail = ToolTrail(recorder, hooks_expected=driver.hooked, records=not driver.reports_tools)
        self._reception = Reception(recorder, driver, self._trail, prices, held_keys, terms)
        self.watches = Watches(
            recorder, self._reception.listener, options.limits.timeout_ms, interactive=driver.interactive
        )
        self._interrupted = False
        self._stage: Stage | None = None
        self._forwarding: set[asyncio.Task[None]] = set()
        self._catch_signals()

    async def supervise(self, destinations: dict[str, Destination], scratch: Path) -> AgentExit:
        """Returns once the agent and all that it started are gone. A failure of ours is left in the recorder."""
        try:
            command = await self._wire_up(destinations, scratch)
            self.watches.start_clock()
            with terminal.modes_restored():
                await self._run_to_end(lambda: self._agent.start(command))
        except CannotStart as problem:
            self._driver.could_start = False
            with contextlib.suppress(Error):
                await self._recorder.note(Origin.SUPERVISOR, NoteCode.CANNOT_START, {})
            return AgentExit(problem.exit_code, cannot_start=problem)
        except OSError as cause:
            self._recorder.fail(
                Error(f"Cannot set up the run: {cause}. Check the space in the temporary folder.")
            )
        finally:
            await self._wind_down()
        agent_exit = self._exit()
        if self._options.criteria != checks.Criteria():
            with contextlib.suppress(Error):
                await self._assess(agent_exit)
        return agent_exit

    def _exit(self) -> AgentExit:
        code = self._agent.exited.result() if self._agent.exited.done() else None
        if (stage := self._stage) is not None:
            completed, said = stage.turn_end or (False, "")
            if completed is False and said:
                self._recorder.tell_once(f"The agent's turn failed: {said}")
            return AgentExit(stage.exit_code(code), answer="" if completed is False else said, log=stage.log)
        by_user = code == _EXIT_BY_INTERRUPT or (self._interrupted and self._driver.hides_interrupts)
        return AgentExit(code, by_user)

    async def _assess(self, agent_exit: AgentExit) -> None:
        is_stopped = (await self._recorder.current()).stop is not None
        finished = agent_exit.code == 0 and not (is_stopped or agent_exit.interrupted_by_user)
        invocation = self._options.invocation
        assessing = checks.assess(
            self._recorder,
            self._options.criteria,
            invocation.folder,
            invocation.environment,
            agent_finished=finished,
        )
        await (self.watches.until_stopped(assessing) if finished else assessing)

    async def _wire_up(self, destinations: dict[str, Destination], scratch: Path) -> Command:
        recorder, driver = self._recorder, self._driver
        address, variables = self._reception.bind(destinations)
        if driver.chosen_session is not None:
            await recorder.note(
                Origin.SUPERVISOR, NoteCode.SESSION_STARTED, {"session": driver.chosen_session}
            )
        command = driver.launch(
            Wiring(
                recorder,
                self._trail,
                address,
                self._reception.listener.routes,
                variables,
                scratch,
                self._approval_timeout_ms,
                self._must_be_metered,
            )
        )
        self._reception.open()
        return command

    async def _run_to_end(self, launch: Callable[[], Awaitable[None]]) -> None:
        if (talk := self._talk) is None:
            await launch()
            await self.watches.until_stopped(asyncio.shield(self._agent.exited))
            await self._end_processes()
            return
        patience_ms = self._approval_timeout_ms or APPROVAL_TIMEOUT_MS
        audience = Audience(
            self._recorder, self._trail, patience_ms, has_controller=talk.conductor.has_controller
        )
        stage = self._stage = Stage(self._recorder, self._driver, self._agent, talk.pipes, audience, launch)
        await self.watches.until_stopped(talk.conductor.conduct(stage))
        if stage.cannot_start is not None:
            raise stage.cannot_start
        await stage.close()
        await self._end_processes()
        with contextlib.suppress(Error):
            await stage.record_exit(self._agent.exited.result() if self._agent.exited.done() else None)

    async def _end_processes(self) -> None:
        exited_by_itself = self._agent.exited.done()
        left = await self._agent.end_all(END_GRACE_S)
        if self._agent.exited.done() and self._agent.exited.result() is None:
            self._recorder.fail(Error("The watchdog process was killed, so the agent was ended too."))
        elif exited_by_itself and left:
            self._recorder.tell_once(f"Ended {left} process{'es' * (left > 1)} that the agent left running.")
            with contextlib.suppress(Error):
                await self._recorder.note(Origin.SUPERVISOR, NoteCode.PROCESSES_ENDED, {"count": left})

    async def _wind_down(self) -> None:
        self.watches.agent_is_over = True
        await self._reception.close()
        with contextlib.suppress(Error):
            await self._driver.finish()
            await self._trail.finish()
            if self._recorder.stand_in:
                await self._recorder.stand_in.finish()
        if (failure := self._recorder.failure) is not None:
            with contextlib.suppress(Error):
                await self._recorder.stop(StopReason(StopKind.FAULT, failure.code, retryable=True))

    def _catch_signals(self) -> None:
        def heeded(number: signal.Signals) -> bool:
            # A signal that is ignored, as under nohup, stays so.
            return signal.getsignal(number) != signal.SIG_IGN

        loop = asyncio.get_running_loop()
        for number in filter(heeded, (signal.SIGTERM, signal.SIGHUP)):
            loop.add_signal_handler(number, self.watches.stop_for, number)
        terminal.watch_keyboard_signals(
            [number for number in (signal.SIGINT, signal.SIGQUIT) if heeded(number)], self._pass_on
        )

    def _pass_on(self, number: int, from_terminal: bool) -> None:
        """What Ctrl-C means is the agent's to decide. The terminal has sent it there too."""
        if self._talk is not None or self.watches.agent_is_over:
            # Nobody else has the terminal.
            self.watches.stop_for(signal.Signals(number))
            return
        self._interrupted |= number == signal.SIGINT
        if not from_terminal:
            task = asyncio.create_task(self._agent.signal(number))
            self._forwarding.add(task)
            task.add_done_callback(self._forwarding.discard)
