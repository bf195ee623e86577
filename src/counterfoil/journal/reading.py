"""Turns what a store holds into checked entries, payloads and state."""

import contextlib
from collections.abc import Iterator

from counterfoil.evidence.chain import entry_hash
from counterfoil.evidence.keys import PublicKey
from counterfoil.evidence.salting import Salted
from counterfoil.journal import blobs
from counterfoil.journal.store import Reader, RunRow
from counterfoil.model import reducer
from counterfoil.model.entries import (
    HOME_STREAM,
    Body,
    Entry,
    KeyAdded,
    PayloadRef,
    RunAnchored,
    decode_entry,
)
from counterfoil.model.errors import IllegalEntry, RunNotFound, StoreDamaged
from counterfoil.model.sealed import SealedEntry
from counterfoil.model.state import Run

QUOTED_BYTES = 400
_LOOK = "Run `counterfoil verify` to see what changed."


def decode_sealed(run_id: str, sealed: SealedEntry) -> Entry:
    try:
        if entry_hash(sealed.raw) != sealed.hash:
            raise IllegalEntry("its bytes do not have the recorded hash")
        return decode_entry(sealed.raw, sealed.hash)
    except IllegalEntry as cause:
        raise _damaged(run_id, sealed.seq, cause) from cause


def require_row(reader: Reader, run_id: str) -> RunRow:
    return found(run_id, reader.run(run_id))


def found(run_id: str, row: RunRow | None) -> RunRow:
    if row is None:
        raise RunNotFound(f"There is no run {run_id}. `counterfoil runs` lists them.")
    return row


def catch_up(reader: Reader, run: Run, count: int) -> None:
    """Fold in the entries that `run` has not seen. The store says that there are `count` in all."""
    follow(reader, run)
    if run.count != count:
        raise StoreDamaged(f"Run {run.id} should have {count} entries, and has {run.count}. {_LOOK}")


def unlocked_run(reader: Reader, run_id: str) -> tuple[Run, RunRow]:
    """Another run than the one that a writer has locked. It may grow while it is read."""
    run, row = Run(id=run_id), require_row(reader, run_id)
    follow(reader, run)
    if run.count < row.count:
        catch_up(reader, run, row.count)
    return run, row


def follow(reader: Reader, run: Run) -> None:
    """Fold in whatever entries there now are."""
    for sealed in reader.entries(run.id, run.count):
        try:
            reducer.apply(run, decode_sealed(run.id, sealed))
        except IllegalEntry as cause:
            raise _damaged(run.id, sealed.seq, cause) from cause


def read_payload(reader: Reader, run_id: str, digest: str) -> Salted:
    blob = reader.payload(run_id, digest)
    salted = None if blob is None else blobs.unpack(blob, digest)
    if salted is None:
        raise StoreDamaged(f"A payload of run {run_id} is missing or was changed. {_LOOK}")
    return salted


def quote(reader: Reader, run: Run, ref: PayloadRef | None) -> str:
    """The start of a payload, as masked, for a message."""
    if ref is None or ref.digest in run.erased:
        return "nothing on record"
    return excerpt(read_payload(reader, run.id, ref.digest).content)


def excerpt(content: bytes) -> str:
    """The bytes as one line that can be printed, cut short."""
    text = content[:QUOTED_BYTES].decode(errors="replace") + "…" * (len(content) > QUOTED_BYTES)
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def login_evidence(reader: Reader, run: Run) -> bytes:
    """The login that came with the run's grant, or nothing if there was none or it was erased."""
    ref = run.authority.login if run.authority else None
    return read_payload(reader, run.id, ref.digest).content if ref and ref.digest not in run.erased else b""


def home_entries_naming(reader: Reader, word: str) -> Iterator[tuple[SealedEntry, Body | None]]:
    """The home stream's entries that hold `word`, with their bodies. A damaged entry says nothing."""
    for sealed in reader.entries(HOME_STREAM):
        if word.encode() in sealed.raw:
            with contextlib.suppress(StoreDamaged):
                yield sealed, decode_sealed(HOME_STREAM, sealed).body


def anchors_of(reader: Reader, run_id: str) -> list[SealedEntry]:
    return [sealed for sealed, body in home_entries_naming(reader, run_id) if isinstance(body, RunAnchored)]


def home_keys(reader: Reader) -> Iterator[PublicKey]:
    """Every key that the home stream has announced."""
    for _, body in home_entries_naming(reader, KeyAdded.TYPE):
        if isinstance(body, KeyAdded):
            with contextlib.suppress(ValueError):
                yield PublicKey.parse(body.public_key)


def _damaged(run_id: str, seq: int, cause: IllegalEntry) -> StoreDamaged:
    return StoreDamaged(f"Entry {seq} of run {run_id} is damaged: {cause}. {_LOOK}")
