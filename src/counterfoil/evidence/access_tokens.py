"""The text of a server's tokens, and what a server keeps to recognise one.

A token is a random secret. A server keeps its hash, and the public half of a key that derives from it. A run's
token is that key's signature over the run's id. So it is made with no request and needs no row, it dies with the
token that it came from, and nobody can make one from what the database holds.
"""

import hashlib
import hmac
import re
from typing import NamedTuple

from counterfoil.ambient import SYSTEM
from counterfoil.evidence.keys import PublicKey, SigningKey, to_base64url
from counterfoil.model.access import TOKEN_ID_DIGITS, UNAUTHENTICATED, Lock
from counterfoil.model.errors import Coded

_TOKEN = re.compile("cft_[A-Za-z0-9_-]{43}")
_RUN_TOKEN = re.compile(rf"cfr_([0-9a-f]{{{TOKEN_ID_DIGITS}}})_([A-Za-z0-9-]{{1,64}})_([0-9a-f]{{128}})")
_DOMAIN = b"counterfoil-access-token-v1\0"


class Shown(NamedTuple):
    """A token as a caller shows it. `proof` is its hash, or for a run's token its signature."""

    id: str
    run: str | None
    proof: str

    def opens(self, lock: Lock) -> bool:
        if self.run is None:
            return hmac.compare_digest(self.proof, lock.digest)
        return PublicKey.parse(lock.key).signed(_about(self.run), bytes.fromhex(self.proof))


def new_token() -> str:
    return f"cft_{to_base64url(SYSTEM.random(32))}"


def lock_for(token: str) -> Lock:
    return Lock(_hash(b"digest", token).hex(), _key(token).public.text)


def for_run(token: str, run_id: str) -> str:
    """A run's token stays as it is, since it also reaches the runs that begin within its own."""
    if (shown := parse(token)) is None:
        raise Coded(
            "COUNTERFOIL_TOKEN is not a token. `counterfoil token create` makes one.", UNAUTHENTICATED
        )
    if shown.run is not None:
        return token
    return f"cfr_{shown.id}_{run_id}_{_key(token).sign(_about(run_id)).hex()}"


def parse(token: str) -> Shown | None:
    if _TOKEN.fullmatch(token):
        digest = _hash(b"digest", token).hex()
        return Shown(digest[:TOKEN_ID_DIGITS], None, digest)
    return Shown(*match.groups()) if (match := _RUN_TOKEN.fullmatch(token)) else None


def _hash(purpose: bytes, token: str) -> bytes:
    return hmac.digest(token.encode(), _DOMAIN + purpose, hashlib.sha256)


def _key(token: str) -> SigningKey:
    return SigningKey(_hash(b"key", token))


def _about(run_id: str) -> bytes:
    return _DOMAIN + b"run\0" + run_id.encode()
