"""One attempt of `counterfoil run` or `resume`: check, open the run, supervise it, close it, export it."""

import asyncio
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from counterfoil import jsonio
from counterfoil.ambient import SYSTEM
from counterfoil.capture import enclosing
from counterfoil.capture.drivers.driver import Driver
from counterfoil.capture.drivers.selection import select_driver
from counterfoil.capture.gateway.destinations import Destination
from counterfoil.capture.gateway.held_keys import HeldKeys
from counterfoil.capture.process.agent_process import AgentProcess, own_module
from counterfoil.capture.recorder import Recorder
from counterfoil.capture.run_options import RunOptions
from counterfoil.capture.supervisor import AgentExit, Supervisor
from counterfoil.capture.terms import Terms, resolve
from counterfoil.evidence.authority import scopes
from counterfoil.evidence.authority.issuing import Grant
from counterfoil.gate.requests import Lease, StartRun
from counterfoil.home import Home, write_failure
from counterfoil.model.content import Content, text_content
from counterfoil.model.entries import AttemptStarted, RunStarted
from counterfoil.model.errors import CannotSupervise, Error, RunBusy
from counterfoil.model.state import Run, Summary
from counterfoil.prices.book import PriceBook
from counterfoil.records import queries, witnessing
from counterfoil.records.export import ExportOptions, check_writable, export_stored
from counterfoil.records.writing import OpenHome, open_for_writing

EXIT_STOPPED = 124
EXIT_OUR_FAILURE = 125


class Ending(NamedTuple):
    """`run` is None where its end could not be recorded."""

    run: Run | None
    exit_code: int
    problems: list[Error]
    exported: bool
    children: Sequence[Summary] = ()


class _Setup(NamedTuple):
    driver: Driver
    prices: PriceBook
    scratch: Path
    terms: Terms
    held_keys: HeldKeys | None


def run_supervised(home: Home, options: RunOptions, tell: Callable[[str], None]) -> Ending:
    """Raises Error only before the agent has started."""
    held_keys, real_environment = None, options.invocation.environment
    if options.hold_key:
        held_keys = HeldKeys(real_environment, SYSTEM)
        options = options._replace(
            invocation=options.invocation._replace(environment=held_keys.for_agent(real_environment))
        )
    driver = select_driver(options.invocation, options.driver)
    if held_keys is not None:
        held_keys.require_absent(driver.environment)
    if options.grant is not None:
        _require_enforceable(options.grant, driver)
    if options.export is not None:
        check_writable(home, options.export)
    price_files = [home.prices_file] if home.prices_file.exists() else []
    prices = PriceBook(price_files + ([options.prices_file] if options.prices_file else []))
    try:
        scratch = tempfile.TemporaryDirectory(prefix="counterfoil-", ignore_cleanup_errors=True)
    except OSError as cause:
        raise write_failure(Path("the temporary folder"), cause) from cause
    with scratch, open_for_writing(home) as opened:
        opened.journal.masker.learn_environment(driver.environment)
        opened.journal.masker.learn_environment(real_environment)
        if options.grant is not None:
            opened.journal.masker.learn(options.grant.secret_key, "grant-key")
        setup = _Setup(driver, prices, Path(scratch.name), _terms(opened, options, driver), held_keys)
        for notice in driver.notices:
            tell(notice)
        # A full-screen agent owns the terminal, so what comes up meanwhile is told afterwards.
        held: list[str] = []
        try:
            tell_later = held.append if driver.interactive else tell
            return asyncio.run(_run(opened, options, setup, tell_later))
        finally:
            for notice in held:
                tell(notice)


def _terms(opened: OpenHome, options: RunOptions, driver: Driver) -> Terms:
    invocation, resumed = options.invocation, options.continuing and options.continuing.run
    parent = enclosing.run_id(invocation.environment)
    found = resolve(
        opened, options.layers, invocation.folder, parent=parent, resumed=resumed, protected=resumed is None
    )
    if not invocation.gateway and (
        found.account or found.limits.tokens or options.limits.budget is not None or options.hold_key
    ):
        raise CannotSupervise(
            "A budget, an account, --max-tokens and --hold-key need the gateway. Drop --no-gateway, or those."
        )
    limits_tools = (
        found.limits.tool_calls or found.limits.repeats or any(layer.has_rules for layer in options.layers)
    )
    if limits_tools and not driver.hooked:
        if driver.name != Driver.name:
            raise CannotSupervise(
                "With --no-hooks, no rule or limit on tool calls could hold. Drop it, or those."
            )
        driver.notices.append(
            "This agent has no hooks, so rules hold only for calls through `counterfoil mcp` or the Python API."
        )
    return found


async def _run(opened: OpenHome, options: RunOptions, setup: _Setup, tell: Callable[[str], None]) -> Ending:
    driver, prices, scratch, terms, held_keys = setup
    destinations = driver.destinations() if options.invocation.gateway else {}
    agent = AgentProcess(opened.journal.ambient.new_id(), options.invocation.environment)
    try:
        lease = _open_attempt(
            opened, options, terms.applied_to(_start_request(options, driver, destinations))
        )
        recorder = Recorder(opened, lease, tell)
        export = [str(options.export.absolute())] if options.export else []
        if_orphaned = own_module("counterfoil.capture.aftermath", lease.run, str(scratch), *export)
        supervisor = Supervisor(
            recorder,
            driver,
            agent,
            options.limits,
            held_keys,
            terms.policy.approval_timeout_ms if terms.policy else 0,
        )
        agent_exit = await supervisor.supervise(destinations, prices, scratch, if_orphaned)
        recorder.close()
    except Error:
        agent.release()
        raise
    # Still inside the loop, whose handlers keep a second TERM from cutting the export short.
    ending = _close(opened, lease, agent_exit, recorder.failure, options.export)
    agent.release()
    witnessing.submit_in_background(opened.journal.store)
    return ending


def _open_attempt(opened: OpenHome, options: RunOptions, request: StartRun) -> Lease:
    if (continuing := options.continuing) is None:
        return opened.attempts.start(request)
    lease, _ = opened.attempts.resume(
        continuing.run, request, lambda run: len(run.attempts) == continuing.attempts
    )
    if lease is None:
        raise RunBusy(
            f"Someone else has just resumed or cancelled run {continuing.run[:8]}. `counterfoil show` has more."
        )
    return lease


def _require_enforceable(grant: Grant, driver: Driver) -> None:
    chain = grant.judged()
    if not driver.hooked and any(scopes.limits_tools(judged.grants) for judged in chain):
        raise CannotSupervise(
            "The grant limits tools, and this agent's tool calls are seen only after they have run. "
            "Use Claude Code with its hooks, or a grant with no --tool and no --limit."
        )
    if driver.invocation.has_budget and not driver.invocation.gateway:
        raise CannotSupervise("The grant caps spend, which only the gateway can meter. Drop --no-gateway.")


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
    }
    agent = Path(invocation.argv[0]).name if driver.name == Driver.name else driver.name
    return StartRun(
        RunStarted(agent, options.name, enclosing.run_id(invocation.environment)),
        AttemptStarted(*options.limits, invocation.gateway, driver.hooked, driver.interactive),
        {
            "command": Content(
                jsonio.dumps({name: value for name, value in command.items() if value}), needed=True
            )
        },
        options.grant,
        attempt_contents={"correction": text_content(correction, needed=True)} if correction else {},
        behind_parent=bool(destinations)
        and all(enclosing.is_gateway(each.address) for each in destinations.values()),
    )


def _close(
    opened: OpenHome, lease: Lease, agent_exit: AgentExit, failure: Error | None, export: Path | None
) -> Ending:
    run, exported = None, False
    children: list[Summary] = []
    problems = [failure] if failure else []
    try:
        run = opened.attempts.end(lease, agent_exit.code, interrupted_by_user=agent_exit.interrupted_by_user)
        children = queries.unfinished_children(opened.store, opened.leases, lease.run)
    except Error as problem:
        problems = problems or [problem]
    if export is not None:
        try:
            export_stored(opened.home, opened.journal.store, lease.run, ExportOptions(export))
            exported = True
        except Error as problem:
            problems.append(problem)
    if problems or run is None or agent_exit.code is None:
        return Ending(run, EXIT_OUR_FAILURE, problems, exported)
    # After Ctrl-C the agent's own code stands, unless it would pass for success.
    stopped = run.stop is not None or (run.stop_reason is not None and agent_exit.code == 0)
    problems = [agent_exit.cannot_start] if agent_exit.cannot_start else []
    return Ending(run, EXIT_STOPPED if stopped else agent_exit.code, problems, exported, children)
