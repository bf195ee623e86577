"""An OpenID Connect issuer: its endpoints, and the check of an ID token that it has just given."""

import time
from typing import NamedTuple
from urllib.parse import urlencode

import jwt

from counterfoil import jsonio, web_client
from counterfoil.evidence.authority import logins
from counterfoil.evidence.authority.logins import Login
from counterfoil.evidence.authority.tokens import whole_claim
from counterfoil.jsonio import JsonObject, as_objects, as_text
from counterfoil.model.errors import Error

SCOPE = "openid email"
_CLOCK_SKEW_S = 300


class LoginFailed(Error):
    code = "login_failed"


class Client(NamedTuple):
    id: str
    secret: str | None = None


class Issuer:
    def __init__(self, address: str, client: Client) -> None:
        web_client.require_address(address, secure=True)
        self.client = client
        self._metadata = _get(f"{address.rstrip('/')}/.well-known/openid-configuration")
        self.name = as_text(self._metadata.get("issuer"))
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
        form = (
            fields
            | {"client_id": self.client.id}
            | ({"client_secret": self.client.secret} if self.client.secret else {})
        )
        answer = web_client.request(
            self.endpoint(endpoint), urlencode(form).encode(), {"accept": "application/json"}
        )
        return jsonio.loads_object(answer.body) or {"error": f"status {answer.status}"}

    def login_from(self, answer: JsonObject, nonce: str) -> Login:
        """A token with no nonce is accepted, since many issuers leave it out in the device flow. It binds no key."""
        if not (id_token := as_text(answer.get("id_token"))):
            raise refused(answer)
        login, claims = self._signed(id_token)
        audience = claims.get("aud")
        checks = {
            "is from another issuer": claims.get("iss") == self.name,
            "is for another client": self.client.id
            in (audience if isinstance(audience, list) else [audience]),
            "has expired": whole_claim(claims, "exp") > time.time() - _CLOCK_SKEW_S,
            "is for another key": claims.get("nonce", nonce) == nonce,
            "names nobody": bool(as_text(claims.get("sub"))),
        }
        if problem := next((problem for problem, holds in checks.items() if not holds), None):
            raise LoginFailed(
                f"The ID token {problem}. Check --issuer, --client-id and this machine's clock."
            )
        return login

    def _signed(self, id_token: str) -> tuple[Login, JsonObject]:
        try:
            key_id = jwt.get_unverified_header(id_token).get("kid")
        except jwt.PyJWTError as cause:
            raise LoginFailed(
                f"The ID token cannot be read ({cause}). Ask the issuer for a signed one."
            ) from cause
        for key in as_objects(_get(self.endpoint("jwks_uri")).get("keys")):
            if key_id in (None, key.get("kid")):
                login = Login(
                    logins.FORMAT, id_token, {name: value for name, value in key.items() if name != "x5c"}
                )
                try:
                    return login, logins.signed_claims(login)
                except ValueError:
                    continue
        raise LoginFailed(
            f"No public key of {self.name} signed the ID token. Have the client use RS256, ES256 or EdDSA."
        )


def refused(answer: JsonObject) -> LoginFailed:
    why = ": ".join(filter(None, (as_text(answer.get("error")), as_text(answer.get("error_description")))))
    return LoginFailed(
        f"The issuer did not log you in ({why[:300] or 'it gave no ID token'}). Check --client-id, and try again."
    )


def _get(address: str) -> JsonObject:
    answer = web_client.request(address, headers={"accept": "application/json"})
    if answer.status != 200 or (document := jsonio.loads_object(answer.body)) is None:
        raise LoginFailed(f"{address} answered {answer.status}, with no JSON document. Check --issuer.")
    return document
