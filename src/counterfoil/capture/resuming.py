"""Works out how a supervised run goes on, from its journal: for `resume`, and for `run --retries`."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple

from counterfoil import jsonio
from counterfoil.capture import stored_run
from counterfoil.capture.drivers.driver import Invocation, Resumption
from counterfoil.capture.run_options import Continuing, Limits, RunOptions
from counterfoil.gate.attempts import require_resumable
from counterfoil.home import Home
from counterfoil.model.errors import BadInput, CannotResume, RunNotFound
from counterfoil.model.money import usd_display
from counterfoil.model.state import Run
from counterfoil.model.vocabulary import (
    PROXY_AGENT,
    PYTHON_AGENT,
    Kind,
    NoteCode,
    RunStatus,
    StepStatus,
    StopKind,
)
from counterfoil.records import queries
from counterfoil.records.registrar import Registrar, may_have_runs, open_registrar
from counterfoil.settings import Settings
from counterfoil.views import notice

CORRECTION_BYTES_MAX = 16 * 2**10
# The operating system's limit on one argument or variable is 128 KiB.
_NOTICE_BYTES_MAX = 120 * 2**10
_REOPENED_BY = {
    PYTHON_AGENT: "Run its program again: `open_run` with the same name resumes it.",
    PROXY_AGENT: "Start its client again: `counterfoil mcp` with the same --run resumes it.",
}
# The same request would get the same answer.
_LASTING_REFUSALS = tuple(f"http_{status}" for status in (400, 401, 402, 403, 404, 413, 422))


class Changes(NamedTuple):
    """What the user wants to be different this time."""

    limits: Limits = Limits()
    correction: str | None = None
    export: Path | None = None
    retries: int = 0
    given: Settings = Settings()


def options_to_resume(home: Home, reference: str, changes: Changes) -> RunOptions:
    """Raises CannotResume, and records nothing."""
    if (
        changes.correction is not None
        and not 0 < len(os.fsencode(changes.correction.strip())) <= CORRECTION_BYTES_MAX
    ):
        raise BadInput(
            f"A correction must have 1 to {CORRECTION_BYTES_MAX} bytes. Put a longer text in a file, and name that."
        )
    if not may_have_runs(home):
        raise RunNotFound(queries.NO_RUNS)
    with contextlib.closing(open_registrar(home)) as opened:
        run = opened.load(reference)
        _require_work_left(run, changes.limits.budget)
        require_room(run, changes.given)
        command = stored_run.command(opened, run)
        resumption = resumption_of(opened, run, changes.correction)
    return _options(home, run, command, changes, resumption)


def resumption_of(
    opened: Registrar, run: Run, correction: str | None = None, *, afresh: bool = False
) -> Resumption:
    """An agent that starts `afresh` is on another machine than its session."""
    children = opened.unfinished_children(run.id)
    given = (attempt.payloads["correction"] for attempt in run.attempts if "correction" in attempt.payloads)
    corrections = [opened.whole(run, ref).decode(errors="surrogatepass") for ref in given]
    corrections += [correction] if correction else []
    told = notice.render(
        run, lambda digest: opened.shown(run.id, digest), corrections, children, afresh=afresh
    )
    if len(told.encode(errors="replace")) > _NOTICE_BYTES_MAX:
        raise BadInput("This run's corrections are too long to pass to the agent together. Start a new run.")
    return Resumption(told, None if afresh else _session_of(run))


def retry_can_mend(run: Run) -> bool:
    """Only an agent that failed by itself: not a limit, a person, or a request that the provider will not take."""
    if run.status != RunStatus.FAILED or run.stop_reason is not None or run.end is None:
        return False
    began = run.attempts[-1].started_at
    if any(note.noted.code == NoteCode.CANNOT_START and note.time >= began for note in run.notes):
        return False
    calls = (step for step in reversed(run.steps) if step.opened.model and step.attempt == len(run.attempts))
    last = next(calls, None)
    return last is None or not (last.status == StepStatus.DENIED or last.code in _LASTING_REFUSALS)


def _require_work_left(run: Run, budget: int | None) -> None:
    named = f"Run {run.id[:8]}"
    if run.imported is not None:
        raise CannotResume(f"{named} was imported, so there is no agent to resume.")
    if any(note.noted.code == NoteCode.REPLAY_OF and "until" not in note.noted.facts for note in run.notes):
        raise CannotResume(f"{named} is a replay. To go live from a step, use `counterfoil replay --until`.")
    if run.cancellation is not None:
        raise CannotResume(f"{named} was cancelled by {run.cancellation.word}, for good. Start a new run.")
    if run.is_controlled:
        raise CannotResume(
            f"{named} belongs to a PRP controller. Start its runner again with the same --run-id."
        )
    if run.queue is not None and not run.is_finished:
        raise CannotResume(f"{named} is for a worker to do. Use `counterfoil submit --resume {run.id[:8]}`.")
    if run.resume_key is not None:
        raise CannotResume(f"{named} has no supervisor. {_REOPENED_BY.get(run.agent, '')}")
    if run.is_finished:
        raise CannotResume(f"{named} has finished, so there is nothing to resume. Start a new run.")
    require_resumable(run)
    stop = run.stop_reason
    if stop is not None and stop.kind == StopKind.AUTHORITY:
        raise CannotResume(
            f"The grant of run {run.id[:8]} no longer holds ({stop.code}). Start a new run with a new one."
        )
    if budget is not None and not run.attempts[-1].started.gateway:
        raise CannotResume(f"{named} has no gateway, so a budget could not hold. Drop --budget.")
    used_up = run.budget if stop is not None and stop.limit_class == "run_cost" else None
    if (used_up is not None and (budget or 0) <= used_up) or (
        budget is not None and budget <= run.totals.spent
    ):
        raise CannotResume(
            f"{named} has spent {usd_display(run.totals.spent)}"
            + ("" if used_up is None else f" and stopped at its budget of {usd_display(used_up)}")
            + ". Give a higher total with --budget."
        )


def require_room(run: Run, given: Settings) -> None:
    for what, used, limit in (
        ("tokens", run.totals.tokens, given.max_tokens or run.limits.tokens),
        ("tool calls", run.totals.tool_steps, given.max_tool_calls or run.limits.tool_calls),
    ):
        if limit is not None and used >= limit:
            raise CannotResume(
                f"Run {run.id[:8]} has used {used:,} {what}. Give a higher total with --max-{what.replace(' ', '-')}."
            )


def _session_of(run: Run) -> str | None:
    """None if the agent has nothing to remember, and so may have saved nothing. Empty if its session is unknown."""
    if not run.totals.tool_calls and not any(
        (step.opened.model or step.opened.kind == Kind.MESSAGE) and step.status == StepStatus.OK
        for step in run.steps
    ):
        return None
    sessions = (
        note.noted.facts for note in reversed(run.notes) if note.noted.code == NoteCode.SESSION_STARTED
    )
    return str(next(sessions, {}).get("session", ""))


def _options(
    home: Home, run: Run, command: jsonio.JsonObject, changes: Changes, resumption: Resumption
) -> RunOptions:
    folder, last = Path(command["folder"]), run.attempts[-1].started
    if not folder.is_dir():
        raise CannotResume(f"The run's folder, {folder}, is gone. Put it back, or start a new run.")
    limits = Limits(changes.limits.budget, changes.limits.timeout_ms or last.timeout_ms)
    layers = stored_run.layers(home, folder, changes.given)
    # The run keeps its grant regardless; the file only lets the agent delegate.
    grant_file = command["grant"] if stored_run.grant(run, command) else None
    invocation = Invocation(
        argv=command["argv"],
        environment=stored_run.environment(folder, grant_file),
        folder=folder,
        gateway=last.gateway,
        hooks=last.hooks,
        on_terminal=os.isatty(0) and os.isatty(1) and "prompt" not in command,
        resumption=resumption,
        conversing="prompt" in command,
        trust_hooks=bool(command.get("trust_hooks")),
    )
    return RunOptions(
        invocation,
        limits,
        layers,
        hold_key=bool(command.get("hold_key")),
        driver=command.get("driver"),
        prices_file=Path(command["prices"]) if command.get("prices") else None,
        export=changes.export,
        retries=changes.retries,
        continuing=Continuing.of(run, changes.correction),
        criteria=stored_run.criteria(command),
        partial_rules=bool(command.get("partial_rules")),
        prompt=command.get("prompt"),
    )
