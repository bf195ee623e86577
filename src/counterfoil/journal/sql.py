"""The store's queries, in the SQL that SQLite and PostgreSQL share."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from counterfoil.journal.store import RunRow, TokenRow, WitnessRow
from counterfoil.model.access import Lock, Role, TokenInfo, TokenKind
from counterfoil.model.entries import DEFAULT_PROJECT, HOME_STREAM, AccountSet, encode
from counterfoil.model.errors import StoreDamaged
from counterfoil.model.sealed import Checkpoint, SealedEntry
from counterfoil.model.state import Balance

RUN_COLUMNS = "id, project, secret, name, started_at, count, head, summary"
_TOKEN_COLUMNS = "id, kind, name, role, project, created_by, created_at, expires_at, revoked_at, digest, key"
_PAGE_ROWS = 1000
_CLAIMS_AT_ONCE = 200_000


class SqlTransaction(ABC):
    # Expressions for the database's own clock, and for when it last started.
    NOW_US: str
    UP_SINCE_US: str

    @abstractmethod
    def execute(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        """Run a statement whose parameters are marked `?`, and return its rows."""

    @abstractmethod
    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> int:
        """Run it once for each row of values, and return how many rows it changed."""

    @abstractmethod
    def lock_run(self, run_id: str) -> RunRow | None: ...

    @abstractmethod
    def lock_account(self, account: str) -> Balance: ...

    @abstractmethod
    def lock_key(self, key: str) -> None: ...

    @abstractmethod
    def next_position(self) -> int: ...

    @abstractmethod
    def rows_of(self, table: str, columns: Sequence[str], at_once: int) -> Iterator[list[Any]]:
        """The whole table, so many rows at a time."""

    @abstractmethod
    def pass_copied_positions(self) -> None:
        """Call it after adding entries whose positions came from another store."""

    def run(self, run_id: str) -> RunRow | None:
        rows = self.execute(f"SELECT {RUN_COLUMNS} FROM runs WHERE id = ?", (run_id,))
        return run_row(rows[0]) if rows else None

    def runs(
        self,
        *,
        id_prefix: str = "",
        name: str | None = None,
        project: str | None = None,
        limit: int | None = None,
    ) -> list[RunRow]:
        statement = f"SELECT {RUN_COLUMNS} FROM runs WHERE id <> ? AND count > 0"
        values: list[object] = [HOME_STREAM]
        if id_prefix:
            statement += " AND id BETWEEN ? AND ?"
            values += _range_of(id_prefix)
        for column, wanted in (("name", name), ("project", project)):
            if wanted is not None:
                statement += f" AND {column} = ?"
                values.append(wanted)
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

    def entry(self, run_id: str, seq: int) -> SealedEntry | None:
        rows = self.execute("SELECT raw, hash FROM entries WHERE run = ? AND seq = ?", (run_id, seq))
        return SealedEntry(seq, _as_bytes(rows[0][0]), str(rows[0][1])) if rows else None

    def payload(self, run_id: str, digest: str) -> bytes | None:
        rows = self.execute("SELECT data FROM payloads WHERE run = ? AND digest = ?", (run_id, digest))
        return _as_bytes(rows[0][0]) if rows else None

    def payloads(self, run_id: str, digests: Sequence[str]) -> dict[str, bytes]:
        marks = ", ".join("?" * len(digests))
        statement = f"SELECT digest, data FROM payloads WHERE run = ? AND digest IN ({marks})"
        rows = self.execute(statement, (run_id, *digests)) if digests else []
        return {digest: _as_bytes(data) for digest, data in rows}

    def original(self, run_id: str, digest: str) -> bytes | None:
        rows = self.execute("SELECT data FROM originals WHERE run = ? AND digest = ?", (run_id, digest))
        return _as_bytes(rows[0][0]) if rows else None

    def newest_under(self, resume_key: str, project: str = DEFAULT_PROJECT) -> str | None:
        statement = "SELECT run FROM resume_keys JOIN runs ON id = run WHERE key = ? AND project = ?"
        rows = self.execute(f"{statement} ORDER BY position DESC LIMIT 1", (resume_key, project))
        return str(rows[0][0]) if rows else None

    def unfinished(self) -> list[tuple[str, RunRow]]:
        statement = f"SELECT key, {RUN_COLUMNS} FROM resume_keys JOIN runs ON id = run WHERE finished = 0"
        statement += " ORDER BY position"
        return [(str(row[0]), run_row(row[1:])) for row in self.execute(statement)]

    def runs_using(self, effect_key: str, project: str = DEFAULT_PROJECT) -> list[str]:
        statement = (
            "SELECT run FROM effect_keys JOIN runs ON id = run WHERE key = ? AND project = ? ORDER BY run"
        )
        return [str(row[0]) for row in self.execute(statement, (effect_key, project))]

    def account_limits(self, names: Sequence[str] | None = None) -> list[AccountSet]:
        chosen = "" if names is None else f" WHERE name IN ({', '.join('?' * len(names))})"
        rows = self.execute(f"SELECT terms FROM account_limits{chosen} ORDER BY name, per", names or ())
        try:
            return [msgspec.json.decode(_as_bytes(row[0]), type=AccountSet) for row in rows]
        except (msgspec.DecodeError, ValueError) as cause:
            raise StoreDamaged(
                "An account's limits are damaged. Set them again with `counterfoil budget set`."
            ) from cause

    def balance(self, account: str) -> Balance:
        rows = self.execute("SELECT spent, reserved FROM accounts WHERE id = ?", (account,))
        return Balance(*rows[0]) if rows else Balance()

    def approvals(self, *, id_prefix: str = "", expiring_after: int = 0) -> list[tuple[str, str]]:
        statement, values = (
            "SELECT id, run FROM approvals WHERE expires_at > ?",
            list[object]([expiring_after]),
        )
        if id_prefix:
            statement += " AND id BETWEEN ? AND ?"
            values += _range_of(id_prefix)
        return [
            (str(row[0]), str(row[1])) for row in self.execute(f"{statement} ORDER BY expires_at", values)
        ]

    def add_run(self, row: RunRow) -> None:
        self.execute(
            f"INSERT INTO runs ({RUN_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
            msgspec.structs.astuple(row),
        )

    def update_run(self, row: RunRow) -> None:
        statement = "UPDATE runs SET secret = ?, count = ?, head = ?, summary = ? WHERE id = ?"
        self.execute(statement, (row.secret, row.count, row.head, row.summary, row.id))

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

    def add_entries(self, run_id: str, entries: Sequence[tuple[int, bytes, str]]) -> None:
        # Python's SQLite module binds a bytearray directly, and looks for an adapter for each `bytes`.
        position = self.next_position
        self.execute_many(
            "INSERT INTO entries (position, run, seq, raw, hash) VALUES (?, ?, ?, ?, ?)",
            [(position(), run_id, seq, bytearray(raw), entry_hash) for seq, raw, entry_hash in entries],
        )

    def add_payloads(self, run_id: str, blobs: Mapping[str, bytes]) -> None:
        self.execute_many(
            "INSERT INTO payloads (run, digest, data) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
            [(run_id, digest, bytearray(blobs[digest])) for digest in sorted(blobs)],
        )

    def unpublished(self) -> list[str]:
        return [
            str(row[0])
            for row in self.execute("SELECT id FROM runs WHERE count = 0 AND id <> ?", (HOME_STREAM,))
        ]

    def holders(self, claims: Sequence[int]) -> dict[int, str]:
        found: dict[int, str] = {}
        for start in range(0, len(claims), _PAGE_ROWS):
            page = claims[start : start + _PAGE_ROWS]
            found.update(
                self.execute(f"SELECT id, run FROM claims WHERE id IN ({', '.join('?' * len(page))})", page)
            )
        return found

    def claims_of(self, run_id: str) -> list[int]:
        statement = "SELECT id FROM claims WHERE run = ? LIMIT ?"
        return [row[0] for row in self.execute(statement, (run_id, _CLAIMS_AT_ONCE))]

    def add_claims(self, run_id: str, claims: Sequence[int]) -> int:
        # In order, against deadlock.
        rows = [(claim, run_id) for claim in sorted(claims)]
        return self.execute_many("INSERT INTO claims VALUES (?, ?) ON CONFLICT DO NOTHING", rows)

    def delete_claims(self, claims: Sequence[int]) -> None:
        self.execute_many("DELETE FROM claims WHERE id = ?", [(claim,) for claim in claims])

    def import_memo(self, key: str) -> bytes | None:
        rows = self.execute("SELECT memo FROM import_memos WHERE key = ?", (key,))
        return _as_bytes(rows[0][0]) if rows else None

    def put_import_memo(self, key: str, memo: bytes) -> None:
        statement = (
            "INSERT INTO import_memos VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET memo = excluded.memo"
        )
        self.execute(statement, (key, memo))

    def trim_stream(self, run_id: str, rows: int) -> bool:
        deleted = 0
        for table, column in (("payloads", "digest"), ("entries", "seq")):
            some = f"SELECT {column} FROM {table} WHERE run = ? LIMIT ?"
            statement = f"DELETE FROM {table} WHERE run = ? AND {column} IN ({some})"
            deleted += self.execute_many(statement, [(run_id, run_id, rows)])
        return deleted > 0

    def delete_payload(self, run_id: str, digest: str) -> None:
        self.execute("DELETE FROM payloads WHERE run = ? AND digest = ?", (run_id, digest))

    def add_original(self, run_id: str, digest: str, blob: bytes) -> None:
        self.execute("INSERT INTO originals VALUES (?, ?, ?) ON CONFLICT DO NOTHING", (run_id, digest, blob))

    def delete_originals(self, run_id: str) -> None:
        self.execute("DELETE FROM originals WHERE run = ?", (run_id,))

    def put_resume_key(self, resume_key: str, run_id: str, position: int, *, finished: bool) -> None:
        self.execute(
            "INSERT INTO resume_keys VALUES (?, ?, ?, ?) ON CONFLICT (run) DO UPDATE SET finished = excluded.finished",
            (resume_key, run_id, position, int(finished)),
        )

    def add_effect_key(self, effect_key: str, run_id: str) -> None:
        self.execute("INSERT INTO effect_keys VALUES (?, ?) ON CONFLICT DO NOTHING", (effect_key, run_id))

    def delete_stream(self, run_id: str) -> None:
        for table, column in (("payloads", "run"), ("entries", "run"), ("runs", "id")):
            self.execute(f"DELETE FROM {table} WHERE {column} = ?", (run_id,))

    def charge_account(self, account: str, change: Balance) -> None:
        self.execute(
            "INSERT INTO accounts (id, spent, reserved) VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE "
            "SET spent = accounts.spent + excluded.spent, reserved = accounts.reserved + excluded.reserved",
            (account, change.spent, change.reserved),
        )

    def put_account_limits(self, terms: AccountSet) -> None:
        self.execute("DELETE FROM account_limits WHERE name = ? AND per = ?", (terms.name, terms.per))
        if terms.limits:
            self.execute(
                "INSERT INTO account_limits VALUES (?, ?, ?)", (terms.name, terms.per, encode(terms))
            )

    def add_approval(self, approval_id: str, run_id: str, expires_at: int) -> None:
        self.execute(
            "INSERT INTO approvals VALUES (?, ?, ?) ON CONFLICT DO NOTHING", (approval_id, run_id, expires_at)
        )

    def early_spans(self, run_id: str) -> dict[int, bytes]:
        rows = self.execute("SELECT claim, data FROM early_spans WHERE run = ?", (run_id,))
        return {claim: _as_bytes(data) for claim, data in rows}

    def due_traces(self, now: int) -> list[tuple[str, str]]:
        rows = self.execute("SELECT DISTINCT project, run FROM early_spans WHERE due_at <= ?", (now,))
        return [(project, run_id) for project, run_id in rows]

    def add_early_spans(
        self, run_id: str, project: str, spans: Mapping[int, bytes], received_at: int, due_at: int | None
    ) -> None:
        rows = [(run_id, claim, project, received_at, due_at, data) for claim, data in spans.items()]
        self.execute_many("INSERT INTO early_spans VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)

    def delete_early_spans(self, run_id: str, claims: Sequence[int]) -> None:
        rows = [(run_id, claim) for claim in claims]
        self.execute_many("DELETE FROM early_spans WHERE run = ? AND claim = ?", rows)

    def expire_early_spans(self, *, received_before: int) -> None:
        self.execute("DELETE FROM early_spans WHERE received_at < ? AND due_at IS NULL", (received_before,))

    def token(self, token_id: str) -> TokenRow | None:
        rows = self.execute(f"SELECT {_TOKEN_COLUMNS} FROM tokens WHERE id = ?", (token_id,))
        return _token_row(rows[0]) if rows else None

    def tokens(self) -> list[TokenRow]:
        statement = f"SELECT {_TOKEN_COLUMNS} FROM tokens ORDER BY created_at, id"
        return [_token_row(row) for row in self.execute(statement)]

    def add_token(self, row: TokenRow) -> None:
        values = [*msgspec.to_builtins(msgspec.structs.astuple(row.info)), row.lock.digest, row.lock.key]
        marks = ", ".join("?" * len(values))
        self.execute(f"INSERT INTO tokens ({_TOKEN_COLUMNS}) VALUES ({marks}) ON CONFLICT DO NOTHING", values)

    def revoke_token(self, token_id: str, at: int) -> None:
        self.execute("UPDATE tokens SET revoked_at = ? WHERE id = ?", (at, token_id))

    def delete_tokens(self, *, expired_before: int) -> None:
        self.execute("DELETE FROM tokens WHERE expires_at < ?", (expired_before,))

    def end_lease(self, run_id: str, attempt: int) -> None:
        self.execute("DELETE FROM leases WHERE run = ? AND attempt = ?", (run_id, attempt))

    def shared_keys(self) -> dict[str, str]:
        return dict(self.execute("SELECT name, id FROM shared_keys"))

    def put_shared_key(self, name: str, key_id: str) -> None:
        self.execute(
            "INSERT INTO shared_keys VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET id = excluded.id",
            (name, key_id),
        )

    def is_announced(self, public_key: str) -> bool:
        return bool(self.execute("SELECT 1 FROM announced_keys WHERE key = ?", (public_key,)))

    def add_announced(self, public_key: str) -> None:
        self.execute("INSERT INTO announced_keys VALUES (?) ON CONFLICT DO NOTHING", (public_key,))

    def witnesses(self) -> list[WitnessRow]:
        return [
            WitnessRow(*row)
            for row in self.execute("SELECT key, url, size, refusal FROM witnesses ORDER BY key")
        ]

    def put_witness(self, row: WitnessRow) -> None:
        self.execute(
            "INSERT INTO witnesses (key, url, size, refusal) VALUES (?, ?, ?, ?) ON CONFLICT (key) DO UPDATE "
            "SET url = excluded.url, size = excluded.size, refusal = excluded.refusal",
            msgspec.structs.astuple(row),
        )

    def delete_witness(self, key: str) -> None:
        self.execute("DELETE FROM witnesses WHERE key = ?", (key,))

    def cosigned(self, size_min: int) -> Iterator[str]:
        while rows := self.execute(
            "SELECT size, note FROM cosigned WHERE size >= ? ORDER BY size LIMIT 64", (size_min,)
        ):
            yield from (str(note) for _, note in rows)
            size_min = rows[-1][0] + 1

    def put_cosigned(self, size: int, note: str) -> None:
        statement = "INSERT INTO cosigned VALUES (?, ?) ON CONFLICT (size) DO UPDATE SET note = excluded.note"
        self.execute(statement, (size, note))


def run_row(row: Sequence[Any]) -> RunRow:
    run_id, project, secret, name, started_at, count, head, summary = row
    return RunRow(run_id, project, _as_bytes(secret), name, started_at, count, head, _as_bytes(summary))


def _range_of(prefix: str) -> tuple[str, str]:
    """Unlike a test of each id's start, an index can serve it."""
    return prefix, prefix + chr(sys.maxunicode)


def _token_row(row: Sequence[Any]) -> TokenRow:
    token_id, kind, name, role, *rest, digest, key = row
    return TokenRow(TokenInfo(token_id, TokenKind(kind), name, Role(role), *rest), Lock(digest, key))


def _as_bytes(value: object) -> bytes:
    # SQLite lets an edit leave text in a BLOB column, and the verifier must still get to see it.
    return value if isinstance(value, bytes) else str(value).encode()
