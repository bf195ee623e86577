"""`score` on 2,000 calls against 2,000, beside Plumbline: the scoring itself, and the whole command."""

import json
import random
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.common import scratch_shell
from benchmarks.figures import Figure, Scale
from benchmarks.measuring import Used, interleaved, peak_megabytes, typical, used_by
from counterfoil.analysis.score import scoring
from counterfoil.analysis.score.as_plumbline import score_as_plumbline
from counterfoil.analysis.score.case_reading import read_case
from counterfoil.formats.plumbline.writing import indexed_steps_of
from counterfoil.records.foreign_export import view_of
from tests.support.logs import read_runs
from tests.support.shell import COUNTERFOIL

ROUNDS, CALLS, TARGET = 7, 2000, 10
TOOLS = ("Read", "Edit", "Write", "Bash", "Grep", "Glob")
# The CPU time of Plumbline 0.4.0 on these files, in floors: its `score` function, and its whole command.
PEER_SCORING, PEER_COMMAND = 2.71, 2.75


def floor(calls: int) -> None:
    """Like Plumbline's time, this is the interpreter's for each pair of calls."""
    for row in range(calls):
        for column in range(calls):
            min(row, column)


def write_files(folder: Path, calls: int) -> tuple[Path, Path]:
    chance, at = random.Random(1), "2026-01-01T00:00:00Z"

    def arguments() -> dict[str, str]:
        return {"path": f"src/{chance.randrange(calls)}.py"}

    steps = [
        {"step_id": f"s{number}", "kind": "tool_call", "started_at": at, "status": "ok"}
        | {"attributes": {"gen_ai.tool.name": chance.choice(TOOLS), "tool.arguments": arguments()}}
        for number in range(calls)
    ]
    run = {"run_id": "benchmark", "harness": {"name": "generated"}, "started_at": at}
    reference = [{"tool": chance.choice(TOOLS), "args": arguments()} for _ in range(calls)]
    trace, case = folder / "trace.json", folder / "case.json"
    trace.write_text(json.dumps({"plumbline_version": "0.1.0", "run": run, "steps": steps}))
    case.write_text(json.dumps({"case_id": "benchmark", "reference_path": reference}))
    return trace, case


def timed(job: Callable[[], object]) -> Used:
    began, cpu_began = time.perf_counter(), time.process_time()
    job()
    return Used(time.perf_counter() - began, time.process_time() - cpu_began, peak_megabytes())


def main(scale: Scale) -> Iterator[Figure]:
    calls = scale.of(CALLS, least=20)
    with scratch_shell() as shell:
        trace, case_file = write_files(shell.folder, calls)
        view, case = view_of(read_runs(trace)[0]), read_case(case_file)
        command = [*COUNTERFOIL, "score", trace, case_file]

        def as_plumbline() -> None:
            score_as_plumbline(list(indexed_steps_of(view)), case)

        jobs = {
            "scoring by its rules": (PEER_SCORING, partial(timed, as_plumbline)),
            "scoring by ours": (PEER_SCORING, partial(timed, partial(scoring.score, view, case))),
            "the command with --plumbline": (
                PEER_COMMAND,
                partial(used_by, shell, [*command, "--plumbline"]),
            ),
            "the command without": (PEER_COMMAND, partial(used_by, shell, command)),
        }
        works = {"floor": partial(timed, partial(floor, calls))} | {
            name: job for name, (_, job) in jobs.items()
        }
        rounds = interleaved(works, scale.rounds(ROUNDS))
    for name, (peer, _) in jobs.items():
        pairs = zip(rounds[name], rounds["floor"], strict=True)
        floors = statistics.median(each.cpu_seconds / unit.cpu_seconds for each, unit in pairs)
        ours = typical(rounds[name])
        what = f"Speed against Plumbline on {calls:,} calls: {name}"
        detail = f"{ours.cpu_seconds * 1000:.0f} ms, which is {floors:.2f} floors against its {peer}"
        yield Figure(what, peer / floors, TARGET, detail, ours.megabytes, at_least=True)
