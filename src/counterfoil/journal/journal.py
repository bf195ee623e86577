"""The writing side of the journal. Each `append` is one durable, signed commit."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from counterfoil.ambient import SYSTEM, Ambient
from counterfoil.evidence.keys import SigningKey
from counterfoil.evidence.salting import Salted, salt_for
from counterfoil.journal import blobs, reading
from counterfoil.journal.appending import Appender, PackedPayload
from counterfoil.journal.store import RunRow, Store, Writer
from counterfoil.masking import Masker
from counterfoil.model.content import PAYLOAD_BYTES_MAX, Content, Contents
from counterfoil.model.entries import DEFAULT_PROJECT, HOME_STREAM, KeyAdded, PayloadRef, RunAnchored
from counterfoil.model.errors import LimitExceeded, RunNotFound
from counterfoil.model.state import GENESIS, Run
from counterfoil.model.vocabulary import Origin

_SECRET_BYTES = 32
# An agent sends the same long system prompt and tools with every call.
_REPEATED_ROLES = ("setup",)


class Journal:
    """Keeps the state of the runs that it writes, and catches up on what other processes append."""

    def __init__(self, store: Store, key: SigningKey, masker: Masker, ambient: Ambient = SYSTEM) -> None:
        self.store, self.key, self.masker, self.ambient = store, key, masker, ambient
        self._lock = threading.Lock()
        self._runs: dict[str, Run] = {}
        self._secrets: dict[str, bytes] = {}
        self._key_announced = False
        self._pack_repeated = functools.lru_cache(maxsize=8)(self._pack)

    def draft_run(self, name: str | None) -> RunRow:
        """The row of a new run, which exists only once it is passed to `append`."""
        row = self._blank_row(self.ambient.new_id(), name)
        self._secrets[row.id] = row.secret
        return row

    def pack(self, run_id: str, contents: Contents) -> dict[str, PackedPayload]:
        """Mask, salt and compress. This is the slow part of a commit, so it is done before one."""
        secret = self._secret(run_id) if contents else b""
        return {
            role: (self._pack_repeated if role in _REPEATED_ROLES else self._pack)(secret, content)
            for role, content in contents.items()
        }

    @contextmanager
    def append(self, run_id: str, draft: RunRow | None = None) -> Iterator[Appender]:
        with self._lock:
            if not self._key_announced:
                self._announce_key()
            # Taken out until the commit holds, since the reducer has by then changed it in place.
            run = self._runs.pop(run_id, None) or Run(id=run_id)
            with self.store.write() as writer:
                if draft is not None:
                    writer.add_run(draft)
                row = writer.lock_run(run_id)
                if row is None:
                    raise RunNotFound(f"There is no run {run_id}. `counterfoil runs` lists them.")
                if row.count != run.count:
                    reading.catch_up(writer, run, row.count)
                appender = Appender(writer, row, run, draft.started_at if draft else self.ambient.now_us())
                yield appender
                appender.seal(self.key)
                if appender.needs_anchor:
                    home = self._lock_home(writer)
                    home.add(RunAnchored(run_id, run.count - 1, run.head), Origin.SUPERVISOR)
                    home.seal(self.key)
            if run.open_attempt is not None:
                self._runs[run_id] = run
            else:
                self._secrets.pop(run_id, None)

    def _pack(self, secret: bytes, content: Content) -> PackedPayload:
        masked, secrets_found = self.masker.mask(content.data)
        if len(masked) > PAYLOAD_BYTES_MAX:
            raise LimitExceeded(f"A step has more content than the limit of {PAYLOAD_BYTES_MAX >> 20} MiB.")
        salted = Salted(salt_for(secret, content.data), masked)
        return PackedPayload(
            PayloadRef(salted.digest(), len(masked), content.media, secrets_found), blobs.pack(salted)
        )

    def _announce_key(self) -> None:
        with self.store.write() as writer:
            writer.add_run(self._blank_row(HOME_STREAM, None))
            home = self._lock_home(writer)
            if all(key.id != self.key.id for key in reading.home_keys(writer)):
                home.add(KeyAdded(self.key.public.text), Origin.SUPERVISOR)
                home.seal(self.key)
        self._key_announced = True

    def _lock_home(self, writer: Writer) -> Appender:
        row = writer.lock_run(HOME_STREAM)
        if row is None:
            raise RunNotFound("The home stream is gone from the journal. Run `counterfoil verify`.")
        # The home stream has no state but its head, so its length costs a new run nothing.
        return Appender(
            writer, row, Run(id=HOME_STREAM, count=row.count, head=row.head), self.ambient.now_us()
        )

    def _blank_row(self, run_id: str, name: str | None) -> RunRow:
        secret = self.ambient.random(_SECRET_BYTES)
        return RunRow(run_id, DEFAULT_PROJECT, secret, name, self.ambient.now_us(), 0, GENESIS, b"")

    def _secret(self, run_id: str) -> bytes:
        if (secret := self._secrets.get(run_id)) is None:
            with self.store.read() as reader:
                row = reader.run(run_id)
            if row is None:
                raise RunNotFound(f"There is no run {run_id}. `counterfoil runs` lists them.")
            secret = self._secrets[run_id] = row.secret
        return secret
