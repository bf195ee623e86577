"""Works out how a worker runs a job: under which terms, and what its agent is told of earlier attempts."""

import os
import socket
from pathlib import Path

from counterfoil import jsonio
from counterfoil.capture import enclosing, resuming
from counterfoil.capture.checks import Criteria
from counterfoil.capture.drivers.driver import Invocation, Resumption
from counterfoil.capture.run_options import Continuing, Limits, RunOptions
from counterfoil.capture.terms import account_of
from counterfoil.dispatch import progress
from counterfoil.dispatch.job import Job, held_to
from counterfoil.dispatch.orders import Order
from counterfoil.evidence.authority.issuing import write_grant
from counterfoil.model.errors import Coded
from counterfoil.model.state import Attempt, Run
from counterfoil.model.vocabulary import NoteCode
from counterfoil.records.registrar import Registrar
from counterfoil.settings import Settings, read_layers


def place_of(order: Order) -> dict[str, str]:
    return {"host": socket.gethostname(), "folder": str(order.post.folder_of(order.dispatch.run))}


def options_for(opened: Registrar, order: Order, run: Run, job: Job, scratch: Path) -> RunOptions:
    """Raises Error if this worker will not run it."""
    post, after, folder = order.post, order.dispatch.after, order.post.folder_of(run.id)
    post.require_allowed(job.argv)
    if (takeovers := progress.takeovers(run.attempts[after:])) > progress.TAKEOVERS_MAX:
        raise Coded(
            f"It was cut short {takeovers} times, and may be what ends its workers.", "too_many_takeovers"
        )
    folder.mkdir(parents=True, exist_ok=True)
    own = read_layers(opened.home.path, folder, Settings())
    layers = held_to(job, own, scratch, account_of(opened, run.parent_run))
    limits = Limits(layers.limit("budget"), progress.time_left_ms(run, after, layers.limit("timeout")))
    # Through this variable a run that was submitted from within another has that one's rules.
    variables = {enclosing.RUN_VARIABLE: run.parent_run} if run.parent_run else {}
    if job.grant is not None:
        write_grant(scratch / "grant", job.grant)
        variables[enclosing.GRANT_VARIABLE] = str(scratch / "grant")
    invocation = Invocation(
        argv=job.argv,
        environment={**os.environ, "PWD": str(folder), **variables},
        folder=folder,
        resumption=_resumption(opened, run, place_of(order)),
        conversing=job.prompt is not None,
        trust_hooks=post.trust_hooks,
    )
    return RunOptions(
        invocation,
        limits,
        layers,
        hold_key=layers.hold_key,
        driver=post.driver,
        grant=job.grant,
        continuing=Continuing.of(run),
        criteria=Criteria(post.checks, post.artifacts),
        partial_rules=post.partial_rules,
        prompt=job.prompt,
        worker=place_of(order) | {"checks": post.checks, "artifacts": post.artifacts},
    )


def _resumption(opened: Registrar, run: Run, place: dict[str, str]) -> Resumption | None:
    """An agent's session is a file on the machine where it began, so it goes on only there."""

    def was_here(attempt: Attempt) -> bool:
        ref = attempt.payloads.get("worker")
        said = jsonio.loads_object(opened.shown(run.id, ref.digest)) if ref else None
        return place.items() <= (said or {}).items()

    if not (begun := [attempt for attempt in run.attempts if attempt.started.gateway]):
        return None
    sessions = [note.time for note in run.notes if note.noted.code == NoteCode.SESSION_STARTED]
    since = sessions[-1] if sessions else begun[-1].started_at
    origin = next((attempt for attempt in reversed(begun) if attempt.started_at <= since), begun[-1])
    return resuming.resumption_of(opened, run, afresh=not all(map(was_here, begun[begun.index(origin) :])))
