"""One admitted model call: send it, relay its reply, and settle it however it ends."""

import contextlib
import time

import aiohttp
from aiohttp import web

from counterfoil import jsonio
from counterfoil.capture import enclosing
from counterfoil.capture.gateway import answers
from counterfoil.capture.gateway.admission import Admission, ModelRequest, with_changes
from counterfoil.capture.gateway.context import Context
from counterfoil.capture.gateway.upstream import TRANSPORT_ERRORS, NeverArrived, forwarded
from counterfoil.capture.listener import BODY_BYTES_MAX, Exchange, HungUp
from counterfoil.capture.stand_in import REPLAYED_HEADER
from counterfoil.formats.sse import Frame, FrameSplitter
from counterfoil.gate.requests import Admitted, Metering, Outcome
from counterfoil.model.content import Content, Contents, text_content
from counterfoil.model.entries import JSON_MEDIA, TEXT_MEDIA
from counterfoil.model.record import Facts
from counterfoil.model.vocabulary import StepCode, StepStatus

# Reasoning is billed but not always streamed, so a stream that stops early is also charged for its time.
ASSUMED_TOKENS_PER_S = 200


class _TooLarge(aiohttp.ClientPayloadError):
    pass


class ModelCall:
    def __init__(
        self,
        context: Context,
        exchange: Exchange,
        request: ModelRequest,
        admission: Admission,
        admitted: Admitted,
    ) -> None:
        self._context, self._exchange, self._request = context, exchange, request
        self._admission, self._admitted = admission, admitted
        self._reply = request.api.new_reply()
        self._usage_changes = request.api.usage_changes(request.body)
        self._streams = request.body.get("stream") is True
        self._sent_at = time.monotonic()
        self._calls_announced = 0
        self._bytes_received = 0
        # By a replay around this run.
        self._was_replayed = False

    async def serve(self) -> web.StreamResponse:
        request, limit = self._request, self._admitted.output_limit
        changes = self._usage_changes | (
            request.api.output_changes(request.body, limit) if limit is not None else {}
        )
        headers = forwarded(self._exchange.request.headers)
        try:
            # The provider bills a call that does not stream even if its client leaves, so we wait for its usage.
            async with self._exchange.while_connected(patient=not self._streams):
                response = await self._context.upstream.send(
                    "POST", request.url, headers, with_changes(request, changes)
                )
        except NeverArrived as cause:
            message = f"The provider cannot be reached: {cause}."
            await self._settle(StepStatus.ERROR, "not_sent", None, contents={"reason": text_content(message)})
            self._context.recorder.tell_once(message)
            return answers.error(502, "not_sent", message, retry=True)
        except (HungUp, *TRANSPORT_ERRORS) as cause:
            return await self._lose(cause)
        self._was_replayed = REPLAYED_HEADER in response.headers and enclosing.is_gateway(str(request.url))
        async with response:
            if response.status == 200 and response.content_type == "text/event-stream":
                return await self._relay_stream(response)
            return await self._relay_whole(response)

    async def _relay_whole(self, response: aiohttp.ClientResponse) -> web.StreamResponse:
        try:
            async with self._exchange.while_connected(patient=True):
                body = b"".join([self._counted(chunk) async for chunk in response.content.iter_any()])
        except (HungUp, *TRANSPORT_ERRORS) as cause:
            return await self._lose(cause)
        message = jsonio.loads_object(body)
        as_sent = {"output": Content(body, TEXT_MEDIA if message is None else JSON_MEDIA)}
        if not 200 <= response.status < 300:
            await self._settle(StepStatus.ERROR, f"http_{response.status}", None, contents=as_sent)
            if 300 <= response.status < 400 and self._context.has_budget:
                advice = (
                    "The provider redirects this call, past the budget. Set the base URL to its new address."
                )
                return answers.refusal(self._exchange.request, "redirected", advice)
        elif message is None:
            await self._settle(StepStatus.ERROR, "unreadable_reply", Metering(), contents=as_sent)
        else:
            self._reply.take_whole(message)
            self._announce_calls()
            await self._settle_finished()
        return web.Response(status=response.status, headers=forwarded(response.headers), body=body)

    async def _relay_stream(self, response: aiohttp.ClientResponse) -> web.StreamResponse:
        self._streams = True
        client = web.StreamResponse(headers=forwarded(response.headers))
        splitter, last = FrameSplitter(), b""
        try:
            async with self._exchange.while_connected():
                await self._write(client, b"")
                while not self._reply.finished and (chunk := await response.content.readany()):
                    ahead, last = self._read(splitter.feed(self._counted(chunk)))
                    await self._write(client, ahead)
                last += b"".join(self._read(splitter.rest()))
        except (HungUp, *TRANSPORT_ERRORS) as cause:
            # Closing the connection is what makes the provider stop generating.
            response.close()
            await self._settle_unfinished(cause)
            self._exchange.cut()
            return client
        # The last event is held until here, so a client never has a whole reply that the journal lacks.
        if self._reply.is_complete():
            await self._settle_finished()
        else:
            await self._settle_unfinished(EOFError())
        with contextlib.suppress(HungUp, *TRANSPORT_ERRORS):
            async with self._exchange.while_connected():
                while not response.content.at_eof():
                    await self._write(client, last)
                    last = await response.content.readany()
                await client.write_eof(last)
        return client

    def _read(self, frames: list[Frame]) -> tuple[bytes, bytes]:
        """Take in the frames. Returns those that are the client's to see: before the last event, and from it on."""
        ahead: list[bytes] = []
        last: list[bytes] = []
        for frame in frames:
            only_usage = bool(frame.data) and self._reply.feed(frame.data)
            # A client that did not ask for a chunk with no choices may well crash on it.
            if not (only_usage and self._usage_changes):
                (last if self._reply.finished else ahead).append(frame.raw)
        self._announce_calls()
        return b"".join(ahead), b"".join(last)

    async def _write(self, client: web.StreamResponse, data: bytes) -> None:
        try:
            await client.prepare(self._exchange.request)
            if data:
                await client.write(data)
        except ConnectionError:
            raise HungUp from None

    def _counted(self, chunk: bytes) -> bytes:
        self._bytes_received += len(chunk)
        if self._bytes_received > BODY_BYTES_MAX:
            raise _TooLarge
        return chunk

    def _announce_calls(self) -> None:
        # A tool can start as soon as its block is relayed, well before the reply ends.
        for call_id in self._reply.call_ids[self._calls_announced :]:
            self._context.trail.asked(call_id, self._admitted.step, self._request.place, self._reply)
        self._calls_announced = len(self._reply.call_ids)

    async def _lose(self, cause: BaseException) -> web.Response:
        await self._settle_unfinished(cause)
        return answers.reply_lost()

    async def _settle_finished(self) -> None:
        reply = self._reply
        if reply.error is not None:
            kind = jsonio.as_text(reply.error.get("type") or reply.error.get("code"))
            output = {"output": Content(jsonio.dumps(reply.message() | {"error": reply.error}))}
            # An error before anything was generated is no different from an HTTP error.
            began = reply.streamed_bytes or reply.is_generating or reply.usage() is not None
            metering = self._partial_metering() if began else None
            await self._settle(StepStatus.ERROR, kind or "provider_error", metering, contents=output)
            return
        message, usage = reply.message(), reply.usage()
        facts: Facts = {"stop": reply.stop_reason()} if reply.stop_reason() else {}
        served = reply.model()
        if served and served != self._request.facts.model:
            facts["model"] = served
        if reply_id := jsonio.as_text(message.get("id")):
            # By this an import knows the call in the agent's own log.
            facts["reply"] = reply_id
        if usage is not None:
            self._context.bounds.remember_reply(
                jsonio.as_text(message.get("id")), usage.context + usage.output
            )
        is_placeholder = usage is not None and not reply.usage_is_final
        metering = self._partial_metering() if is_placeholder else self._metering()
        await self._settle(StepStatus.OK, None, metering, facts, {"output": Content(jsonio.dumps(message))})

    async def _settle_unfinished(self, cause: BaseException) -> None:
        status, code = StepStatus.IN_DOUBT, "reply_too_large" if isinstance(cause, _TooLarge) else "reply_cut"
        if isinstance(cause, HungUp):
            status, code = StepStatus.INTERRUPTED, "client_hung_up"
        output = {"output": Content(jsonio.dumps(self._reply.message()))} if self._bytes_received else {}
        await self._settle(status, code, self._partial_metering(), contents=output if self._streams else {})

    def _metering(self) -> Metering:
        return self._admission.pricing.metering(self._reply)

    def _partial_metering(self) -> Metering:
        usage = self._reply.usage()
        # The provider may already have given its final count.
        if not self._streams or (usage is not None and self._reply.usage_is_final):
            return self._metering()
        for_time = int((time.monotonic() - self._sent_at) * ASSUMED_TOKENS_PER_S) + 1
        output = max(self._reply.streamed_bytes, for_time, usage.output if usage else 0)
        price = self._metering().price
        return Metering(usage=usage, price=price, assumed_input=self._admission.bound, assumed_output=output)

    async def _settle(
        self,
        status: str,
        code: str | None,
        metering: Metering | None,
        facts: Facts | None = None,
        contents: Contents | None = None,
    ) -> None:
        if self._was_replayed and status == StepStatus.OK:
            code, metering = StepCode.REPLAYED, None
        outcome = Outcome(
            status=status, code=code, metering=metering, facts=facts or {}, contents=contents or {}
        )
        try:
            await self._context.recorder.settle(self._admitted.step, outcome)
        finally:
            self._context.call_settled.set()
