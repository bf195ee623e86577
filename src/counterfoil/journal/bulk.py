"""Writes an imported run of any size. All slow work is done between commits, and each commit is short."""

import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import IO, cast

import msgspec

from counterfoil.evidence import chain
from counterfoil.evidence.salting import Salted, salter
from counterfoil.journal import blobs, reading
from counterfoil.journal.journal import Journal
from counterfoil.journal.outline import Fold
from counterfoil.journal.store import RunRow, Writer
from counterfoil.model.content import PAYLOAD_BYTES_MAX, Content, Draft
from counterfoil.model.entries import FORMAT_VERSION, Entry, Envelope, PayloadRef, encode
from counterfoil.model.errors import LimitExceeded
from counterfoil.model.sealed import SealedEntry
from counterfoil.model.state import Run
from counterfoil.model.vocabulary import Origin

_BATCH_ENTRIES = 2000
_BATCH_BYTES = 2**22
_IMPORT = Origin.IMPORT.value

# Opens a write transaction, when it is this import's turn to.
Turn = Callable[[], AbstractContextManager[Writer]]


class Contested(Exception):
    """Another worker is writing the same run, or some of the same steps. Try again once it has finished."""


class _Batch(msgspec.Struct):
    entries: list[tuple[int, bytes, str]] = []
    blobs: dict[str, bytes] = {}
    claims: list[int] = []
    size: int = 0
    summary: bytes = b""


class BulkRun:
    """A new run is written in commits that no reader sees, and the last one publishes it.

    What a stored run gains is seen as it is written, so none of it is until all of it is ready.
    """

    def __init__(self, journal: Journal, state: Fold, turn: Turn, spool_folder: Path | None = None) -> None:
        """`state` is still blank, and names the run."""
        self._journal, self._state, self._turn, self._spool_folder = journal, state, turn, spool_folder
        run_id = state.run.id
        journal.announce_key()
        with journal.store.read() as reader:
            stored = reader.run(run_id)
        if stored is not None and not stored.count:
            raise Contested
        self.is_new, self._row = stored is None, stored or journal.blank_row(run_id, None)
        self._salt = salter(self._row.secret)
        self._batch, self._spool = _Batch(), cast(IO[bytes] | None, None)
        self._refs: dict[Content, PayloadRef] = {}
        # Whether the store holds some of a new run, which `discard` must then remove if the rest never comes.
        self.has_begun = False

    @property
    def run(self) -> Run:
        return self._state.run

    def stored_entries(self) -> Iterator[Entry]:
        """To be read through once before anything is added to a stored run."""
        with self._journal.store.read() as reader:
            for sealed in reader.entries(self._row.id):
                if sealed.seq >= self._row.count:
                    raise Contested
                entry = reading.decode_sealed(self._row.id, sealed)
                if sealed.seq == self.run.count:
                    self._state.apply(entry.envelope, entry.body, entry.hash)
                yield entry

    def add(self, drafts: Sequence[Draft], claims: Sequence[int] = ()) -> None:
        if drafts and (len(self._batch.entries) >= _BATCH_ENTRIES or self._batch.size >= _BATCH_BYTES):
            self._set_aside()
        self._batch.claims += claims
        refs, fold, run, entries = self._pack(drafts), self._state.apply, self.run, self._batch.entries
        project, now = self._row.project, self._journal.ambient.now_us()
        for draft in drafts:
            body, payloads = draft.body, {}
            for role, content in draft.contents.items():
                payloads[role] = refs[content]
            envelope = Envelope(
                v=FORMAT_VERSION,
                project=project,
                run=run.id,
                seq=run.count,
                type=body.TYPE,
                time=now,
                prev=run.head,
                origin=_IMPORT,
                attempt=draft.attempt,
                step=draft.step,
                # It encodes to the same bytes as if it had been encoded first.
                body=body,  # type: ignore[arg-type]
                payloads=payloads,
            )
            raw = encode(envelope)
            entry_hash = chain.entry_hash(raw)
            entries.append((run.count, raw, entry_hash))
            fold(envelope, body, entry_hash)

    def publish(self) -> None:
        """There must be an entry to write."""
        self._batch.summary = encode(self.run.summary())
        for batch in self._spooled():
            self._commit(batch, publish=True)
        self._commit(self._batch, publish=True)
        self.has_begun = False

    def _pack(self, drafts: Sequence[Draft]) -> dict[Content, PayloadRef]:
        """Logs repeat themselves, so content that the batch already has costs nothing more."""
        batch, salt, refs = self._batch, self._salt, self._refs
        contents = list(
            {each: None for draft in drafts for each in draft.contents.values() if each not in refs}
        )
        masked = self._journal.masker.mask_each([b"" if each.signed else each.data for each in contents])
        for position, content in enumerate(contents):
            data, secrets = masked.get(position) or (content.data, 0)
            if len(data) > PAYLOAD_BYTES_MAX:
                raise LimitExceeded(
                    f"A step has more content than the limit of {PAYLOAD_BYTES_MAX >> 20} MiB."
                )
            salted = Salted(salt(content.data), data)
            refs[content] = ref = PayloadRef(salted.digest(), len(data), content.media, secrets)
            batch.blobs[ref.digest] = blobs.pack(salted)
            batch.size += len(data)
        return refs

    def _set_aside(self) -> None:
        batch, self._batch, self._refs = self._batch, _Batch(), {}
        if self.is_new:
            self._commit(batch, publish=False)
            return
        batch.summary = encode(self.run.summary())
        # It has no name, so nothing else can write to it and a kill leaves nothing behind.
        self._spool = self._spool or tempfile.TemporaryFile(dir=self._spool_folder)  # noqa: SIM115
        pickle.dump(batch, self._spool)

    def _spooled(self) -> Iterator[_Batch]:
        if self._spool is not None:
            with closing(self._spool) as spool:
                size, _ = spool.tell(), spool.seek(0)
                while spool.tell() < size:
                    yield pickle.load(spool)

    def _commit(self, batch: _Batch, *, publish: bool) -> None:
        run_id, (*entries, (seq, raw, head)) = self._row.id, batch.entries
        last = SealedEntry(seq, raw, head, chain.sign_checkpoint(self._journal.key, run_id, seq + 1, head))
        row = self._row
        if self.is_new:
            row = msgspec.structs.replace(row, name=self.run.name, started_at=self.run.started_at)
        with self._turn() as writer:
            self._lock(writer, row)
            if writer.add_claims(run_id, batch.claims) < len(batch.claims) and any(
                holder != run_id for holder in writer.holders(batch.claims).values()
            ):
                raise Contested
            writer.add_payloads(run_id, batch.blobs)
            writer.add_entries(run_id, entries)
            writer.add_entry(run_id, writer.next_position(), last)
            if publish:
                row = msgspec.structs.replace(row, count=seq + 1, head=head, summary=batch.summary)
                writer.update_run(row)
                self._journal.home.anchor(writer, Run(id=run_id, count=row.count, head=head))
        self._row, self.has_begun = row, self.is_new

    def _lock(self, writer: Writer, row: RunRow) -> None:
        """The secret tells our row from another worker's, and changes with an erasure."""
        if self.is_new and not self.has_begun:
            writer.add_run(row)
        found = writer.lock_run(row.id)
        if found is None or (found.secret, found.head) != (row.secret, row.head):
            raise Contested
