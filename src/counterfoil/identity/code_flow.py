"""The authorization code flow, with PKCE, a state and a nonce."""

import hashlib
import secrets
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from counterfoil.evidence.keys import to_base64url
from counterfoil.identity.issuer import SCOPE, Issuer, LoginFailed, Proof, refused


class Challenge(NamedTuple):
    """What must be remembered between the start of a login and its end."""

    state: str
    nonce: str
    verifier: str

    @classmethod
    def new(cls, nonce: str | None = None) -> "Challenge":
        return cls(secrets.token_urlsafe(24), nonce or secrets.token_urlsafe(24), secrets.token_urlsafe(48))


class CodeFlow:
    def __init__(self, issuer: Issuer, redirect: str, challenge: Challenge, scope: str = SCOPE) -> None:
        self._issuer, self._redirect, self._challenge = issuer, redirect, challenge
        query = {"response_type": "code", "client_id": issuer.client.id, "redirect_uri": redirect}
        query |= {"scope": scope, "state": challenge.state, "nonce": challenge.nonce}
        query["code_challenge_method"] = "S256"
        query["code_challenge"] = to_base64url(hashlib.sha256(challenge.verifier.encode()).digest())
        endpoint = issuer.endpoint("authorization_endpoint")
        self.address = f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(query, errors='replace')}"

    def answer_in(self, address: str) -> dict[str, str]:
        """What the issuer sent back, or nothing if this address is not the end of this login."""
        fields = dict(parse_qsl(address.partition("?")[2].partition("#")[0]))
        state = fields.get("state", "").encode(errors="replace")
        return fields if secrets.compare_digest(state, self._challenge.state.encode()) else {}

    def redeem(self, returned: dict[str, str]) -> Proof:
        issuer, (_, nonce, verifier) = self._issuer, self._challenge
        if returned.get("iss", None if issuer.names_itself else issuer.name) != issuer.name:
            raise LoginFailed(f"The answer does not say that it is from {issuer.name}. Check --issuer.")
        if "code" not in returned:
            raise refused(returned)
        proof = {"code": returned["code"], "redirect_uri": self._redirect, "code_verifier": verifier}
        return issuer.proof_in(issuer.post("token_endpoint", grant_type="authorization_code", **proof), nonce)
