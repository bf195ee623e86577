"""Relays between clients on streamable HTTP and a server on the same. Headers and statuses pass as they are."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable

import aiohttp
from aiohttp import web
from yarl import URL

from counterfoil.capture.gateway.upstream import TRANSPORT_ERRORS, NeverArrived, Upstream, forwarded
from counterfoil.capture.listener import LoopbackServer
from counterfoil.capture.mcp import http_replies
from counterfoil.capture.mcp.ending import Parting, heeded_signals
from counterfoil.capture.mcp.lines import TOO_LARGE
from counterfoil.capture.mcp.mediator import SESSIONLESS, Mediator, Routed
from counterfoil.capture.mcp.parked import unparked
from counterfoil.formats.mcp import http, messages
from counterfoil.model.errors import BadInput

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_JSON = "application/json"


class HttpFront:
    def __init__(self, mediator: Mediator, url: str, port: int, tell: Callable[[str], None]) -> None:
        self._mediator, self._url, self._port, self._tell = mediator, URL(url), port, tell
        self._sessionless_requests = 0

    async def serve(self) -> Parting:
        self._upstream = Upstream(os.environ)
        try:
            async with listening(self._handle, self._port, self._tell) as signals:
                signal_number = await signals.get()
                self._mediator.stop_admitting()
                return Parting(signal_number, None, self._mediator.awaits_effects)
        finally:
            await self._upstream.close()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if (refusal := turned_away(request)) is not None:
            return refusal
        self._sessionless_requests += 1
        channel = request.headers.get(http.SESSION_HEADER) or f"{SESSIONLESS}{self._sessionless_requests}"
        routed = Routed()
        if request.method == "POST":
            try:
                routed = self._mediator.from_client(await http_replies.whole(request.content), channel)
            except (*TRANSPORT_ERRORS, web.RequestPayloadError) as cause:
                too_large = isinstance(cause, http_replies.TooLarge)
                return web.Response(status=413 if too_large else 400, text=TOO_LARGE if too_large else None)
        try:
            routed = await unparked(routed)
            if request.method == "POST" and routed.onward is None:
                return web.Response(
                    status=200 if routed.answer else 400, body=routed.answer, content_type=_JSON
                )
            return await self._relay(request, routed, channel)
        finally:
            for ticket in routed.tickets:
                # A client with a session may come back for the reply.
                self._mediator.give_up(ticket, "client_hung_up", "", for_good=channel.startswith(SESSIONLESS))

    async def _relay(self, request: web.BaseRequest, routed: Routed, channel: str) -> web.StreamResponse:
        headers = forwarded(request.headers)
        if routed.is_rewritten:
            # The key that was filled in may be an argument that its server wants as a header too.
            headers.update(self._mediator.catalogue.routing_headers(routed.members[0]))
        try:
            async with await self._upstream.send(
                request.method, self._url, headers, routed.onward
            ) as response:
                if response.status == 200 and response.content_type == http.EVENT_STREAM:
                    return await self._relay_events(request, response, routed, channel)
                return await self._relay_whole(response, routed, channel)
        except NeverArrived as cause:
            why = f"The server cannot be reached: {cause}."
            return _in_its_place([self._mediator.never_sent(ticket, why) for ticket in routed.tickets])
        except TRANSPORT_ERRORS as cause:
            return _in_its_place(self._lose(routed, cause))

    async def _relay_whole(
        self, response: aiohttp.ClientResponse, routed: Routed, channel: str
    ) -> web.Response:
        body = await http_replies.whole(response.content)
        self._mediator.from_server(messages.parse(body) or [], channel)
        if unanswered := [ticket for ticket in routed.tickets if self._mediator.is_open(ticket)]:
            if not http.was_turned_away(response.status):
                return _in_its_place(self._lose(routed, None))
            for ticket in unanswered:
                self._mediator.never_sent(ticket, f"The server answered {response.status}, and did not act.")
        headers = forwarded(response.headers)
        if headers.popall("location", None):
            # A client that followed it would leave the gate behind.
            self._tell("The server redirects. Give --url its new address.")
        return web.Response(status=response.status, headers=headers, body=body)

    async def _relay_events(
        self, request: web.BaseRequest, response: aiohttp.ClientResponse, routed: Routed, channel: str
    ) -> web.StreamResponse:
        client = web.StreamResponse(headers=forwarded(response.headers))
        await client.prepare(request)
        cause, resumable = None, False
        try:
            async for frame in http_replies.frames(response.content):
                resumable |= bool(frame.field(b"id"))
                self._mediator.from_server(
                    messages.parse(frame.data) or [], channel, resumed=request.method == "GET"
                )
                await client.write(frame.raw)
        except TRANSPORT_ERRORS as problem:
            cause = problem
        # A server that closes a resumable stream in good order means its client to ask again.
        resumes = resumable and cause is None
        answers = self._lose(routed, cause, for_good=not resumes)
        with contextlib.suppress(ConnectionError):
            for answer in () if resumes else filter(None, answers):
                await client.write(b"event: message\ndata: %s\n\n" % answer)
        return client

    def _lose(
        self, routed: Routed, cause: BaseException | None, *, for_good: bool = True
    ) -> list[bytes | None]:
        return [
            self._mediator.give_up(ticket, *http_replies.loss(cause), for_good=for_good)
            for ticket in routed.tickets
        ]


@contextlib.asynccontextmanager
async def listening(
    handle: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]], port: int, tell: Callable[[str], None]
) -> AsyncIterator[asyncio.Queue[int]]:
    """Gives the signals that ask us to stop."""
    server = LoopbackServer(handle)
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in heeded_signals():
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    try:
        try:
            address = await server.start(port)
        except OSError as cause:
            raise BadInput(
                f"Cannot listen on port {port}: {os.strerror(cause.errno or 0)}. Pick another."
            ) from cause
        tell(f"Listening on {address}/mcp")
        yield signals
    finally:
        await server.close()


def turned_away(request: web.BaseRequest) -> web.Response | None:
    # The server can no longer tell a web page that reaches for this machine from a client, so we must.
    if not (
        _is_local(f"http://{request.host}") and _is_local(request.headers.get("origin", "http://localhost"))
    ):
        return web.Response(status=403, text="This proxy serves only clients on its own machine.\n")
    if request.path.rstrip("/") not in ("", "/mcp"):
        return web.Response(status=404, text="The MCP endpoint is /mcp.\n")
    return None


def _in_its_place(answers: list[bytes | None]) -> web.Response:
    if len(answers) != 1 or answers[0] is None:
        return web.Response(status=502, text="Counterfoil: The MCP server did not answer.\n")
    return web.Response(body=answers[0], content_type=_JSON)


def _is_local(address: str) -> bool:
    try:
        return URL(address).host in _LOOPBACK
    except ValueError:
        return False
