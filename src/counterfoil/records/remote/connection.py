"""Calls a server's procedures. Each is safe to repeat, so a call whose reply is lost is simply made again."""

import functools
import http.client
import os
import random
import ssl
import time
from typing import Any, NamedTuple, TypeVar, overload
from urllib.parse import urlsplit

import msgspec

from counterfoil import web_client
from counterfoil.home import Server
from counterfoil.model import durations, errors
from counterfoil.model.errors import BadInput, Coded, Error, NewerFormat, StoreDamaged, StoreError

_Result = TypeVar("_Result")

PREFIX = "/rpc/v1/"
MEDIA = "application/msgpack"
PATIENCE_VARIABLE = "COUNTERFOIL_SERVER_WAIT"
_PATIENCE_S = 120.0
_CONNECT_S = 5.0
_REPLY_S = 30.0
_PAUSE_S_MIN, _PAUSE_S_MAX = 0.05, 2.0
_IDLE_MAX = 64
_PASSING = (429, 502, 503, 504)
_ERRORS = {
    each.code: each
    for each in vars(errors).values()
    if isinstance(each, type) and issubclass(each, Error) and each is not Coded
}


class ServerUnreachable(StoreError):
    """The request may or may not have been carried out."""

    code = "server_unreachable"


class _Problem(msgspec.Struct):
    code: str
    message: str


class _Refusal(msgspec.Struct):
    error: _Problem


class _Reply(NamedTuple):
    status: int
    media: str
    body: bytes


class _Address:
    def __init__(self, url: str) -> None:
        web_client.require_address(url, secure=False)
        self.url, self._parts = url, urlsplit(url)
        self._idle: list[http.client.HTTPConnection] = []
        self._process = os.getpid()

    def post(self, name: str, body: bytes, token: str, reply_s: float) -> _Reply:
        if self._process != os.getpid():
            # Those sockets are the parent's too.
            self._idle, self._process = [], os.getpid()
        try:
            used = self._idle.pop()
        except IndexError:
            return self._exchange(self._dial(reply_s), name, body, token, reply_s)
        try:
            return self._exchange(used, name, body, token, reply_s)
        except (ConnectionError, ssl.SSLEOFError):
            # The server closes a connection that has been idle for long.
            return self._exchange(self._dial(reply_s), name, body, token, reply_s)

    def _dial(self, reply_s: float) -> http.client.HTTPConnection:
        host, port, wait_s = self._parts.hostname or "", self._parts.port, min(_CONNECT_S, reply_s)
        connection = (
            http.client.HTTPSConnection(host, port, timeout=wait_s, context=web_client.tls_context())
            if self._parts.scheme == "https"
            else http.client.HTTPConnection(host, port, timeout=wait_s)
        )
        connection.connect()
        return connection

    def _exchange(
        self, connection: http.client.HTTPConnection, name: str, body: bytes, token: str, reply_s: float
    ) -> _Reply:
        headers = {"Authorization": f"Bearer {token}", "Content-Type": MEDIA}
        try:
            connection.sock.settimeout(reply_s)
            connection.request("POST", self._parts.path.rstrip("/") + PREFIX + name, body, headers)
            response = connection.getresponse()
            reply = _Reply(response.status, response.headers.get_content_type(), response.read())
        except BaseException:
            connection.close()
            raise
        if response.will_close or len(self._idle) >= _IDLE_MAX:
            connection.close()
        else:
            self._idle.append(connection)
        return reply


class Connection:
    """Safe to share between threads, and across a fork."""

    def __init__(self, server: Server) -> None:
        self._token = server.token
        self.urls = tuple(url.strip().rstrip("/") for url in server.url.split(","))
        self._addresses = list(map(_Address, self.urls))
        # So that clients spread over the servers. Each keeps to one for as long as it answers.
        self._preferred = random.randrange(len(self._addresses))

    @overload
    def call(
        self,
        name: str,
        arguments: object,
        result: type[_Result],
        *,
        patience_s: float | None = ...,
        reply_s: float = ...,
    ) -> _Result: ...

    @overload
    def call(
        self,
        name: str,
        arguments: object,
        result: object,
        *,
        patience_s: float | None = ...,
        reply_s: float = ...,
    ) -> Any: ...

    def call(
        self,
        name: str,
        arguments: object,
        result: Any,
        *,
        patience_s: float | None = None,
        reply_s: float = _REPLY_S,
    ) -> Any:
        """Tries each address at least once, and goes on for `patience_s`. Each try waits `reply_s` for its reply."""
        try:
            body = msgspec.msgpack.encode(arguments)
        except (UnicodeError, OverflowError) as cause:
            raise BadInput(
                f"This cannot be sent to the server: {cause}. Use valid text and smaller numbers."
            ) from None
        deadline = time.monotonic() + (patience() if patience_s is None else patience_s)
        pause_s = _PAUSE_S_MIN
        while True:
            first = self._preferred
            for turn in range(len(self._addresses)):
                address = self._addresses[chosen := (first + turn) % len(self._addresses)]
                try:
                    reply = address.post(name, body, self._token, reply_s)
                except ssl.SSLCertVerificationError as cause:
                    raise ServerUnreachable(
                        f"The certificate of {address.url} is not trusted: {cause.verify_message}. "
                        "If your own authority issued it, name that one's file in SSL_CERT_FILE."
                    ) from None
                except (OSError, http.client.HTTPException) as cause:
                    why = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
                    continue
                problem = None if reply.status == 200 else _problem(reply)
                if not _may_pass(reply, problem):
                    self._preferred = chosen
                    return _outcome(address.url, reply, problem, result)
                why = problem.message if problem else f"it answered {reply.status}"
            if time.monotonic() + pause_s > deadline:
                raise ServerUnreachable(
                    f"The server at {address.url} is out of reach: {why.rstrip('.')}. Check it, and COUNTERFOIL_SERVER."
                )
            time.sleep(pause_s * random.uniform(0.5, 1))
            pause_s = min(2 * pause_s, _PAUSE_S_MAX)


@functools.lru_cache(maxsize=64)
def connect(server: Server) -> Connection:
    return Connection(server)


def patience() -> float:
    """How many seconds an action waits for a server that is out of reach."""
    if not (given := os.environ.get(PATIENCE_VARIABLE)):
        return _PATIENCE_S
    try:
        return durations.parse_ms(given) / 1000
    except BadInput as cause:
        raise BadInput(f"{PATIENCE_VARIABLE}: {cause}") from None


def _problem(reply: _Reply) -> _Problem | None:
    try:
        return msgspec.json.decode(reply.body, type=_Refusal).error
    except (ValueError, RecursionError):
        return None


def _may_pass(reply: _Reply, problem: _Problem | None) -> bool:
    code = problem and problem.code
    # During an upgrade, a server that is yet to be replaced finds the database too new.
    return code == NewerFormat.code or (reply.status in _PASSING and code != StoreDamaged.code)


def _outcome(url: str, reply: _Reply, problem: _Problem | None, result: Any) -> Any:
    if problem is not None:
        known = _ERRORS.get(problem.code)
        raise known(problem.message) if known else Coded(problem.message, problem.code)
    if reply.status != 200 or reply.media != MEDIA:
        raise StoreError(
            f"{url} answered {reply.status}, and not as a Counterfoil server does. Check COUNTERFOIL_SERVER."
        )
    try:
        return msgspec.msgpack.decode(reply.body, type=result)
    except (ValueError, RecursionError) as cause:
        raise StoreError(
            f"The answer of {url} cannot be read: {cause}. Use the same version of Counterfoil as the server."
        ) from cause
