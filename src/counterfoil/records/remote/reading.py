"""What a client may read of a server's journal: the runs of its project, and never their secrets."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import msgspec

from counterfoil.home import Home
from counterfoil.journal.store import Reader, RunRow
from counterfoil.model.access import Need
from counterfoil.model.entries import HOME_STREAM
from counterfoil.model.errors import BadInput
from counterfoil.model.sealed import SealedEntry
from counterfoil.records import queries
from counterfoil.records.remote.serving import served

# A page ends with the item that takes it past either.
_PAGE_ITEMS = 2000
_PAGE_BYTES = 4 * 2**20


@served("store.run", Need.READ)
def _run(home: Home, run_id: str) -> RunRow | None:
    with _reading(home, run_id) as reader:
        return (row := reader.run(run_id)) and _without_secret(row)


@served("store.runs", Need.READ)
def _runs(home: Home, id_prefix: str, name: str | None, limit: int | None) -> list[RunRow]:
    with _reading(home) as reader:
        return list(map(_without_secret, reader.runs(id_prefix=id_prefix, name=name, limit=limit)))


@served("store.unfinished", Need.READ)
def _unfinished(home: Home) -> list[tuple[str, RunRow]]:
    with _reading(home) as reader:
        return [(key, _without_secret(row)) for key, row in reader.unfinished()]


@served("store.approvals", Need.READ)
def _approvals(home: Home, id_prefix: str, expiring_after: int) -> list[tuple[str, str]]:
    with _reading(home) as reader:
        return reader.approvals(id_prefix=id_prefix, expiring_after=expiring_after)


@served("store.entries", Need.READ)
def _entries(home: Home, run_id: str, start: int, stop: int) -> list[SealedEntry]:
    page: list[SealedEntry] = []
    size = 0
    with _reading(home, run_id) as reader:
        for sealed in reader.entries(run_id, start):
            if sealed.seq >= stop or len(page) == _PAGE_ITEMS or size > _PAGE_BYTES:
                break
            page.append(sealed)
            size += len(sealed.raw)
    return page


@served("store.payloads", Need.READ)
def _payloads(home: Home, run_id: str, digests: list[str]) -> dict[str, bytes]:
    """It has the first if the run does, and as many of the others as fit."""
    page: dict[str, bytes] = {}
    size = 0
    with _reading(home, run_id) as reader:
        for digest in digests[:_PAGE_ITEMS]:
            if size <= _PAGE_BYTES and (blob := reader.payload(run_id, digest)) is not None:
                page[digest] = blob
                size += len(blob)
    return page


@served("store.is_held", Need.READ)
def _is_held(home: Home, run_id: str, attempt: int) -> bool:
    return _run(home, run_id) is not None and queries.leases_of(home).is_held(run_id, attempt)


@contextmanager
def _reading(home: Home, run_id: str | None = None) -> Iterator[Reader]:
    if run_id == HOME_STREAM:
        raise BadInput("The home stream names every project's runs, so it is not read through a server.")
    with queries.open_store(home) as store, store.read() as reader:
        yield reader


def _without_secret(row: RunRow) -> RunRow:
    return msgspec.structs.replace(row, secret=b"")


class _Named(msgspec.Struct):
    digest: str


class _Naming(msgspec.Struct):
    payloads: dict[str, _Named] = {}


class RemoteStore:
    """It fetches payloads many at a time, in the order in which the entries that were read name them."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self._named: dict[str, list[str]] = {}
        self._places: dict[tuple[str, str], int] = {}
        self._fetched: tuple[str, dict[str, bytes]] = "", {}

    @contextmanager
    def read(self) -> Iterator["_RemoteReader"]:
        yield _RemoteReader(self)

    def write(self) -> NoReturn:
        raise queries.needs_the_journal()

    def close(self) -> None:
        """The connection is the process's."""

    def note_payloads_of(self, run_id: str, sealed: SealedEntry) -> None:
        try:
            refs = msgspec.json.decode(sealed.raw, type=_Naming).payloads.values()
        except ValueError:
            return
        named = self._named.setdefault(run_id, [])
        for ref in refs:
            if self._places.setdefault((run_id, ref.digest), len(named)) == len(named):
                named.append(ref.digest)

    def payload(self, run_id: str, digest: str) -> bytes | None:
        of_run, page = self._fetched
        if of_run != run_id or digest not in page:
            place = self._places.get((run_id, digest))
            wanted = [digest] if place is None else self._named[run_id][place : place + _PAGE_ITEMS]
            fetched = _payloads(self.home, run_id, wanted)
            # The page before stays too, since a step's payloads may lie on both sides of the cut.
            kept = dict(list(page.items())[-_PAGE_ITEMS:]) if of_run == run_id else {}
            page = kept | fetched
            self._fetched = run_id, page
        return page.get(digest)


class _RemoteReader:
    """A run stays as it was when this reader first saw it, as it would in a transaction."""

    def __init__(self, store: RemoteStore) -> None:
        self._store, self._home = store, store.home
        self._rows: dict[str, RunRow | None] = {}
        self.payload = store.payload
        self.unfinished = functools.partial(_unfinished, store.home)

    def __getattr__(self, name: str) -> Any:
        raise queries.needs_the_journal()

    def run(self, run_id: str) -> RunRow | None:
        if run_id not in self._rows:
            self._rows[run_id] = _run(self._home, run_id)
        return self._rows[run_id]

    def runs(self, *, id_prefix: str = "", name: str | None = None, limit: int | None = None) -> list[RunRow]:
        return [
            self._rows.setdefault(row.id, row) or row for row in _runs(self._home, id_prefix, name, limit)
        ]

    def approvals(self, *, id_prefix: str = "", expiring_after: int = 0) -> list[tuple[str, str]]:
        return _approvals(self._home, id_prefix, expiring_after)

    def entries(self, run_id: str, start: int = 0) -> Iterator[SealedEntry]:
        stop = row.count if (row := self.run(run_id)) else 0
        while start < stop and (page := _entries(self._home, run_id, start, stop)):
            for sealed in page:
                self._store.note_payloads_of(run_id, sealed)
                yield sealed
            start = page[-1].seq + 1

    def entry(self, run_id: str, seq: int) -> SealedEntry | None:
        return next(iter(_entries(self._home, run_id, seq, seq + 1)), None)

    def payloads(self, run_id: str, digests: Sequence[str]) -> dict[str, bytes]:
        return {digest: blob for digest in digests if (blob := self.payload(run_id, digest)) is not None}


class RemoteLeases:
    def __init__(self, home: Home) -> None:
        self.is_held = functools.partial(_is_held, home)

    def __getattr__(self, name: str) -> Any:
        raise queries.needs_the_journal()
