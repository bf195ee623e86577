"""The system that effects land in: a process of its own, on SQLite. Usage: DATABASE SETTINGS

It prints its address, and serves until its stdin closes. It commits the first effect and never
acknowledges it. It also keeps what workers say of themselves, so that the report needs no other source.
"""

import json
import sqlite3
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

_SCHEMA = """
CREATE TABLE requests (id INTEGER PRIMARY KEY, key, value, authorization, worker, outcome, time);
CREATE TABLE notes (id INTEGER PRIMARY KEY, worker, name, value);
"""
_WAIT_S_MAX = 30


class Sink(ThreadingHTTPServer):
    def __init__(self, database: str, settings: dict[str, Any]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.settings, self._database, self._lock = settings, database, threading.Lock()
        self.a_worker_stopped = threading.Event()
        with self.transaction() as connection:
            connection.executescript(_SCHEMA)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, closing(sqlite3.connect(self._database)) as connection, connection:
            yield connection

    def apply(self, effect: dict[str, Any]) -> tuple[int, str]:
        """The request's number, and what became of it."""
        kept_since = time.time() - self.settings["key_lifetime_s"]
        with self.transaction() as connection:
            statement = "SELECT value FROM requests WHERE outcome = 'committed' AND key = ? AND time > ?"
            earlier = connection.execute(statement, (effect["key"], kept_since)).fetchone()
            outcome = (
                "committed"
                if earlier is None
                else "deduplicated"
                if earlier[0] == effect["value"]
                else "conflict"
            )
            row = effect | {"outcome": outcome, "time": time.time()}
            statement = (
                "INSERT INTO requests VALUES (NULL, :key, :value, :authorization, :worker, :outcome, :time)"
            )
            return connection.execute(statement, row).lastrowid or 0, outcome

    def handle_error(self, request: object, client_address: object) -> None:
        """A worker that is killed breaks its connection, which is the point."""


class _Handler(BaseHTTPRequestHandler):
    server: Sink

    def do_POST(self) -> None:
        body, settings = (
            json.loads(self.rfile.read(int(self.headers["content-length"]))),
            self.server.settings,
        )
        if self.path == "/notes":
            with self.server.transaction() as connection:
                connection.execute("INSERT INTO notes VALUES (NULL, :worker, :name, :value)", body)
            if body["name"] == "stopped":
                self.server.a_worker_stopped.set()
            return self._answer(200)
        number, outcome = self.server.apply(body)
        if number == 1:
            if not settings["drops_reply"]:
                self.rfile.read(1)
            return None
        if settings["waits_for_loser"]:
            self.server.a_worker_stopped.wait(_WAIT_S_MAX)
        return self._answer(409 if outcome == "conflict" else 200)

    def _answer(self, status: int) -> None:
        self.send_response(status)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """The report is all that should be on screen."""


if __name__ == "__main__":
    with Sink(sys.argv[1], json.loads(sys.argv[2])) as _sink:
        threading.Thread(target=_sink.serve_forever, daemon=True).start()
        print(f"127.0.0.1:{_sink.server_port}", flush=True)
        sys.stdin.read()
