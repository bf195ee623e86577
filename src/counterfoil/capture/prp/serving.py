"""One life of `prp runner`: open or reopen the run, supervise the agent, and see the last event delivered."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from counterfoil.capture import stored_run
from counterfoil.capture.checks import Criteria
from counterfoil.capture.prp.actions import Actions
from counterfoil.capture.prp.outbox import Outbox
from counterfoil.capture.prp.runner import Runner
from counterfoil.capture.prp.station import Wire
from counterfoil.capture.resuming import resumption_of
from counterfoil.capture.run_options import Continuing, RunOptions
from counterfoil.capture.supervised_run import Attempt, Ending, Setup, set_up
from counterfoil.formats.prp import identities
from counterfoil.formats.prp.events import Projection
from counterfoil.gate.attempts import require_resumable
from counterfoil.home import Home
from counterfoil.model.errors import BadInput, Error, own_fault
from counterfoil.model.state import Run
from counterfoil.model.vocabulary import CONTROLLED_KEY
from counterfoil.model.words import counted
from counterfoil.records.local_registrar import LocalRegistrar
from counterfoil.records.writing import OpenHome, open_for_writing

# After a signal, for the controller to take the last events.
_LAST_WORDS_S = 3.0
_MAY_CHANGE = ("environmentLeaseId",)


class Served(NamedTuple):
    run: Run | None
    problems: list[Error]
    exported: bool = False


def serve(
    home: Home,
    options: RunOptions,
    ids: Mapping[str, str],
    wire: Wire,
    tell: Callable[[str], None],
    *,
    seen: int = 0,
) -> Served:
    """`ids` are the members of PRP's identity that the controller chose, and `seen` is how many events it has.

    Raises Error if nothing was started.
    """
    if home.server is not None:
        raise BadInput(
            "A PRP runner cannot work through a server, since its controller approves calls and raises budgets, "
            "which an agent's token may not. Unset COUNTERFOIL_SERVER."
        )
    with open_for_writing(home) as opened:
        identity = identities.identity(ids.get("runId") or opened.journal.ambient.new_id(), ids)
        options = options._replace(identity=identity)
        outbox = _earlier(opened, identity["runId"], seen)
        if outbox is not None and not outbox.projection.run.commands and _changed(outbox.projection, ids):
            # No controller ever reached it, perhaps for a mistyped id, so nothing is lost by starting afresh.
            _require_produced(seen, 0)
            options, outbox = options._replace(supersedes=outbox.projection.run.id), None
        elif outbox is not None:
            earlier = outbox.projection
            if name := _changed(earlier, ids):
                raise BadInput(
                    f"This run began with the {name} {earlier.identity[name]}. Give that again, or a new --run-id."
                )
            if earlier.terminal is not None:
                return asyncio.run(_replay(opened, outbox, ids, wire))
            options = _going_on(opened, options, earlier)
        with set_up(home, options, tell, LocalRegistrar(opened)) as setup:
            return asyncio.run(_supervise(opened, setup, outbox, ids, wire, tell))


def _earlier(opened: OpenHome, prp_run_id: str, seen: int) -> Outbox | None:
    with opened.store.read() as reader:
        run_id = reader.newest_under(CONTROLLED_KEY + prp_run_id)
    if run_id is None:
        _require_produced(seen, 0)
        return None
    outbox = Outbox(opened.store, run_id)
    # Before recovery or the new attempt adds events, which would otherwise be skipped in silence.
    _require_produced(seen, outbox.projection.count)
    opened.attempts.recover(run_id)
    require_resumable(opened.journal.current(run_id))
    outbox.inherit()
    return outbox


def _require_produced(seen: int, produced: int) -> None:
    if seen > produced:
        raise BadInput(
            f"--after is {seen}, and the run has only {counted(produced, 'event')}. Lower it, or check --run-id."
        )


def _changed(earlier: Projection, ids: Mapping[str, str]) -> str | None:
    differing = (name for name, value in ids.items() if value != earlier.identity[name])
    return next((name for name in differing if name not in _MAY_CHANGE), None)


def _going_on(opened: OpenHome, options: RunOptions, earlier: Projection) -> RunOptions:
    run, limits = earlier.run, options.limits
    if limits.budget is not None and run.budget is not None and limits.budget <= run.budget:
        # The controller may have raised it since it wrote the command line.
        limits = limits._replace(budget=None)
    invocation = options.invocation._replace(
        resumption=None
        if earlier.turn_state == "not_started"
        else resumption_of(LocalRegistrar(opened), run),
    )
    if earlier.has_criteria and options.criteria == Criteria():
        options = options._replace(
            criteria=stored_run.criteria(stored_run.command(LocalRegistrar(opened), run))
        )
    return options._replace(invocation=invocation, limits=limits, continuing=Continuing.of(run))


async def _replay(opened: OpenHome, outbox: Outbox, ids: Mapping[str, str], wire: Wire) -> Served:
    actions = Actions(opened)
    actions.end()
    runner = Runner(opened, outbox, actions, dict(ids))
    runner.outbox.close()
    problem = await _on_wire(wire, runner, opened)
    return Served(runner.outbox.projection.run, [problem] if problem else [])


async def _supervise(
    opened: OpenHome,
    setup: Setup,
    outbox: Outbox | None,
    ids: Mapping[str, str],
    wire: Wire,
    tell: Callable[[str], None],
) -> Served:
    actions = Actions(opened, has_criteria=setup.options.criteria != Criteria())
    attempt = Attempt(setup, tell, actions)
    outbox = outbox or Outbox(opened.store, attempt.recorder.lease.run)
    outbox.inherit()
    runner = Runner(opened, outbox, actions, dict(ids))
    following = asyncio.create_task(runner.follow(attempt.recorder))
    serving = asyncio.create_task(_on_wire(wire, runner, opened))
    try:
        ending: Ending = await attempt.run()
        with contextlib.suppress(Error):
            runner.outbox.catch_up()
    finally:
        actions.end()
        following.cancel()
        runner.outbox.close()
    waits: list[asyncio.Future[Any]] = [serving, attempt.supervisor.watches.signalled]
    await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    await asyncio.wait([serving], timeout=_LAST_WORDS_S)
    problem = serving.result() if serving.done() else None
    # A store that fails is met by the supervisor and the wire alike.
    problems = {str(each): each for each in (*ending.problems, problem) if each is not None}
    return Served(ending.run, list(problems.values()), ending.exported)


async def _on_wire(wire: Wire, runner: Runner, opened: OpenHome) -> Error | None:
    """An agent is never left at work with no way to reach it."""
    for secret in wire.secrets:
        opened.journal.masker.learn(secret, "ticket")
    try:
        await wire.serve(runner)
    except Exception as problem:
        await runner.suspend()
        return problem if isinstance(problem, Error) else own_fault(problem)
    await runner.suspend()
    return None
