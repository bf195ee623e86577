"""Checks a block of an export's lines. Blocks are independent, so each core can take one."""

import hashlib
import io

import msgspec

from counterfoil.evidence.authority.in_receipts import ReceiptJudge
from counterfoil.evidence.behalf.format import Head, Header, Leaf, parse_line
from counterfoil.evidence.keys import PublicKey
from counterfoil.evidence.lines import Stretch
from counterfoil.evidence.receipts import pae
from counterfoil.evidence.report import FINDINGS_MAX, AuthorityTally

_IN_DOUBT = (b'"orphan_intent"', b'"loss_marker"')


class Checked(msgspec.Struct):
    """Line numbers count from the block's start."""

    lines: int = 0
    unreadable: tuple[int, str] | None = None
    indexes: list[int] = []
    hashes: list[bytes] = []
    receipt_ids: list[bytes] = []
    head: Head | None = None
    first_bad: tuple[int, str] | None = None
    delegation: list[tuple[int, str]] = []
    signers: set[str] = set()
    in_doubt: int = 0
    authority: AuthorityTally = msgspec.field(default_factory=AuthorityTally)


class BlockChecker:
    def __init__(self, header: Header) -> None:
        self._keys = {key_id: PublicKey.parse(text) for key_id, text in header.keys.items()}
        self._judge = ReceiptJudge(header.tokens, header.logins)

    def check(self, block: bytes | Stretch) -> Checked:
        checked = Checked()
        for line in io.BytesIO(block.read() if isinstance(block, Stretch) else block):
            try:
                self._check_line(line.removesuffix(b"\n").removesuffix(b"\r"), checked)
            except ValueError as cause:
                torn = "the file ends in mid-line, as when a copy is cut short"
                checked.unreadable = checked.lines, str(cause) if line.endswith(b"\n") else torn
                break
            checked.lines += 1
        return checked

    def _check_line(self, line: bytes, checked: Checked) -> None:
        if not line or line.isspace():
            raise ValueError("it is blank, which the format forbids")
        if checked.head is not None:
            raise ValueError("it comes after the head")
        parsed = parse_line(line)
        if isinstance(parsed, Head):
            checked.head = parsed
            return
        message = pae(parsed.payload_type, parsed.span)
        leaf_hash = hashlib.sha256(message).digest()
        checked.indexes.append(parsed.position)
        checked.hashes.append(leaf_hash)
        if checked.first_bad is None and (fault := self._content_fault(parsed, message, leaf_hash)):
            checked.first_bad = parsed.position, fault
        members = parsed.members
        faults = (
            ["the receipt has a key twice"]
            if members is None
            else self._judge.count(members, checked.authority)
        )
        if faults and len(checked.delegation) < FINDINGS_MAX:
            checked.delegation += [(parsed.position, fault) for fault in faults]
        checked.receipt_ids.append(bytes((members or {}).get("receipt_id", b"")))
        checked.in_doubt += bytes((members or {}).get("kind", b"")) in _IN_DOUBT
        checked.signers.add(parsed.key_id)

    def _content_fault(self, leaf: Leaf, message: bytes, leaf_hash: bytes) -> str | None:
        if leaf.stated_hash.lower() != leaf_hash.hex():
            return "the receipt does not have its recorded hash"
        if (key := self._keys.get(leaf.key_id)) is None:
            return "the receipt's key is not in the header"
        return None if key.signed(message, leaf.signature) else "the receipt's signature is wrong"
