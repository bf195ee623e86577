"""The store on SQLite: WAL, with every commit synced."""

import functools
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from counterfoil.home import write_failure
from counterfoil.journal import sqlite_files, sqlite_schema
from counterfoil.journal.sql import RUN_COLUMNS, SqlTransaction, run_row
from counterfoil.journal.sqlite_files import primary_code
from counterfoil.journal.sqlite_schema import MIGRATIONS, Migration
from counterfoil.journal.store import RunRow
from counterfoil.model.errors import (
    BadInput,
    NewerFormat,
    StoreDamaged,
    StoreError,
    StoreFull,
    StoreLocked,
    StoreReadOnly,
)
from counterfoil.model.state import Balance

LOCK_WAIT_S = 15.0
WAL_BYTES_KEPT = 4 * 2**20
_LOOK_AGAIN_S = 0.01
_PRAGMAS = (
    # It is FULL with a WAL, and still durable in a copy that has none.
    "synchronous = EXTRA",
    # On macOS only this reaches the disk itself; elsewhere it does nothing.
    "fullfsync = ON",
    f"journal_size_limit = {WAL_BYTES_KEPT}",
    "wal_autocheckpoint = 0",
)
_LAST_POSITION = "SELECT coalesce(max(position), 0) FROM entries"
# Whoever locks a run is about to add an entry, so its position comes along.
_LOCK_RUN = f"SELECT ({_LAST_POSITION}), {RUN_COLUMNS} FROM runs WHERE id = ?"
_TOO_LARGE = (OverflowError, sqlite3.DataError)
_RESTORE = "Restore it from a backup, or move it away to start a new journal."


class _Transaction(SqlTransaction):
    NOW_US = "CAST((julianday('now') - 2440587.5) * 86400000000 AS INTEGER)"
    UP_SINCE_US = "0"

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._position: int | None = None

    def execute(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        try:
            return self._connection.execute(statement, values).fetchall()
        except _TOO_LARGE as cause:
            raise _does_not_fit(cause) from cause

    def execute_many(self, statement: str, rows: Iterable[Sequence[object]]) -> int:
        try:
            return max(self._connection.executemany(statement, rows).rowcount, 0)
        except _TOO_LARGE as cause:
            raise _does_not_fit(cause) from cause

    def lock_run(self, run_id: str) -> RunRow | None:
        # A write transaction already holds the whole database.
        if not (rows := self.execute(_LOCK_RUN, (run_id,))):
            return None
        if self._position is None:
            self._position = rows[0][0]
        return run_row(rows[0][1:])

    def lock_key(self, key: str) -> None:
        """A write transaction already holds the whole database."""

    def lock_account(self, account: str) -> Balance:
        return self.balance(account)

    def rows_of(self, table: str, columns: Sequence[str], at_once: int) -> Iterator[list[Any]]:
        cursor = self._connection.execute(f"SELECT {', '.join(columns)} FROM {table}")
        while rows := cursor.fetchmany(at_once):
            yield rows

    def pass_copied_positions(self) -> None:
        self._position = None

    def next_position(self) -> int:
        if self._position is None:
            self._position = int(self.execute(_LAST_POSITION)[0][0])
        self._position += 1
        return self._position


def _does_not_fit(cause: Exception) -> BadInput:
    return BadInput(f"A value does not fit the database: {cause}. Use a smaller one.")


class SqliteStore:
    def __init__(
        self, path: Path, *, migrations: Sequence[Migration] = MIGRATIONS, lock_wait_s: float = LOCK_WAIT_S
    ) -> None:
        sqlite_files.require_recent()
        self.path, self._wal = path, sqlite_files.wal_of(path)
        self._migrations, self._lock_wait_s = migrations, lock_wait_s
        self._lock = threading.Lock()
        # The transaction under way, with its thread.
        self._current: tuple[int, _Transaction] | None = None
        try:
            sqlite_files.create_privately(path)
        except OSError as cause:
            raise write_failure(path, cause) from cause
        self._open_connection: sqlite3.Connection | None = None
        try:
            with self._clear_errors():
                self._prepare()
        except BaseException:
            self.close()
            raise

    def read(self) -> AbstractContextManager[SqlTransaction]:
        return self._transaction("BEGIN")

    def write(self) -> AbstractContextManager[SqlTransaction]:
        self._checkpoint_if_due()
        return self._transaction("BEGIN IMMEDIATE")

    def joined(self, *, write: bool) -> AbstractContextManager[SqlTransaction]:
        if (current := self._current) is not None and current[0] == threading.get_ident():
            return nullcontext(current[1])
        return self.write() if write else self.read()

    def close(self) -> None:
        with self.disconnected():
            pass

    @contextmanager
    def disconnected(self) -> Iterator[None]:
        """For a fork: a connection that is carried across one can corrupt the database, even if never used."""
        with self._lock:
            if self._open_connection is not None:
                self._open_connection.close()
                self._open_connection = None
            yield

    def scrub(self) -> None:
        # Zeroing freed pages is not enough: moving a row between pages can leave a copy in the gaps.
        with self._lock, self._clear_errors():
            self._connection.execute("VACUUM")
            # It does not wait for another checkpoint, as it does for a reader.
            deadline, truncate = time.monotonic() + self._lock_wait_s, "PRAGMA wal_checkpoint(TRUNCATE)"
            while (
                blocked := self._connection.execute(truncate).fetchone()[0]
            ) and time.monotonic() < deadline:
                time.sleep(_LOOK_AGAIN_S)
        if blocked:
            raise StoreLocked(
                f"Another program is still reading {self.path}, so erased bytes may remain in its files. "
                "Close that program, and run the same command again."
            )

    def check_structure(self) -> None:
        with self._transaction("BEGIN") as transaction:
            verdict = transaction.execute("PRAGMA integrity_check(1)")[0][0]
        if verdict != "ok":
            raise StoreDamaged(f"{self.path} is damaged ({' '.join(verdict.split())}). {_RESTORE}")

    def _checkpoint_if_due(self) -> None:
        """Other writers are kept out meanwhile, which SQLite's own checkpoints do not do.

        Before 3.51.3, one that begins just as another process restarts the WAL can lose commits.
        """
        if sqlite_files.size_of(self._wal) > WAL_BYTES_KEPT:
            with self._transaction("BEGIN IMMEDIATE"), closing(self._connect()) as other:
                other.execute("PRAGMA wal_checkpoint(PASSIVE)")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[_Transaction]:
        with self._lock:
            try:
                connection = self._connection
                try:
                    connection.execute(begin)
                    # Checked each time, since a newer program may migrate the file while this one runs.
                    self._require_known_schema(connection)
                    self._current = threading.get_ident(), _Transaction(connection)
                    yield self._current[1]
                    connection.execute("COMMIT")
                finally:
                    self._current = None
                    if connection.in_transaction:
                        connection.execute("ROLLBACK")
            except sqlite3.Error as cause:
                raise self._explain(cause) from cause

    @property
    def _connection(self) -> sqlite3.Connection:
        if self._open_connection is None:
            self._open_connection = self._connect()
        return self._open_connection

    def _connect(self) -> sqlite3.Connection:
        address = sqlite_files.address_of(self.path)
        connection = sqlite3.connect(
            address, uri=True, timeout=self._lock_wait_s, isolation_level=None, check_same_thread=False
        )
        connection.text_factory = functools.partial(bytes.decode, errors="replace")
        try:
            for pragma in _PRAGMAS:
                connection.execute(f"PRAGMA {pragma}")
        except BaseException:
            connection.close()
            raise
        return connection

    def _prepare(self) -> None:
        with self._transaction("BEGIN") as transaction:
            version = sqlite_schema.schema_version(self._connection)
            has_wal = transaction.execute("PRAGMA journal_mode") == [("wal",)]
            owner = transaction.execute("PRAGMA application_id")[0][0]
            if owner != sqlite_schema.APPLICATION_ID and transaction.execute(
                "SELECT 1 FROM sqlite_master LIMIT 1"
            ):
                raise StoreDamaged(
                    f"{self.path} is not a Counterfoil journal. Move it away, or set COUNTERFOIL_HOME."
                )
        # A copy that VACUUM INTO made has none, and there a reader would hold up every run.
        if not has_wal and os.access(self.path, os.W_OK) and os.access(self._wal.parent, os.W_OK):
            self._switch_to_wal()
        if version < len(self._migrations):
            with self._transaction("BEGIN IMMEDIATE"):
                sqlite_schema.migrate(self._connection, self._migrations)

    def _switch_to_wal(self) -> None:
        # This one statement fails at once when it is busy, so two first uses must take turns by hand.
        deadline = time.monotonic() + self._lock_wait_s
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if primary_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(_LOOK_AGAIN_S)

    def _require_known_schema(self, connection: sqlite3.Connection) -> None:
        version = sqlite_schema.schema_version(connection)
        if version > len(self._migrations):
            raise NewerFormat(
                f"{self.path} was written by a newer Counterfoil (schema {version}; this one reads up to "
                f"{len(self._migrations)}). Upgrade Counterfoil, or set COUNTERFOIL_HOME to another folder."
            )

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as cause:
            raise self._explain(cause) from cause

    def _explain(self, cause: sqlite3.Error) -> StoreError:
        match primary_code(cause):
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                return StoreFull(
                    f"Cannot write to {self.path}: {cause}. The disk is full or failing. "
                    "Free some space, or set COUNTERFOIL_HOME to a folder on another disk."
                )
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED | sqlite3.SQLITE_PROTOCOL:
                return StoreLocked(
                    f"{self.path} stayed locked by another program for {self._lock_wait_s:g} seconds. "
                    "Close whatever holds it, such as a sqlite3 shell, and try again."
                )
            case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
                return StoreReadOnly(
                    f"Cannot write to {self.path}: it or its folder is read-only. "
                    "Make them writable, or set COUNTERFOIL_HOME to a folder that is."
                )
        return StoreDamaged(f"{self.path} is damaged ({cause}). {_RESTORE}")


@contextmanager
def left_as_it_is(path: Path) -> Iterator[SqliteStore]:
    """For a backup. An older schema is migrated in a temporary copy, so that its own version can still use it."""
    with ExitStack() as cleanup:
        try:
            with closing(sqlite3.connect(sqlite_files.address_of(path), uri=True)) as original:
                if not (version := sqlite_schema.schema_version(original)):
                    raise StoreDamaged(f"{path} holds no journal. Use another copy.")
                if version < len(MIGRATIONS):
                    import tempfile

                    folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="counterfoil-"))
                    with closing(sqlite3.connect(Path(folder, path.name))) as copy:
                        original.backup(copy)
                    path = Path(folder, path.name)
        except (sqlite3.Error, OSError) as cause:
            raise StoreError(
                f"Cannot read {path}: {cause}. If it is damaged, use another copy; if space is short, set TMPDIR."
            ) from cause
        yield cleanup.enter_context(closing(SqliteStore(path, migrations=MIGRATIONS)))
