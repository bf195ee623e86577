"""Small requests to a server that the user named: an OIDC issuer, a witness, a collector or a judge."""

import email.utils
import http.client
import ssl
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from counterfoil.addresses import is_address
from counterfoil.model.errors import BadInput, Error
from counterfoil.timed_http import TimedHandler

TIMEOUT_S = 20
ANSWER_BYTES_MAX = 2**20
_CHUNK_BYTES = 2**16
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


class Unreachable(Error):
    code = "unreachable"


class Answer(NamedTuple):
    status: int
    body: bytes
    retry_after: str = ""

    @property
    def asked_wait_s(self) -> float:
        try:
            if self.retry_after.isdecimal():
                return float(self.retry_after)
            return email.utils.parsedate_to_datetime(self.retry_after).timestamp() - time.time()
        except (ValueError, OverflowError):
            return 0


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *args: object, **kwargs: object) -> None:
        """A redirect could lead from HTTPS to HTTP, or to a host that the user never named."""


def require_address(url: str, *, secure: bool) -> None:
    """With `secure`, plain HTTP is allowed to this machine alone."""
    if is_address(url) and url.isascii() and (parts := urlsplit(url)).username is None:
        plain_is_fine = not secure or parts.hostname in _LOOPBACK
        if parts.scheme == "https" or plain_is_fine:
            return
    raise BadInput(
        f"{url[:200]} is not an {'https://' if secure else 'http:// or https://'} address. Correct it."
    )


def tls_context() -> ssl.SSLContext:
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def request(
    url: str,
    data: bytes | None = None,
    headers: Mapping[str, str] | None = None,
    *,
    timeout_s: float = TIMEOUT_S,
) -> Answer:
    direct = [urllib.request.ProxyHandler({})] if urlsplit(url).hostname in _LOOPBACK else []
    opener = urllib.request.build_opener(TimedHandler(tls_context()), _NoRedirects(), *direct)
    try:
        try:
            response = opener.open(urllib.request.Request(url, data, dict(headers or {})), timeout=timeout_s)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            body = bytearray()
            while chunk := response.read1(_CHUNK_BYTES):
                body += chunk
                if len(body) > ANSWER_BYTES_MAX:
                    raise Unreachable(
                        f"{url} answered with more than {ANSWER_BYTES_MAX >> 20} MiB. Check the address."
                    )
            return Answer(response.status or 0, bytes(body), response.headers.get("retry-after", ""))
    except (OSError, ValueError, http.client.HTTPException) as cause:
        raise Unreachable(
            f"Cannot reach {url}: {getattr(cause, 'reason', cause)}. Check the address."
        ) from cause
