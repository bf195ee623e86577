"""PRP's local wire: commands on stdin and messages on stdout, one JSON object a line."""

import asyncio
import codecs
import contextlib
import threading
from collections.abc import Callable
from typing import BinaryIO, NamedTuple, TypeVar

from counterfoil import jsonio
from counterfoil.capture.prp.station import Answer, Station, Status
from counterfoil.formats.prp import words
from counterfoil.jsonio import JsonObject, as_object, as_text

COMMAND_BYTES_MAX = 2**20
LINES_AHEAD_MAX = 32
# How long a stop, or the end of stdin, waits behind the commands before it.
STOP_WAITS_S = 5.0
_Result = TypeVar("_Result")


class _Line(NamedTuple):
    number: int
    command: object = None
    # The diagnostic for a line that cannot be read.
    problem: JsonObject | None = None


class StdioWire:
    """An event counts as acknowledged once it is written, so a controller that stops reading holds the agent up."""

    secrets: tuple[str, ...] = ()

    def __init__(self, commands: BinaryIO, messages: BinaryIO, after: int = 0) -> None:
        self._commands, self._messages, self._after = commands, messages, after
        self._writing, self._room = asyncio.Lock(), asyncio.Semaphore(LINES_AHEAD_MAX)
        # None comes last.
        self._waiting: asyncio.Queue[_Line | None] = asyncio.Queue()
        self._reached = 0
        self._overtaking: set[asyncio.Task[None]] = set()
        self._is_heard = True

    async def serve(self, station: Station) -> None:
        station.acknowledge(self._after)
        jobs = (self._take_lines(station), self._answer_lines(station), self._tell(station))
        taking, answering, telling = map(asyncio.create_task, jobs)
        try:
            await asyncio.wait([answering, telling], return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()
            await telling
            # The commands that have been read still get their receipts.
            self._waiting.put_nowait(None)
            await answering
        finally:
            for task in (taking, answering, telling, *self._overtaking):
                task.cancel()

    async def _tell(self, station: Station) -> None:
        sent = self._after
        while events := await station.events_after(sent):
            await self._send(station, *({"kind": "event", "event": event} for event in events))
            station.acknowledge(sent := events[-1]["sourceSeq"])

    async def _take_lines(self, station: Station) -> None:
        number = 0
        while await self._room.acquire() and (data := await _off_the_loop(self._read_line)) != b"":
            if (line := _parsed(number := number + 1, data)) is None:
                self._room.release()
                continue
            self._waiting.put_nowait(line)
            if as_text(as_object(line.command).get("type")) in words.STOP_BY_COMMAND:
                self._overtaking.add(task := asyncio.create_task(self._overtake(station, line)))
                task.add_done_callback(self._overtaking.discard)
        self._waiting.put_nowait(None)
        await asyncio.sleep(STOP_WAITS_S)
        if not self._waiting.empty():
            await station.controller_closed()

    async def _overtake(self, station: Station, line: _Line) -> None:
        await asyncio.sleep(STOP_WAITS_S)
        if self._reached < line.number:
            await station.stop_early(as_object(line.command), line.number - self._reached)

    async def _answer_lines(self, station: Station) -> None:
        while (line := await self._waiting.get()) is not None:
            self._reached = line.number
            await self._send(station, line.problem or _reply(line, await station.handle(line.command)))
            self._room.release()
        await station.controller_closed()

    def _read_line(self) -> bytes | None:
        """None for a line that is too long, and empty at the end."""
        try:
            line = self._commands.readline(COMMAND_BYTES_MAX + 1)
            if len(line) <= COMMAND_BYTES_MAX:
                return line
            while line and not line.endswith(b"\n"):
                line = self._commands.readline(COMMAND_BYTES_MAX)
        except OSError:
            return b""
        return None

    async def _send(self, station: Station, *messages: JsonObject) -> None:
        wrapped = ({"schema": "paperclip.runner.stream.v1", "message": each} for each in messages)
        data = b"".join(jsonio.dumps_ascii(each) + b"\n" for each in wrapped)
        async with self._writing:
            if self._is_heard and not await _off_the_loop(lambda: self._write(data)):
                self._is_heard = False
                await station.controller_closed()

    def _write(self, data: bytes) -> bool:
        try:
            self._messages.write(data)
            self._messages.flush()
        except OSError:
            return False
        return True


async def _off_the_loop(call: Callable[[], _Result]) -> _Result:
    """In a thread that cannot keep the process from exiting, as a stream may block for good."""
    loop = asyncio.get_running_loop()
    done: asyncio.Future[_Result] = loop.create_future()

    def deliver(result: _Result) -> None:
        if not done.cancelled():
            done.set_result(result)

    def work() -> None:
        result = call()
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(deliver, result)

    threading.Thread(target=work, daemon=True).start()
    return await done


def _parsed(number: int, data: bytes | None) -> _Line | None:
    if data is None:
        said = f"Line {number} is longer than {COMMAND_BYTES_MAX:,} bytes, so it was dropped."
        return _Line(number, problem=_diagnostic("oversized_line", said))
    if not (data := data.removeprefix(codecs.BOM_UTF8).strip()):
        return None
    try:
        return _Line(number, jsonio.loads_strict(data))
    except ValueError as cause:
        said = f"Line {number} is not JSON ({cause}). Send one object a line."
        return _Line(number, problem=_diagnostic("invalid_json", said))


def _reply(line: _Line, answer: Answer) -> JsonObject:
    if isinstance(as_object(line.command).get("commandId"), str):
        return _receipt(as_object(line.command), answer)
    return _diagnostic(answer.result["code"], f"Line {line.number} is no command: {_detail(answer)}")


def _receipt(command: JsonObject, answer: Answer) -> JsonObject:
    status = (
        "duplicate" if answer.is_repeat else "accepted" if answer.status == Status.COMPLETED else "rejected"
    )
    return {
        "kind": "command_receipt",
        "commandId": command["commandId"],
        "controllerSeq": seq if isinstance(seq := command.get("controllerSeq"), int) else None,
        "status": status,
        "detail": _detail(answer),
        "outcome": answer.status,
        "recorded": not answer.is_fault,
        "result": answer.result,
    }


def _detail(answer: Answer) -> str:
    place = f"{answer.result['pointer']}: " if answer.result.get("pointer") else ""
    return place + str(answer.result.get("message", answer.status))


def _diagnostic(code: str, message: str) -> JsonObject:
    return {"kind": "diagnostic", "level": "error", "code": code, "message": message}
