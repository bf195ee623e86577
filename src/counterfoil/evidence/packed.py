"""Unpacks gzip and zstd. A small file must not be able to stand for any amount of work."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable
from typing import Any

from counterfoil.model.errors import LimitExceeded

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ARCHIVE_ERRORS = (gzip.BadGzipFile, zstd.ZstdError, EOFError, zlib.error)
# Real records pack to a tenth or a hundredth. A short one may pack to almost nothing.
RATIO_MAX, SPARE_BYTES = 500, 128 * 2**20
_GZIP_MARK, _ZSTD_MARK = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_BUFFER_BYTES = 2**16


class Unpacked(io.BufferedReader):
    """What a packed file holds. A read raises LimitExceeded, or one of ARCHIVE_ERRORS."""


class _Counted(io.RawIOBase):
    def __init__(self, stream: io.BufferedIOBase, check: Callable[[int], None] = lambda total: None) -> None:
        self._stream, self._check, self.total = stream, check, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._stream.readinto1(buffer)
        self.total += size
        self._check(self.total)
        return size


def unpacked(name: object, file: io.BufferedReader) -> io.BufferedReader:
    """`file` itself, unless it is packed. `name` is for messages."""
    if not (start := file.peek(4)).startswith((_GZIP_MARK, _ZSTD_MARK)):
        return file
    packed, size = _Counted(file), os.fstat(file.fileno()).st_size

    def check(total: int) -> None:
        # A pipe has no size but what has come so far.
        if total > (allowed := SPARE_BYTES + RATIO_MAX * max(size, packed.total)):
            raise LimitExceeded(f"{name} unpacks to more than {allowed >> 20:,} MiB. Unpack it first.")

    source = io.BufferedReader(packed, _BUFFER_BYTES)
    stream = zstd.ZstdFile(source) if start.startswith(_ZSTD_MARK) else gzip.GzipFile(fileobj=source)
    return Unpacked(_Counted(stream, check), _BUFFER_BYTES)
