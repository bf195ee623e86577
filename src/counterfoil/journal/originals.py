"""The unmasked form of the payloads that a resume needs, encrypted under a key that is kept apart."""

from collections.abc import Callable
from functools import cached_property

import nacl.exceptions
import nacl.secret

from counterfoil.model.errors import Coded

_VERSION = b"\x01"


class Originals:
    def __init__(self, read_key: Callable[[], bytes]) -> None:
        """The key is read only once a secret turns up."""
        self._read_key = read_key

    def encrypt(self, content: bytes, digest: str) -> bytes:
        return _VERSION + self._box.encrypt(content, _VERSION + digest.encode())

    def decrypt(self, blob: bytes | None, run_id: str, digest: str) -> bytes:
        try:
            if blob is not None:
                return self._box.decrypt(blob[1:], blob[:1] + digest.encode())
        except nacl.exceptions.CryptoError:
            pass
        raise Coded(
            f"A recorded value of run {run_id[:8]} held a secret, and its encrypted original cannot be read. "
            "Restore originals.key in the home from a backup, or start a new run.",
            "original_unavailable",
        )

    @cached_property
    def _box(self) -> nacl.secret.Aead:
        return nacl.secret.Aead(self._read_key())
