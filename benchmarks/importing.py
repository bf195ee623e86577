"""`import`: its speed on one core, its memory for a gigabyte, and what it costs a run that is live meanwhile."""

import shutil
import statistics
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.common import scratch_shell
from benchmarks.figures import Figure, Scale
from benchmarks.measuring import Measured, Used, interleaved, typical, used_by
from benchmarks.transcripts import Transcript
from counterfoil.journal.sqlite import SqliteStore
from tests.support.shell import COUNTERFOIL, Shell, python
from tests.support.workbench import Workbench, done

ROUNDS = 5
TASK_LINES = 13
PADDING = 3900
# Lines; a result's characters; and the CPU time of Plumbline 0.4.0's `record` on that file, in floors.
WORKLOADS = {"short lines": (59_206, 0, 5.35), "4 kB results": (13_062, PADDING, 3.03)}
SPEED_TARGET = 2
GIGABYTE_LINES, SHORT_GIGABYTE_LINES, SESSIONS = 680_000, 3_100_000, 1000
MEMORY_TARGET_MB = 300
WAIT_TARGET_S = 0.5
FLOOR = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.dumps(json.loads(line))"


def fresh_import(shell: Shell, path: Path, *options: str) -> Used:
    shutil.rmtree(shell.home, ignore_errors=True)
    return used_by(shell, [*COUNTERFOIL, "import", path, *options])


def speed(scale: Scale) -> Iterator[Figure]:
    with scratch_shell() as shell:
        for name, (lines, padding, peer_floors) in WORKLOADS.items():
            path = Transcript(1, padding).write(shell.folder / "log.jsonl", scale.of(lines, TASK_LINES))
            works = {
                "ours": partial(fresh_import, shell, path, "--jobs", "1"),
                "floor": partial(used_by, shell, python(FLOOR, path)),
            }
            rounds = interleaved(works, scale.rounds(ROUNDS))
            floors = statistics.median(
                ours.cpu_seconds / floor.cpu_seconds for ours, floor in zip(*rounds.values(), strict=True)
            )
            ours, floor = map(typical, rounds.values())
            again = used_by(shell, [*COUNTERFOIL, "import", path])
            yield Figure(
                f"Rate of importing {path.stat().st_size / 10**6:,.0f} MB of {name}, against Plumbline's recorder",
                peer_floors / floors,
                SPEED_TARGET,
                f"{ours.cpu_seconds:.2f} s, which is {floors:.1f} floors against its {peer_floors}; "
                f"{again.cpu_seconds:.2f} s to import it again",
                ours.megabytes,
                floor.megabytes,
                at_least=True,
            )


def write_sessions(folder: Path, sessions: int, lines: int, padding: int = PADDING) -> float:
    """Returns their size in MB."""
    paths = (Transcript(seed, padding).write(folder / f"{seed}.jsonl", lines) for seed in range(sessions))
    return sum(path.stat().st_size for path in paths) / 10**6


def memory(scale: Scale) -> Iterator[Figure]:
    sessions = scale.of(SESSIONS)
    shapes = {
        f"{sessions:,} sessions": (sessions, GIGABYTE_LINES // SESSIONS),
        "one session": (1, scale.of(GIGABYTE_LINES, TASK_LINES)),
    }
    # This shape is here for its many steps. Ten times the other session has more, in half the disk.
    if scale.factor <= 1:
        shapes["one session of short lines"] = (1, scale.of(SHORT_GIGABYTE_LINES, TASK_LINES), 0)
    for name, shape in shapes.items():
        with scratch_shell() as shell:
            size = write_sessions(shell.folder, *shape)
            used = fresh_import(shell, shell.folder)
            stored = (shell.home / "journal.db").stat().st_size / 10**6
        what = f"MB in the largest process, importing {size:,.0f} MB: {name}"
        detail = f"{used.seconds:.0f} s, {used.cpu_seconds:.0f} s of CPU, and {stored:,.0f} MB in the home"
        yield Figure(what, used.megabytes, MEMORY_TARGET_MB, detail, used.megabytes)


def beside_a_live_run(scale: Scale) -> Iterator[Figure]:
    with scratch_shell() as shell:
        size = write_sessions(shell.folder, 4, scale.of(GIGABYTE_LINES // 20, TASK_LINES))
        shell.home.mkdir()
        with closing(SqliteStore(shell.home / "journal.db")) as store:
            bench = Workbench(store, shell.home / "leases")
            lease = bench.start()

            def call() -> float:
                time.sleep(0.02)
                began = time.monotonic()
                bench.gate.settle(lease.run, bench.gate.admit(lease, bench.tool()).step, done())
                return time.monotonic() - began

            alone, beside = [call() for _ in range(scale.samples(200, least=10))], []
            importing = Measured(shell, [*COUNTERFOIL, "import", shell.folder])
            while importing.process.poll() is None:
                beside.append(call())
            used = importing.wait()

    def spread(times: list[float]) -> str:
        hundredths = statistics.quantiles(times, n=100, method="inclusive")
        return f"median {hundredths[49] * 1000:.1f} ms, 99th percentile {hundredths[98] * 1000:.0f} ms"

    what = f"Seconds for a live run's slowest call, while {size:,.0f} MB are imported"
    detail = f"{len(beside):,} calls: {spread(beside)}. Alone: {spread(alone)}"
    yield Figure(what, max(beside), WAIT_TARGET_S, detail, used.megabytes)
