"""The writing side of the journal. Each `append` is one durable, signed commit."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager

from counterfoil.ambient import SYSTEM, Ambient
from counterfoil.evidence.keys import SigningKey
from counterfoil.evidence.salting import Salted, salt_for
from counterfoil.journal import blobs, reading
from counterfoil.journal.appending import Appender, PackedPayload
from counterfoil.journal.home_stream import HomeStream
from counterfoil.journal.open_runs import OpenRuns
from counterfoil.journal.originals import Originals
from counterfoil.journal.shelf import BlankRuns
from counterfoil.journal.store import Reader, RunRow, Store
from counterfoil.masking import Masker
from counterfoil.model.content import PAYLOAD_BYTES_MAX, Content, Contents
from counterfoil.model.entries import (
    DEFAULT_PROJECT,
    HOME_STREAM,
    Body,
    KeyAdded,
    PayloadRef,
)
from counterfoil.model.errors import Coded, LimitExceeded, StoreDamaged
from counterfoil.model.state import GENESIS, Run
from counterfoil.model.vocabulary import Origin

SECRET_BYTES = 32
# An agent sends the same long system prompt and tools with every call.
_REPEATED_ROLES = ("setup",)


class Journal:
    """Keeps the state of the runs that it writes, and catches up on what other processes append."""

    def __init__(
        self,
        store: Store,
        key: SigningKey,
        masker: Masker,
        originals: Originals,
        ambient: Ambient = SYSTEM,
        *,
        project: str | None = None,
    ) -> None:
        self._project = project or DEFAULT_PROJECT
        self.store, self.key, self.masker, self.ambient = store, key, masker, ambient
        self._originals = originals
        self._open_runs, self.blank_runs = OpenRuns(), BlankRuns()
        self._key_announced = False
        self.home = HomeStream(key, ambient)
        self._pack_repeated = functools.lru_cache(maxsize=8)(self._pack)

    def draft_run(self, name: str | None, run_id: str | None = None) -> RunRow:
        """The row of a new run, which exists only once it is passed to `append`."""
        return self.blank_row(run_id or self.ambient.new_id(), name)

    def pack_first(self, draft: RunRow, contents: Contents) -> dict[str, PackedPayload]:
        """As `pack`, for the commit that makes the run."""
        return {role: self._pack(draft.secret, content) for role, content in contents.items()}

    def pack(self, run_id: str, contents: Contents) -> dict[str, PackedPayload]:
        """Mask, salt and compress. This is the slow part of a commit, so it is done before one."""
        secret = self.secret(run_id) if contents else b""
        return {
            role: (self._pack_repeated if role in _REPEATED_ROLES else self._pack)(secret, content)
            for role, content in contents.items()
        }

    def whole(self, reader: Reader, run: Run, ref: PayloadRef) -> bytes:
        """A payload's content as it was before masking, or an error: never a mask."""
        if ref.digest in run.erased:
            raise Coded(
                f"A recorded value of run {run.id[:8]} was erased, so it cannot be given back.",
                "content_erased",
            )
        if ref.masked:
            return self._originals.decrypt(reader.original(run.id, ref.digest), run.id, ref.digest)
        return reading.read_payload(reader, run.id, ref.digest).content

    def copy(self, reader: Reader, source: Run, ref: PayloadRef, run_id: str) -> tuple[bytes, PackedPayload]:
        """A payload's whole content, and its copy for `run_id`. What was masked stays so, known here or not."""
        content = Content(self.whole(reader, source, ref), needed=True)
        shown = reading.read_payload(reader, source.id, ref.digest).content if ref.masked else None
        return content.data, self._pack(self.secret(run_id), content, (shown, ref.masked) if shown else None)

    def current(self, run_id: str) -> Run:
        """The run as of now, without a write. Only an open attempt's state is kept up to date afterwards."""
        kept, whole = self._open_runs.of(run_id), None
        with kept.lock:
            try:
                run, kept.run = kept.run or self.blank_runs.make(run_id), None
                with self.store.read() as reader:
                    _bring_up_to_date(reader, run, reader.run(run_id))
                whole = run
            finally:
                self._open_runs.put_back(run_id, kept, whole)
        return run

    @contextmanager
    def append(self, run_id: str, draft: RunRow | None = None) -> Iterator[Appender]:
        self.announce_key()
        # The reducer changes the run in place, so it is kept only if the commit holds.
        kept, committed = self._open_runs.of(run_id), None
        with kept.lock:
            try:
                run, kept.run = kept.run or self.blank_runs.make(run_id), None
                with self.store.write() as writer:
                    if draft is not None:
                        writer.add_run(draft)
                    row = _bring_up_to_date(writer, run, writer.lock_run(run_id))
                    kept.secret = row.secret
                    now = draft.started_at if draft else self.ambient.now_us()
                    yield (appender := Appender(writer, row, run, now))
                    appender.seal(self.key)
                    if appender.needs_anchor:
                        self.home.anchor(writer, run)
                committed = run
            finally:
                self._open_runs.put_back(run_id, kept, committed)

    def append_home(self, body: Body, origin: str) -> None:
        self.announce_key()
        with self.store.write() as writer:
            self.home.add(writer, body, origin)

    def _pack(self, secret: bytes, content: Content, shown: tuple[bytes, int] | None = None) -> PackedPayload:
        masked, secrets_found = shown or (
            (content.data, 0) if content.signed else self.masker.mask(content.data)
        )
        if len(masked) > PAYLOAD_BYTES_MAX:
            raise LimitExceeded(f"A step has more content than the limit of {PAYLOAD_BYTES_MAX >> 20} MiB.")
        salted = Salted(salt_for(secret, content.data), masked)
        ref = PayloadRef(salted.digest(), len(masked), content.media, secrets_found)
        original = (
            self._originals.encrypt(content.data, ref.digest) if content.needed and secrets_found else None
        )
        return PackedPayload(ref, blobs.pack(salted), original)

    def announce_key(self) -> None:
        if self._key_announced:
            return
        with self.store.read() as reader:
            is_announced = reader.is_announced(key := self.key.public.text)
        if not is_announced:
            with self.store.write() as writer:
                writer.add_run(self.blank_row(HOME_STREAM, None))
                writer.lock_run(HOME_STREAM)
                if not writer.is_announced(key):
                    self.home.add(writer, KeyAdded(key), Origin.SUPERVISOR)
        self._key_announced = True

    def blank_row(self, run_id: str, name: str | None) -> RunRow:
        secret = self.ambient.random(SECRET_BYTES)
        project = DEFAULT_PROJECT if run_id == HOME_STREAM else self._project
        return RunRow(run_id, project, secret, name, self.ambient.now_us(), 0, GENESIS, b"")

    def secret(self, run_id: str) -> bytes:
        if (secret := self._open_runs.of(run_id).secret) is None:
            with self.store.read() as reader:
                return reading.require_row(reader, run_id).secret
        return secret


def _bring_up_to_date(reader: Reader, run: Run, row: RunRow | None) -> RunRow:
    row = reading.found(run.id, row)
    if row.count != run.count:
        reading.catch_up(reader, run, row.count)
    if row.head != run.head:
        # As after a restore, when another writer has since brought the run to the same length.
        raise StoreDamaged(f"Run {run.id} has changed since it was read. Run `counterfoil verify`.")
    return row
