"""Relays between a client on our stdio and a server on streamable HTTP, for which we are the HTTP client."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from counterfoil import jsonio
from counterfoil.capture.gateway.upstream import TRANSPORT_ERRORS, NeverArrived, Upstream
from counterfoil.capture.mcp import http_replies
from counterfoil.capture.mcp.ending import LAST_REPLIES_WAIT_S, Parting, heeded_signals
from counterfoil.capture.mcp.lines import TOO_LARGE_ANSWER, LineWriter, read_lines
from counterfoil.capture.mcp.mediator import Mediator, Routed, Ticket
from counterfoil.capture.mcp.parked import unparked
from counterfoil.formats.mcp import http, messages
from counterfoil.jsonio import JsonObject, as_object, as_text

_RECONNECTS = 3
_RECONNECT_WAIT_S = 0.5
_RECONNECT_WAIT_S_MAX = 30.0
_SHORT_REQUEST_S = 10.0
_INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}


@dataclass
class _Stream:
    """How far a stream of events has come, so that it can be taken up again."""

    has_begun: bool = False
    last_event: str | None = None
    wait_s: float = _RECONNECT_WAIT_S
    failures: int = 0


class HttpBridge:
    def __init__(
        self, mediator: Mediator, url: str, headers: Mapping[str, str], tell: Callable[[str], None]
    ) -> None:
        self._mediator, self._url, self._own_headers, self._tell = mediator, URL(url), headers, tell
        self._to_client = LineWriter(1)
        # The session's id and version, for a server that has sessions, and the request that began it.
        self._session: dict[str, str] = {}
        self._initialize: JsonObject | None = None
        self._renewing = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._stateless: dict[Ticket, asyncio.Task[None]] = {}
        self._listening: asyncio.Task[None] | None = None

    async def serve(self) -> Parting:
        loop, self._upstream = asyncio.get_running_loop(), Upstream(os.environ)
        ended: asyncio.Queue[int | None] = asyncio.Queue()
        for number in heeded_signals():
            loop.add_signal_handler(number, ended.put_nowait, number)

        def read_client() -> None:
            with contextlib.suppress(RuntimeError, CancelledError):
                for line in read_lines(0):
                    asyncio.run_coroutine_threadsafe(self._take(line), loop).result()
                loop.call_soon_threadsafe(ended.put_nowait, None)

        threading.Thread(target=read_client, daemon=True).start()
        signal_number = await ended.get()
        self._mediator.stop_admitting()
        deadline = loop.time() + (LAST_REPLIES_WAIT_S if signal_number is None else 0)
        cut_short = self._mediator.awaits_effects
        while self._mediator.awaits_replies and ended.empty() and loop.time() < deadline:
            await asyncio.sleep(0.01)
        await self._close()
        return Parting(signal_number, None, cut_short)

    async def _close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._mediator.give_up_all("client_hung_up", "")
        if http.SESSION_HEADER in self._session:
            with contextlib.suppress(NeverArrived, *TRANSPORT_ERRORS):
                async with asyncio.timeout(1), await self._send("DELETE", {}, None):
                    pass
        await self._upstream.close()

    async def _take(self, line: bytes | None) -> None:
        if line is None:
            self._to_client.write(TOO_LARGE_ANSWER)
            return
        routed = self._mediator.from_client(line)
        if routed.parked is None:
            await self._pass_on(routed)
        else:
            self._spawn(self._pass_on(routed))

    async def _pass_on(self, routed: Routed) -> None:
        routed = await unparked(routed)
        self._to_client.write(routed.answer)
        if routed.onward is None:
            return
        message = routed.members[0]
        if routed.tickets:
            task = self._spawn(self._post(routed))
            if messages.stated_version(message):
                self._stateless[routed.tickets[0]] = task
                task.add_done_callback(lambda _: self._stateless.pop(routed.tickets[0], None))
            if message.get("method") == "initialize":
                self._initialize, self._session = message, {}
                await asyncio.wait([task], timeout=_SHORT_REQUEST_S)
        elif message.get("method") == messages.CANCELLED and http.VERSION_HEADER not in self._session:
            # With no session, closing a request's stream is what cancels it.
            cancelled = messages.id_of(messages.params_of(message), "requestId")
            if cancelled is not None and (posting := self._stateless.get(("", cancelled))):
                posting.cancel()
        else:
            # Waited for, so that it reaches the server before whatever the client says next.
            await asyncio.wait([self._spawn(self._post(routed))], timeout=_SHORT_REQUEST_S)
            if message.get("method") == _INITIALIZED["method"]:
                self._listen()

    async def _post(self, routed: Routed) -> None:
        stream, cause = _Stream(has_begun=True), None
        try:
            async with await self._post_in_session(routed) as response:
                await self._read(response, routed, stream)
        except NeverArrived as problem:
            self._turn_away(routed, f"The server cannot be reached: {problem}.")
        except TRANSPORT_ERRORS as problem:
            cause = problem
        if stream.last_event is not None and not isinstance(cause, http_replies.TooLarge):
            await self._follow(stream, lambda: self._is_unanswered(routed))
        for ticket in routed.tickets:
            self._to_client.write(self._mediator.give_up(ticket, *http_replies.loss(cause)))

    def _is_unanswered(self, routed: Routed) -> bool:
        return any(map(self._mediator.is_open, routed.tickets))

    async def _post_in_session(self, routed: Routed) -> aiohttp.ClientResponse:
        message, session = routed.members[0], self._session
        headers = self._mediator.catalogue.routing_headers(message)
        response = await self._send("POST", headers, routed.onward)
        # The server has restarted, and did not act. A stdio client cannot know that it must start a new session.
        if response.status == 404 and http.SESSION_HEADER in session and routed.tickets:
            response.close()
            await self._renew(session)
            response = await self._send("POST", headers, routed.onward)
        return response

    async def _renew(self, lost: dict[str, str]) -> None:
        async with self._renewing:
            if self._session is not lost:
                return
            try:
                async with asyncio.timeout(_SHORT_REQUEST_S):
                    async with await self._send(
                        "POST", {}, jsonio.dumps(self._initialize), session={}
                    ) as response:
                        await http_replies.whole(response.content)
                    if response.status != 200:
                        raise NeverArrived(
                            f"it has lost the session, and answered {response.status} to a new one"
                        )
                    session = lost | {http.SESSION_HEADER: response.headers.get(http.SESSION_HEADER, "")}
                    async with await self._send("POST", {}, jsonio.dumps(_INITIALIZED), session=session):
                        self._session = session
            except TRANSPORT_ERRORS as cause:
                raise NeverArrived("it has lost the session, and no new one could be started") from cause
            self._tell("The server had lost the session, so a new one was started.")
            self._mediator.catalogue.doubt_hints()
            self._listen()

    async def _read(self, response: aiohttp.ClientResponse, routed: Routed, stream: _Stream) -> None:
        initializes = routed.members[0].get("method") == "initialize"
        if initializes and (session_id := response.headers.get(http.SESSION_HEADER)):
            self._session[http.SESSION_HEADER] = session_id
        if response.status == 200 and response.content_type == http.EVENT_STREAM:
            await self._read_events(response, stream, lambda: self._is_unanswered(routed))
            return
        body = await http_replies.whole(response.content)
        members = messages.parse(body)
        if members and messages.id_of(members[0]) is None and response.status >= 500:
            # Something in between gave up, which says nothing of the server.
            return
        if members and len(routed.tickets) == 1 and "error" in members[0]:
            # A request that was rejected before it was read gets an error with no id.
            body = jsonio.dumps(members[0] | {"id": routed.tickets[0][1]})
        if members and routed.tickets:
            self._relay(body)
        elif http.was_turned_away(response.status):
            advice = " Give it credentials with --header-from." if response.status in (401, 403) else ""
            self._turn_away(routed, f"The server answered {response.status}, and did not act.{advice}")

    async def _read_events(
        self, response: aiohttp.ClientResponse, stream: _Stream, wanted: Callable[[], bool]
    ) -> None:
        async for frame in http_replies.frames(response.content):
            stream.failures = 0
            if (event_id := frame.field(b"id")) is not None:
                stream.last_event = event_id or None
            if (retry_ms := frame.field(b"retry") or "").isascii() and retry_ms.isdecimal():
                stream.wait_s = min(int(retry_ms[:9]) / 1000, _RECONNECT_WAIT_S_MAX)
            self._relay(frame.data)
            if not wanted():
                return

    async def _follow(self, stream: _Stream, wanted: Callable[[], bool]) -> None:
        """Read on with GET, for as long as the server lets us."""
        while wanted() and stream.failures < _RECONNECTS:
            if stream.has_begun:
                await asyncio.sleep(stream.wait_s)
            stream.has_begun, stream.failures = True, stream.failures + 1
            headers = {} if stream.last_event is None else {http.LAST_EVENT_HEADER: stream.last_event}
            with contextlib.suppress(NeverArrived, *TRANSPORT_ERRORS):
                async with await self._send("GET", headers | {"accept": http.EVENT_STREAM}, None) as response:
                    if response.status != 200 or response.content_type != http.EVENT_STREAM:
                        return
                    await self._read_events(response, stream, wanted)

    def _listen(self) -> None:
        if self._listening is not None:
            self._listening.cancel()
        self._listening = self._spawn(self._follow(_Stream(), lambda: True))

    def _relay(self, raw: bytes) -> None:
        if (members := messages.parse(raw)) is None:
            return
        agreed = as_text(as_object(members[0].get("result")).get("protocolVersion"))
        if agreed and self._initialize is not None and members[0].get("id") == self._initialize.get("id"):
            self._session.setdefault(http.VERSION_HEADER, agreed)
        self._mediator.from_server(members)
        self._to_client.write(raw)

    def _turn_away(self, routed: Routed, why: str) -> None:
        for ticket in routed.tickets:
            self._to_client.write(self._mediator.never_sent(ticket, why))

    async def _send(
        self,
        method: str,
        headers: Mapping[str, str],
        body: bytes | None,
        session: Mapping[str, str] | None = None,
    ) -> aiohttp.ClientResponse:
        usual = {"accept": f"application/json, {http.EVENT_STREAM}"} | (
            {"content-type": "application/json"} if body else {}
        )
        merged = CIMultiDict(usual)
        for more in (self._own_headers, self._session if session is None else session, headers):
            merged.update(
                {name: value for name, value in more.items() if value or name != http.SESSION_HEADER}
            )
        return await self._upstream.send(method, self._url, merged, body)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
