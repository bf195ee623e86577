"""Opening a WebSocket to the address that the user named, and to no other."""

import asyncio
import ipaddress
from collections.abc import Mapping
from contextlib import suppress

import aiohttp
from yarl import URL

from counterfoil.capture.gateway.upstream import (
    TRANSPORT_ERRORS,
    NeverArrived,
    proxy_for,
    trusted_authorities,
)
from counterfoil.capture.prp.socket_link import Dropped
from counterfoil.formats.prp.secure_channel import FRAME_BYTES_MAX, WireFault
from counterfoil.model.errors import BadInput

HEADER_BYTES_MAX = 16 * 2**10
# A ping follows this much silence, and its answer may take half as long.
QUIET_S = 10.0
_CLOSE_S = 1.0


class Dialer:
    def __init__(self, address: str, environment: Mapping[str, str]) -> None:
        """Raises BadInput. Nothing is looked up or dialled yet."""
        self._url = url = _parse(address)
        # The path is left out of messages, as it may hold a secret.
        self.place = f"{url.scheme}://{url.host_port_subcomponent}"
        is_local = _is_loopback(url.host or "")
        if url.scheme == "ws" and not is_local:
            raise BadInput(f"{self.place} is not on this machine, so it needs TLS. Use wss:// in --connect.")
        try:
            self._proxy = None if is_local else proxy_for(url.with_scheme("https"), environment)
            self._tls = trusted_authorities(environment) if url.scheme == "wss" else None
        except NeverArrived as cause:
            raise BadInput(f"Cannot connect to {self.place}, because {cause}.") from None

    def session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=(_require_upgrade,),
            max_field_size=HEADER_BYTES_MAX,
        )

    async def dial(self, session: aiohttp.ClientSession) -> aiohttp.ClientWebSocketResponse:
        try:
            return await session.ws_connect(
                self._url,
                proxy=self._proxy,
                ssl=self._tls or True,
                heartbeat=QUIET_S,
                # aiohttp refuses a message of exactly this size.
                max_msg_size=FRAME_BYTES_MAX + 1,
            )
        except aiohttp.ClientHttpProxyError as cause:
            raise Dropped(f"the proxy answered {cause.status}") from None
        except aiohttp.ClientConnectorCertificateError:
            raise Dropped("its certificate is not trusted (SSL_CERT_FILE names an authority)") from None
        except aiohttp.ClientResponseError:
            raise Dropped("its answer was not a valid WebSocket upgrade") from None
        except (*TRANSPORT_ERRORS, ValueError):
            raise Dropped("no connection could be made") from None

    async def hang_up(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        # aiohttp's own timeout does not cover writing to a peer that has stopped reading.
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_S):
                await socket.close()


async def _require_upgrade(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """`ws_connect` would follow a redirect, even from wss:// to ws://, and has no option against it."""
    response = await send(request)
    if response.status != 101:
        response.close()
        raise Dropped(f"it answered HTTP {response.status}, not with a WebSocket")
    if sum(len(name) + len(value) + 4 for name, value in response.raw_headers) > HEADER_BYTES_MAX:
        response.close()
        raise WireFault(f"sent more than {HEADER_BYTES_MAX:,} bytes of headers")
    return response


def _parse(address: str) -> URL:
    with suppress(ValueError):
        url = URL(address)
        is_plain = address.isascii() and address.isprintable() and "@" not in url.raw_authority
        if is_plain and url.scheme in ("ws", "wss") and url.host and url.port:
            return url
    raise BadInput("--connect takes a ws:// or wss:// address with no user or password. Correct it.")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
