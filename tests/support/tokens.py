"""Tokens and logins made by hand."""

import json

from counterfoil.evidence.authority import logins
from counterfoil.evidence.authority.logins import Login
from counterfoil.evidence.keys import SigningKey, to_base64url
from tests.support.workbench import PERSON

STRANGER = SigningKey(bytes(32))


def raw_token(header, claims, key=PERSON):
    signed = ".".join(to_base64url(part.encode()) for part in (header, claims))
    return f"{signed}.{to_base64url(key.sign(signed.encode())) if key else ''}"


def login_for(nonce, signer=STRANGER, algorithm="EdDSA"):
    claims = json.dumps({"iss": "https://issuer.test", "sub": "someone", "nonce": nonce, "exp": 1})
    return Login(
        logins.FORMAT, raw_token(json.dumps({"alg": algorithm}), claims, signer), STRANGER.public.jwk()
    )
