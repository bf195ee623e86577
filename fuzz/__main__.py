"""python -m fuzz [NAME…] --seconds N"""

import contextlib
import hashlib
import importlib
import mmap
import os
import pkgutil
import sys
from pathlib import Path

import click

_PARSING_PACKAGES = (
    "analysis",
    "capture.drivers",
    "evidence",
    "formats",
    "gate.policy",
    "model",
    "records",
    "shell",
    "views",
)


@click.command()
@click.argument("names", nargs=-1)
@click.option("--seconds", default=120, help="CPU seconds for each target.")
@click.option("--in-all", is_flag=True, help="Count the seconds that earlier runs gave it.")
@click.option("--folder", type=Path, default="build/fuzz", help="Keeps each target's corpus and faults.")
@click.option(
    "--replay", is_flag=True, help="Only try the kept faults again, and delete those that are mended."
)
def main(names: tuple[str, ...], seconds: int, in_all: bool, folder: Path, replay: bool) -> None:
    """Fuzz the named targets, or all. A later run goes on from the same folder. Exits with 1 on any fault."""
    if not replay:
        _instrument()
    from fuzz.scratch import scratch
    from fuzz.targets import TARGETS

    if unknown := set(names) - set(TARGETS):
        raise click.UsageError(f"There is no target {min(unknown)}. There are: {', '.join(TARGETS)}.")
    folder, found = folder.resolve(), False
    with scratch():
        for name in names or TARGETS:
            if replay:
                _replay(TARGETS[name], folder / name)
            elif (due := seconds - (_seconds_had(folder / name) if in_all else 0)) > 0:
                _fuzz(TARGETS[name], folder / name, due)
            for path in _faults(folder / name):
                found = True
                click.echo(f"  fault: {path}")
    sys.exit(found)


def _instrument() -> None:
    """Once for all targets, since it is slow. Each then has a fork."""
    import atheris

    with atheris.instrument_imports(include=["counterfoil"]):
        importlib.import_module("fuzz.targets")
        for name in _PARSING_PACKAGES:
            package = importlib.import_module(f"counterfoil.{name}")
            for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
                importlib.import_module(module.name)


def _fuzz(target, folder: Path, seconds: int) -> None:
    from fuzz import session

    for part in ("corpus", "faults"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for seed in target.seeds():
        (folder / "corpus" / hashlib.sha256(seed).hexdigest()[:40]).write_bytes(seed)
    executions, before = memoryview(mmap.mmap(-1, 8)).cast("Q"), _cpu_of_children()
    survived = session.fuzz(target, folder, seconds, executions)
    tally = f"{_cpu_of_children() - before:.0f} CPU seconds, {executions[0]} executions"
    with (folder / "tally").open("a") as file:
        print(tally, file=file)
    click.echo(f"{folder.name}: {tally}" + ("" if survived else f", and it died. See {folder / 'log'}."))


def _seconds_had(folder: Path) -> int:
    tally = folder / "tally"
    return sum(int(line.split()[0]) for line in tally.read_text().splitlines()) if tally.exists() else 0


def _replay(target, folder: Path) -> None:
    for path in _faults(folder):
        with contextlib.suppress(Exception):
            target.attempt(path.read_bytes())
            path.unlink()
            path.with_suffix(".txt").unlink(missing_ok=True)


def _faults(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("faults/*") if path.suffix != ".txt")


def _cpu_of_children() -> float:
    return os.times().children_user + os.times().children_system


main()
