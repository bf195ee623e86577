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
        """Each step takes the whole block before the next, which keeps its code in the processor's cache."""
        checked = Checked()
        leaves = _parse(block.read() if isinstance(block, Stretch) else block, checked)
        messages = [pae(leaf.payload_type, leaf.span) for leaf in leaves]
        checked.hashes = [hashlib.sha256(message).digest() for message in messages]
        checked.indexes = [leaf.position for leaf in leaves]
        checked.signers = {leaf.key_id for leaf in leaves}
        for leaf, message, leaf_hash in zip(leaves, messages, checked.hashes, strict=True):
            if fault := self._content_fault(leaf, message, leaf_hash):
                checked.first_bad = leaf.position, fault
                break
        for leaf in leaves:
            self._judge_receipt(leaf, checked)
        return checked

    def _judge_receipt(self, leaf: Leaf, checked: Checked) -> None:
        members = leaf.members
        faults = (
            ["the receipt has a key twice"]
            if members is None
            else self._judge.count(members, checked.authority)
        )
        if faults and len(checked.delegation) < FINDINGS_MAX:
            checked.delegation += [(leaf.position, fault) for fault in faults]
        checked.receipt_ids.append(bytes((members or {}).get("receipt_id", b"")))
        checked.in_doubt += bytes((members or {}).get("kind", b"")) in _IN_DOUBT

    def _content_fault(self, leaf: Leaf, message: bytes, leaf_hash: bytes) -> str | None:
        if leaf.stated_hash.lower() != leaf_hash.hex():
            return "the receipt does not have its recorded hash"
        if (key := self._keys.get(leaf.key_id)) is None:
            return "the receipt's key is not in the header"
        return None if key.signed(message, leaf.signature) else "the receipt's signature is wrong"


def _parse(block: bytes, checked: Checked) -> list[Leaf]:
    """The leaves up to the first line that cannot be read. The head, or that line, is noted in `checked`."""
    leaves = []
    for line in io.BytesIO(block):
        try:
            if line.isspace():
                raise ValueError("it is blank, which the format forbids")
            if checked.head is not None:
                raise ValueError("it comes after the head")
            parsed = parse_line(line.removesuffix(b"\n").removesuffix(b"\r"))
        except ValueError as cause:
            torn = "the file ends in mid-line, as when a copy is cut short"
            checked.unreadable = checked.lines, str(cause) if line.endswith(b"\n") else torn
            break
        if isinstance(parsed, Head):
            checked.head = parsed
        else:
            leaves.append(parsed)
        checked.lines += 1
    return leaves
