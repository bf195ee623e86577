"""Where a supervised agent's requests come in.

Loading what serves them takes as long as an agent takes to start. So only the port is bound beforehand, and a
request that comes early waits in its backlog.
"""

import asyncio
import importlib
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial

from counterfoil import collector
from counterfoil.capture.drivers.driver import Driver
from counterfoil.capture.gateway.destinations import Destination
from counterfoil.capture.gateway.held_keys import HeldKeys
from counterfoil.capture.gateway.mounts import ROUTE, Mounts
from counterfoil.capture.listener import Listener, LoopbackServer
from counterfoil.capture.recorder import Recorder
from counterfoil.capture.terms import Terms
from counterfoil.capture.tool_trail import ToolTrail
from counterfoil.model.errors import own_fault
from counterfoil.prices.book import PriceBook

# After each system call the loop waits this long for a thread that is loading. Python's own 5 ms would add up.
_TURN_S = 0.0001


class Reception:
    def __init__(
        self,
        recorder: Recorder,
        driver: Driver,
        trail: ToolTrail,
        prices: PriceBook,
        held_keys: HeldKeys | None,
        terms: Terms,
    ) -> None:
        self._recorder, self._driver, self._trail = recorder, driver, trail
        self._prices, self._held_keys, self._has_budget = prices, held_keys, terms.has_budget
        self._judges_calls = driver.hooked and terms.policy is not None and not recorder.is_remote
        self.listener = Listener(recorder)
        self._server = LoopbackServer(self.listener.handle)
        self._mounts: Mounts | None = None
        self._prices_ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._opening: asyncio.Task[None] | None = None
        self._is_closing = False
        self._opened = AsyncExitStack()

    def bind(self, destinations: dict[str, Destination]) -> tuple[str, dict[str, str]]:
        """Returns the address, and the variables that point an agent at the gateway."""
        address = self._server.bind()
        if not destinations:
            return address, {}
        self._mounts = Mounts(self._recorder.ambient.new_id(), destinations)
        self._recorder.masker.learn(self._mounts.token, "gateway-token")
        return address, self._mounts.variables(address)

    def open(self) -> None:
        """Begins to serve, in the background. A failure is left in the recorder."""
        self._opening = asyncio.create_task(self._open())

    async def close(self) -> None:
        self._is_closing = True
        await self.listener.close()
        if self._opening is not None:
            await self._opening
        await self._server.close()
        await self._opened.aclose()

    async def _open(self) -> None:
        """Each part is loaded in the order in which an agent needs it."""
        try:
            await self._load(partial(importlib.import_module, "counterfoil.capture.gateway.gateway"))
            if self._mounts is not None:
                self._add_gateway(self._mounts)
            await self._server.serve()
            try:
                if self._mounts is not None and not self._is_closing:
                    await self._load(self._prices.warm_up)
            finally:
                self._prices_ready.set_result(None)
            if self._judges_calls and not self._is_closing:
                await self._load(partial(importlib.import_module, "counterfoil.gate.policy.evaluator"))
        except Exception as bug:
            self._recorder.fail(own_fault(bug))

    async def _load(self, load: Callable[[], object]) -> None:
        usual_turn_s = sys.getswitchinterval()
        sys.setswitchinterval(_TURN_S)
        try:
            with collector.importing():
                await asyncio.to_thread(load)
        finally:
            sys.setswitchinterval(usual_turn_s)

    def _add_gateway(self, mounts: Mounts) -> None:
        from counterfoil.capture.gateway.context import Context
        from counterfoil.capture.gateway.gateway import Gateway
        from counterfoil.capture.gateway.upstream import Upstream

        driver, upstream = self._driver, Upstream(self._driver.environment)
        self._opened.push_async_callback(upstream.close)
        context = Context(
            self._recorder, upstream, self._prices, self._prices_ready, driver, self._trail, self._has_budget
        )
        self.listener.routes[ROUTE] = Gateway(context, mounts, self._held_keys).serve
