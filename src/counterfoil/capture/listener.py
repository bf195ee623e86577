"""A loopback server, and one run's routes on it. A request reaches its record even if its client leaves.

aiohttp is imported where it is used, so that an agent can be started before it has loaded.
"""

import asyncio
import hmac
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from counterfoil.capture.recorder import Recorder
from counterfoil.model.errors import BadInput, Error, LimitExceeded, own_fault

if TYPE_CHECKING:
    from aiohttp import web

BODY_BYTES_MAX = 128 * 2**20
PATIENCE_S = 120.0
_BACKLOG = 1024

# The library would log a traceback, onto the agent's terminal, for each malformed request.
SILENT = logging.Logger("counterfoil.listener", logging.CRITICAL + 1)


class HungUp(Exception):
    """The client left, or the run is ending."""


class Exchange:
    def __init__(self, request: "web.BaseRequest") -> None:
        self.request = request
        self._hung_up = False
        self._scope: asyncio.Timeout | None = None
        self._patient = False
        self._body: bytes | None = None

    def hang_up(self, *, run_is_ending: bool = False) -> None:
        self._hung_up = True
        self._patient &= not run_is_ending
        if self._scope is not None and not self._scope.expired():
            self._scope.reschedule(asyncio.get_running_loop().time() + (PATIENCE_S if self._patient else 0))

    @asynccontextmanager
    async def while_connected(self, *, patient: bool = False) -> AsyncIterator[None]:
        """Raises HungUp out of the block. A patient block outlasts its client for a while, but not the run."""
        if self._hung_up and not patient:
            raise HungUp
        try:
            async with asyncio.timeout(PATIENCE_S if self._hung_up else None) as scope:
                self._scope, self._patient = scope, patient
                yield
        except TimeoutError:
            if scope.expired():
                raise HungUp from None
            raise
        finally:
            self._scope = None

    async def body(self) -> bytes:
        """The request's body, decompressed. Raises BadInput, LimitExceeded or HungUp."""
        from aiohttp import http, web

        if self._body is not None:
            return self._body
        chunks, size = [], 0
        try:
            async with self.while_connected():
                async for chunk in self.request.content.iter_any():
                    chunks.append(chunk)
                    if (size := size + len(chunk)) > BODY_BYTES_MAX:
                        raise LimitExceeded(
                            f"The request is larger than the limit of {BODY_BYTES_MAX >> 20} MiB."
                        )
        except (web.RequestPayloadError, http.HttpProcessingError) as cause:
            raise BadInput(
                "The request's body cannot be decoded. Send it plain, or as gzip or zstd."
            ) from cause
        except ConnectionError:
            raise HungUp from None
        self._body = b"".join(chunks)
        return self._body

    def cut(self) -> None:
        """Close the connection in mid-reply, so that the client sees what we saw."""
        if self.request.transport is not None:
            self.request.transport.close()


Handler = Callable[[Exchange], Awaitable["web.StreamResponse"]]


class LoopbackServer:
    def __init__(self, handle: Callable[["web.BaseRequest"], Awaitable["web.StreamResponse"]]) -> None:
        self._handle = handle
        self._socket: socket.socket | None = None
        self._runner: web.ServerRunner | None = None

    async def start(self, port: int = 0) -> str:
        """Returns the server's address."""
        address = self.bind(port)
        await self.serve()
        return address

    def bind(self, port: int = 0) -> str:
        """Returns the server's address. Whoever connects waits until `serve`."""
        # asyncio turns Nagle's delay off only on a socket that names its protocol.
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        self._socket.bind(("127.0.0.1", port))
        self._socket.listen(_BACKLOG)
        return f"http://127.0.0.1:{self._socket.getsockname()[1]}"

    async def serve(self) -> None:
        from aiohttp import web

        assert self._socket is not None
        server = web.Server(self._handle, handler_cancellation=True, access_log=None, logger=SILENT)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.SockSite(self._runner, self._socket, backlog=_BACKLOG).start()

    async def close(self) -> None:
        if self._runner is not None:
            await self._runner.cleanup()
        if self._socket is not None:
            self._socket.close()


class Listener:
    def __init__(self, recorder: Recorder) -> None:
        self.routes: dict[str, Handler] = {}
        self._recorder = recorder
        self._exchanges: dict[asyncio.Task[web.StreamResponse], Exchange] = {}
        self._closing = False

    async def wait_until_idle(self) -> None:
        if self._exchanges:
            await asyncio.wait(list(self._exchanges))

    async def close(self) -> None:
        self._closing = True
        while self._exchanges:
            for exchange in self._exchanges.values():
                exchange.hang_up(run_is_ending=True)
            await asyncio.wait(list(self._exchanges), timeout=0.05)

    async def handle(self, request: "web.BaseRequest") -> "web.StreamResponse":
        from aiohttp import web

        handler = self.routes.get(request.rel_url.raw_path.partition("/")[2].partition("/")[0])
        if handler is None or self._closing:
            return web.Response(status=403, text="This server belongs to one run of Counterfoil.\n")
        if request.headers.get("expect", "").lower() == "100-continue" and request.transport is not None:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        exchange = Exchange(request)
        task = asyncio.create_task(self._serve(handler, exchange))
        self._exchanges[task] = exchange
        task.add_done_callback(self._exchanges.pop)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            exchange.hang_up()
            raise

    async def _serve(self, handler: Handler, exchange: Exchange) -> "web.StreamResponse":
        from aiohttp import web

        self._recorder.requests_open += 1
        try:
            return await handler(exchange)
        except HungUp:
            pass
        except Error as failure:
            self._recorder.fail(failure)
        except Exception as bug:
            # Carrying on could let an action through unrecorded.
            self._recorder.fail(own_fault(bug))
        finally:
            self._recorder.requests_open -= 1
        exchange.cut()
        return web.Response(status=500)


def is_token(sent: str, token: str) -> bool:
    return hmac.compare_digest(sent.encode(errors="replace"), token.encode())
