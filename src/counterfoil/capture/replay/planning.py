"""Works out how a run is replayed. Nothing is recorded or started here."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from counterfoil import jsonio
from counterfoil.capture import stored_run
from counterfoil.capture.checks import Criteria
from counterfoil.capture.drivers.driver import Invocation
from counterfoil.capture.gateway.held_keys import KEY_VARIABLES
from counterfoil.capture.replay.likeness import Tolerance
from counterfoil.capture.replay.refusals import cannot, require_replayable
from counterfoil.capture.replay.tape import Tape
from counterfoil.capture.run_options import Limits, RunOptions
from counterfoil.evidence.authority.issuing import Grant
from counterfoil.home import Home
from counterfoil.jsonio import JsonObject, as_text
from counterfoil.model.errors import BadInput
from counterfoil.model.pricing import Billing
from counterfoil.model.state import Run
from counterfoil.records.recorded import names_a_file, open_recorded
from counterfoil.records.registrar import open_registrar
from counterfoil.records.within import files_beside, runs_within
from counterfoil.settings import Settings

_NO_KEY = "counterfoil-replay-has-no-key"
_DRIVERS = ("claude-code", "codex", "acp", "command")


class Wishes(NamedTuple):
    reference: str
    command: Sequence[str] = ()
    until: int | None = None
    allowed: Sequence[str] = ()
    tolerance: Tolerance = Tolerance()
    timeout_ms: int | None = None
    export: Path | None = None


class Plan(NamedTuple):
    tape: Tape
    options: RunOptions
    # As it was recorded.
    command: JsonObject


def plan(home: Home, wishes: Wishes) -> Plan:
    is_file = names_a_file(home, wishes.reference)
    with contextlib.ExitStack() as reading:
        recorded = reading.enter_context(open_recorded(home, wishes.reference, verify=True))
        require_replayable(
            recorded, wishes.reference, wishes.until, is_file=is_file, has_command=bool(wishes.command)
        )
        run = recorded.run
        references = files_beside(Path(wishes.reference)) if is_file else runs_within(home, run.id)
        within = [reading.enter_context(open_recorded(home, str(each), verify=True)) for each in references]
        within = [each for each in within if each.run.parent_run == run.id]
        if any(each.findings for each in within):
            raise BadInput(f"A run within {wishes.reference} does not verify. `counterfoil verify` says why.")
        tape = Tape([recorded, *within], wishes.until)
        command = jsonio.loads_object(recorded.content(run.payloads["command"].digest)) or {}
        worker = run.attempts[0].payloads.get("worker") if run.attempts else None
        place = (worker and jsonio.loads_object(recorded.content(worker.digest))) or {}
    if tape.has_program and wishes.until is not None:
        raise cannot("--until cannot take a program on the Python API live. Replay the whole run.")
    if not is_file and run.payloads["command"].masked:
        with contextlib.closing(open_registrar(home)) as opened:
            command = stored_run.command(opened, run)
    if "folder" in place:
        # Only so that the paths in the record are recognised. The worker's checks are not run here.
        command = command | {"folder": place["folder"]}
    return Plan(tape, _options(home, run, command, wishes, is_file), command)


def _options(home: Home, run: Run, command: JsonObject, wishes: Wishes, is_file: bool) -> RunOptions:
    folder = Path.cwd() if wishes.command else Path(command["folder"])
    if not folder.is_dir():
        raise cannot(f"The run's folder, {folder}, is gone. Give the command after --, and it runs here.")
    first, goes_live = run.attempts[0].started, wishes.until is not None
    layers = stored_run.layers(home, folder, Settings())
    grant = _grant(run, command) if goes_live else None
    environment = stored_run.environment(folder, command["grant"] if grant else None)
    if goes_live:
        kept = run.limits
        given = layers.given._replace(
            max_tokens=kept.tokens, max_tool_calls=kept.tool_calls, max_repeats=kept.repeats
        )
        layers = layers._replace(given=given)
    else:
        environment |= _keys_for_nothing(run, environment)
    prompt = as_text(command.get("prompt")) or None
    invocation = Invocation(
        argv=wishes.command or command["argv"],
        environment=environment,
        folder=folder,
        hooks=first.hooks or is_file,
        on_terminal=os.isatty(0) and os.isatty(1) and prompt is None,
        conversing=prompt is not None,
        trust_hooks=not is_file and bool(command.get("trust_hooks")),
    )
    return RunOptions(
        invocation,
        Limits(
            run.budget if goes_live else None, wishes.timeout_ms or (first.timeout_ms if goes_live else None)
        ),
        layers,
        hold_key=goes_live and bool(command.get("hold_key")),
        driver=command.get("driver") if command.get("driver") in _DRIVERS else None,
        prices_file=Path(command["prices"]) if goes_live and command.get("prices") else None,
        export=wishes.export,
        grant=grant,
        criteria=stored_run.criteria(command) if goes_live else Criteria(),
        partial_rules=not goes_live or bool(command.get("partial_rules")),
        prompt=prompt,
        rules_of=None if is_file else run.id,
    )


def _grant(run: Run, command: JsonObject) -> Grant | None:
    if (grant := stored_run.grant(run, command)) is not None or run.authority is None:
        return grant
    raise cannot(
        f"Run {run.id[:8]} acted under a grant, and its file is gone or changed. Put it back to go live."
    )


def _keys_for_nothing(run: Run, environment: Mapping[str, str]) -> dict[str, str]:
    """Clients will not start without a key, and with a real one a call that missed the gateway would be paid for."""
    names = {name for name in KEY_VARIABLES if environment.get(name)} | {"OPENAI_API_KEY"}
    by_login = any(
        step.opened.model and step.opened.model.billing == Billing.SUBSCRIPTION for step in run.steps
    )
    if not by_login and "ANTHROPIC_AUTH_TOKEN" not in names:
        names.add("ANTHROPIC_API_KEY")
    return dict.fromkeys(names, _NO_KEY)
