"""The standard streams of a process that we talk with, in place of the terminal."""

import asyncio
import contextlib
import os
from collections.abc import Iterator
from functools import cached_property

from counterfoil import jsonio
from counterfoil.model.errors import Error

LINE_BYTES_MAX = 64 * 2**20
TAIL_BYTES = 16 * 2**10
_CHUNK_BYTES = 2**16


class ProtocolViolation(Error):
    """The agent broke the protocol that its driver speaks, so the run cannot go on."""

    code = "harness_protocol_violation"


class Tail:
    """The end of a stream of any length."""

    def __init__(self, keep_bytes: int = TAIL_BYTES) -> None:
        self._keep_bytes, self._kept, self.is_cut = keep_bytes, b"", False

    def add(self, data: bytes) -> None:
        self._kept += data
        if len(self._kept) > self._keep_bytes:
            self._kept, self.is_cut = self._kept[-self._keep_bytes :], True

    async def follow(self, stream: asyncio.StreamReader) -> None:
        while data := await stream.read(_CHUNK_BYTES):
            self.add(data)

    @property
    def text(self) -> str:
        text = self._kept.decode(errors="replace")
        # The word that was cut may be the end of a secret, which masking would no longer know.
        return "".join(text.split(maxsplit=1)[1:]) if self.is_cut else text


class Pipes:
    stdin: asyncio.StreamWriter

    def __init__(self, line_bytes_max: int = LINE_BYTES_MAX) -> None:
        self._line_bytes_max = line_bytes_max
        self.log = Tail()
        (their_in, our_in), (our_out, their_out), (our_err, their_err) = os.pipe(), os.pipe(), os.pipe()
        self._theirs = (their_in, their_out, their_err)
        self._ours = (os.fdopen(our_in, "wb", 0), os.fdopen(our_out, "rb", 0), os.fdopen(our_err, "rb", 0))
        self._transports: list[asyncio.BaseTransport] = []
        self._logging: asyncio.Task[None] | None = None

    @cached_property
    def stdout(self) -> asyncio.StreamReader:
        return asyncio.StreamReader(self._line_bytes_max)

    @contextlib.contextmanager
    def lend(self) -> Iterator[tuple[int, ...]]:
        """The other ends, for a child that is started within the block."""
        for descriptor in self._theirs:
            os.set_inheritable(descriptor, True)
        try:
            yield self._theirs
        finally:
            for descriptor in self._theirs:
                os.close(descriptor)

    async def connect(self) -> None:
        loop, stderr = asyncio.get_running_loop(), asyncio.StreamReader()
        transport, protocol = await loop.connect_write_pipe(
            lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), self._ours[0]
        )
        self.stdin = asyncio.StreamWriter(transport, protocol, None, loop)
        output, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(self.stdout), self._ours[1]
        )
        log, _ = await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(stderr), self._ours[2])
        self._transports = [transport, output, log]
        self._logging = asyncio.create_task(self.log.follow(stderr))

    async def line(self) -> bytes | None:
        """The next line of stdout that is not blank, or None at its end. Raises ProtocolViolation."""
        try:
            while line := await self.stdout.readline():
                if not line.isspace():
                    return line.strip()
        except ValueError:
            raise ProtocolViolation(
                f"The agent wrote a line of more than {self._line_bytes_max:,} bytes."
            ) from None
        return None

    async def send(self, message: object) -> None:
        """An agent that has gone is found out by the end of its stdout, not here."""
        if not self.stdin.is_closing():
            with contextlib.suppress(ConnectionError):
                self.stdin.write(jsonio.dumps(message) + b"\n")
                await self.stdin.drain()

    def end_input(self) -> None:
        if self._transports:
            self.stdin.close()

    async def log_ended(self) -> None:
        if self._logging is not None:
            await self._logging

    def close(self) -> None:
        for closable in self._transports or self._ours:
            closable.close()
