"""Crashes the workload at each of its syncs in turn, on the simulated disk. Usage: FOLDER kill|power-cut [SABOTAGE]

It prints how many boundaries there were, and on stderr each promise that one of them broke.
"""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

from counterfoil.capture.api import starting  # noqa: F401 (loaded once, before the forks)
from counterfoil.gate import effects
from counterfoil.journal import sqlite
from tests.crashes import workload
from tests.support.killing import exit_code, forked


def use_disk(environment, folder):
    (folder / "disk").mkdir(parents=True)
    home = str(folder / "home")
    environment.update(COUNTERFOIL_HOME=home, DISK_HOME=home, DISK_COPY=str(folder / "disk"))


def cut_power(folder):
    shutil.rmtree(folder / "home")
    shutil.copytree(folder / "disk", folder / "home")


def sabotage(what):
    if what == "sync":
        sqlite._PRAGMAS = ("synchronous = NORMAL",)
    elif what == "hold":
        effects._Case._refuse = lambda case, objection: case._afresh()


def crash_at(folder, boundary, power_cut):
    """False once the workload has no such boundary."""
    use_disk(os.environ, folder)
    sink = workload.Sink(folder / "sink")

    def first_life():
        os.environ["DISK_CRASH_AT"] = str(boundary)
        workload.work(sink, concurrent=False)

    def second_life():
        workload.check(sink)
        workload.finish(sink, concurrent=False)

    ended = exit_code(forked(first_life))
    if power_cut:
        cut_power(folder)
    if ended not in (0, -signal.SIGKILL) or exit_code(forked(second_life)):
        print(f"That was at boundary {boundary}.", file=sys.stderr)
    return ended == -signal.SIGKILL


if __name__ == "__main__":
    sabotage("".join(sys.argv[3:]))
    power_cut = sys.argv[2] == "power-cut"
    print(
        next(
            number
            for number in itertools.count(1)
            if not crash_at(Path(sys.argv[1], str(number)), number, power_cut)
        )
        - 1
    )
