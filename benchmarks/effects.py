"""Signed effects a second beside the floor and two durable engines, and the time to resume a long run."""

import random
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks.common import PEERS_PYTHON, has_peers, report, scratch_shell
from tests.support.shell import Shell

ROUNDS = 7
STEPS = 1000
RESUMED_STEPS = 10_000
RESUME_ROUNDS = 3
# Each other engine, with the least that our rate should be against its.
TARGETS = {"floor": 0.5, "dbos": 5, "langgraph": 2}


def seconds(shell: Shell, engine: str, steps: int, **environment: str) -> float:
    python = PEERS_PYTHON if engine in ("dbos", "langgraph") else sys.executable
    command = [str(python), "-P", str(Path(__file__).with_name("steps.py")), engine, str(steps)]
    return float(subprocess.check_output(command, cwd=shell.folder, env=shell.environment | environment))


def main() -> bool:
    if not has_peers("Effects"):
        return False
    rates: dict[str, list[float]] = {engine: [] for engine in ("counterfoil", *TARGETS)}
    for round_number in range(ROUNDS):
        for engine in random.Random(round_number).sample(list(rates), len(rates)):
            with scratch_shell("") as shell:
                rates[engine].append(STEPS / seconds(shell, engine, STEPS))
    ours = median(rates["counterfoil"])
    results = [
        report(
            f"Signed effects a second, against {engine}",
            ours / median(rates[engine]),
            target,
            f"{ours:,.0f} against {median(rates[engine]):,.0f}",
            at_least=True,
        )
        for engine, target in TARGETS.items()
    ]
    return all(results)


def resume() -> bool:
    rounds = []
    for _ in range(RESUME_ROUNDS):
        with scratch_shell("") as shell:
            recording = seconds(shell, "counterfoil", RESUMED_STEPS, CRASH="1")
            resuming = seconds(shell, "counterfoil", RESUMED_STEPS)
            assert shell.show("workflow")["totals"]["tool_calls"] == RESUMED_STEPS + 1
            rounds.append((resuming / recording, f"{resuming:.2f} s against {recording:.1f} s"))
    ratio, detail = sorted(rounds)[len(rounds) // 2]
    return report(f"Time to resume {RESUMED_STEPS:,} steps, against recording them", ratio, 0.1, detail)
