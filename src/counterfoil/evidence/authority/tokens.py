"""One hop of delegation: a compact JWS in behalf's form, signed by its parent's key."""

import hashlib
from typing import NamedTuple

from counterfoil import jsonio
from counterfoil.evidence.keys import PublicKey, SigningKey, from_base64url, to_base64url
from counterfoil.jsonio import JsonObject, as_object, as_objects, as_text

NO_PARENT = "0" * 64
HOPS_MAX = 32
TOKEN_BYTES_MAX = 64 * 1024
_TYPE = "aat+jwt"


class Token(NamedTuple):
    """It is well formed. Whether it is rightly signed is for `chains` to say."""

    text: str
    claims: JsonObject
    signature: bytes

    def is_signed_by(self, key: PublicKey) -> bool:
        return key.signed(self.text.rpartition(".")[0].encode(), self.signature)


def token_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def token_ref(text: str) -> str:
    return f"sha256:{token_hash(text)}"


def sign_token(key: SigningKey, claims: JsonObject) -> str:
    parts = ({"alg": "EdDSA", "typ": _TYPE, "kid": key.id}, claims)
    signed = ".".join(to_base64url(jsonio.dumps_exact(part)) for part in parts)
    return f"{signed}.{to_base64url(key.sign(signed.encode()))}"


def parse_token(text: str) -> Token:
    """Raises ValueError, saying what is wrong."""
    if len(text) > TOKEN_BYTES_MAX:
        raise ValueError(
            f"it is larger than {TOKEN_BYTES_MAX >> 10} KiB, so it must name fewer tools or limits"
        )
    if text.count(".") != 2:
        raise ValueError("it is not three parts")
    header_part, claims_part, signature_part = text.split(".")
    header = as_object(jsonio.loads_signed(from_base64url(header_part)))
    claims = as_object(jsonio.loads_signed(from_base64url(claims_part)))
    if (header.get("alg"), header.get("typ")) != ("EdDSA", _TYPE) or "crit" in header:
        raise ValueError(f"its header is not that of an EdDSA {_TYPE}")
    if not as_text(claims.get("jti")) or whole_claim(claims, "exp") <= 0:
        raise ValueError("it has no jti, or no expiry")
    if min(whole_claim(claims, "del_depth"), whole_claim(claims, "del_max_depth")) < 0:
        raise ValueError("it has no depth")
    if holder_of(claims) is None:
        raise ValueError("its key is not Ed25519")
    return Token(text, claims, from_base64url(signature_part))


def whole_claim(claims: JsonObject, name: str) -> int:
    """The claim, or -1 if it is not a whole number."""
    value = claims.get(name)
    return value if type(value) is int and 0 <= value < 2**53 else -1


def holder_of(claims: JsonObject) -> PublicKey | None:
    return PublicKey.from_jwk(as_object(claims.get("cnf")).get("jwk"))


def grants_of(claims: JsonObject) -> list[JsonObject]:
    return as_objects(claims.get("authorization_details"))
