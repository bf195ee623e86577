"""The ways to log in. In each, the nonce is the id of the person's key."""

import hashlib
import secrets
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode

from counterfoil.evidence.authority.logins import Login
from counterfoil.evidence.keys import to_base64url
from counterfoil.identity.issuer import SCOPE, Issuer, LoginFailed, refused
from counterfoil.jsonio import as_count, as_text

LOGIN_WAIT_S = 600
_POLL_S = 5
_UNUSED_PORT = 7381
_TOO_LATE = "Nobody logged in within ten minutes. Run the command again."


class _CodeFlow:
    """The authorization code flow with PKCE, returning to an address on loopback (RFC 8252)."""

    def __init__(self, issuer: Issuer, nonce: str, port: int) -> None:
        self._issuer, self._nonce = issuer, nonce
        self._verifier, self._state = secrets.token_urlsafe(48), secrets.token_urlsafe(24)
        self._redirect = f"http://127.0.0.1:{port}/callback"
        query = {"response_type": "code", "client_id": issuer.client.id, "redirect_uri": self._redirect}
        query |= {"scope": SCOPE, "state": self._state, "nonce": nonce, "code_challenge_method": "S256"}
        query["code_challenge"] = to_base64url(hashlib.sha256(self._verifier.encode()).digest())
        endpoint = issuer.endpoint("authorization_endpoint")
        self.address = f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(query)}"

    def answer_in(self, address: str) -> dict[str, str]:
        """What the issuer sent back, or nothing if this address is not the end of this login."""
        fields = dict(parse_qsl(address.partition("?")[2].partition("#")[0]))
        state = fields.get("state", "").encode(errors="replace")
        return fields if secrets.compare_digest(state, self._state.encode()) else {}

    def redeem(self, returned: dict[str, str]) -> Login:
        issuer = self._issuer
        if "code" not in returned or returned.get("iss", issuer.name) != issuer.name:
            raise refused(returned)
        proof = {"code": returned["code"], "redirect_uri": self._redirect, "code_verifier": self._verifier}
        return issuer.login_from(
            issuer.post("token_endpoint", grant_type="authorization_code", **proof), self._nonce
        )


def log_in_with_browser(issuer: Issuer, nonce: str, port: int, show: Callable[[str], None]) -> Login:
    returned: dict[str, str] = {}

    class Callback(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            fields = flow.answer_in(self.path)
            self.send_response(200 if fields else 400)
            self.send_header("content-type", "text/plain")
            self.end_headers()
            self.wfile.write(b"You can close this page." if fields else b"This is not the login.")
            returned.update(fields)

        def log_message(self, format: str, *args: object) -> None:
            """The address holds the code, so it is not printed."""

    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Callback)
    except OSError as cause:
        raise LoginFailed(
            f"Cannot listen on port {port}: {cause.strerror}. Choose another --port."
        ) from cause
    with server:
        flow = _CodeFlow(issuer, nonce, server.server_port)
        show(flow.address)
        deadline, server.timeout = time.monotonic() + LOGIN_WAIT_S, 0.2
        while not returned:
            if time.monotonic() > deadline:
                raise LoginFailed(_TOO_LATE)
            server.handle_request()
    return flow.redeem(returned)


def log_in_by_pasting(issuer: Issuer, nonce: str, port: int, ask: Callable[[str], str]) -> Login:
    """The browser is on another machine, so the person copies back the address where it ended up."""
    flow = _CodeFlow(issuer, nonce, port or _UNUSED_PORT)
    if not (returned := flow.answer_in(ask(flow.address).strip())):
        raise LoginFailed(
            "That is not the address where this login ended. Run the command again, and copy all of it."
        )
    return flow.redeem(returned)


def log_in_by_device(issuer: Issuer, nonce: str, show: Callable[[str, str], None]) -> Login:
    """The device flow of RFC 8628. `show` gets the address and the code to type there."""
    started = issuer.post("device_authorization_endpoint", scope=SCOPE, nonce=nonce)
    if not (device_code := as_text(started.get("device_code"))):
        raise refused(started)
    show(
        as_text(started.get("verification_uri") or started.get("verification_url")),
        as_text(started.get("user_code")),
    )
    interval, deadline = (
        min(as_count(started.get("interval")) or _POLL_S, 60),
        time.monotonic() + LOGIN_WAIT_S,
    )
    while time.monotonic() < deadline:
        time.sleep(interval)
        grant_type = "urn:ietf:params:oauth:grant-type:device_code"
        answer = issuer.post("token_endpoint", grant_type=grant_type, device_code=device_code)
        if answer.get("error") == "slow_down":
            interval += _POLL_S
        elif answer.get("error") != "authorization_pending":
            return issuer.login_from(answer, nonce)
    raise LoginFailed(_TOO_LATE)
