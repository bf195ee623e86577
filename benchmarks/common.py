"""What the benchmarks share: a scratch user, text that looks like work, and one way to report."""

import random
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from tests.support.requirements import PROJECT
from tests.support.shell import Shell

PEERS_PYTHON = PROJECT / ".tools/peers/bin/python"


def has_peers(what: str) -> bool:
    if not PEERS_PYTHON.exists():
        print(f"{what}: not measured, because the peers are not installed. `make bench` installs them.")
    return PEERS_PYTHON.exists()


@contextmanager
def scratch_shell(model_address: str) -> Iterator[Shell]:
    # Beside the project and not in /tmp, which may be memory, where a sync costs nothing.
    (PROJECT / "build").mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=PROJECT / "build") as root,
        closing(Shell(Path(root), model_address)) as shell,
    ):
        yield shell


@cache
def _corpus() -> str:
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(path.read_text(errors="replace") for path in modules)


def source_text(chance: random.Random, characters: int) -> str:
    """Real source code, which compresses and scans as an agent's traffic does."""
    start = chance.randrange(len(_corpus()) - characters)
    return _corpus()[start : start + characters]


def report(what: str, measured: float, target: float, detail: str, *, at_least: bool = False) -> bool:
    holds = measured >= target if at_least else measured <= target
    aim = f"target at {'least' if at_least else 'most'} {target:g}"
    print(f"{what}: {measured:.2f} ({aim}: {'met' if holds else 'MISSED'})\n    {detail}")
    return holds
