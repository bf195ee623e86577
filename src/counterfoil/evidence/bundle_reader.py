"""Reads and verifies a bundle in one pass, with no store."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from counterfoil import jsonio
from counterfoil.evidence.bundle_format import (
    FORMAT,
    FORMAT_FAMILY,
    EntryLine,
    HeaderLine,
    HeadLine,
    LinesDigest,
    PayloadLine,
)
from counterfoil.evidence.chain import Checkpoint, SealedEntry
from counterfoil.evidence.keys import PublicKey
from counterfoil.evidence.lines import NumberedLine, read_lines
from counterfoil.evidence.salting import Salted
from counterfoil.evidence.verifier import NO_INDEX, Fault, Finding, Report, RunChecker
from counterfoil.model.entries import Entry, encode
from counterfoil.model.errors import BadInput, NewerFormat
from counterfoil.model.state import Run

_decode_line = msgspec.json.Decoder(PayloadLine | EntryLine | HeadLine).decode
_UNDECODABLE = (ValueError, msgspec.DecodeError, RecursionError)


class CheckedBundle(NamedTuple):
    report: Report
    run: Run


def check_bundle(
    path: Path,
    on_entry: Callable[[Entry], object] = lambda entry: None,
    on_payload: Callable[[str, bytes], object] = lambda digest, content: None,
) -> CheckedBundle:
    """Raises BadInput if the file is no bundle at all. The callbacks get only what is sound."""
    lines = read_lines(path)
    reader = _Reader(path, next(lines, None), on_entry, on_payload)
    for line in lines:
        reader.read(line)
    return reader.finish()


class _Reader:
    def __init__(
        self,
        path: Path,
        first: NumberedLine | None,
        on_entry: Callable[[Entry], object],
        on_payload: Callable[[str, bytes], object],
    ) -> None:
        if first is None:
            raise BadInput(f"{path} is empty. Make a bundle with `counterfoil export RUN -o FILE`.")
        self._run, self._keys = _read_header(path, first)
        self._on_entry, self._on_payload = on_entry, on_payload
        self._report = Report(runs=1)
        self._sound_payloads: dict[str, bool] = {}
        self._checker = RunChecker(self._run, self._keys, self._payload_problem, self._report)
        self._digest = LinesDigest()
        self._digest.add(first.text)
        self._head: HeadLine | None = None
        self._torn = False

    def read(self, line: NumberedLine) -> None:
        if self._head is not None:
            self._find(Fault.HEAD, f"line {line.number} comes after the signed head")
            return
        try:
            decoded = _decode_line(line.text)
        except _UNDECODABLE:
            self._read_damaged(line)
            return
        if isinstance(decoded, HeadLine):
            self._read_head(decoded, line)
            return
        self._digest.add(line.text)
        if isinstance(decoded, PayloadLine):
            self._read_payload(decoded)
        elif entry := self._checker.feed(_sealed(decoded, self._checker.count)):
            self._on_entry(entry)

    def finish(self) -> CheckedBundle:
        head = self._head
        if head is None:
            cause = "ends in the middle of a line" if self._torn else "has no signed head"
            self._find(Fault.TRUNCATION, f"the file {cause}, as when a copy is cut short")
            self._checker.finish(None, None)
        else:
            self._checker.finish(head.count, head.head)
            # 9. Any other finding already explains why the lines differ.
            if not self._report.findings and head.lines != self._digest.hex():
                self._find(
                    Fault.HEAD, "the lines are not those that were signed, as when a tool reformats JSON"
                )
        return CheckedBundle(self._report, self._checker.run)

    def _read_payload(self, line: PayloadLine) -> None:
        content = line.text.encode() if line.text is not None else line.base64 or b""
        sound = Salted(_from_hex(line.salt), content).matches(line.digest)
        self._sound_payloads[line.digest] = sound
        if sound:
            self._on_payload(line.digest, content)

    def _payload_problem(self, digest: str) -> str | None:
        if digest not in self._sound_payloads:
            return "is missing or unreadable"
        return None if self._sound_payloads[digest] else "was changed"

    def _read_damaged(self, line: NumberedLine) -> None:
        self._digest.add(line.text)
        if not line.terminated:
            self._torn = True
        elif line.text.startswith(b'{"kind":"entry"'):
            self._checker.feed_unreadable(f"line {line.number} is no longer a valid entry")
        elif not line.text.startswith(b'{"kind":"payload"'):
            # A damaged payload is reported at the entry that names it.
            self._find(Fault.CONTENT, f"line {line.number} is no line of a bundle")

    def _read_head(self, head: HeadLine, line: NumberedLine) -> None:
        # 8. The head is signed by a known key, and has its one spelling.
        self._head = head
        key = self._keys.get(head.key)
        if key is None:
            self._find(Fault.HEAD, "the head is signed by an unknown key")
        elif not key.signed(head.message(self._run), _from_hex(head.signature)):
            self._find(Fault.HEAD, "the head's signature is wrong")
        elif encode(head) != line.text:
            self._find(Fault.HEAD, "the head was rewritten, as when a tool reformats JSON")
        else:
            self._report.signers.add(key.id)

    def _find(self, fault: Fault, detail: str) -> None:
        self._report.add(Finding(fault, self._run, NO_INDEX, detail))


def _read_header(path: Path, line: NumberedLine) -> tuple[str, dict[str, PublicKey]]:
    stated = jsonio.as_text((jsonio.loads_object(line.text) or {}).get("format"))
    if stated != FORMAT and stated.startswith(FORMAT_FAMILY):
        raise NewerFormat(
            f"{path} has the format {stated}, and this Counterfoil reads {FORMAT}. Upgrade Counterfoil."
        )
    if stated != FORMAT:
        raise BadInput(
            f"{path}, line {line.number}: this is not the header of a Counterfoil bundle. A bundle is made by "
            "`counterfoil export RUN -o FILE`, has one JSON object a line, and must not be reformatted."
        )
    try:
        header = msgspec.json.decode(line.text, type=HeaderLine)
        return header.run, {key.id: key for key in map(PublicKey.parse, header.keys)}
    except _UNDECODABLE as cause:
        raise BadInput(
            f"{path}, line {line.number}: the header is damaged ({cause}). Get another copy."
        ) from cause


def _sealed(line: EntryLine, expected_seq: int) -> SealedEntry:
    raw = bytes(line.entry)
    seq = jsonio.as_count((jsonio.loads_object(raw) or {}).get("seq"))
    checkpoint = None
    if line.key is not None or line.signature is not None:
        checkpoint = Checkpoint(line.key or "", _from_hex(line.signature or ""))
    return SealedEntry(expected_seq if seq is None else seq, raw, line.hash, checkpoint)


def _from_hex(text: str) -> bytes:
    """The bytes, or none if `text` is not their one lower-case spelling."""
    try:
        data = bytes.fromhex(text)
    except ValueError:
        return b""
    return data if data.hex() == text else b""
