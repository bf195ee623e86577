"""An OpenID Connect issuer: its endpoints, and the check of an ID token that it has just given."""

import base64
import time
from decimal import Decimal
from typing import NamedTuple
from urllib.parse import quote_plus, urlencode

import jwt

from counterfoil import jsonio, web_client
from counterfoil.evidence.authority import logins
from counterfoil.evidence.authority.logins import Login
from counterfoil.jsonio import JsonObject, as_objects, as_text
from counterfoil.model.errors import Error

SCOPE = "openid email"
_CLOCK_SKEW_S = 300
_BASIC, _POST = "client_secret_basic", "client_secret_post"
_CLIENT_UNKNOWN = ("invalid_client", "unauthorized_client", "status 401")


class LoginFailed(Error):
    code = "login_failed"


class Client(NamedTuple):
    id: str
    secret: str | None = None


class Proof(NamedTuple):
    login: Login
    # The ID token's.
    claims: JsonObject
    access_token: str


class Issuer:
    def __init__(self, address: str, client: Client) -> None:
        web_client.require_address(address, secure=True)
        self.client = client
        self._metadata = _get(f"{address.rstrip('/')}/.well-known/openid-configuration")
        self.name = as_text(self._metadata.get("issuer"))
        # Whether it names itself in each answer that it sends back by the browser, as RFC 9207 has it.
        self.names_itself = self._metadata.get("authorization_response_iss_parameter_supported") is True
        if self.name.rstrip("/") != address.rstrip("/"):
            raise LoginFailed(
                f"{address} says that its issuer is {self.name!r}. Pass that as --issuer, if you trust it."
            )

    def endpoint(self, name: str) -> str:
        if not (address := as_text(self._metadata.get(name))):
            raise LoginFailed(f"{self.name} has no {name}. Try the other flow, with or without --device.")
        web_client.require_address(address, secure=True)
        return address

    def post(self, endpoint: str, **fields: str) -> JsonObject:
        """The issuer's answer, which may be an OAuth error."""
        *first, last = self._ways_to_authenticate()
        # Discovery lists the issuer's ways, and not the one that this client was registered with.
        for way in first:
            if (answer := self._post(endpoint, fields, way)).get("error") not in _CLIENT_UNKNOWN:
                return answer
        return self._post(endpoint, fields, last)

    def proof_in(self, answer: JsonObject, nonce: str, *, needs_nonce: bool = True) -> Proof:
        """Checks the ID token as section 3.1.3.7 of OpenID Connect Core says. One with no nonce binds no key."""
        if not (id_token := as_text(answer.get("id_token"))):
            raise refused(answer)
        (login, claims), client = self._signed(id_token), self.client
        audience = claims["aud"] if isinstance(claims.get("aud"), list) else [claims.get("aud")]
        expiry = claims.get("exp")
        checks = {
            "is from another issuer": claims.get("iss") == self.name,
            "is for another client": client.id in audience and claims.get("azp", client.id) == client.id,
            # Other audiences are trusted only on the issuer's word that the token was given to this client.
            "is for other clients too": "azp" in claims or all(each == client.id for each in audience),
            "has expired": isinstance(expiry, int | Decimal) and expiry > time.time() - _CLOCK_SKEW_S,
            "is for another login": claims.get("nonce", None if needs_nonce else nonce) == nonce,
            "names nobody": bool(as_text(claims.get("sub"))),
            "has a name that is no valid text": _is_text(
                as_text(claims.get("sub")) + as_text(claims.get("email"))
            ),
        }
        if problem := next((problem for problem, holds in checks.items() if not holds), None):
            raise LoginFailed(
                f"The ID token {problem}. Check --issuer, --client-id and this machine's clock."
            )
        return Proof(login, claims, as_text(answer.get("access_token")))

    def user_info(self, proof: Proof) -> JsonObject:
        """An issuer need not put the claims of a scope in the ID token. Gives none if it has no such endpoint."""
        if not (self._metadata.get("userinfo_endpoint") and proof.access_token):
            return {}
        # The HTTP library's own complaint would quote the token.
        if not (proof.access_token.isascii() and proof.access_token.isprintable()):
            raise LoginFailed("The access token is not plain text. Check --issuer.")
        claims = _get(self.endpoint("userinfo_endpoint"), authorization=f"Bearer {proof.access_token}")
        if claims.get("sub") != proof.claims["sub"]:
            raise LoginFailed("The issuer's UserInfo is of another person than its ID token. Check --issuer.")
        return claims

    def _ways_to_authenticate(self) -> list[str]:
        if not self.client.secret:
            return ["none"]
        listed = self._metadata.get("token_endpoint_auth_methods_supported")
        return [way for way in (_BASIC, _POST) if isinstance(listed, list) and way in listed] or [_BASIC]

    def _post(self, endpoint: str, fields: dict[str, str], way: str) -> JsonObject:
        client, secret = self.client, self.client.secret or ""
        form, headers = fields | {"client_id": client.id}, {"accept": "application/json"}
        if way == _BASIC:
            pair = ":".join(quote_plus(each, errors="replace") for each in (client.id, secret))
            headers["authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
        elif way == _POST:
            form["client_secret"] = secret
        answer = web_client.request(
            self.endpoint(endpoint), urlencode(form, errors="replace").encode(), headers
        )
        _require_no_outage(self.name, answer)
        return jsonio.loads_object(answer.body) or {"error": f"status {answer.status}"}

    def _signed(self, id_token: str) -> tuple[Login, JsonObject]:
        try:
            key_id = jwt.get_unverified_header(id_token).get("kid")
        except (jwt.PyJWTError, UnicodeError, RecursionError) as cause:
            raise LoginFailed(
                f"The ID token cannot be read ({cause}). Ask the issuer for a signed one."
            ) from cause
        for key in as_objects(_get(self.endpoint("jwks_uri")).get("keys")):
            if key_id in (None, key.get("kid")) and key.get("use", "sig") == "sig":
                # All that a signature needs is plain text. The rest may be long, or impossible to store.
                needed = {name: value for name, value in key.items() if _is_text(name) and _is_text(value)}
                login = Login(logins.FORMAT, id_token, needed)
                try:
                    return login, logins.signed_claims(login)
                except ValueError:
                    continue
        raise LoginFailed(
            f"No public key of {self.name} signed the ID token. Have the client use RS256, ES256 or EdDSA."
        )


def refused(answer: JsonObject) -> LoginFailed:
    why = ": ".join(filter(None, (as_text(answer.get("error")), as_text(answer.get("error_description")))))
    said = jsonio.encodable(why[:300]) or "it gave no ID token"
    return LoginFailed(f"The issuer did not log you in ({said}). Check --client-id, and try again.")


def _is_text(value: object) -> bool:
    return isinstance(value, str) and jsonio.encodable(value) == value


def _require_no_outage(address: str, answer: web_client.Answer) -> None:
    if answer.status >= 500:
        raise web_client.Unreachable(f"{address} answered {answer.status}. Try again later.")


def _get(address: str, **headers: str) -> JsonObject:
    answer = web_client.request(address, headers={"accept": "application/json"} | headers)
    _require_no_outage(address, answer)
    if answer.status != 200 or (document := jsonio.loads_object(answer.body)) is None:
        raise LoginFailed(f"{address} answered {answer.status}, with no JSON document. Check --issuer.")
    return document
