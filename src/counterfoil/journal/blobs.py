"""A payload as the store keeps it: one byte that names the codec, the salt, then the content."""

import sys
import threading

from counterfoil.evidence.salting import SALT_BYTES, Salted
from counterfoil.model.content import PAYLOAD_BYTES_MAX

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_PLAIN, _ZSTD = b"\x00", b"\x01"
_WORTH_COMPRESSING_BYTES = 256


class _PerThread(threading.local):
    """Making a compressor costs as much as a small payload does, and a shared one's lock would not survive a fork."""

    def __init__(self) -> None:
        self.compressor = zstd.ZstdCompressor(level=1)


_THREAD = _PerThread()


def pack(salted: Salted) -> bytes:
    if len(salted.content) < _WORTH_COMPRESSING_BYTES:
        return _PLAIN + salted.salt + salted.content
    return _ZSTD + salted.salt + _THREAD.compressor.compress(salted.content, zstd.ZstdCompressor.FLUSH_FRAME)


def unpack(blob: bytes, digest: str) -> Salted | None:
    """The payload, or None if `blob` is not the one that has this digest."""
    codec, salt, content = blob[:1], blob[1 : 1 + SALT_BYTES], blob[1 + SALT_BYTES :]
    if codec == _ZSTD:
        decompressor = zstd.ZstdDecompressor()
        try:
            content = decompressor.decompress(content, PAYLOAD_BYTES_MAX + 1)
        except zstd.ZstdError:
            return None
    elif codec != _PLAIN:
        return None
    salted = Salted(salt, content)
    return salted if salted.matches(digest) else None
