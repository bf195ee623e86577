"""Takes a model request to the gate: price it, bound it, and wait for its turn at the budget."""

import asyncio
import contextlib
from typing import NamedTuple

import msgspec
from yarl import URL

from counterfoil import jsonio
from counterfoil.capture import enclosing
from counterfoil.capture.gateway.context import Context
from counterfoil.capture.gateway.pricing import CallPricing
from counterfoil.capture.gateway.upstream import TRANSPORT_ERRORS, NeverArrived, forwarded
from counterfoil.capture.listener import Exchange
from counterfoil.capture.tool_trail import Place
from counterfoil.formats.conversations import SplitRequest
from counterfoil.formats.model_apis import openai_shared
from counterfoil.formats.model_apis.base import ModelApi, RequestFacts
from counterfoil.gate.requests import Admitted, CountFirst, ModelAsk, Refused, StepRequest, Wait
from counterfoil.jsonio import JsonObject
from counterfoil.model.pricing import InputBound
from counterfoil.model.vocabulary import RELAYED_FACT, Kind, Origin

COUNT_TIMEOUT_S = 20
_COUNT_BYTES_MAX = 2**20
# Another process sends no signal when it raises the budget or settles a call, so a waiting call looks again.
_LOOK_AGAIN_S = 0.1


class ModelRequest(NamedTuple):
    api: ModelApi
    url: URL
    raw: bytes
    body: JsonObject
    facts: RequestFacts
    place: Place


class Admission:
    def __init__(self, context: Context, exchange: Exchange, request: ModelRequest) -> None:
        self._context, self._exchange, self._request = context, exchange, request
        facts = request.facts
        self.pricing = CallPricing(context, request.url, facts)
        self.listing = self.pricing.asked
        window = self.listing.context_window if self.listing else None
        self.bound = context.bounds.from_bytes(
            facts, len(request.raw), bool(request.body.get("tools")), window
        )
        self._can_count = request.api.count_route is not None and self.listing is not None

    async def decide(self) -> Admitted | Refused:
        """Raises HungUp if the client leaves first. Nothing is then recorded, and nothing was sent."""
        context, request = self._context, self._request
        if context.has_budget and not context.bounds.is_text_only(request.facts):
            await self._count()
        # A lock that was acquired just as the client left must still be released.
        async with contextlib.AsyncExitStack() as turn:
            async with self._exchange.while_connected():
                await turn.enter_async_context(context.queue)
            split = context.conversations.split(request.api, request.body)
            await context.trail.answered(request.api.tool_results(split.new_messages))
            decision = await self._ask_until_decided(split)
            if decision.step is not None:
                context.conversations.remember(decision.step, split)
        if self.listing and self.listing.explanation:
            context.recorder.tell_once(self.listing.explanation)
        return decision

    async def _ask_until_decided(self, split: SplitRequest) -> Admitted | Refused:
        context, request_id = self._context, self._context.recorder.new_id()
        while True:
            context.call_settled.clear()
            match await context.recorder.admit(self._step_request(request_id, split)):
                case CountFirst():
                    await self._count()
                case Wait():
                    async with self._exchange.while_connected():
                        with contextlib.suppress(TimeoutError):
                            await asyncio.wait_for(context.call_settled.wait(), _LOOK_AGAIN_S)
                    if not context.call_settled.is_set():
                        await context.recorder.recover_abandoned()
                case Admitted() | Refused() as decision:
                    return decision

    def _step_request(self, request_id: str, split: SplitRequest) -> StepRequest:
        request, facts, listing = self._request, self._request.facts, self.listing
        ask = ModelAsk(
            api=request.api.name,
            billing=self._context.agent.billing(self._exchange.request.headers),
            price=listing.price if listing else None,
            bound=self.bound,
            can_count=self._can_count,
            output_asked=facts.output_asked,
            output_ceiling=(listing and listing.max_output_tokens)
            or openai_shared.output_ceiling(facts.model),
            output_floor=facts.output_floor,
            choices=facts.choices,
            unmetered=facts.unmetered,
            continues=split.continues,
        )
        relayed = {RELAYED_FACT: True} if enclosing.is_gateway(str(request.url)) else {}
        return StepRequest(
            id=request_id,
            origin=Origin.GATEWAY,
            kind=Kind.LLM,
            name=facts.model,
            parent=request.place.parent,
            subagent=request.place.subagent,
            model=ask,
            facts={"host": request.url.host or "", **relayed},
            contents=split.contents,
        )

    async def _count(self) -> None:
        if not self._can_count:
            return
        self._can_count = False
        async with self._exchange.while_connected():
            self.bound = await self._counted_bound() or self.bound

    async def _counted_bound(self) -> InputBound | None:
        api, url, body = self._request.api, self._request.url, self._request.body
        url = url.with_path(url.raw_path.rstrip("/") + (api.count_route or ""), encoded=True, keep_query=True)
        asked = jsonio.dumps({field: body[field] for field in api.count_fields if field in body})
        headers = forwarded(self._exchange.request.headers)
        headers.popall("idempotency-key", None)
        try:
            async with asyncio.timeout(COUNT_TIMEOUT_S):
                async with await self._context.upstream.send("POST", url, headers, asked) as response:
                    answer = bytearray()
                    while response.status == 200 and (chunk := await response.content.readany()):
                        answer += chunk
                        if len(answer) > _COUNT_BYTES_MAX:
                            return None
        except (NeverArrived, *TRANSPORT_ERRORS):
            return None
        counted = jsonio.as_count((jsonio.loads_object(bytes(answer)) or {}).get("input_tokens"))
        if counted is None:
            return None
        includes_held = "previous_response_id" in api.count_fields
        return self._context.bounds.from_count(self._request.facts, counted, includes_held=includes_held)


def with_changes(request: ModelRequest, changes: JsonObject) -> bytes:
    """The request's body with some top-level fields replaced, and the bytes of the others kept."""
    if not changes:
        return request.raw
    try:
        fields = msgspec.json.decode(request.raw, type=dict[str, msgspec.Raw])
        return msgspec.json.encode(fields | changes)
    except (msgspec.DecodeError, ValueError):
        return jsonio.dumps(request.body | changes)
