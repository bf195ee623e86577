"""How an import shares the store: its workers write one at a time, and leave room for live runs."""

import functools
import time
from collections.abc import Iterator
from contextlib import contextmanager

from counterfoil.journal.bulk import Turn
from counterfoil.journal.store import Writer
from counterfoil.records.writing import OpenHome

# SQLite keeps no queue: a waiting writer sleeps and tries again, each sleep about as long as it has waited.
_PAUSE_PER_COMMIT_TIME = 2.0


def turn_in(opened: OpenHome) -> Turn:
    return functools.partial(_turn, opened)


@contextmanager
def _turn(opened: OpenHome) -> Iterator[Writer]:
    with opened.leases.exclusive("import-turn"):
        began = time.monotonic()
        with opened.store.write() as writer:
            yield writer
        if opened.leases.any_held():
            time.sleep(min((time.monotonic() - began) * _PAUSE_PER_COMMIT_TIME, 1.0))
