"""Plays an input's lines to a driver, its hooks and the PRP runner, on a real journal. No process is started."""

import asyncio
import contextlib
import io
import logging
from types import SimpleNamespace
from unittest import mock

from aiohttp import web

from counterfoil import jsonio
from counterfoil.capture import waiting
from counterfoil.capture.drivers.audience import Audience
from counterfoil.capture.drivers.driver import Driver, Invocation, Wiring
from counterfoil.capture.drivers.hook_receiver import TOKEN_HEADER
from counterfoil.capture.drivers.selection import select_driver
from counterfoil.capture.listener import Exchange
from counterfoil.capture.process.pipes import LINE_BYTES_MAX, Pipes, Tail
from counterfoil.capture.prp import stdio_wire
from counterfoil.capture.prp.actions import Actions
from counterfoil.capture.prp.outbox import Outbox
from counterfoil.capture.prp.runner import Runner
from counterfoil.capture.recorder import Recorder
from counterfoil.capture.stage import Stage
from counterfoil.capture.tool_trail import ToolTrail
from counterfoil.formats.prp import conformance, identities
from counterfoil.formats.prp.source import open_source
from counterfoil.gate.requests import StartRun
from counterfoil.model.content import Content
from counterfoil.model.entries import AttemptStarted, RunStarted
from counterfoil.model.errors import CannotSupervise, Error
from counterfoil.records.local_registrar import LocalRegistrar
from counterfoil.records.prp_export import write_prp
from counterfoil.records.writing import OpenHome
from fuzz.scratch import new_home, saved
from tests.support import prp_fixtures

THREAD = "01900000-0000-7000-8000-000000000001"
_PROGRAMS = {"claude-code": "claude", "codex": "codex"}
# Enough for a line to pass through every task that handles it.
_LOOP_TURNS_A_LINE = 16
_PATIENCE_MS = 60_000


def played_to(driver: str, *, hooks: bool = False):
    """A line with `commandId` is the controller's, one with `hook_event_name` a hook's, one with `timestamp`
    is in the agent's own log, and any other is on its stdout.

    "$id" stands for the id of our last request, "$request" for a request that waits, and "$seq" for the next number.
    """

    def read(data: bytes) -> None:
        faults: list[BaseException] = []
        with (
            new_home() as opened,
            mock.patch.object(waiting, "LOOK_AGAIN_S", 0),
            mock.patch.multiple(web.Response, prepare=unsent, write_eof=unsent),
            # The ACP library only logs what a handler of ours raises.
            mock.patch.object(logging.root, "handlers", [_Keeper(faults)]),
        ):
            try:
                asyncio.run(_play(opened, driver, hooks, data.splitlines()))
            finally:
                if faults:
                    raise faults[0]

    return read


async def unsent(*_: object) -> None:
    """An answer has no connection to go out on."""


class _Keeper(logging.Handler):
    def __init__(self, faults: list[BaseException]) -> None:
        super().__init__(logging.ERROR)
        self._faults = faults

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and not isinstance(record.exc_info[1], Error):
            self._faults.append(record.exc_info[1] or AssertionError(record.getMessage()))


class _Pipes(Pipes):
    def __init__(self) -> None:
        self.stdout, self.log = asyncio.StreamReader(LINE_BYTES_MAX), Tail()
        self._line_bytes_max, self._logging, self.last_id = LINE_BYTES_MAX, None, b"null"

    async def send(self, message) -> None:
        jsonio.dumps(message)
        asked = message.get("id", message.get("request_id"))
        if asked is not None and message.keys() & {"method", "request"}:
            self.last_id = jsonio.dumps(asked)

    def end_input(self) -> None:
        pass


class _Agent:
    def __init__(self) -> None:
        self.exited = asyncio.get_running_loop().create_future()

    async def start(self) -> None:
        pass

    async def is_started(self) -> bool:
        return True

    async def end_all(self, grace_s: float) -> int:
        return 0


class _Scene:
    def __init__(self, opened: OpenHome, driver: Driver) -> None:
        self.opened, self.driver, self.pipes, self.agent = opened, driver, _Pipes(), _Agent()
        contents = {"identity": Content(jsonio.dumps(identities.identity("fuzz", {})), signed=True)}
        request = StartRun(RunStarted(driver.name), AttemptStarted(10**9, hooks=driver.hooked), contents)
        self.recorder = Recorder(LocalRegistrar(opened), opened.attempts.start(request), lambda _: None)
        trail, folder = ToolTrail(self.recorder, hooks_expected=driver.hooked), opened.home.path
        self.routes, self.tasks, self.commanding = {}, [], asyncio.Lock()
        driver.launch(Wiring(self.recorder, trail, "http://hooks.test:1", self.routes, {}, folder, 0, False))
        audience = Audience(self.recorder, trail, _PATIENCE_MS, has_controller=True)
        self.stage = Stage(self.recorder, driver, self.agent, self.pipes, audience, self.agent.start)
        self.actions = Actions(opened)
        self.runner = Runner(opened, Outbox(opened.store, self.recorder.lease.run), self.actions, {})
        self.log = folder / f".codex/sessions/2026/01/01/rollout-0-{THREAD}.jsonl"
        self.log.parent.mkdir(parents=True)
        self.log.touch()

    async def take(self, line: bytes) -> None:
        message = jsonio.loads_object(line) or {}
        if "commandId" in message:
            self.tasks.append(asyncio.create_task(self.command(line)))
        elif "hook_event_name" in message:
            self.tasks += [asyncio.create_task(self._hook(each, message)) for each in self.routes.values()]
        elif "timestamp" in message:
            with self.log.open("ab") as log:
                log.write(line + b"\n")
        else:
            self.pipes.stdout.feed_data(line.replace(b'"$id"', self.pipes.last_id) + b"\n")
        for _ in range(_LOOP_TURNS_A_LINE):
            await asyncio.sleep(0)

    async def command(self, line: bytes) -> None:
        async with self.commanding:
            self.runner.outbox.catch_up()
            waits = next(iter(self.runner.outbox.projection.requests.open), "")
            seq = b"%d" % (self.runner.commands_answered + 1)
            line = line.replace(b'"$request"', jsonio.dumps(waits)).replace(b'"$seq"', seq)
            if (read := stdio_wire._parsed(1, line.replace(b"$seq", seq))).problem is None:
                jsonio.dumps_ascii(stdio_wire._reply(read, await self.runner.handle(read.command)))

    async def _hook(self, serve, event: jsonio.JsonObject) -> None:
        # So that no input can name a file to be read.
        body = jsonio.dumps(event | {"transcript_path": str(self.log)})
        exchange = Exchange(SimpleNamespace(headers={TOKEN_HEADER: serve.__self__.token}))
        exchange._body = body
        await serve(exchange)


async def _play(opened: OpenHome, name: str, hooks: bool, lines: list[bytes]) -> None:
    folder = opened.home.path
    asked = {"gateway": False, "hooks": hooks, "trust_hooks": hooks, "conversing": True}
    invocation = Invocation([_PROGRAMS.get(name, "agent")], {"HOME": str(folder)}, folder, **asked)
    scene = _Scene(opened, select_driver(invocation, name))
    conducting = asyncio.create_task(scene.actions.conduct(scene.stage))
    for line in (*map(jsonio.dumps, (command("run.prepare"), command("turn.start", text="Go."))), *lines):
        await scene.take(line)
    scene.pipes.stdout.feed_eof()
    scene.agent.exited.set_result(0)
    for _ in range(_LOOP_TURNS_A_LINE):
        await asyncio.sleep(0)
    scene.actions.end()
    await conducting
    for task in scene.tasks:
        task.cancel()
    for outcome in await asyncio.gather(*scene.tasks, return_exceptions=True):
        if isinstance(outcome, Exception) and not isinstance(outcome, Error):
            raise outcome
    await scene.stage.close()
    with contextlib.suppress(Error):
        await scene.stage.record_exit(0)
        await scene.driver.finish()
    if (failure := scene.recorder.failure) is not None and not isinstance(failure, CannotSupervise):
        raise AssertionError("What was said could not be recorded.") from failure
    opened.attempts.end(scene.recorder.lease, 0)
    _require_valid_events(opened, scene.recorder.lease.run)


def _require_valid_events(opened: OpenHome, run_id: str) -> None:
    file, run = io.BytesIO(), opened.journal.current(run_id)
    try:
        with opened.store.read() as reader:
            write_prp(file, reader, run, True)
        with open_source(saved(file.getvalue())) as source:
            assert not (violations := conformance.check(source).violations), violations
    except Error as cause:
        raise AssertionError("What was recorded cannot be read.") from cause


def command(command_type: str, **payload) -> jsonio.JsonObject:
    return prp_fixtures.command("$seq", command_type, **payload)
