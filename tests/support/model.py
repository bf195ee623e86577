"""A scripted model on loopback. It checks requests as the real APIs do, and keeps the true totals."""

import asyncio
import dataclasses
import json
import threading
from collections import Counter
from dataclasses import dataclass

from aiohttp import web

from tests.support import replies
from tests.support.replies import Turn

_APIS = {"messages": replies.anthropic, "completions": replies.chat, "responses": replies.responses}
_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


@dataclass
class Received:
    method: str
    path: str
    headers: dict
    raw: bytes
    body: dict | None
    sent: bytes = b""
    client_left: bool = False


class ScriptedModel:
    """`script` is a list of turns, or a function from a request to one."""

    def __init__(self, tls=None):
        self.script = []
        self.calls, self.others = [], []
        self.truth = Counter()
        self.counts_tokens, self.count_bytes = True, 0
        self.in_flight = self.most_in_flight = 0
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._runner = self._wait(self._start(tls))
        self.port = self._runner.addresses[0][1]
        self.address = f"http://127.0.0.1:{self.port}"

    def close(self):
        self._wait(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def hold_until_in_flight(self, count, turn):
        """Answers with `turn`, once that many calls have been under way together."""
        enough = threading.Event()

        def script(request):
            if self.in_flight >= count:
                enough.set()
            return dataclasses.replace(turn, hold=enough)

        self.script = script

    def stop_listening(self):
        for site in list(self._runner.sites):
            self._wait(site.stop())

    def _wait(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self, tls):
        app = web.Application(client_max_size=2**29)
        app.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        return runner

    async def _handle(self, request):
        raw = await request.read()
        last = request.path.rpartition("/")[2]
        headers = {name.lower(): value for name, value in request.headers.items()}
        received = Received(request.method, request.path_qs, headers, raw, None)
        if request.method != "POST" or last not in _APIS:
            self.others.append(received)
            if last not in ("count_tokens", "input_tokens"):
                return web.json_response({"path": request.path_qs, "size": len(raw)})
            count = json.dumps({"input_tokens": len(raw) // 4}).ljust(self.count_bytes)
            return web.json_response(text=count, status=200 if self.counts_tokens else 404)
        received.body = json.loads(raw)
        self.calls.append(received)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            return await self._answer(request, received, _APIS[last])
        except (asyncio.CancelledError, ConnectionError):
            received.client_left = True
            raise
        finally:
            self.in_flight -= 1

    async def _answer(self, request, received, api):
        body = received.body
        limit = next((body[name] for name in _LIMITS if name in body), 10**6)
        if not 1024 <= body.get("thinking", {}).get("budget_tokens", 1024) < max(limit, 1025):
            return _error(400, "budget_tokens must be at least 1024, and less than max_tokens")
        turn = (
            self.script(received) if callable(self.script) else self.script.pop(0) if self.script else Turn()
        )
        turn = dataclasses.replace(turn, output=min(turn.output, limit))
        await asyncio.sleep(turn.delay_s)
        if turn.status != 200:
            return _error(turn.status, "scripted failure", turn.headers)
        self.truth.update(
            model_calls=1, tool_calls=len(turn.calls), input_tokens=turn.input, output_tokens=turn.output
        )
        self.truth.update(cache_read_tokens=turn.cache_read, cache_write_tokens=turn.cache_write)
        whole, events = api(turn, body)
        streams = body.get("stream")
        response = web.StreamResponse(headers=turn.headers)
        response.content_type = "text/event-stream" if streams else "application/json"
        if turn.compress:
            response.enable_compression(web.ContentCoding.gzip)
        chunks = [replies.frame(event) for event in events] if streams else [json.dumps(whole).encode()]
        if turn.error_after is not None:
            error = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
            chunks[turn.error_after :] = [replies.frame(error)]
        for position, chunk in enumerate(chunks):
            while turn.hold is not None and position == turn.hold_after and not turn.hold.is_set():
                await asyncio.sleep(0.005)
            if position == turn.cut_after:
                request.transport.close()
                return response
            await response.prepare(request)
            received.sent += chunk
            await response.write(chunk)
        return response


def _error(status, message, headers=None):
    body = {"type": "error", "error": {"type": "api_error", "message": message}}
    return web.json_response(body, status=status, headers=headers)
