"""Checks a block of an export's lines. Blocks are independent, so each core can take one."""

import hashlib
import io
import itertools
from collections.abc import Iterator

import msgspec

from counterfoil.evidence.authority.in_receipts import ReceiptJudge, member
from counterfoil.evidence.behalf import repeats
from counterfoil.evidence.behalf.format import Head, Header, Leaf, parse_line
from counterfoil.evidence.keys import PublicKey
from counterfoil.evidence.lines import Stretch
from counterfoil.evidence.report import FINDINGS_MAX, AuthorityTally

_BATCH_LEAVES = 256
_IN_DOUBT = ("orphan_intent", "loss_marker")


class Checked(msgspec.Struct):
    """Line numbers count from the block's start."""

    lines: int = 0
    unreadable: tuple[int, str] | None = None
    indexes: list[int] = []
    hashes: list[bytes] = []
    marks: list[bytes] = []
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
        leaves = _parse(block.read() if isinstance(block, Stretch) else block, checked)
        while batch := list(itertools.islice(leaves, _BATCH_LEAVES)):
            self._check_batch(batch, checked)
        return checked

    def _check_batch(self, leaves: list[Leaf], checked: Checked) -> None:
        """Each step takes the whole batch before the next, which keeps its code in the processor's cache."""
        for leaf in leaves:
            self._judge_receipt(leaf, checked)
        hashes = [hashlib.sha256(leaf.message).digest() for leaf in leaves]
        checked.hashes += hashes
        checked.indexes += [leaf.position for leaf in leaves]
        checked.signers |= {leaf.key_id for leaf in leaves}
        for leaf, leaf_hash in zip(leaves, hashes, strict=True):
            if checked.first_bad is None and (fault := self._content_fault(leaf, leaf_hash)):
                checked.first_bad = leaf.position, fault

    def _judge_receipt(self, leaf: Leaf, checked: Checked) -> None:
        if (members := leaf.members) is None:
            faults = ["the receipt has a key twice"]
        else:
            faults = self._judge.count(members, checked.authority)
            checked.in_doubt += member(members, "kind") in _IN_DOUBT
            if isinstance(receipt_id := member(members, "receipt_id"), str):
                checked.marks.append(repeats.mark(receipt_id, leaf.position))
        if faults and len(checked.delegation) < FINDINGS_MAX:
            checked.delegation += [(leaf.position, fault) for fault in faults]

    def _content_fault(self, leaf: Leaf, leaf_hash: bytes) -> str | None:
        if leaf.stated_hash.lower() != leaf_hash.hex():
            return "the receipt does not have its recorded hash"
        if (key := self._keys.get(leaf.key_id)) is None:
            return "the receipt's key is not in the header"
        return None if key.signed(leaf.message, leaf.signature) else "the receipt's signature is wrong"


def _parse(block: bytes, checked: Checked) -> Iterator[Leaf]:
    """The leaves up to the first line that cannot be read. The head, or that line, is noted in `checked`."""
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
            yield parsed
        checked.lines += 1
