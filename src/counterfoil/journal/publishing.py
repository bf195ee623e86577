"""Stores a finished run from its drafts, as the import of a bundle, a behalf export or a PRP file does."""

import itertools
from collections.abc import Iterable

from counterfoil.journal import leftovers
from counterfoil.journal.bulk import BulkRun, Turn
from counterfoil.journal.journal import Journal
from counterfoil.journal.outline import Fold
from counterfoil.model.content import Draft

_DRAFTS_AT_ONCE = 64


def publish(journal: Journal, run_id: str, drafts: Iterable[Draft], turn: Turn | None = None) -> bool:
    """It appears whole or not at all. False if it is already here. The caller keeps other imports away."""
    turn, rest = turn or journal.store.write, iter(drafts)
    leftovers.discard(journal.store, turn, run_id)
    bulk = BulkRun(journal, Fold(run_id), turn)
    if not bulk.is_new:
        return False
    try:
        while some := list(itertools.islice(rest, _DRAFTS_AT_ONCE)):
            bulk.add(some)
        bulk.publish()
    except Exception:
        leftovers.discard(journal.store, turn, run_id)
        raise
    return True
