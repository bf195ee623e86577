"""The Merkle tree of RFC 6962, with its two kinds of proof. Each `prove` has its `check`."""

import hashlib
from collections.abc import Iterable, Sequence

EMPTY_ROOT = hashlib.sha256().digest()


def leaf_hash(entry: bytes) -> bytes:
    return hashlib.sha256(b"\x00" + entry).digest()


def _node(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(b"\x01" + left + right).digest()


def _split(size: int) -> int:
    """The largest power of two below `size`."""
    return 1 << (size - 1).bit_length() - 1


class Tree:
    """Keeps every complete subtree, so that any root or proof for any earlier size takes logarithmic time."""

    def __init__(self, entries: Iterable[bytes]) -> None:
        self._levels = [[leaf_hash(entry) for entry in entries]]
        self.size = len(self._levels[0])
        while len(level := self._levels[-1]) > 1:
            self._levels.append(
                [_node(left, right) for left, right in zip(level[::2], level[1::2], strict=False)]
            )

    def root(self, size: int) -> bytes:
        return self._hash(0, size) if size else EMPTY_ROOT

    def prove_inclusion(self, index: int, size: int) -> list[bytes]:
        proof, start, end = [], 0, size
        while end - start > 1:
            middle = start + _split(end - start)
            proof.append(self._hash(middle, end) if index < middle else self._hash(start, middle))
            start, end = (start, middle) if index < middle else (middle, end)
        return proof[::-1]

    def prove_consistency(self, old_size: int, size: int) -> list[bytes]:
        proof, start, end = [], 0, size
        while old_size and end != old_size:
            middle = start + _split(end - start)
            proof.append(self._hash(middle, end) if old_size <= middle else self._hash(start, middle))
            start, end = (start, middle) if old_size <= middle else (middle, end)
        # The checker has the old root, so the last subtree is needed only where it is not that.
        return ([self._hash(start, end)] if start else []) + proof[::-1]

    def _hash(self, start: int, end: int) -> bytes:
        count = end - start
        if count & (count - 1) == 0:
            return self._levels[count.bit_length() - 1][start // count]
        middle = start + _split(count)
        return _node(self._hash(start, middle), self._hash(middle, end))


def check_inclusion(entry: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> bool:
    if not 0 <= index < size:
        return False
    on_right, start, end = [], 0, size
    while end - start > 1:
        middle = start + _split(end - start)
        on_right.append(index < middle)
        start, end = (start, middle) if index < middle else (middle, end)
    if not _is_well_formed(proof, len(on_right)):
        return False
    running = leaf_hash(entry)
    for sibling, right in zip(proof, reversed(on_right), strict=True):
        running = _node(running, sibling) if right else _node(sibling, running)
    return running == root


def check_consistency(old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]) -> bool:
    if not 0 < old_size <= size:
        return old_size == 0 and not proof and (size > 0 or root == EMPTY_ROOT)
    on_right, start, end = [], 0, size
    while end != old_size:
        middle = start + _split(end - start)
        on_right.append(old_size <= middle)
        start, end = (start, middle) if old_size <= middle else (middle, end)
    path = list(proof) if start else [old_root, *proof]
    if not _is_well_formed(path, len(on_right) + 1):
        return False
    old = new = path[0]
    for sibling, right in zip(path[1:], reversed(on_right), strict=True):
        old, new = (old, _node(new, sibling)) if right else (_node(sibling, old), _node(sibling, new))
    return (old, new) == (old_root, root)


def _is_well_formed(proof: Sequence[bytes], length: int) -> bool:
    return len(proof) == length and all(len(node) == len(EMPTY_ROOT) for node in proof)
