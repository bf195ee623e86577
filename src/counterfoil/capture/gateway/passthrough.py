"""Routes that are not model calls: noted and relayed, or refused where they could spend past a budget."""

from aiohttp import web
from yarl import URL

from counterfoil.capture.gateway import answers, routes
from counterfoil.capture.gateway.context import Context
from counterfoil.capture.gateway.upstream import TRANSPORT_ERRORS, NeverArrived, forwarded
from counterfoil.capture.listener import Exchange
from counterfoil.model.record import Facts
from counterfoil.model.vocabulary import NoteCode, Origin

FREE_ROUTES_REMEMBERED = 1000


class Passthrough:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._noted: set[tuple[str, str]] = set()

    async def serve(self, exchange: Exchange, path: str, url: URL) -> web.StreamResponse:
        request, recorder = exchange.request, self._context.recorder
        facts: Facts = {"method": request.method, "path": path}
        if "upgrade" in request.headers and request.method == "GET":
            await recorder.note(Origin.GATEWAY, NoteCode.ROUTE_REFUSED, facts | {"upgrade": True})
            return answers.error(
                426, "no_websocket", "The gateway does not carry WebSockets. Use plain HTTP."
            )
        if routes.is_free(request.method, path):
            await self._note_once(facts, (request.method, path))
        elif self._context.has_budget:
            await recorder.note(Origin.GATEWAY, NoteCode.ROUTE_REFUSED, facts)
            route = f"{request.method} {recorder.masker.identifier(path)}"
            message = f"{route} may be billed and cannot be metered. Run without --budget to allow it."
            recorder.tell_once(message)
            return answers.refusal(request, "unmetered", message)
        else:
            await recorder.note(Origin.GATEWAY, NoteCode.ROUTE_UNMETERED, facts)
        return await self._relay(exchange, url)

    async def _note_once(self, facts: Facts, route: tuple[str, str]) -> None:
        if route not in self._noted:
            await self._context.recorder.note(Origin.GATEWAY, NoteCode.ROUTE_PASSED, facts)
            if len(self._noted) < FREE_ROUTES_REMEMBERED:
                self._noted.add(route)

    async def _relay(self, exchange: Exchange, url: URL) -> web.StreamResponse:
        request, client = exchange.request, None
        headers = forwarded(request.headers)
        if request.content_length is not None and "content-encoding" not in request.headers:
            headers["content-length"] = str(request.content_length)
        body = request.content.iter_any() if request.body_exists else None
        try:
            async with (
                exchange.while_connected(),
                await self._context.upstream.send(request.method, url, headers, body) as response,
            ):
                client = web.StreamResponse(status=response.status, headers=forwarded(response.headers))
                if "content-encoding" not in response.headers:
                    client.content_length = response.content_length
                await client.prepare(request)
                async for chunk in response.content.iter_any():
                    await client.write(chunk)
                return client
        except NeverArrived as cause:
            return answers.error(502, "not_sent", f"The provider cannot be reached: {cause}.", retry=True)
        except TRANSPORT_ERRORS:
            if client is None:
                return answers.reply_lost()
            exchange.cut()
            return client
