"""How a proxy's session ends, and whether that finishes its run."""

import os
import signal
import time
from typing import NamedTuple

from counterfoil.gate.conditions import by_exit_code
from counterfoil.model.entries import AttemptEnded, StopReason
from counterfoil.model.vocabulary import Disposition, RunStatus, StopKind

# For the replies to effects that are under way when the client goes.
LAST_REPLIES_WAIT_S = 5.0
# A dying process closes its pipes a moment before its children are given a new parent.
_PARENT_DEATH_WAIT_S = 0.15


class Parting(NamedTuple):
    """With none of these set, the client closed its side in good order."""

    signal_number: int | None = None
    server_exit_code: int | None = None
    calls_cut_short: bool = False

    @property
    def exit_code(self) -> int:
        if self.server_exit_code is not None:
            return self.server_exit_code
        return 0 if self.signal_number is None else 128 + self.signal_number


def heeded_signals() -> list[signal.Signals]:
    stopping = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    return [number for number in stopping if signal.getsignal(number) != signal.SIG_IGN]


def verdict(ending: Parting, parent: int, *, named: bool) -> AttemptEnded:
    """A named run is finished only by a client that says so and lives. If in doubt it stays resumable."""
    if ending.server_exit_code is not None:
        return AttemptEnded(RunStatus.FAILED, Disposition.YIELDED, exit_code=ending.server_exit_code)
    if named and ending.signal_number is not None:
        reason = StopReason(
            StopKind.CANCEL, signal.Signals(ending.signal_number).name.lower(), retryable=True
        )
        return AttemptEnded(RunStatus.CANCELLED, Disposition.YIELDED, reason)
    if named and not ending.calls_cut_short:
        time.sleep(_PARENT_DEATH_WAIT_S)
    if named and (ending.calls_cut_short or os.getppid() != parent):
        return AttemptEnded(
            RunStatus.INTERRUPTED, Disposition.YIELDED, StopReason(StopKind.FAULT, "client_died", True)
        )
    return by_exit_code(0)
