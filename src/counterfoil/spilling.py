"""A map for what an import must remember of every step, of which a log can have tens of millions."""

import pickle
import sqlite3
import weakref
from collections.abc import Hashable
from typing import Generic, TypeVar

from counterfoil.model.errors import StoreFull

# An ordinary session never has so many, and then no file is made.
HELD_MAX = 100_000
_SETUP = "PRAGMA journal_mode = OFF; CREATE TABLE spilt (hash INTEGER PRIMARY KEY, value BLOB)"
_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")


class SpillingMap(Generic[_Key, _Value]):
    """Its older half moves to a temporary file with no name whenever it is full, so its memory stays flat.

    There a key is known by its 64-bit hash. The file does not survive a fork.
    """

    def __init__(self) -> None:
        self._held: dict[_Key, _Value] = {}
        self._file: sqlite3.Connection | None = None
        # Where the keys count up, this spares each new one a look in the file.
        self._highest_spilt = -(2**63)

    def get(self, key: _Key) -> _Value | None:
        if self._file is None or key in self._held or hash(key) > self._highest_spilt:
            return self._held.get(key)
        try:
            row = self._file.execute("SELECT value FROM spilt WHERE hash = ?", (hash(key),)).fetchone()
        except sqlite3.Error as cause:
            raise _no_room(cause) from cause
        value: _Value | None = None if row is None else pickle.loads(row[0])
        return value

    def put(self, key: _Key, value: _Value) -> None:
        self._held[key] = value
        if len(self._held) > HELD_MAX:
            self._spill()

    def _spill(self) -> None:
        older = sorted(list(self._held)[: HELD_MAX // 2 + 1], key=hash)
        rows = ((hash(key), pickle.dumps(self._held.pop(key))) for key in older)
        try:
            with self._file or self._open() as file:
                file.executemany("REPLACE INTO spilt VALUES (?, ?)", rows)
        except sqlite3.Error as cause:
            raise _no_room(cause) from cause
        self._highest_spilt = max(self._highest_spilt, hash(older[-1]))

    def _open(self) -> sqlite3.Connection:
        self._file = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._file.close).atexit = False
        self._file.executescript(_SETUP)
        return self._file


def _no_room(cause: sqlite3.Error) -> StoreFull:
    return StoreFull(
        f"Cannot use a temporary file for a very long session: {cause}. Set TMPDIR to a folder with more room."
    )
