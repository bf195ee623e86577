"""Reads and verifies a bundle in one pass, with no store."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec

from counterfoil import jsonio
from counterfoil.evidence.authority import logins
from counterfoil.evidence.authority.logins import Login
from counterfoil.evidence.bundle.format import (
    FORMAT,
    CheckpointLine,
    EntryLine,
    HeaderLine,
    HeadLine,
    LeafLine,
    PayloadLine,
    from_hex,
)
from counterfoil.evidence.bundle.framing import UNDECODABLE, Frame, damaged_header
from counterfoil.evidence.lines import LineFile, NumberedLine
from counterfoil.evidence.log.notes import VerifierKey
from counterfoil.evidence.report import Fault, Report, Source
from counterfoil.evidence.salting import Salted
from counterfoil.evidence.verifier import RunChecker
from counterfoil.model.entries import Entry, RunAnchored
from counterfoil.model.sealed import Checkpoint, SealedEntry
from counterfoil.model.state import Run

_decode_line = msgspec.json.Decoder(PayloadLine | EntryLine | CheckpointLine | LeafLine | HeadLine).decode


class Sinks(NamedTuple):
    """They are given only what is sound."""

    entry: Callable[[Entry], object] = lambda entry: None
    payload: Callable[[str, bytes], object] = lambda digest, content: None


class CheckedBundle(NamedTuple):
    report: Report
    run: Run


def check_bundle(
    file: LineFile, witnesses: Iterable[VerifierKey] = (), sinks: Sinks | None = None
) -> CheckedBundle:
    checked = _check_into(Report(Source.BUNDLE), file, witnesses, sinks)
    file.require_no_other_record()
    return checked


def check_bundles(file: LineFile, witnesses: Iterable[VerifierKey]) -> Report:
    """The HTML report of a diff holds two. A witness vouches for it from the time by which it had seen both."""
    report = _check_into(Report(Source.BUNDLE), file, witnesses, None).report
    while file.next_record():
        report.earlier_logs += [report.log] if report.log else []
        earlier = {each.witness: each for each in report.cosignatures}
        _check_into(report, file, witnesses, None)
        report.cosignatures = [
            max(each, earlier[each.witness], key=lambda cosigned: cosigned.time_s)
            for each in report.cosignatures
            if each.witness in earlier
        ]
    return report


def _check_into(
    report: Report, file: LineFile, witnesses: Iterable[VerifierKey], sinks: Sinks | None
) -> CheckedBundle:
    try:
        reader = BundleReader(file.first, report, witnesses, sinks or Sinks())
    except UNDECODABLE as cause:
        raise damaged_header(file, cause) from cause
    for line in file.lines():
        reader.read(line)
    run = reader.finish()
    report.cosignatures = reader.frame.cosignatures if reader.is_in_log else []
    return CheckedBundle(report, run)


class BundleReader:
    def __init__(
        self, first: NumberedLine, report: Report, witnesses: Iterable[VerifierKey], sinks: Sinks
    ) -> None:
        """Raises one of UNDECODABLE for a damaged header."""
        self.header = msgspec.json.decode(first.text, type=HeaderLine)
        if self.header.format != FORMAT:
            raise ValueError(f"its format is not {FORMAT}")
        self.frame = Frame(self.header.run, first, self.header.keys, report, witnesses)
        self._report, self._sinks = report, sinks
        self._sound: dict[str, bool] = {}
        self._logins: dict[str, Login | None] = {}
        self._checker = RunChecker(self.header.run, self.frame.keys, self, report)
        self._hashes: dict[int, str] = {}
        self._anchored = -1
        # Told only if nothing else explains it.
        self._anchor_fault: tuple[Fault, str] | None = None
        report.runs += 1

    def read(self, line: NumberedLine) -> None:
        if self.frame.head is not None:
            self.frame.find(Fault.HEAD, f"line {line.number} comes after the signed head")
            return
        try:
            decoded = _decode_line(line.text)
        except UNDECODABLE:
            decoded = None
        if isinstance(decoded, HeadLine):
            self.frame.read_head(decoded, line)
            return
        self.frame.add(line)
        match decoded:
            case PayloadLine():
                self._read_payload(decoded)
            case EntryLine():
                if entry := self._checker.feed(_sealed(decoded, self._checker.count)):
                    self._hashes[entry.envelope.seq] = entry.hash
                    self._sinks.entry(entry)
            case CheckpointLine():
                self.frame.read_checkpoint(decoded)
            case LeafLine():
                if leaf := self.frame.read_leaf(decoded):
                    self.hold_against(leaf.body)
            case None if line.terminated:
                self._read_damaged(line)

    def hold_against(self, anchor: object) -> None:
        """The log says that an entry of this run has a certain hash."""
        if not isinstance(anchor, RunAnchored) or anchor.run != self.header.run:
            self.frame.find(Fault.CHAIN, "the log's leaf is not about this run")
        elif self._hashes.get(anchor.seq) == anchor.head:
            self._anchored = max(self._anchored, anchor.seq)
        else:
            fault = Fault.CHAIN if anchor.seq in self._hashes else Fault.TRUNCATION
            self._anchor_fault = (
                fault,
                f"the log holds an entry {anchor.seq} of this run that is not the one here",
            )

    def finish(self) -> Run:
        head = self.frame.head
        self.frame.check_end()
        withheld = self.header.content_withheld
        self._checker.finish(
            head.count if head else None, head.head if head else None, content_withheld=withheld
        )
        if not self._checker.count and not self.frame.is_damaged:
            self.frame.find(Fault.TRUNCATION, "the file holds no entry")
        if self._anchor_fault is not None and not self.frame.is_damaged:
            self.frame.find(*self._anchor_fault)
        self.frame.check_lines()
        return self._checker.run

    @property
    def is_in_log(self) -> bool:
        """A witness vouches for the run only if the log had its last entry."""
        return 0 <= self._anchored == self._checker.count - 1

    def is_sound(self, digest: str) -> bool | None:
        return self._sound.get(digest)

    def login(self, digest: str) -> Login | None:
        return self._logins.get(digest)

    def _read_payload(self, line: PayloadLine) -> None:
        content = line.text.encode() if line.text is not None else line.base64 or b""
        self._sound[line.digest] = Salted(from_hex(line.salt), content).matches(line.digest)
        if self._sound[line.digest]:
            self._sinks.payload(line.digest, content)
            if logins.FORMAT.encode() in content[:64]:
                self._logins[line.digest] = logins.read_login(content)

    def _read_damaged(self, line: NumberedLine) -> None:
        if line.text.startswith(b'{"kind":"entry"'):
            self._checker.feed_unreadable(f"line {line.number} is no longer a valid entry")
        elif not line.text.startswith(b'{"kind":"payload"'):
            # A damaged payload is reported at the entry that names it.
            self.frame.find(Fault.CONTENT, f"line {line.number} is no line of a bundle")


def _sealed(line: EntryLine, expected_seq: int) -> SealedEntry:
    raw = bytes(line.entry)
    seq = jsonio.as_count((jsonio.loads_object(raw) or {}).get("seq"))
    checkpoint = None
    if line.key is not None or line.signature is not None:
        checkpoint = Checkpoint(line.key or "", from_hex(line.signature or ""))
    return SealedEntry(expected_seq if seq is None else seq, raw, line.hash, checkpoint)
