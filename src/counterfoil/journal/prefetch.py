"""Reads a run's payloads many at a time, for a replay that will want them in order."""

import itertools
from collections.abc import Iterable

from counterfoil.journal import blobs
from counterfoil.journal.journal import Journal
from counterfoil.model.entries import PayloadRef
from counterfoil.model.state import Run

_BATCH = 256
_SMALL_BYTES = 16 * 2**10


class Prefetcher:
    def __init__(self, journal: Journal, run: Run) -> None:
        self._journal, self._run = journal, run
        self._blobs: dict[str, bytes] = {}

    def whole(self, ref: PayloadRef, upcoming: Iterable[PayloadRef]) -> bytes:
        """As `Journal.whole`. `upcoming` is read only if the store has to be."""
        blob = self._blobs.get(ref.digest)
        if blob is not None and (salted := blobs.unpack(blob, ref.digest)) is not None:
            return salted.content
        batch = itertools.islice(upcoming, _BATCH)
        digests = [each.digest for each in batch if each.size <= _SMALL_BYTES and not each.masked]
        with self._journal.store.read() as reader:
            if len(digests) > 1 and ref.digest in digests:
                self._blobs = reader.payloads(self._run.id, digests)
            return self._journal.whole(reader, self._run, ref)
