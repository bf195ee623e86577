"""Ed25519 keys. A key is named by its RFC 7638 thumbprint, as behalf names it."""

import base64
import hashlib
import re
from pathlib import Path

import nacl.exceptions
import nacl.signing

from counterfoil import files
from counterfoil.ambient import SYSTEM
from counterfoil.model.errors import BadInput

SIGNATURE_BYTES = 64
_SECRET_PREFIX = "counterfoil-secret-key-v1:"
_SECRET = re.compile(f"(?:{_SECRET_PREFIX})?([0-9a-fA-F]{{64}})")
# The PKCS #8 wrapping of an Ed25519 seed is one fixed prefix (RFC 8410, section 7).
_PEM = re.compile(
    r"-----BEGIN PRIVATE KEY-----\s*(MC4CAQAwBQYDK2VwBCIEI[A-Za-z0-9+/]{43})\s*-----END PRIVATE KEY-----"
)


def _base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


class PublicKey:
    def __init__(self, raw: bytes) -> None:
        self._key = nacl.signing.VerifyKey(raw)
        self.text = _base64url(raw)
        jwk = f'{{"crv":"Ed25519","kty":"OKP","x":"{self.text}"}}'
        self.id = _base64url(hashlib.sha256(jwk.encode()).digest())

    @classmethod
    def parse(cls, text: str) -> "PublicKey":
        """Raises ValueError unless `text` is the one spelling of a key."""
        key = cls(base64.urlsafe_b64decode(text + "="))
        if key.text != text:
            raise ValueError("not a public key in unpadded base64url")
        return key

    def signed(self, message: bytes, signature: bytes) -> bool:
        if len(signature) != SIGNATURE_BYTES:
            return False
        try:
            self._key.verify(message, signature)
        except nacl.exceptions.BadSignatureError:
            return False
        return True


class SigningKey:
    def __init__(self, seed: bytes) -> None:
        self._key = nacl.signing.SigningKey(seed)
        self.public = PublicKey(bytes(self._key.verify_key))
        self.id = self.public.id

    def sign(self, message: bytes) -> bytes:
        return self._key.sign(message).signature


def read_key(path: Path) -> SigningKey:
    text = files.read_text(path).strip()
    if match := _SECRET.fullmatch(text):
        return SigningKey(bytes.fromhex(match[1]))
    if match := _PEM.fullmatch(text):
        return SigningKey(base64.b64decode(match[1])[-32:])
    raise BadInput(
        f"{path} is not a signing key. It must hold an Ed25519 key in PEM, or its seed as 64 hex digits. "
        "Restore it from a backup, or make one with `openssl genpkey -algorithm ed25519`."
    )


def read_or_make_key(path: Path) -> SigningKey:
    """Of two first uses at once, one file wins and both read it."""
    if not path.exists():
        try:
            with files.staged(path, overwrite=False) as file:
                file.write(f"{_SECRET_PREFIX}{SYSTEM.new_id(32)}\n".encode())
        except FileExistsError:
            pass
    return read_key(path)
