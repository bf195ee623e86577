"""A urllib handler whose timeout is for the whole exchange.

A socket's own is for each read or write, so a peer that trickles would never meet it.
"""

import http.client
import io
import socket
import ssl
import time
import urllib.request
from collections.abc import Callable
from typing import Any

# One record of TLS, which is the most that is written under one timeout.
_PIECE_BYTES = 2**14


class TimedHandler(urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
    def __init__(self, tls: ssl.SSLContext) -> None:
        super().__init__(context=tls)
        self._tls = tls

    def http_open(self, req: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(_Connection, req)

    def https_open(self, req: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(_SecureConnection, req, context=self._tls)


class _Connection(http.client.HTTPConnection):
    def connect(self) -> None:
        self._deadline = time.monotonic() + (self.timeout or 0)
        super().connect()
        self._allow_what_is_left(self.sock)

    def send(self, data: Any) -> None:
        if self.sock is None:
            self.connect()
        for start in range(0, len(data), _PIECE_BYTES):
            self._allow_what_is_left(self.sock)
            super().send(data[start : start + _PIECE_BYTES])

    def response_class(self, sock: socket.socket, *args: Any, **options: Any) -> http.client.HTTPResponse:  # type: ignore[override]
        """A proxy's answer to CONNECT is read through this too."""
        response = http.client.HTTPResponse(sock, *args, **options)
        response.fp = io.BufferedReader(_Reader(response.fp, lambda: self._allow_what_is_left(sock)))
        return response

    def _allow_what_is_left(self, sock: socket.socket) -> None:
        if (left_s := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        sock.settimeout(left_s)


class _SecureConnection(http.client.HTTPSConnection, _Connection):
    """In this order the handshake follows our `connect`, and so has only the time that is left."""


class _Reader(io.RawIOBase):
    def __init__(self, file: io.BufferedReader, before_each_read: Callable[[], None]) -> None:
        self._raw, self._before_each_read = file.detach(), before_each_read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._before_each_read()
        return self._raw.readinto(buffer)

    def close(self) -> None:
        self._raw.close()
        super().close()
