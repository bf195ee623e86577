"""`runs`, `cost` and `search` with 10,000 runs and a million steps, beside the same commands on an empty home."""

import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.common import scratch_shell, source_text
from benchmarks.figures import Figure, Scale
from benchmarks.measuring import interleaved, typical, used_by
from counterfoil import jsonio
from counterfoil.home import Home
from counterfoil.journal.publishing import publish
from counterfoil.model.content import Content, Draft, text_content
from counterfoil.model.entries import (
    AttemptEnded,
    AttemptStarted,
    Charge,
    ModelIntent,
    RunStarted,
    StepOpened,
    StepSettled,
)
from counterfoil.model.pricing import Usage
from counterfoil.records.writing import open_for_writing
from tests.support.shell import COUNTERFOIL, Shell
from tests.support.workbench import START_US

RUNS, STEPS_PER_RUN, PROJECTS, ROUNDS = 10_000, 100, 40, 7
YEAR_US, STEP_EVERY_US = 365 * 86_400 * 10**6, 15 * 10**6
MODELS = ("claude-opus-4-5", "claude-sonnet-4-5", "claude-haiku-4-5", "gpt-5")
COMMANDS = (
    ("runs",),
    ("runs", "--folder", "app7", "--model", "*haiku*"),
    ("cost",),
    ("cost", "--by", "model"),
    ("cost", "--by", "folder"),
    ("search", "self"),
    ("search", "== -"),
    ("search", "self", "--folder", "app7"),
)


def drafts(number: int, began: int) -> Iterator[Draft]:
    """A prompt, and then model calls and tool calls in turn."""
    chance = random.Random(number)
    command = {"command": Content(jsonio.dumps({"folder": f"/srv/app{number % PROJECTS}"}))}
    yield Draft(RunStarted("agent", imported="benchmark", at=began), contents=command)
    yield Draft(AttemptStarted(), attempt=1)
    model = chance.choice(MODELS)
    for step in range(STEPS_PER_RUN):
        at, asked, charge, intent = began + step * STEP_EVERY_US, {}, None, None
        if step == 0:
            kind, name, answer = "prompt", "user", {}
            asked = {"input": text_content(f"Refund ord_{number}. {source_text(chance, 200)}")}
        elif step % 2:
            kind, name, intent = (
                "llm",
                MODELS[2] if step % 10 == 1 else model,
                ModelIntent("imported", "billed"),
            )
            charge = Charge(chance.randrange(10**8), Usage(input=50, cache_read=40_000, output=300))
            answer = {"output": text_content(source_text(chance, 200))}
        else:
            kind, name = "tool_call", "Bash"
            asked = {"input": Content(jsonio.dumps({"command": source_text(chance, 60)}))}
            answer = {"output": text_content(source_text(chance, 600))}
        yield Draft(StepOpened(kind, name, str(step), at=at, model=intent), step, asked, 1)
        yield Draft(StepSettled("ok", charge=charge, at=at), step, answer, 1)
    yield Draft(AttemptEnded("succeeded", "done", at=at), attempt=1)


def build(home: Path, runs: int) -> None:
    with open_for_writing(Home(home)) as opened:
        for number in range(runs):
            run_id = random.Random(-1 - number).randbytes(16).hex()
            publish(opened.journal, run_id, drafts(number, START_US + number * YEAR_US // runs))


def catch_up(shell: Shell) -> str:
    """Fills the catalogue, and says what that took."""
    home, firsts = Home(shell.home), []
    for command in (("runs",), ("cost",), ("search", "self")):
        used = used_by(shell, [*COUNTERFOIL, *command])
        firsts.append(f"`{command[0]}` {used.cpu_seconds:.1f} s in {used.megabytes:.0f} MB")
    journal, catalogue = (path.stat().st_size / 10**6 for path in (home.database, home.catalogue))
    return (
        f"\nthe first {', '.join(firsts)}; a journal of {journal:,.0f} MB, a catalogue of {catalogue:,.0f} MB"
    )


def main(scale: Scale) -> Iterator[Figure]:
    runs = scale.of(RUNS, least=PROJECTS)
    rare = ("search", f"ord_{runs * 5512 // RUNS}")
    with scratch_shell() as full, scratch_shell() as empty:
        build(full.home, runs)
        firsts = catch_up(full)
        for command in (*COMMANDS, rare):
            works = {
                name: partial(used_by, shell, [*COUNTERFOIL, *command])
                for name, shell in (("full", full), ("empty", empty))
            }
            rounds = interleaved(works, scale.samples(ROUNDS))
            assert all(each.output for each in rounds["full"]) and not rounds["empty"][0].output
            ours, without = map(typical, rounds.values())
            detail = (
                f"{ours.cpu_seconds * 1000:.0f} ms of CPU against {without.cpu_seconds * 1000:.0f} ms{firsts}"
            )
            what, firsts = f"`{' '.join(command)}` with {runs:,} runs, against an empty home", ""
            yield Figure(
                what, ours.cpu_seconds / without.cpu_seconds, 3, detail, ours.megabytes, without.megabytes
            )
