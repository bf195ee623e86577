"""Writes runs as bundles: stored bytes are copied, and only the head is signed anew."""

from collections.abc import Callable, Iterable

import msgspec

from counterfoil.evidence.bundle.format import (
    FORMAT,
    EntryLine,
    HeaderLine,
    HeadLine,
    Line,
    LinesDigest,
    PayloadLine,
)
from counterfoil.evidence.keys import PublicKey, SigningKey
from counterfoil.evidence.salting import Salted
from counterfoil.model.entries import decode_entry, encode
from counterfoil.model.sealed import SealedEntry
from counterfoil.model.state import GENESIS


class SignedLines:
    """Lines that end in a head signed over them all. One may be written inside another."""

    def __init__(self, emit: Callable[[bytes], object], signer: SigningKey, exported_at: int) -> None:
        self.signer, self.exported_at = signer, exported_at
        self._emit, self._digest = emit, LinesDigest()

    def key_list(self, keys: Iterable[PublicKey]) -> list[str]:
        return sorted({key.text for key in (*keys, self.signer.public)})

    def nested(self) -> "SignedLines":
        return SignedLines(self._write_raw, self.signer, self.exported_at)

    def write(self, line: Line) -> None:
        self._write_raw(encode(line))

    def finish(self, subject: str, count: int, head: str) -> None:
        unsigned = HeadLine(count, head, self._digest.hex(), self.exported_at, self.signer.id, "")
        self.write(
            msgspec.structs.replace(unsigned, signature=self.signer.sign(unsigned.message(subject)).hex())
        )

    def _write_raw(self, raw: bytes) -> None:
        self._digest.add(raw)
        self._emit(raw)


def write_bundle(
    out: SignedLines,
    *,
    run: str,
    entries: Iterable[SealedEntry],
    payload: Callable[[str], Salted | None] | None,
    keys: Iterable[PublicKey],
    log_lines: Iterable[Line] = (),
) -> None:
    """`payload` gives None for one that was erased. With no `payload`, all content is withheld."""
    out.write(HeaderLine(FORMAT, run, out.key_list(keys), content_withheld=payload is None))
    written: set[str] = set()
    count, head = 0, GENESIS
    for sealed in entries:
        for ref in decode_entry(sealed.raw, sealed.hash).envelope.payloads.values():
            if payload is not None and ref.digest not in written and (salted := payload(ref.digest)):
                written.add(ref.digest)
                out.write(_payload_line(ref.digest, salted))
        out.write(_entry_line(sealed))
        count, head = count + 1, sealed.hash
    for line in log_lines:
        out.write(line)
    out.finish(run, count, head)


def _payload_line(digest: str, salted: Salted) -> PayloadLine:
    try:
        return PayloadLine(digest, salted.salt.hex(), text=salted.content.decode())
    except UnicodeDecodeError:
        return PayloadLine(digest, salted.salt.hex(), base64=salted.content)


def _entry_line(sealed: SealedEntry) -> EntryLine:
    if (checkpoint := sealed.checkpoint) is None:
        return EntryLine(msgspec.Raw(sealed.raw), sealed.hash)
    return EntryLine(msgspec.Raw(sealed.raw), sealed.hash, checkpoint.key, checkpoint.signature.hex())
