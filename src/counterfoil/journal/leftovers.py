"""Removes what an import wrote and never published."""

from counterfoil.journal.bulk import Turn
from counterfoil.journal.store import Store

_ROWS_PER_COMMIT = 2000


def discard_all(store: Store, turn: Turn) -> None:
    """The caller keeps other imports away."""
    with store.read() as reader:
        run_ids = reader.unpublished()
    for run_id in run_ids:
        discard(store, turn, run_id)


def discard(store: Store, turn: Turn, run_id: str) -> None:
    """In short commits. The row goes last, so that what a kill leaves is found again."""
    with store.read() as reader:
        row = reader.run(run_id)
        if row is None or row.count:
            return
    while claims := _some_claims(store, run_id):
        for start in range(0, len(claims), _ROWS_PER_COMMIT):
            with turn() as writer:
                writer.delete_claims(claims[start : start + _ROWS_PER_COMMIT])
    while True:
        with turn() as writer:
            if not writer.trim_stream(run_id, _ROWS_PER_COMMIT):
                writer.delete_stream(run_id)
                return


def _some_claims(store: Store, run_id: str) -> list[int]:
    with store.read() as reader:
        return reader.claims_of(run_id)
