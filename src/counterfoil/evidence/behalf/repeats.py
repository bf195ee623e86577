"""Finds the receipts whose id an earlier one has, in 20 bytes a receipt. A set of the ids takes six times that."""

import hashlib
import heapq
import struct
from collections.abc import Iterable, Iterator

_DIGEST_BYTES = 12
_MARK = struct.Struct(f"<{_DIGEST_BYTES}sQ")


def mark(receipt_id: str, index: int) -> bytes:
    digest = hashlib.blake2b(receipt_id.encode(errors="surrogatepass"), digest_size=_DIGEST_BYTES)
    return _MARK.pack(digest.digest(), index)


class Repeats:
    """Marks are filed by their first byte, so that only one file at a time need be unpacked."""

    def __init__(self) -> None:
        self._filed = [bytearray() for _ in range(256)]

    def add(self, marks: Iterable[bytes]) -> None:
        for each in marks:
            self._filed[each[0]] += each

    def first(self, count: int) -> list[int]:
        """The lowest indexes of repeats."""
        return heapq.nsmallest(count, self._indexes())

    def _indexes(self) -> Iterator[int]:
        for marks in self._filed:
            seen = set()
            for digest, index in _MARK.iter_unpack(marks):
                if digest in seen:
                    yield index
                seen.add(digest)
