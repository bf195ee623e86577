"""A run's state for a process that follows it for days: old steps and request ids wait in a temporary file.

The file is a cache with no name, and is never synced. If it cannot be written, they stay in memory.
It does not survive a fork, so it is not for a user's own process.
"""

import contextlib
import copy
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, MutableMapping, MutableSequence, Sequence
from typing import Any, Generic, TypeVar, overload

import msgspec

from counterfoil.model.errors import StoreError
from counterfoil.model.state import Run
from counterfoil.model.step import Step

# So many go to the file at once, and so many of the newest steps never do.
BATCH = 128
_SETUP = """
PRAGMA journal_mode = MEMORY;
PRAGMA cache_size = -256;
CREATE TABLE steps (key INTEGER PRIMARY KEY, value);
CREATE TABLE step_by_request (key PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE answered (key PRIMARY KEY, value) WITHOUT ROWID;
"""
_STEP = msgspec.msgpack.Decoder(Step)
_Value = TypeVar("_Value", bound=int | None)


class BlankRuns:
    """Makes the state that a run's entries are folded into, here or behind a server."""

    def __init__(self) -> None:
        self.are_shelved = False

    def make(self, run_id: str) -> Run:
        if not self.are_shelved:
            return Run(id=run_id)
        shelf = _Shelf()
        return Run(
            id=run_id,
            steps=_Steps(shelf),
            step_by_request=_Requests(shelf, "step_by_request"),
            answered=_Requests(shelf, "answered"),
        )


class _Shelf:
    """Callers hold `lock`, since one thread may read a run while another appends to it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def put(self, table: str, rows: Iterable[tuple[object, object]]) -> bool:
        """Whether it took them, which is all or none."""
        with contextlib.suppress(sqlite3.Error):
            self._connection = self._connection or self._open()
            with self._connection:
                self._connection.executemany(f"REPLACE INTO {table} VALUES (?, ?)", rows)
            return True
        return False

    def ask(self, query: str, *values: object) -> list[Any]:
        try:
            return self._connection.execute(query, values).fetchall() if self._connection else []
        except sqlite3.Error as cause:
            raise StoreError(
                f"Cannot read back the run's earlier steps: {cause}. Check the space in the temporary folder."
            ) from cause

    def _open(self) -> sqlite3.Connection:
        connection = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, connection.close).atexit = False
        connection.executescript(_SETUP)
        return connection


class _Steps(MutableSequence[Step]):
    """A step that is asked for by its index may be changed in place. A loop or a slice only reads."""

    def __init__(self, shelf: _Shelf) -> None:
        self._shelf, self._count = shelf, 0
        self._held: dict[int, Step] = {}
        # The held steps that may have changed since they were last looked at.
        self._touched: set[int] = set()

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, index: int) -> Step: ...
    @overload
    def __getitem__(self, index: slice) -> MutableSequence[Step]: ...
    def __getitem__(self, index: int | slice) -> Step | Sequence[Step]:
        if isinstance(index, slice):
            return list(self._read(range(self._count)[index]))
        index = range(self._count)[index]
        with self._shelf.lock:
            step = self._held[index] = self._find(index)
            self._touched.add(index)
            return step

    def __iter__(self) -> Iterator[Step]:
        return self._read(range(self._count))

    def __reversed__(self) -> Iterator[Step]:
        return self._read(reversed(range(self._count)))

    def append(self, step: Step) -> None:
        with self._shelf.lock:
            self._held[self._count] = step
            self._touched.add(self._count)
            self._count += 1
            if self._count % BATCH == 0:
                self._shelve({index for index in self._touched if index < self._count - BATCH})

    def __deepcopy__(self, memo: dict[int, object]) -> list[Step]:
        return copy.deepcopy(list(self), memo)

    def _only_appends(self, *arguments: object) -> None:
        raise TypeError("A run's steps are only appended to.")

    __setitem__ = __delitem__ = insert = _only_appends

    def _read(self, indexes: Iterable[int]) -> Iterator[Step]:
        for index in indexes:
            with self._shelf.lock:
                step = self._find(index)
            yield step

    def _find(self, index: int) -> Step:
        if (step := self._held.get(index)) is not None:
            return step
        return _STEP.decode(self._shelf.ask("SELECT value FROM steps WHERE key = ?", index)[0][0])

    def _shelve(self, indexes: set[int]) -> None:
        self._touched -= indexes
        # The others are also in the run's open steps or its effects, and must stay one object.
        steps = (self._held[index] for index in sorted(indexes))
        over = [step for step in steps if step.settled is not None and not step.is_effect]
        if over and self._shelf.put("steps", ((step.index, msgspec.msgpack.encode(step)) for step in over)):
            for step in over:
                del self._held[step.index]


class _Requests(MutableMapping[str, _Value], Generic[_Value]):
    def __init__(self, shelf: _Shelf, table: str) -> None:
        self._shelf, self._table = shelf, table
        self._held: dict[str, _Value] = {}

    def __getitem__(self, request: str) -> _Value:
        with self._shelf.lock:
            if request in self._held:
                return self._held[request]
            value: _Value
            for (value,) in self._shelf.ask(f"SELECT value FROM {self._table} WHERE key = ?", request):
                return value
        raise KeyError(request)

    def __setitem__(self, request: str, step: _Value) -> None:
        with self._shelf.lock:
            self._held[request] = step
            if len(self._held) % BATCH == 0 and self._shelf.put(self._table, self._held.items()):
                self._held.clear()

    def __delitem__(self, request: str) -> None:
        raise TypeError("A run never forgets a request.")

    def __iter__(self) -> Iterator[str]:
        with self._shelf.lock:
            return iter(dict(self._shelf.ask(f"SELECT key, value FROM {self._table}")) | self._held)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __deepcopy__(self, memo: dict[int, object]) -> dict[str, _Value]:
        return dict(self)
