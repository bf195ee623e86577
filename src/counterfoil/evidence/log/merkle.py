"""The Merkle tree of RFC 6962, with its two kinds of proof. Each `prove` has its `check`."""

import hashlib
from collections.abc import Iterable, Sequence

EMPTY_ROOT = hashlib.sha256().digest()
# Where its leaves start and end.
_Subtree = tuple[int, int]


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
        return [self._hash(*sibling) for sibling in _path_to_leaf(index, size)]

    def prove_consistency(self, old_size: int, size: int) -> list[bytes]:
        if not old_size:
            return []
        start, siblings = _path_to_edge(old_size, size)
        # The checker has the old root, so the last subtree is needed only where it is not that.
        return [self._hash(*part) for part in ([(start, old_size)] if start else []) + siblings]

    def _hash(self, start: int, end: int) -> bytes:
        count = end - start
        if count & (count - 1) == 0:
            return self._levels[count.bit_length() - 1][start // count]
        middle = start + _split(count)
        return _node(self._hash(start, middle), self._hash(middle, end))


def check_inclusion(entry: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> bool:
    if not 0 <= index < size or not _is_well_formed(proof, len(siblings := _path_to_leaf(index, size))):
        return False
    running = leaf_hash(entry)
    for node, (start, _) in zip(proof, siblings, strict=True):
        running = _node(running, node) if start > index else _node(node, running)
    return running == root


def check_consistency(old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]) -> bool:
    if not 0 < old_size <= size:
        return old_size == 0 and not proof and (size > 0 or root == EMPTY_ROOT)
    first, siblings = _path_to_edge(old_size, size)
    path = list(proof) if first else [old_root, *proof]
    if not _is_well_formed(path, len(siblings) + 1):
        return False
    old = new = path[0]
    for node, (start, _) in zip(path[1:], siblings, strict=True):
        old, new = (old, _node(new, node)) if start >= old_size else (_node(node, old), _node(node, new))
    return (old, new) == (old_root, root)


def _path_to_leaf(index: int, size: int) -> list[_Subtree]:
    """The subtrees beside the way from the root to a leaf, the lowest first."""
    siblings, start, end = [], 0, size
    while end - start > 1:
        middle = start + _split(end - start)
        siblings.append((middle, end) if index < middle else (start, middle))
        start, end = (start, middle) if index < middle else (middle, end)
    return siblings[::-1]


def _path_to_edge(old_size: int, size: int) -> tuple[int, list[_Subtree]]:
    """The start of the largest subtree that ends at `old_size`, and the subtrees beside the way to it."""
    start, siblings = old_size - 1, _path_to_leaf(old_size - 1, size)
    while siblings and siblings[0][1] == start:
        start = siblings.pop(0)[0]
    return start, siblings


def _is_well_formed(proof: Sequence[bytes], length: int) -> bool:
    return len(proof) == length and all(len(node) == len(EMPTY_ROOT) for node in proof)
