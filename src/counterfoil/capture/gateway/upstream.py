"""The connection onward to a provider or an MCP server, under the agent's own proxy and CA settings."""

import ssl
from collections.abc import AsyncIterable, Mapping
from functools import cached_property

import aiohttp
import truststore
from multidict import CIMultiDict, MultiMapping
from yarl import URL

from counterfoil.capture import http_proxies

_CONNECT_TIMEOUT_S = 30
_CA_FILES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
# Headers of one hop, and those of an encoding that we undo on the way.
_NOT_FORWARDED = frozenset(
    (
        *("connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer", "upgrade"),
        *("transfer-encoding", "host", "expect", "content-length", "content-encoding", "accept-encoding"),
    )
)


class NeverArrived(Exception):
    """The request certainly never reached the provider."""


# What can go wrong once a request may have arrived.
TRANSPORT_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


def forwarded(headers: MultiMapping[str]) -> CIMultiDict[str]:
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in _NOT_FORWARDED)


class Upstream:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = environment
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            # A model may think for a long time. The client's own timeout ends the wait, by hanging up.
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_TIMEOUT_S),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("user-agent", "accept", "content-type"),
        )

    async def send(
        self, method: str, url: URL, headers: CIMultiDict[str], body: bytes | AsyncIterable[bytes] | None
    ) -> aiohttp.ClientResponse:
        """Raises NeverArrived, or one of TRANSPORT_ERRORS. A redirect is never followed."""
        if url.user is not None and "authorization" in headers:
            url = url.with_user(None)
        try:
            return await self._session.request(
                method,
                url,
                headers=headers,
                data=body,
                allow_redirects=False,
                proxy=proxy_for(url, self._environment),
                ssl=self._tls if url.scheme == "https" else True,
            )
        except aiohttp.ClientHttpProxyError as cause:
            raise NeverArrived(f"the proxy answered {cause.status} for {url.host}") from cause
        except aiohttp.ClientConnectorCertificateError as cause:
            raise NeverArrived(
                f"{url.host} has a certificate that is not trusted: set SSL_CERT_FILE"
            ) from cause
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as cause:
            raise NeverArrived(f"no connection could be made to {url.host}:{url.port}") from cause
        except ValueError as cause:
            raise NeverArrived(
                "the proxy's address, or a header, is not valid: check HTTPS_PROXY and HTTP_PROXY"
            ) from cause

    async def close(self) -> None:
        await self._session.close()

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        environment = self._environment
        context = trusted_authorities(environment)
        if certificate := environment.get("CLAUDE_CODE_CLIENT_CERT"):
            key, passphrase = environment.get("CLAUDE_CODE_CLIENT_KEY"), "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE"
            try:
                context.load_cert_chain(certificate, key, environment.get(passphrase, ""))
            except OSError as cause:
                raise _unloadable(cause) from cause
        return context


def proxy_for(url: URL, environment: Mapping[str, str]) -> str | None:
    if (proxy := http_proxies.named_for(url, environment)) is None:
        return None
    if "://" not in proxy:
        return f"http://{proxy}"
    if not proxy.startswith(("http://", "https://")):
        raise NeverArrived(
            "the proxy is not an HTTP one, and Counterfoil speaks no other kind: set HTTPS_PROXY"
        )
    return proxy


def trusted_authorities(environment: Mapping[str, str]) -> ssl.SSLContext:
    context: ssl.SSLContext
    try:
        # As for the SDKs, these two replace the system's authorities; the others add to them.
        if environment.get("SSL_CERT_FILE") or environment.get("SSL_CERT_DIR"):
            context = ssl.create_default_context(
                cafile=environment.get("SSL_CERT_FILE") or None,
                capath=environment.get("SSL_CERT_DIR") or None,
            )
        else:
            context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        for path in {environment[name] for name in _CA_FILES if environment.get(name)}:
            context.load_verify_locations(path)
    except OSError as cause:
        raise _unloadable(cause) from cause
    return context


def _unloadable(cause: OSError) -> NeverArrived:
    return NeverArrived(f"a certificate file cannot be loaded ({cause}): check {', '.join(_CA_FILES)}")
