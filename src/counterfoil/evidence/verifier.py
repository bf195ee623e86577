"""Checks one run's entries as they stream past, wherever they were kept.

The numbered checks are those of docs/journal-format.md, under "Verifying".
"""

from collections.abc import Mapping
from typing import Protocol

import msgspec

from counterfoil.evidence import approvals, chain, receipts
from counterfoil.evidence.authority import issuing
from counterfoil.evidence.authority.in_receipts import ReceiptJudge, members_of
from counterfoil.evidence.authority.logins import Login
from counterfoil.evidence.keys import PublicKey
from counterfoil.evidence.report import NO_INDEX, Fault, Finding, Report
from counterfoil.model import reducer
from counterfoil.model.entries import ApprovalDecided, AuthorityPresented, ContentErased, Entry, decode_entry
from counterfoil.model.errors import IllegalEntry
from counterfoil.model.record import Record
from counterfoil.model.sealed import SealedEntry
from counterfoil.model.state import GENESIS, Run


class Payloads(Protocol):
    def is_sound(self, digest: str) -> bool | None:
        """None if it is absent."""

    def login(self, digest: str) -> Login | None: ...


class RunChecker:
    """Feed it every entry in the order found, then call `finish`."""

    def __init__(
        self, run_id: str, keys: Mapping[str, PublicKey], payloads: Payloads, report: Report
    ) -> None:
        self.run = Run(id=run_id)
        # Whether `run` holds every entry so far. After a break, the state cannot be trusted to follow.
        self.reduced = True
        self.count = 0
        self._keys, self._payloads, self._report = keys, payloads, report
        self._absent: dict[str, Finding] = {}
        self._judge = ReceiptJudge({}, {})
        self._head: str | None = GENESIS
        self._signed_count = 0
        self._gaps: list[range] = []
        self._displaced: set[int] = set()
        self._payloads_seen: set[str] = set()
        self._erased: set[str] = set()

    def feed(self, sealed: SealedEntry) -> Entry | None:
        """Returns the entry if its bytes are sound."""
        self._report.entries += 1
        # 1. The bytes have the stated hash, and decode.
        try:
            if chain.entry_hash(sealed.raw) != sealed.hash:
                raise IllegalEntry("its bytes do not have the recorded hash")
            entry = decode_entry(sealed.raw, sealed.hash)
        except IllegalEntry as cause:
            self.feed_unreadable(f"the entry was changed: {cause}", _claimed_step(sealed.raw))
            return None
        if entry.envelope.run != self.run.id:
            self.feed_unreadable("the entry belongs to another run")
            return None
        self._check_place(sealed, entry)
        self._check_signatures(sealed, entry)
        self._check_payloads(entry)
        self._check_authority(entry)
        self._reduce(entry)
        return entry

    def feed_unreadable(self, detail: str, step: int | None = None) -> None:
        """Count something damaged as the next entry, so that it is reported once, at its own place."""
        self._find(Fault.CONTENT, self.count, detail, step)
        self.count += 1
        self._head, self._signed_count, self.reduced = None, self.count, False

    def finish(self, count: int | None, head: str | None, *, content_withheld: bool = False) -> None:
        """`count` and `head` are where the run is said to end, if that is known."""
        self._report.coverage.add(self.run)
        # Only now is it known which payloads a later entry erased.
        for digest, finding in self._absent.items():
            if digest in self._erased:
                self._report.erased_payloads += 1
            elif content_withheld:
                self._report.withheld_payloads += 1
            else:
                self._report.add(finding)
        for gap in self._gaps:
            absent = (seq for seq in gap if seq not in self._displaced)
            if (first := next(absent, None)) is not None:
                extent = f", the first of up to {gap.stop - gap.start}" if gap.stop > gap.start + 1 else ""
                self._find(Fault.DROP, first, f"the entry is missing{extent}")
        # 7. Nothing is cut from the end, and a checkpoint covers the last entry.
        if count is not None and self.count < count:
            self._find(
                Fault.TRUNCATION, self.count, f"{count} entries were recorded, and {self.count} are here"
            )
        elif self._signed_count < self.count:
            self._find(Fault.SIGNATURE, self._signed_count, "no checkpoint covers the entries from here on")
        elif count is not None and self._head is not None and (self.count, self._head) != (count, head):
            self._find(Fault.HEAD, NO_INDEX, "the entries do not end at the recorded head")

    def _check_place(self, sealed: SealedEntry, entry: Entry) -> None:
        seq, step = entry.envelope.seq, entry.envelope.step
        if sealed.seq != seq:
            self._find(Fault.REORDER, sealed.seq, f"entry {seq} is filed under this number", step)
        # 2. Entries count up from 0.
        if seq < self.count:
            self._displaced.add(seq)
            if sealed.seq == seq:
                self._find(Fault.REORDER, seq, "the entry is repeated or out of order", step)
            return
        if seq > self.count:
            self._gaps.append(range(self.count, seq))
        # 3. Each holds the hash of the one before.
        elif self._head is not None and entry.envelope.prev != self._head:
            self._find(
                Fault.CHAIN, seq, "it does not follow the entry before, so one of the two was replaced", step
            )
        self.count, self._head = seq + 1, entry.hash

    def _check_signatures(self, sealed: SealedEntry, entry: Entry) -> None:
        envelope = entry.envelope
        # 4. Each checkpoint is signed by a known key.
        if (checkpoint := sealed.checkpoint) is not None:
            self._report.checkpoints += 1
            self._signed_count = max(self._signed_count, envelope.seq + 1)
            key = self._signer(checkpoint.key, entry)
            if key and not chain.checkpoint_holds(
                key, checkpoint.signature, self.run.id, envelope.seq + 1, entry.hash
            ):
                self._find(
                    Fault.SIGNATURE, envelope.seq, "the checkpoint's signature is wrong", envelope.step
                )
        # 5. So is each receipt.
        if (receipt := envelope.receipt) is not None:
            self._report.receipts += 1
            key = self._signer(receipt.keyid, entry)
            if key and not receipts.receipt_holds(key, receipt):
                self._find(Fault.SIGNATURE, envelope.seq, "the receipt's signature is wrong", envelope.step)

    def _signer(self, key_id: str, entry: Entry) -> PublicKey | None:
        key = self._keys.get(key_id)
        if key is None:
            self._find(
                Fault.SIGNATURE, entry.envelope.seq, "it is signed by an unknown key", entry.envelope.step
            )
        else:
            self._report.signers.add(key_id)
        return key

    def _check_payloads(self, entry: Entry) -> None:
        # 6. Each payload has its digest, or is accounted for.
        envelope = entry.envelope
        if isinstance(entry.body, ContentErased):
            self._erased.update(entry.body.digests)
        for role, ref in envelope.payloads.items():
            if ref.digest in self._payloads_seen:
                continue
            self._payloads_seen.add(ref.digest)
            sound = self._payloads.is_sound(ref.digest)
            self._report.payloads += sound is not None
            if sound is None:
                detail = f"its {role} payload is missing or unreadable"
                self._absent[ref.digest] = Finding(
                    Fault.PAYLOAD, self.run.id, envelope.seq, detail, envelope.step
                )
            elif not sound:
                self._find(Fault.PAYLOAD, envelope.seq, f"its {role} payload was changed", envelope.step)

    def _check_authority(self, entry: Entry) -> None:
        # 10. The run's grant was presented by its holder, each receipt's chain stands, and each approver signed.
        envelope, faults = entry.envelope, []
        if isinstance(presented := entry.body, AuthorityPresented):
            ref = self.run.authority.login if self.run.authority else envelope.payloads.get("login")
            login = self._payloads.login(ref.digest) if ref else None
            self._judge = ReceiptJudge.of_grant(presented.tokens, login)
            if not issuing.shows_possession(presented, self.run.id):
                faults = ["the grant's holder did not sign for this run"]
        elif envelope.receipt is not None and envelope.step is not None:
            try:
                faults = self._judge.count(
                    members_of(envelope.receipt.payload.encode()), self._report.authority
                )
            except ValueError as cause:
                faults = [f"the receipt cannot be read: {cause}"]
        if isinstance(decided := entry.body, ApprovalDecided) and decided.id in self.run.approvals:
            ref, requested = envelope.payloads.get("login"), self.run.approvals[decided.id].requested
            fault = approvals.fault_in(
                self.run.id, requested, decided, self._payloads.login(ref.digest) if ref else None
            )
            faults = [*faults, fault] if fault else faults
        for fault in faults:
            self._find(Fault.DELEGATION, envelope.seq, fault, envelope.step)

    def _reduce(self, entry: Entry) -> None:
        envelope = entry.envelope
        self.reduced = self.reduced and (envelope.seq, envelope.prev) == (self.run.count, self.run.head)
        if not self.reduced:
            return
        try:
            reducer.apply(self.run, entry)
        except IllegalEntry as cause:
            self.reduced = False
            self._find(Fault.CONTENT, envelope.seq, f"the entry makes no sense here: {cause}", envelope.step)

    def _find(self, fault: Fault, index: int, detail: str, step: int | None = None) -> None:
        self._report.add(Finding(fault, self.run.id, index, detail, step))


class _StepClaim(Record, frozen=True):
    step: int | None = None


def _claimed_step(raw: bytes) -> int | None:
    try:
        return msgspec.json.decode(raw, type=_StepClaim).step
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
