"""The gateway for runs that have no supervisor: one server, on a thread of its own, for the whole process."""

import asyncio
import dataclasses
import logging
import os
import threading
from collections.abc import Coroutine, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from aiohttp import web

from counterfoil.capture import enclosing, http_proxies
from counterfoil.capture.api.scopes import Scope
from counterfoil.capture.api.shared_home import SharedHome
from counterfoil.capture.drivers.driver import Driver, Invocation
from counterfoil.capture.gateway import answers, destinations, gateway, mounts
from counterfoil.capture.gateway.context import Context
from counterfoil.capture.gateway.destinations import Destination, Provider
from counterfoil.capture.gateway.upstream import Upstream
from counterfoil.capture.listener import Exchange, Listener, LoopbackServer
from counterfoil.capture.recorder import Recorder
from counterfoil.capture.tool_trail import Place, ToolTrail
from counterfoil.gate import authority
from counterfoil.gate.requests import Lease
from counterfoil.model.errors import BadInput, CannotSupervise, Coded, Error
from counterfoil.model.state import Run
from counterfoil.prices.book import PriceBook

_Result = TypeVar("_Result")
_LOG = logging.getLogger("counterfoil")
_NO_RUN = "no-run"


class _Server:
    def __init__(self, home: SharedHome) -> None:
        prices_file = home.opened.home.prices_file
        self.prices = PriceBook([prices_file] if prices_file.exists() else [])
        self.prices.warm_up()
        self.listeners: dict[str, Listener] = {}
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="counterfoil-gateway", daemon=True).start()
        self.address = self.submit(self._start()).result()
        home.process.at_exit.append(lambda: self.submit(self._close()).result())

    def submit(self, work: Coroutine[Any, Any, _Result]) -> "Future[_Result]":
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def _start(self) -> str:
        self.upstream, self._server = Upstream(os.environ), LoopbackServer(self._handle)
        self.prices_ready: asyncio.Future[None] = self._loop.create_future()
        self.prices_ready.set_result(None)
        return await self._server.start()

    async def _close(self) -> None:
        await self._server.close()
        await self.upstream.close()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if (listener := self.listeners.get(_token_of(request))) is None:
            message = "The run that gave out this address has finished or is closed, so nothing was sent."
            return answers.refusal(request, "run_finished", message)
        return await listener.handle(request)


class _Placed(Driver):
    """Puts model calls beneath the step or subagent whose address they were sent to."""

    def __init__(self, place: Place) -> None:
        super().__init__(Invocation(["python"], os.environ, Path()))
        self._place = place

    def place(self, headers: Mapping[str, str]) -> Place:
        return self._place


class ModelCalls:
    """The model calls of one attempt."""

    def __init__(self, home: SharedHome, run: Run, lease: Lease | None) -> None:
        self._server = home.process.shared((_Server, home), lambda: _Server(home))
        self._counted_above = run.authority is not None and run.authority.presented.counted_above > 0
        self._addresses: dict[tuple[Place, Destination], str] = {}
        self._gateways: dict[str, gateway.Gateway] = {}
        self._context: Context | None = None
        if lease is not None:
            recorder = Recorder(home.opened, lease, _LOG.warning, home.process.worker)
            self._context = Context(
                recorder,
                self._server.upstream,
                self._server.prices,
                self._server.prices_ready,
                _Placed(Place()),
                ToolTrail(recorder, hooks_expected=False),
                authority.limits_spend(run),
            )
            self._listener = Listener(recorder)
            self._listener.routes[mounts.ROUTE] = self._serve

    def base_url(self, scope: Scope, provider: str, upstream: str | None) -> str:
        variable = f"{provider}_BASE_URL".upper()
        destination = _destination(provider, variable, upstream)
        if self._counted_above and not enclosing.is_gateway(destination.address):
            raise CannotSupervise(
                f"The enclosing run counts this grant's spend, and these calls would miss it. Send them to ${variable}."
            )
        if self._context is None:
            return f"{self._server.address}/{mounts.ROUTE}/{_NO_RUN}"
        place = Place(scope.step, scope.subagent)
        if (place, destination) not in self._addresses:
            context = dataclasses.replace(self._context, agent=_Placed(place))
            mounted = mounts.Mounts(context.recorder.ambient.new_id(), {variable: destination})
            self._gateways[mounted.token] = gateway.Gateway(context, mounted)
            self._server.listeners[mounted.token] = self._listener
            self._addresses[place, destination] = mounted.variables(self._server.address)[variable]
        return self._addresses[place, destination]

    def refusal(self) -> Error | None:
        """Why the gateway now refuses every call of this run, if it does."""
        if self._context is None:
            return None
        recorder = self._context.recorder
        if recorder.failure is not None:
            return Coded(str(recorder.failure), recorder.failure.code)
        return (
            None
            if recorder.stopped_by is None
            else Coded(recorder.stopped_by.message, recorder.stopped_by.code)
        )

    def close(self) -> "Future[None] | None":
        for token in self._gateways:
            self._server.listeners.pop(token, None)
        return self._server.submit(self._listener.close()) if self._context else None

    async def _serve(self, exchange: Exchange) -> web.StreamResponse:
        return await self._gateways[_token_of(exchange.request)].serve(exchange)


def _token_of(request: web.BaseRequest) -> str:
    return (*request.rel_url.raw_path.split("/", 3), "", "")[2]


def _destination(provider: str, variable: str, upstream: str | None) -> Destination:
    if provider not in tuple(Provider):
        raise BadInput(
            f"The provider is one of {', '.join(Provider)}, by the API that it speaks. This is {provider!r:.60}."
        )
    if http_proxies.loopback_is_proxied(os.environ):
        raise CannotSupervise(
            "A proxy is set, and would get the run's model calls. Add 127.0.0.1 to NO_PROXY."
        )
    if upstream is not None:
        return destinations.destination(Provider(provider), "The upstream", upstream)
    return destinations.find_destinations(os.environ, Path.cwd())[variable]
