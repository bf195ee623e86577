"""Ed25519 keys. A key is named by its RFC 7638 thumbprint, as behalf names it."""

import base64
import contextlib
import functools
import hashlib
import re
from pathlib import Path
from types import ModuleType

from counterfoil import files, jsonio
from counterfoil.ambient import SYSTEM
from counterfoil.evidence.versions import refuse_later
from counterfoil.model.errors import BadInput

SIGNATURE_BYTES = 64
_KEY_BYTES = 32
_SECRET_FORMAT = "counterfoil-secret-key-v1"
_SECRET_PREFIX = f"{_SECRET_FORMAT}:"
_VERSIONED = re.compile("(counterfoil-secret-key-v[0-9]{1,4}):")
_SECRET = re.compile(f"(?:{_SECRET_PREFIX})?([0-9a-fA-F]{{64}})")
# The PKCS #8 wrapping of an Ed25519 seed is one fixed prefix (RFC 8410, section 7).
_PEM = re.compile(
    r"-----BEGIN PRIVATE KEY-----\s*(MC4CAQAwBQYDK2VwBCIEI[A-Za-z0-9+/]{43})\s*-----END PRIVATE KEY-----"
)


def to_base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def from_base64url(text: str) -> bytes:
    """Raises ValueError unless `text` is the one spelling of its bytes."""
    data = base64.urlsafe_b64decode(text + "==")
    if to_base64url(data) != text:
        raise ValueError("it is not unpadded base64url")
    return data


@functools.cache
def _nacl() -> ModuleType:
    """Loaded on first use, since a command that only lists runs needs no key."""
    import nacl.bindings
    import nacl.exceptions

    return nacl


class PublicKey:
    def __init__(self, raw: bytes) -> None:
        """Raises ValueError."""
        if len(raw) != _KEY_BYTES:
            raise ValueError(f"a key has {_KEY_BYTES} bytes")
        self.raw, self.text = raw, to_base64url(raw)
        self.id = to_base64url(hashlib.sha256(jsonio.dumps(self.jwk())).digest())

    @classmethod
    def parse(cls, text: str) -> "PublicKey":
        """Raises ValueError."""
        return cls(from_base64url(text))

    @classmethod
    def from_jwk(cls, jwk: object) -> "PublicKey | None":
        members = jsonio.as_object(jwk)
        if (members.get("kty"), members.get("crv")) != ("OKP", "Ed25519"):
            return None
        try:
            return cls.parse(jsonio.as_text(members.get("x")))
        except ValueError:
            return None

    def jwk(self) -> dict[str, str]:
        """Its members are in the order that the thumbprint needs."""
        return {"crv": "Ed25519", "kty": "OKP", "x": self.text}

    def signed(self, message: bytes, signature: bytes) -> bool:
        if len(signature) != SIGNATURE_BYTES:
            return False
        try:
            _nacl().bindings.crypto_sign_open(signature + message, self.raw)
        except _nacl().exceptions.BadSignatureError:
            return False
        return True


class SigningKey:
    def __init__(self, seed: bytes) -> None:
        public, self._secret = _nacl().bindings.crypto_sign_seed_keypair(seed)
        self.seed, self.public = seed, PublicKey(public)
        self.id = self.public.id

    def sign(self, message: bytes) -> bytes:
        signed: bytes = _nacl().bindings.crypto_sign(message, self._secret)
        return signed[:SIGNATURE_BYTES]


def read_key(path: Path) -> SigningKey:
    text = files.read_text(path).strip()
    if match := _SECRET.fullmatch(text):
        return SigningKey(bytes.fromhex(match[1]))
    if match := _PEM.fullmatch(text):
        return SigningKey(base64.b64decode(match[1])[-_KEY_BYTES:])
    # Only its version is quoted, since the rest is the secret.
    if match := _VERSIONED.match(text):
        refuse_later(path, match[1], _SECRET_FORMAT)
    raise BadInput(
        f"{path} is not a signing key. It must hold an Ed25519 key in PEM, or its seed as 64 hex digits. "
        "Restore it from a backup, or make one with `openssl genpkey -algorithm ed25519`."
    )


def read_or_make_key(path: Path) -> SigningKey:
    """Of two first uses at once, one file wins and both read it."""
    if not path.exists():
        with contextlib.suppress(FileExistsError):
            write_key(path, SigningKey(SYSTEM.random(_KEY_BYTES)), overwrite=False)
    return read_key(path)


def write_key(path: Path, key: SigningKey, *, overwrite: bool) -> None:
    with files.staged(path, overwrite=overwrite) as file:
        file.write(f"{_SECRET_PREFIX}{key.seed.hex()}\n".encode())
