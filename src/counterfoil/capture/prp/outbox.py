"""The events that a controller has yet to acknowledge. The journal holds them all; this only follows it."""

import asyncio
import contextlib
import itertools
from collections import deque

from counterfoil.formats.prp.events import Projection
from counterfoil.journal import reading
from counterfoil.journal.store import Reader, Store
from counterfoil.jsonio import JsonObject

_BATCH = 256
# Another process, such as `counterfoil approve`, sends no signal when it appends.
_LOOK_AGAIN_S = 0.2


class Outbox:
    def __init__(self, store: Store, run_id: str) -> None:
        self._store, self._reader = store, list[Reader]()
        self.projection = Projection(run_id, self._read)
        self._events: deque[JsonObject] = deque()
        self._acknowledged = 0
        self._grown, self._stale = asyncio.Event(), asyncio.Event()
        self._is_closed = False
        self.inherit()

    @property
    def backlog(self) -> int:
        return self.projection.count - max(self._acknowledged, self._inherited)

    def inherit(self) -> None:
        """Catch up with what was written before this runner began, which is no sign of a slow controller."""
        self.catch_up()
        self._inherited = self.projection.count

    def catch_up(self) -> None:
        run = self.projection.run
        with self._store.read() as reader:
            self._reader[:] = [reader]
            for sealed in list(reader.entries(run.id, run.count)):
                self._events += self.projection.feed(reading.decode_sealed(run.id, sealed))
        self._forget()
        self._grown.set()

    def look_soon(self) -> None:
        self._stale.set()

    async def until_stale(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LOOK_AGAIN_S):
                await self._stale.wait()
        self._stale.clear()

    def close(self) -> None:
        self._is_closed = True
        self._grown.set()

    async def events_after(self, seq: int) -> list[JsonObject]:
        seq = max(seq, self._acknowledged)
        while seq >= self.projection.count and not self._is_closed:
            self._grown.clear()
            await self._grown.wait()
        start = max(seq - (self.projection.count - len(self._events)), 0)
        return list(itertools.islice(self._events, start, start + _BATCH))

    def acknowledge(self, seq: int) -> None:
        self._acknowledged = max(self._acknowledged, seq)
        self._forget()
        self.look_soon()

    def _forget(self) -> None:
        while self._events and self._events[0]["sourceSeq"] <= self._acknowledged:
            self._events.popleft()

    def _read(self, digest: str) -> bytes:
        return reading.read_payload(self._reader[0], self.projection.run.id, digest).content
