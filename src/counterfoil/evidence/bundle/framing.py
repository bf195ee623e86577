"""The checks that a bundle and a period share: their signed head, and their place in the home's log."""

from collections.abc import Iterable

import msgspec

from counterfoil.evidence.bundle.format import CheckpointLine, HeadLine, LeafLine, LinesDigest, from_hex
from counterfoil.evidence.chain import entry_hash
from counterfoil.evidence.keys import PublicKey
from counterfoil.evidence.lines import LineFile, NumberedLine
from counterfoil.evidence.log import merkle
from counterfoil.evidence.log.notes import LOG_KEY, Cosignature, Note, VerifierKey, parse_note
from counterfoil.evidence.report import NO_INDEX, Fault, Finding, Report
from counterfoil.model.entries import HOME_STREAM, Entry, decode_entry, encode
from counterfoil.model.errors import BadInput, IllegalEntry

UNDECODABLE = (ValueError, msgspec.DecodeError, RecursionError)


class Frame:
    """Raises ValueError if a key cannot be read. `subject` is what the head signs for."""

    def __init__(
        self,
        subject: str,
        header: NumberedLine,
        keys: list[str],
        report: Report,
        witnesses: Iterable[VerifierKey],
    ) -> None:
        self.keys = {key.id: key for key in map(PublicKey.parse, keys)}
        self.head: HeadLine | None = None
        self.note: Note | None = None
        self.cosignatures: list[Cosignature] = []
        self._subject, self._report, self._witnesses = subject, report, set(witnesses)
        self._damage_before = self._damage()
        self._digest = LinesDigest()
        self._torn = False
        self._has_checkpoint = False
        self.add(header)

    def add(self, line: NumberedLine) -> None:
        self._digest.add(line.text)
        self._torn = not line.terminated

    def find(self, fault: Fault, detail: str) -> None:
        self._report.add(Finding(fault, self._subject, NO_INDEX, detail))

    def read_head(self, head: HeadLine, line: NumberedLine) -> None:
        # 8. The head is signed by a known key, and has its one spelling.
        self.head = head
        key = self.keys.get(head.key)
        if key is None:
            self.find(Fault.HEAD, "the head is signed by an unknown key")
        elif not key.signed(head.message(self._subject), from_hex(head.signature)):
            self.find(Fault.HEAD, "the head's signature is wrong")
        elif encode(head) != line.text:
            self.find(Fault.HEAD, "the head was rewritten, as when a tool reformats JSON")
        else:
            self._report.signers.add(key.id)

    def read_checkpoint(self, line: CheckpointLine) -> None:
        # 11. The log signed its checkpoint, and each known witness's cosignature is right.
        try:
            if self._has_checkpoint:
                raise ValueError("it is not the only one")
            self._has_checkpoint = True
            note, log = parse_note(line.note), VerifierKey.parse(line.log)
            if (log.name, log.kind) != (note.origin, LOG_KEY) or not note.is_signed_by(log):
                raise ValueError("the log's signature is wrong")
            self.cosignatures = note.cosignatures(
                self._witnesses | set(map(VerifierKey.parse, line.witnesses))
            )
        except ValueError as cause:
            self.find(Fault.HEAD, f"the log's checkpoint does not hold: {cause}")
        else:
            self.note, self._report.log = note, log

    def share_checkpoint(self, outer: "Frame") -> None:
        """A bundle within a period proves its place against the period's checkpoint, and may bring no other."""
        self.note, self._has_checkpoint = outer.note, True

    def read_leaf(self, line: LeafLine) -> Entry | None:
        """12. The entry of the home stream, if the checkpoint holds it."""
        raw, note = bytes(line.entry), self.note
        try:
            entry = decode_entry(raw, entry_hash(raw))
        except IllegalEntry:
            entry = None
        proof = [from_hex(node) for node in line.proof]
        ours = entry is not None and entry.envelope.run == HOME_STREAM
        if (
            entry
            and note
            and ours
            and merkle.check_inclusion(raw, entry.envelope.seq, note.size, proof, note.root)
        ):
            return entry
        if note is not None or not self._has_checkpoint:
            self.find(Fault.CHAIN, "a leaf is not in the log's checkpoint")
        return None

    def check_end(self) -> None:
        if self.head is None:
            cause = "ends in the middle of a line" if self._torn else "has no signed head"
            self.find(Fault.TRUNCATION, f"the file {cause}, as when a copy is cut short")

    @property
    def is_damaged(self) -> bool:
        """Whether anything was found since this frame began. A grant that does not hold is no damage."""
        return self._damage() > self._damage_before

    def _damage(self) -> int:
        return sum(count for fault, count in self._report.counts.items() if fault != Fault.DELEGATION)

    def check_lines(self) -> None:
        # 9. Any other damage already explains why the lines differ.
        if self.head is not None and not self.is_damaged and self.head.lines != self._digest.hex():
            self.find(Fault.HEAD, "the lines are not those that were signed, as when a tool reformats JSON")


def damaged_header(file: LineFile, cause: Exception) -> BadInput:
    return BadInput(
        f"{file.path}, line {file.first.number}: the header is damaged ({cause}). Get another copy."
    )
