"""Ends every process that an agent started, in whatever session or group it now sits."""

import contextlib
import os
import time
from collections.abc import Callable

import psutil

from counterfoil.capture.process import MARKER_VARIABLE

_POLL_S = 0.02
_KILL_WAIT_S = 5.0

Census = Callable[[], set[psutil.Process]]


def descendants() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def marked(marker: str) -> set[psutil.Process]:
    found = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and process.environ().get(MARKER_VARIABLE) == marker:
                found |= {process, *process.children(recursive=True)}
    return found


def end_all(census: Census, grace_s: float) -> int:
    """Ask each process to end, and kill those left after `grace_s`. Returns how many there were."""
    asked: set[psutil.Process] = set()
    kill_at = time.monotonic() + grace_s
    # Counted again each round, since a process may fork while it is being ended.
    while (alive := {process for process in census() | asked if _is_alive(process)}) and (
        time.monotonic() < kill_at + _KILL_WAIT_S
    ):
        for process in alive:
            with contextlib.suppress(psutil.Error):
                if time.monotonic() >= kill_at:
                    process.kill()
                elif process not in asked:
                    process.terminate()
                    process.resume()
        asked |= alive
        time.sleep(_POLL_S)
    return len(asked)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
