"""MCP's stdio framing: one message to a line."""

import codecs
import contextlib
import io
import os
import threading
from collections.abc import Iterator

from counterfoil import jsonio
from counterfoil.formats.mcp.messages import INVALID_REQUEST, MESSAGE_BYTES_MAX, error

TOO_LARGE = f"The message is larger than the limit of {MESSAGE_BYTES_MAX >> 20} MiB."
TOO_LARGE_ANSWER = jsonio.dumps(error(None, INVALID_REQUEST, TOO_LARGE))
_BUFFER_BYTES = 2**16


def read_lines(descriptor: int) -> Iterator[bytes | None]:
    """Each line that is not blank, without its ending. None stands for one past the limit, which is dropped."""
    # A reader of our own, since Python would wait at exit for a thread that is blocked in sys.stdin.
    reader = io.BufferedReader(io.FileIO(descriptor, closefd=False), _BUFFER_BYTES)
    with contextlib.suppress(OSError):
        while line := reader.readline(MESSAGE_BYTES_MAX + 1):
            if len(line) > MESSAGE_BYTES_MAX and not line.endswith(b"\n"):
                yield None
                while line and not line.endswith(b"\n"):
                    line = reader.readline(_BUFFER_BYTES)
            elif message := line.removeprefix(codecs.BOM_UTF8).strip():
                yield message


class LineWriter:
    """Several threads may write. Once the reader has gone, lines are dropped."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._lock = descriptor, threading.Lock()

    def write(self, message: bytes | None) -> bool:
        """False if the reader cannot have had the whole line."""
        if message is None:
            return True
        # In JSON a line break can only be white space.
        rest = memoryview(message.replace(b"\r", b" ").replace(b"\n", b" ") + b"\n")
        with self._lock:
            try:
                while rest:
                    rest = rest[os.write(self._descriptor, rest) :]
            except OSError:
                return False
        return True
