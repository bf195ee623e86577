"""Writes a run as a bundle: stored bytes are copied, and only the head is signed anew."""

from collections.abc import Callable, Iterable
from typing import BinaryIO

import msgspec

from counterfoil.evidence.bundle_format import (
    FORMAT,
    EntryLine,
    HeaderLine,
    HeadLine,
    Line,
    LinesDigest,
    PayloadLine,
)
from counterfoil.evidence.chain import SealedEntry
from counterfoil.evidence.keys import PublicKey, SigningKey
from counterfoil.evidence.salting import Salted
from counterfoil.model.entries import decode_entry, encode
from counterfoil.model.state import GENESIS


def write_bundle(
    file: BinaryIO,
    *,
    run: str,
    entries: Iterable[SealedEntry],
    payload: Callable[[str], Salted],
    keys: Iterable[PublicKey],
    signer: SigningKey,
    exported_at: int,
) -> None:
    digest = LinesDigest()

    def write(line: Line) -> None:
        raw = encode(line)
        digest.add(raw)
        file.write(raw)
        file.write(b"\n")

    write(HeaderLine(FORMAT, run, sorted({key.text for key in (*keys, signer.public)})))
    written: set[str] = set()
    count, head = 0, GENESIS
    for sealed in entries:
        for ref in decode_entry(sealed.raw, sealed.hash).envelope.payloads.values():
            if ref.digest not in written:
                written.add(ref.digest)
                write(_payload_line(ref.digest, payload(ref.digest)))
        write(_entry_line(sealed))
        count, head = count + 1, sealed.hash
    unsigned = HeadLine(count, head, digest.hex(), exported_at, signer.id, "")
    write(msgspec.structs.replace(unsigned, signature=signer.sign(unsigned.message(run)).hex()))


def _payload_line(digest: str, salted: Salted) -> PayloadLine:
    try:
        return PayloadLine(digest, salted.salt.hex(), text=salted.content.decode())
    except UnicodeDecodeError:
        return PayloadLine(digest, salted.salt.hex(), base64=salted.content)


def _entry_line(sealed: SealedEntry) -> EntryLine:
    if (checkpoint := sealed.checkpoint) is None:
        return EntryLine(msgspec.Raw(sealed.raw), sealed.hash)
    return EntryLine(msgspec.Raw(sealed.raw), sealed.hash, checkpoint.key, checkpoint.signature.hex())
