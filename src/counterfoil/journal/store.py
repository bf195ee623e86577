"""The narrow interface that a database must offer. One contract suite tests each implementation."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Protocol

from counterfoil.evidence.chain import SealedEntry
from counterfoil.model.record import Record


class RunRow(Record, frozen=True):
    """A stream's row. Only `secret`, which salts its payloads, cannot be rebuilt from its entries."""

    id: str
    project: str
    secret: bytes
    name: str | None
    started_at: int
    count: int
    head: str
    summary: bytes


class Reader(Protocol):
    """One consistent view of the store."""

    def run(self, run_id: str) -> RunRow | None: ...

    def runs(self, *, id_prefix: str = "", name: str | None = None, limit: int | None = None) -> list[RunRow]:
        """Newest first, without the home stream."""

    def stream_ids(self) -> list[str]:
        """Every id that has entries, whether or not it still has a row."""

    def entries(self, run_id: str, start: int = 0) -> Iterator[SealedEntry]: ...

    def payload(self, run_id: str, digest: str) -> bytes | None: ...


class Writer(Reader, Protocol):
    """One transaction. Lock a run before the home stream, so that writers cannot deadlock."""

    def add_run(self, row: RunRow) -> None:
        """Does nothing if the id exists."""

    def lock_run(self, run_id: str) -> RunRow | None:
        """The run's latest row, which no other writer can change until this transaction ends."""

    def update_run(self, row: RunRow) -> None: ...

    def next_position(self) -> int:
        """A number above that of every entry committed so far, in any run."""

    def add_entry(self, run_id: str, position: int, entry: SealedEntry) -> None: ...

    def add_payload(self, run_id: str, digest: str, blob: bytes) -> None:
        """Does nothing if the run already has this digest."""


class Store(Protocol):
    """Safe to share between threads. Failures are raised as StoreError."""

    def read(self) -> AbstractContextManager[Reader]: ...

    def write(self) -> AbstractContextManager[Writer]:
        """Commits durably on a clean exit, and leaves nothing behind otherwise."""

    def close(self) -> None: ...
