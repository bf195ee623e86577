"""Whole exchanges with the gateway and with a PRP controller, with stand-ins for their sockets."""

import asyncio
import contextlib
from types import SimpleNamespace
from unittest import mock

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from counterfoil import jsonio
from counterfoil.capture.drivers.driver import Invocation
from counterfoil.capture.drivers.selection import select_driver
from counterfoil.capture.gateway.context import Context
from counterfoil.capture.gateway.destinations import Provider, destination
from counterfoil.capture.gateway.gateway import Gateway
from counterfoil.capture.gateway.mounts import ROUTE, Mounts
from counterfoil.capture.listener import Exchange
from counterfoil.capture.prp.socket_link import ConnectionLease, Dropped, Link
from counterfoil.capture.prp.socket_traffic import Traffic, first_to_end
from counterfoil.capture.prp.station import Answer, Status
from counterfoil.capture.recorder import Recorder
from counterfoil.capture.tool_trail import ToolTrail
from counterfoil.formats.prp import socket_messages
from counterfoil.formats.prp.secure_channel import Credential, Direction, Transcript
from counterfoil.gate.requests import StartRun
from counterfoil.jsonio import JsonObject, as_object, as_text
from counterfoil.model.entries import AttemptStarted, RunStarted
from counterfoil.model.errors import CannotSupervise
from counterfoil.prices.book import PriceBook
from counterfoil.records.local_registrar import LocalRegistrar
from counterfoil.records.writing import OpenHome
from fuzz import seeds
from fuzz.agents import unsent
from fuzz.scratch import new_home, one_of
from fuzz.seeds import lines
from tests.support import prp_fixtures

_IDS = dict.fromkeys(socket_messages.ID_NAMES, "id")
_TICKET = "ticket"
_EVENTS = 3
_LOOP_TURNS_A_FRAME = 8


def gateway(data: bytes) -> None:
    """A line with `route` is a request, with its `headers` and `body`. The lines after it are the provider's answer."""
    exchanges: list[tuple[JsonObject, list[bytes]]] = []
    for line in data.splitlines():
        if "route" in (asked := jsonio.loads_object(line) or {}):
            exchanges.append((asked, []))
        elif exchanges:
            exchanges[-1][1].append(line)
    unwritten = dict.fromkeys(("prepare", "write", "write_eof"), unsent)
    with new_home() as opened, mock.patch.multiple(web.StreamResponse, **unwritten):
        asyncio.run(_relay(opened, exchanges[:4], one_of((None, 10**9, 10**4), data)))


class _Provider:
    """It is its own response."""

    content_length = None

    def will_answer(self, asked: JsonObject, answer: list[bytes]) -> None:
        self.status, self.headers = one_of((*[200] * 6, 307, 529), b"".join(answer)), CIMultiDict()
        streams = as_object(asked.get("body")).get("stream") is True
        self.content_type = "text/event-stream" if streams else "application/json"
        self._answer = [b"data: %b\n\n" % line if streams else line for line in answer if line]

    async def send(self, *_: object) -> "_Provider":
        self.content = aiohttp.StreamReader(mock.Mock(), 2**30, loop=asyncio.get_running_loop())
        for chunk in self._answer:
            self.content.feed_data(chunk)
        self.content.feed_eof()
        return self

    async def __aenter__(self) -> "_Provider":
        return self

    __aexit__ = unsent


async def _relay(
    opened: OpenHome, exchanges: list[tuple[JsonObject, list[bytes]]], budget: int | None
) -> None:
    folder, provider, ready = opened.home.path, _Provider(), asyncio.get_running_loop().create_future()
    ready.set_result(None)
    driver = select_driver(Invocation(["agent"], {"HOME": str(folder)}, folder), None)
    begun = opened.attempts.start(StartRun(RunStarted(driver.name), AttemptStarted(budget), {}))
    recorder = Recorder(LocalRegistrar(opened), begun, lambda _: None)
    trail = ToolTrail(recorder, hooks_expected=False)
    context = Context(recorder, provider, PriceBook([]), ready, driver, trail, budget is not None)
    mounts = Mounts("token", {"mount": destination(Provider.OPENAI, "fuzz", "https://models.test")})
    for asked, answer in exchanges:
        provider.will_answer(asked, answer)
        headers = CIMultiDict(
            {name: as_text(value) for name, value in as_object(asked.get("headers")).items()}
        )
        url = URL.build(path=f"/{ROUTE}/token/mount/{jsonio.encodable(as_text(asked['route']))}")
        request = SimpleNamespace(method="POST", rel_url=url, headers=headers, transport=None)
        request.body_exists, request.content_length = False, None
        exchange = Exchange(request)
        exchange._body = jsonio.dumps(asked.get("body"))
        await Gateway(context, mounts).serve(exchange)
    if (failure := recorder.failure) is not None and not isinstance(failure, CannotSupervise):
        raise AssertionError("What was sent could not be recorded.") from failure
    assert not any(step.model for step in opened.journal.current(recorder.lease.run).open_steps.values())


def gateway_exchanges():
    routes = ("v1/messages", "v1/chat/completions", "v1/responses")
    headers = {"user-agent": "claude-cli/2.1.300", "authorization": "Bearer a-key-of-some-length"}
    found = []
    for route, request, (whole, events) in zip(
        routes, seeds.model_requests(), seeds.replies_of_each_api(), strict=True
    ):
        body = {name: value for name, value in jsonio.loads(request).items() if name not in ("n", "tools")}
        plain, streamed = (
            {"route": route, "headers": headers, "body": body | {"stream": each}} for each in (False, True)
        )
        found.append(lines(plain, whole, streamed, *events))
    return found


def controller(data: bytes) -> None:
    """Each line is a message that the controller seals and sends, once it has proved itself."""

    async def serve() -> None:
        lease = ConnectionLease(_TICKET, 5)
        link, traffic = Link(_Controller(data), _IDS), Traffic(_Station(), lease)
        welcome = await link.authenticate(lease, {}, traffic.cursors)
        await first_to_end(traffic.tend_station(), traffic.carry(link, welcome))

    with contextlib.suppress(Dropped):
        asyncio.run(serve())


class _Controller:
    def __init__(self, data: bytes) -> None:
        self._hello: JsonObject = {}
        self._frames = self._said(filter(None, map(jsonio.loads_object, data.splitlines())))

    def _said(self, messages):
        challenge = self._hello | {"selectedVersion": socket_messages.VERSION, "serverNonce": "00"}
        transcript = Transcript(Credential(_TICKET), challenge)
        proved = challenge | {"serverProof": transcript.server_proof}
        yield jsonio.dumps(socket_messages.message("auth_challenge", proved)).decode()
        yield from map(transcript.frames(Direction.TO_RUNNER).seal, messages)

    async def send_str(self, frame: str) -> None:
        self._hello = self._hello or jsonio.loads(frame)["payload"]

    async def receive(self) -> SimpleNamespace:
        for _ in range(_LOOP_TURNS_A_FRAME):
            await asyncio.sleep(0)
        frame = next(self._frames, None)
        return SimpleNamespace(type=aiohttp.WSMsgType.TEXT if frame else aiohttp.WSMsgType.CLOSED, data=frame)


class _Station:
    """What a command does is the business of the target `prp-command`."""

    identity, produced, commands_answered = _IDS, _EVENTS, 0
    suspend = unsent

    async def handle(self, command: object) -> Answer:
        return Answer(Status.COMPLETED, {})

    async def events_after(self, seq: int) -> list[JsonObject]:
        return [{"sourceSeq": each + 1, "eventType": "item.delta"} for each in range(seq, _EVENTS)]

    def acknowledge(self, seq: int) -> None:
        pass


def controllers_messages():
    terms = {"connectionLeaseExpiresAtUnixMs": 2_000_000_060_000, "connectionLeaseRevocationEpoch": 0}
    commands = (
        prp_fixtures.command(seq, kind) for seq, kind in enumerate(("run.prepare", "runner.suspend"), 1)
    )
    welcome = {
        "ackedSourceSeq": 0,
        "maxFrameBytes": 2**20,
        "connectionLeaseToken": "lease",
        "connectionLeaseRenewalVersion": 1,
        "pendingCommands": [next(commands)],
    }
    start = [("welcome", welcome | terms), ("ack", {"ackedSourceSeq": 1}), ("lease_renewed", terms)]
    ends = (
        [("command", next(commands)), ("ack", {"ackedSourceSeq": _EVENTS}), ("command_result_ack", {})],
        [("revoke", {})],
    )
    ids = _IDS | {"connectionId": "c", "connectionLeaseId": "l", "sentAt": "2033-05-18T03:33:20Z"}
    return [lines(*(socket_messages.message(*each, ids) for each in start + end)) for end in ends]
