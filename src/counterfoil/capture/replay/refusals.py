"""Why a run cannot be replayed, found before anything has started."""

import glob
import shlex
from collections import defaultdict
from collections.abc import Sequence

from counterfoil.capture.drivers.driver import Driver
from counterfoil.capture.replay import own_tools
from counterfoil.capture.replay.link import CANNOT_REPLAY, DIFFERS
from counterfoil.capture.replay.tape import Tape
from counterfoil.model.errors import BadInput, Coded
from counterfoil.model.vocabulary import PROXY_AGENT, PYTHON_AGENT, NoteCode
from counterfoil.records.recorded import Recorded
from counterfoil.views import text


def require_contained(tape: Tape, driver: Driver, allowed: Sequence[str]) -> None:
    """Raises unless all that the agent will do is answered from the tape, or allowed."""
    if driver.way_round_gateway is not None:
        raise cannot(
            f"{driver.way_round_gateway} sends model calls past the gateway, and they would be paid for. Unset it."
        )
    refused: dict[str, list[int]] = defaultdict(list)
    runs_tools = False
    for tool, index in own_tools.own_calls(tape, hooked=driver.hooked):
        runs_tools |= not own_tools.is_allowed(tool, (), driver)
        if not own_tools.is_allowed(tool, allowed, driver):
            refused[tool].append(index)
    if refused:
        used = ", ".join(f"{tool} ({text.steps(sorted(set(steps)))})" for tool, steps in refused.items())
        flags = " ".join(f"--allow-tool {shlex.quote(glob.escape(tool))}" for tool in refused)
        raise cannot(
            f"The agent ran these by itself, and would really run them again: {used}. To let it, pass {flags}."
        )
    masked = [
        take.step.index
        for take in tape.takes
        if not take.is_late and b"[masked:" in take.contents.get("output", b"")
    ]
    if masked:
        held = f"The answer at {text.steps(masked)} held a secret, which the record has masked"
        if runs_tools or tape.until is not None:
            raise cannot(f"{held}, and real tools would act on the mask. Replay --until {min(masked)}.")
        driver.notices.append(f"{held}. The agent gets the mask.")


def require_replayable(
    recorded: Recorded, reference: str, until: int | None, *, is_file: bool, has_command: bool
) -> None:
    run = recorded.run
    named = reference if is_file else f"Run {run.id[:8]}"
    if recorded.findings:
        raise BadInput(f"{named} does not verify, so it is not replayed. `counterfoil verify` says why.")
    if run.imported is not None or "command" not in run.payloads:
        remedy = (
            "Replay the bundle's file itself"
            if run.imported == "bundle"
            else "Record it with `counterfoil run`"
        )
        raise cannot(f"{named} is an imported record, which lacks the requests as they were sent. {remedy}.")
    for facts in (note.noted.facts for note in run.notes if note.noted.code == NoteCode.REPLAY_OF):
        # After a replay that differed, `last` is that replay, and the same difference would now match.
        if "until" not in facts or (run.stop_reason and run.stop_reason.code == DIFFERS):
            raise cannot(f"{named} is itself a replay. Replay its origin, {str(facts.get('run'))[:8]}.")
    if run.agent == PROXY_AGENT:
        raise cannot(f"{named} is a proxy's, with no agent. Record its client with `counterfoil run`.")
    if run.open_attempt is not None and not is_file:
        raise cannot(f"{named} is still going on. Wait for it to end.")
    if run.is_controlled:
        raise cannot(f"{named} was driven by a PRP controller, whose commands a replay cannot give.")
    if run.agent != PYTHON_AGENT and not (run.attempts and run.attempts[0].started.gateway):
        raise cannot(
            f"{named} had no gateway, so its model calls are not on record. Record it again with one."
        )
    if until is not None:
        run.step_at(until)
    later = next((step.index for step in run.steps if (step.attempt or 1) > 1), None)
    if later is not None and run.agent != PYTHON_AGENT and (until is None or until > later):
        raise cannot(
            f"{named} was resumed, and only its first attempt can be replayed. Use --until {later} or less."
        )
    if is_file and until is not None:
        raise cannot("--until needs a stored run, since a file's rules and limits could be anyone's.")
    if not has_command and (is_file or run.queue is not None or run.agent == PYTHON_AGENT):
        why = (
            "A file's command could be anyone's, so it is never run"
            if is_file
            else f"{named} was submitted, and its command ran on a worker"
            if run.queue is not None
            else f"{named} has no command on record"
        )
        raise cannot(f"{why}. Give yours: counterfoil replay {shlex.quote(reference)} -- COMMAND")


def cannot(message: str) -> Coded:
    return Coded(message, CANNOT_REPLAY)
