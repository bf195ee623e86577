"""The store's queries, in the SQL that SQLite and PostgreSQL share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from counterfoil.evidence.chain import Checkpoint, SealedEntry
from counterfoil.journal.store import RunRow
from counterfoil.model.entries import HOME_STREAM

RUN_COLUMNS = "id, project, secret, name, started_at, count, head, summary"
_PAGE_ROWS = 1000


class SqlTransaction(ABC):
    @abstractmethod
    def execute(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        """Run a statement whose parameters are marked `?`, and return its rows."""

    @abstractmethod
    def lock_run(self, run_id: str) -> RunRow | None: ...

    @abstractmethod
    def next_position(self) -> int: ...

    def run(self, run_id: str) -> RunRow | None:
        rows = self.execute(f"SELECT {RUN_COLUMNS} FROM runs WHERE id = ?", (run_id,))
        return run_row(rows[0]) if rows else None

    def runs(self, *, id_prefix: str = "", name: str | None = None, limit: int | None = None) -> list[RunRow]:
        statement = f"SELECT {RUN_COLUMNS} FROM runs WHERE id <> ?"
        values: list[object] = [HOME_STREAM]
        if id_prefix:
            statement += " AND substr(id, 1, ?) = ?"
            values += [len(id_prefix), id_prefix]
        if name is not None:
            statement += " AND name = ?"
            values.append(name)
        statement += " ORDER BY started_at DESC, id DESC"
        if limit is not None:
            statement += " LIMIT ?"
            values.append(limit)
        return [run_row(row) for row in self.execute(statement, values)]

    def stream_ids(self) -> list[str]:
        return [str(row[0]) for row in self.execute("SELECT DISTINCT run FROM entries")]

    def entries(self, run_id: str, start: int = 0) -> Iterator[SealedEntry]:
        while True:
            rows = self.execute(
                "SELECT seq, raw, hash, key, signature FROM entries WHERE run = ? AND seq >= ? ORDER BY seq LIMIT ?",
                (run_id, start, _PAGE_ROWS),
            )
            for seq, raw, entry_hash, key, signature in rows:
                checkpoint = None if signature is None else Checkpoint(str(key), _as_bytes(signature))
                yield SealedEntry(seq, _as_bytes(raw), str(entry_hash), checkpoint)
            if len(rows) < _PAGE_ROWS:
                return
            start = rows[-1][0] + 1

    def payload(self, run_id: str, digest: str) -> bytes | None:
        rows = self.execute("SELECT data FROM payloads WHERE run = ? AND digest = ?", (run_id, digest))
        return _as_bytes(rows[0][0]) if rows else None

    def add_run(self, row: RunRow) -> None:
        self.execute(
            f"INSERT INTO runs ({RUN_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            msgspec.structs.astuple(row),
        )

    def update_run(self, row: RunRow) -> None:
        self.execute(
            "UPDATE runs SET count = ?, head = ?, summary = ? WHERE id = ?",
            (row.count, row.head, row.summary, row.id),
        )

    def add_entry(self, run_id: str, position: int, entry: SealedEntry) -> None:
        key, signature = msgspec.structs.astuple(entry.checkpoint) if entry.checkpoint else (None, None)
        self.execute(
            "INSERT INTO entries (position, run, seq, raw, hash, key, signature) VALUES (?, ?, ?, ?, ?, ?, ?)",
            (position, run_id, entry.seq, entry.raw, entry.hash, key, signature),
        )

    def add_payload(self, run_id: str, digest: str, blob: bytes) -> None:
        self.execute(
            "INSERT INTO payloads (run, digest, data) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
            (run_id, digest, blob),
        )


def run_row(row: Sequence[Any]) -> RunRow:
    run_id, project, secret, name, started_at, count, head, summary = row
    return RunRow(run_id, project, _as_bytes(secret), name, started_at, count, head, _as_bytes(summary))


def _as_bytes(value: object) -> bytes:
    # SQLite lets an edit leave text in a BLOB column, and the verifier must still get to see it.
    return value if isinstance(value, bytes) else str(value).encode()
