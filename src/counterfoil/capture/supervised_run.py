"""One attempt of `counterfoil run` or `resume`: check, open the run, supervise it, close it, export it."""

import asyncio
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from counterfoil import jsonio
from counterfoil.ambient import SYSTEM
from counterfoil.capture import access, enclosing
from counterfoil.capture.command_secrets import learn_command
from counterfoil.capture.drivers.driver import Driver
from counterfoil.capture.drivers.selection import select_driver
from counterfoil.capture.enforceable import require_enforceable
from counterfoil.capture.gateway.destinations import Destination
from counterfoil.capture.gateway.held_keys import HeldKeys
from counterfoil.capture.process.agent_process import AgentProcess, own_module
from counterfoil.capture.process.pipes import Pipes
from counterfoil.capture.recorder import Recorder
from counterfoil.capture.run_options import RunOptions
from counterfoil.capture.stage import Conductor, OneTurn
from counterfoil.capture.supervisor import AgentExit, Supervisor, Talk
from counterfoil.capture.terms import Terms, resolve
from counterfoil.gate import conditions
from counterfoil.gate.requests import Lease, StartRun
from counterfoil.home import Home, write_failure
from counterfoil.model.content import Content, text_content
from counterfoil.model.entries import AttemptStarted, RunStarted
from counterfoil.model.errors import Error, RunBusy
from counterfoil.model.state import Run, Summary
from counterfoil.model.vocabulary import CONTROLLED_KEY, Origin, RunStatus
from counterfoil.prices.book import PriceBook
from counterfoil.records.registrar import Registrar, open_registrar

EXIT_FAILED = 1
EXIT_STOPPED = 124
EXIT_OUR_FAILURE = 125


class Ending(NamedTuple):
    """`run` is None where its end could not be recorded."""

    run: Run | None
    exit_code: int
    problems: list[Error]
    exported: bool
    children: Sequence[Summary] = ()
    # For `run --prompt`: the agent's last word, and the end of its stderr.
    answer: str = ""
    log: str = ""


class Setup(NamedTuple):
    opened: Registrar
    options: RunOptions
    driver: Driver
    prices: PriceBook
    scratch: Path
    terms: Terms
    held_keys: HeldKeys | None
    agent: AgentProcess
    # For an agent that we talk with.
    pipes: Pipes | None


def run_supervised(home: Home, options: RunOptions, tell: Callable[[str], None]) -> Ending:
    """Raises Error only before the agent has started."""

    async def attempt(tell: Callable[[str], None]) -> Ending:
        return await Attempt(setup, tell).run()

    with set_up(home, options, tell) as setup, telling_around(setup.driver, tell) as tell_in_time:
        return asyncio.run(attempt(tell_in_time))


@contextmanager
def telling_around(driver: Driver, tell: Callable[[str], None]) -> Iterator[Callable[[str], None]]:
    """A full-screen agent owns the terminal, so what comes up meanwhile is told afterwards."""
    held: list[str] = []
    try:
        yield held.append if driver.interactive else tell
    finally:
        for notice in held:
            tell(notice)


@contextmanager
def set_up(
    home: Home, options: RunOptions, tell: Callable[[str], None], opened: Registrar | None = None
) -> Iterator[Setup]:
    """Raises Error if the run could not be held to what was asked. Nothing is recorded yet."""
    real_environment = options.invocation.environment
    environment = access.withheld(home, real_environment)
    held_keys = HeldKeys(real_environment, SYSTEM) if options.hold_key else None
    if held_keys is not None:
        environment = held_keys.for_agent(environment)
    invocation = options.invocation._replace(environment=environment)
    options = options._replace(invocation=invocation)
    driver = select_driver(options.invocation, options.driver)
    if held_keys is not None:
        held_keys.require_absent(driver.environment)
    if options.export is not None:
        from counterfoil.records.export import check_writable

        check_writable(home, options.export)
    price_files = [home.prices_file] if home.prices_file.exists() else []
    prices = PriceBook(price_files + ([options.prices_file] if options.prices_file else []))
    try:
        scratch = tempfile.TemporaryDirectory(prefix="counterfoil-", ignore_cleanup_errors=True)
    except OSError as cause:
        raise write_failure(Path("the temporary folder"), cause) from cause
    with scratch, ExitStack() as own:
        # First, so that its watchdog starts up while the home is opened.
        pipes = Pipes(options.line_bytes_max or driver.line_bytes_max) if invocation.conversing else None
        agent = AgentProcess(SYSTEM.new_id(), environment, pipes)
        own.callback(agent.release_if_unused)
        opened = opened or own.enter_context(closing(open_registrar(home)))
        opened.shelve_old_steps()
        opened.masker.learn_environment(driver.environment)
        opened.masker.learn_environment(real_environment)
        learn_command(opened.masker, options.invocation.argv)
        if options.grant is not None:
            opened.masker.learn(options.grant.secret_key, "grant-key")
        resumed = options.continuing.run if options.continuing else options.rules_of
        parent = enclosing.run_id(invocation.environment)
        terms = resolve(
            opened,
            options.layers,
            invocation.folder,
            parent=parent,
            resumed=resumed,
            protected=resumed is None or options.worker is not None,
            on_worker=options.worker is not None,
            limits_spend=options.limits_spend,
        )
        require_enforceable(driver, options, terms)
        for notice in driver.notices:
            tell(notice)
        yield Setup(opened, options, driver, prices, Path(scratch.name), terms, held_keys, agent, pipes)


class Attempt:
    """Making one opens it in the journal, or raises Error. It needs a running loop, and no thread yet."""

    def __init__(self, setup: Setup, tell: Callable[[str], None], conductor: Conductor | None = None) -> None:
        self._setup = setup
        opened, options, driver, terms = setup.opened, setup.options, setup.driver, setup.terms
        if conductor is None and options.prompt is not None:
            conductor = OneTurn(options.prompt)
        self._destinations = driver.destinations() if options.invocation.gateway else {}
        self._agent = setup.agent
        talk = None if conductor is None or setup.pipes is None else Talk(setup.pipes, conductor)
        request = terms.applied_to(_start_request(options, driver, self._destinations))
        self.recorder = Recorder(opened, _open_attempt(opened, options, request), tell)
        self.supervisor = Supervisor(
            self.recorder, driver, self._agent, options, setup.prices, setup.held_keys, terms, talk
        )

    async def run(self) -> Ending:
        opened, options, scratch = self._setup.opened, self._setup.options, self._setup.scratch
        lease, export = self.recorder.lease, [str(options.export.absolute())] if options.export else []
        await self._agent.if_orphaned(
            own_module("counterfoil.capture.aftermath", lease.run, str(scratch), *export),
            opened.heir_variables(lease),
        )
        try:
            agent_exit = await self.supervisor.supervise(self._destinations, scratch)
        except Error:
            self._agent.release()
            raise
        self.recorder.close()
        # Still inside the loop, whose handlers keep a second TERM from cutting the export short.
        ending = _close(opened, lease, agent_exit, self.recorder.failure, options.export)
        self._agent.release()
        opened.tell_witnesses()
        return ending._replace(answer=agent_exit.answer, log=agent_exit.log)


def _open_attempt(opened: Registrar, options: RunOptions, request: StartRun) -> Lease:
    if (continuing := options.continuing) is not None:
        lease, _ = opened.attempts.resume(
            continuing.run, request, conditions.Wanted(attempts=continuing.attempts)
        )
    elif request.run.resume_key is not None:
        lease = opened.attempts.start_under_key(request, options.supersedes)
    else:
        return opened.attempts.start(request)
    if lease is None:
        raise RunBusy(
            "Someone else has just started, resumed or cancelled this run. `counterfoil runs` has more."
        )
    return lease


def _start_request(options: RunOptions, driver: Driver, destinations: dict[str, Destination]) -> StartRun:
    invocation = options.invocation
    correction = options.continuing and options.continuing.correction
    command = {
        "argv": list(invocation.argv),
        "folder": str(invocation.folder),
        "driver": options.driver,
        "hold_key": options.hold_key,
        "prices": options.prices_file and str(options.prices_file.absolute()),
        "grant": invocation.environment.get(enclosing.GRANT_VARIABLE),
        "checks": options.criteria.checks,
        "artifacts": options.criteria.artifacts,
        "prompt": options.prompt,
        "trust_hooks": invocation.trust_hooks,
        "partial_rules": options.partial_rules,
    }
    contents = {
        "command": Content(
            jsonio.dumps({name: value for name, value in command.items() if value}), needed=True
        )
    }
    attempt_contents = {"correction": text_content(correction, needed=True)} if correction else {}
    if options.worker is not None:
        attempt_contents["worker"] = Content(jsonio.dumps(options.worker))
    resume_key = None
    if options.identity is not None:
        # Never masked: the controller knows the run by these ids.
        contents["identity"] = Content(jsonio.dumps(options.identity), signed=True)
        resume_key = CONTROLLED_KEY + options.identity["runId"]
    agent = Path(invocation.argv[0]).name if driver.name == Driver.name else driver.name
    return StartRun(
        RunStarted(agent, options.name, enclosing.run_id(invocation.environment), resume_key=resume_key),
        AttemptStarted(*options.limits, invocation.gateway, driver.hooked, driver.interactive),
        contents,
        options.grant,
        attempt_contents=attempt_contents,
        behind_parent=bool(destinations)
        and all(enclosing.is_gateway(each.address) for each in destinations.values()),
    )


def _close(
    opened: Registrar, lease: Lease, agent_exit: AgentExit, failure: Error | None, export: Path | None
) -> Ending:
    run, exported = None, False
    children: list[Summary] = []
    problems = [failure] if failure else []
    try:
        verdict = conditions.of_agent(agent_exit.code, agent_exit.interrupted_by_user)
        run = opened.attempts.end_as(lease, verdict, Origin.SUPERVISOR)
        children = opened.unfinished_children(lease.run)
    except Error as problem:
        problems = problems or [problem]
    if export is not None:
        try:
            opened.export(lease.run, export)
            exported = True
        except Error as problem:
            problems.append(problem)
    if problems or run is None or agent_exit.code is None:
        return Ending(run, EXIT_OUR_FAILURE, problems, exported)
    # After Ctrl-C the agent's own code stands, unless it would pass for success.
    stopped = run.stop is not None or (run.stop_reason is not None and agent_exit.code == 0)
    code = (agent_exit.code or EXIT_FAILED) if run.status == RunStatus.FAILED else agent_exit.code
    problems = [agent_exit.cannot_start] if agent_exit.cannot_start else []
    return Ending(
        run,
        EXIT_STOPPED if stopped and run.status != RunStatus.FAILED else code,
        problems,
        exported,
        children,
    )
