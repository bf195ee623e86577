"""Reads entries for the catalogue, a bounded batch at a time."""

from collections.abc import Iterator

from counterfoil.journal import reading
from counterfoil.journal.store import Reader
from counterfoil.model.entries import Entry
from counterfoil.model.errors import NewerFormat, StoreDamaged
from counterfoil.model.sealed import SealedEntry

_BATCH_ENTRIES = 1000
_BATCH_BYTES = 8 * 2**20


def readable(run_id: str, seq: int, sealed: SealedEntry | None) -> Entry | None:
    """One damaged run must not keep the others from being found."""
    try:
        entry = sealed and reading.decode_sealed(run_id, sealed)
    except (StoreDamaged, NewerFormat):
        return None
    return entry if entry and entry.envelope.seq == seq and entry.envelope.run == run_id else None


def batch(reader: Reader, run_id: str, start: int, stop: int) -> Iterator[Entry]:
    """It ends early at an entry that is missing or cannot be read."""
    size = 0
    for seq, sealed in zip(
        range(start, min(stop, start + _BATCH_ENTRIES)), reader.entries(run_id, start), strict=False
    ):
        if (entry := readable(run_id, seq, sealed)) is None:
            return
        yield entry
        for ref in entry.envelope.payloads.values():
            size += ref.size
        if size > _BATCH_BYTES:
            return
