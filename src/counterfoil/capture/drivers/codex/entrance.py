"""Codex's way into the gateway. Its address goes on the command line, so the run's token comes in a header."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import TYPE_CHECKING

from multidict import CIMultiDict
from yarl import URL

from counterfoil.capture.drivers.codex.arguments import Option
from counterfoil.capture.drivers.codex.configuration import override
from counterfoil.capture.drivers.codex.provider import BUILT_IN, ModelProvider
from counterfoil.capture.drivers.driver import Wiring
from counterfoil.capture.drivers.hook_receiver import TOKEN_HEADER
from counterfoil.capture.gateway import mounts
from counterfoil.capture.listener import Exchange, is_token
from counterfoil.model.errors import CannotSupervise

if TYPE_CHECKING:
    from aiohttp import web

_ROUTE = "codex"
_TOKEN_VARIABLE = "COUNTERFOIL_GATEWAY_TOKEN"
# The built-in provider takes no header of ours, and a thread that began with another provider cannot be resumed
# without it. So the token borrows one of these, and the user's own value is put back on the way out.
_BORROWABLE = {"OPENAI_PROJECT": "openai-project", "OPENAI_ORGANIZATION": "openai-organization"}


class Entrance:
    def __init__(
        self, provider: ModelProvider, environment: Mapping[str, str], pinned: Collection[str]
    ) -> None:
        """`pinned` are the variables that something sets after we have."""
        self._provider, self._variable, self._header = provider, _TOKEN_VARIABLE, TOKEN_HEADER
        self._own_value = ""
        if provider.name == BUILT_IN:
            if not (free := [name for name in _BORROWABLE if name not in pinned]):
                raise CannotSupervise(
                    f"Codex's .env file or its command sets both {' and '.join(_BORROWABLE)}, and the gateway "
                    "needs one of them. Export that one instead."
                )
            self._variable, self._header = free[0], _BORROWABLE[free[0]]
            self._own_value = environment.get(self._variable, "")

    def open(
        self, wiring: Wiring, mount: str, before: Callable[[Mapping[str, str]], Awaitable[None]]
    ) -> dict[str, str]:
        """Returns the variables that Codex needs. `before` is given the headers of each request."""
        token, onward = wiring.recorder.ambient.new_id(), URL(wiring.gateway_variables[mount]).raw_path
        wiring.recorder.masker.learn(token, "gateway-token")

        async def serve(exchange: Exchange) -> "web.StreamResponse":
            from counterfoil.capture.gateway import answers

            request, headers = exchange.request, CIMultiDict(exchange.request.headers)
            if not is_token(headers.pop(self._header, ""), token):
                message = f"This run's gateway serves only the model provider {self._provider.name!r:.60}."
                return answers.refusal(request, "wrong_run", message)
            if "upgrade" in headers:
                # The built-in provider always tries this first, so it is not worth a note.
                return answers.error(426, "no_websocket", "Use plain HTTP.")
            if self._own_value:
                headers[self._header] = self._own_value
            await before(headers)
            path = onward + request.rel_url.raw_path_qs.removeprefix(f"/{_ROUTE}")
            exchange.request = request.clone(rel_url=URL(path, encoded=True), headers=headers)
            return await wiring.routes[mounts.ROUTE](exchange)

        wiring.routes[_ROUTE] = serve
        return {self._variable: token}

    def options(self, address: str, closed: Collection[str]) -> list[Option]:
        """The `closed` providers are sent here too, with no token, in case a subagent's role names one."""
        name, url = self._provider.name, f"{address}/{_ROUTE}"
        settings: dict[str, object] = {"model_provider": name}
        for each in (name, *closed):
            settings["openai_base_url" if each == BUILT_IN else f"model_providers.{each}.base_url"] = url
        if name == BUILT_IN:
            settings[f"shell_environment_policy.set.{self._variable}"] = self._own_value
        else:
            settings[f"model_providers.{name}.env_http_headers.{self._header}"] = self._variable
            settings[f"model_providers.{name}.supports_websockets"] = False
        return [override(*each) for each in settings.items()]
