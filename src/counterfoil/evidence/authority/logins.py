"""Evidence that a key belongs to a person: an OIDC ID token whose nonce is that key's id."""

import hashlib

import msgspec

from counterfoil import jsonio
from counterfoil.evidence.keys import to_base64url
from counterfoil.evidence.versions import refuse_later
from counterfoil.jsonio import JsonObject, as_object, as_text
from counterfoil.model.record import Record

FORMAT = "counterfoil/login/v1"
# Only signatures that need the issuer's private key. `none` and shared secrets prove nothing to an outsider.
_ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
_THUMBPRINT_MEMBERS = {"RSA": ("e", "kty", "n"), "EC": ("crv", "kty", "x", "y"), "OKP": ("crv", "kty", "x")}


class Login(Record, frozen=True):
    """`issuer_key` is the issuer's JWK as it was fetched at login, so that the token can be checked offline."""

    format: str
    id_token: str
    issuer_key: JsonObject

    @property
    def ref(self) -> str:
        return hashlib.sha256(self.id_token.encode()).hexdigest()


class Identity(Record, frozen=True):
    issuer: str
    name: str
    issuer_key_id: str


def read_login(data: bytes) -> Login | None:
    try:
        login = msgspec.json.decode(data, type=Login)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return None
    return login if login.format == FORMAT else None


def refuse_later_login(holder: object, login: object) -> None:
    """For one that is about to be used. To a verifier, a later one is only evidence that is not at hand."""
    refuse_later(holder, as_object(login).get("format"), FORMAT)


def signed_claims(login: Login) -> JsonObject:
    """The ID token's claims. Raises ValueError unless the issuer's key signed them."""
    import jwt

    try:
        algorithm = jwt.get_unverified_header(login.id_token).get("alg")
        if algorithm not in _ALGORITHMS:
            raise ValueError(f"the ID token's algorithm is {algorithm}")
        key = jwt.PyJWK(login.issuer_key, algorithm).key
        return as_object(jsonio.loads_signed(jwt.PyJWS().decode(login.id_token, key, algorithms=[algorithm])))
    except (jwt.PyJWTError, TypeError, KeyError, AttributeError, RecursionError) as cause:
        raise ValueError(f"the ID token is not signed by its issuer's key ({cause})") from cause


def identity_of(login: Login, claims: JsonObject) -> Identity:
    # An address that the issuer has not confirmed is only the account holder's word.
    email = as_text(claims.get("email")) if claims.get("email_verified") is True else ""
    return Identity(as_text(claims.get("iss")), email or as_text(claims.get("sub")), jwk_id(login.issuer_key))


def jwk_id(jwk: JsonObject) -> str:
    """What makes a JWK the key that it is, whatever else it says of itself."""
    members = {name: as_text(jwk.get(name)) for name in _THUMBPRINT_MEMBERS.get(as_text(jwk.get("kty")), ())}
    return to_base64url(hashlib.sha256(jsonio.dumps(members)).digest())


def subject_digest(claims: JsonObject) -> str:
    subject = f"{claims.get('iss')}\n{claims.get('sub')}".encode(errors="surrogatepass")
    return f"oidc-sub-digest:{hashlib.sha256(subject).hexdigest()}"
