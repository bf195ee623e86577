"""The gateway's front door: it lets in its own run's agent, and sends each request down its path."""

from collections.abc import Mapping

from aiohttp import web
from yarl import URL

from counterfoil import jsonio
from counterfoil.capture.gateway import answers, routes
from counterfoil.capture.gateway.admission import Admission, ModelRequest
from counterfoil.capture.gateway.context import Context
from counterfoil.capture.gateway.held_keys import HeldKeys
from counterfoil.capture.gateway.model_call import ModelCall
from counterfoil.capture.gateway.mounts import Mounts, onward_url
from counterfoil.capture.gateway.passthrough import Passthrough
from counterfoil.capture.listener import Exchange
from counterfoil.formats.model_apis.base import ModelApi
from counterfoil.gate.requests import Refused
from counterfoil.model.errors import BadInput, Error, LimitExceeded
from counterfoil.model.vocabulary import NoteCode, Origin

_CREDENTIAL_HEADERS = ("x-api-key", "api-key", "authorization", "cookie", "x-goog-api-key")


class Gateway:
    def __init__(self, context: Context, mounts: Mounts, held_keys: HeldKeys | None = None) -> None:
        self._context, self._mounts, self._held_keys = context, mounts, held_keys
        self._passthrough = Passthrough(context)

    async def serve(self, exchange: Exchange) -> web.StreamResponse:
        request, recorder = exchange.request, self._context.recorder
        if (found := self._mounts.find(request.rel_url.raw_path)) is None:
            return answers.error(403, "wrong_run", "This gateway serves only the agent of its own run.")
        destination, path = found
        self._learn_credentials(request.headers)
        if self._held_keys is not None:
            request = exchange.request = request.clone(
                headers=self._held_keys.restored(request.headers, destination.provider)
            )
        try:
            stand_in = recorder.stand_in
            if stand_in and (recorded := await stand_in.serve(self._context, exchange, path)) is not None:
                return recorded
            if destination.doubt is not None:
                await recorder.note(
                    Origin.GATEWAY, NoteCode.ROUTE_REFUSED, {"method": request.method, "path": path}
                )
                recorder.tell_once(destination.doubt)
                return answers.refusal(request, "unknown_destination", destination.doubt)
            url = onward_url(destination, path, request.rel_url.raw_query_string)
            if (api := routes.model_api(request.method, path)) is None:
                return await self._passthrough.serve(exchange, path, url)
            call = await self._admit(exchange, api, url)
        except Error as failure:
            recorder.fail(failure)
            return answers.refusal(request, failure.code, str(failure))
        return await call.serve() if isinstance(call, ModelCall) else call

    async def _admit(self, exchange: Exchange, api: ModelApi, url: URL) -> ModelCall | web.Response:
        context, headers = self._context, exchange.request.headers
        try:
            raw = await exchange.body()
            if (body := jsonio.loads_object(raw)) is None:
                raise BadInput("The request's body is not a JSON object, or is nested too deeply.")
        except (BadInput, LimitExceeded) as problem:
            await context.recorder.note(
                Origin.GATEWAY, NoteCode.ROUTE_REFUSED, {"api": api.name, "code": problem.code}
            )
            return answers.error(
                413 if isinstance(problem, LimitExceeded) else 400, problem.code, str(problem)
            )
        context.agent.check_supervision(headers, offers_tools=bool(body.get("tools")))
        if headers.get("user-agent", "").startswith("claude-cli/") and not context.agent.hooked:
            context.recorder.tell_once(
                "Claude Code is running without our hooks, so its tools are recorded only afterwards."
            )
        await context.prices_ready
        request = ModelRequest(api, url, raw, body, api.read_request(body, raw), context.agent.place(headers))
        admission = Admission(context, exchange, request)
        decision = await admission.decide()
        if isinstance(decision, Refused):
            if decision.stop is None:
                context.recorder.tell_once(decision.message)
            return answers.refusal(exchange.request, decision.code, decision.message)
        return ModelCall(context, exchange, request, admission, decision)

    def _learn_credentials(self, headers: Mapping[str, str]) -> None:
        # Headers are never stored, but a tool may well print the same value.
        for name in _CREDENTIAL_HEADERS:
            if value := headers.get(name):
                self._context.recorder.masker.learn(value.rpartition(" ")[2], name)
