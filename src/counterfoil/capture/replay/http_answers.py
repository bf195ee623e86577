"""What `mcp --listen` serves within a replay. Nothing reaches the server, not even its handshake."""

import asyncio
from collections.abc import Callable

from aiohttp import web

from counterfoil.capture.gateway.upstream import TRANSPORT_ERRORS
from counterfoil.capture.mcp import http_front, http_replies
from counterfoil.capture.mcp.ending import Parting
from counterfoil.capture.replay.link import Link
from counterfoil.capture.replay.mcp_answers import answer_message
from counterfoil.model.entries import JSON_MEDIA


async def stand_in_for_server(link: Link, server: str, port: int, tell: Callable[[str], None]) -> int:
    """Returns the exit code."""

    async def handle(request: web.BaseRequest) -> web.Response:
        if (refusal := http_front.turned_away(request)) is not None:
            return refusal
        if request.method != "POST":
            # It has no session to end, and nothing to say unasked.
            return web.Response(status=405, headers={"allow": "POST"})
        try:
            raw = await http_replies.whole(request.content)
        except (*TRANSPORT_ERRORS, web.RequestPayloadError):
            return web.Response(status=400)
        answer = await asyncio.to_thread(answer_message, link, server, raw)
        return web.Response(body=answer, content_type=JSON_MEDIA) if answer else web.Response(status=202)

    async with http_front.listening(handle, port, tell) as signals:
        return Parting(await signals.get()).exit_code
