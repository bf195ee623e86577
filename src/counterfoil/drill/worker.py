"""The worker that is killed and restarted. Usage: SETTINGS

It starts from 325, is corrected to 400 in its first life only, and sends the value to the sink.
"""

import http.client
import json
import os
import sys
import uuid
from contextlib import closing
from typing import Any

import counterfoil

INITIAL_VALUE, CORRECTED_VALUE, CHANGED_VALUE = 325, 400, 401
RUN_NAME = "worker"
EXIT_STOPPED = 3


class Worker:
    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = settings
        # As a program with no journal would, it gets a new authorization each time that it starts.
        self._authorization = None if settings["journal"] else uuid.uuid4().hex

    def work(self) -> int:
        self._note("started", os.getppid())
        try:
            (self._with_journal if self._settings["journal"] else self._from_memory)()
        except (counterfoil.Error, OSError) as stop:
            self._note("stopped", getattr(stop, "code", "connection_lost"))
            return EXIT_STOPPED
        self._note("acknowledged", 1)
        return 0

    def _from_memory(self) -> None:
        value = INITIAL_VALUE
        self._note("resumed" if self._settings["restarted"] else "initial", value)
        if not self._settings["restarted"]:
            value = CORRECTED_VALUE
            self._note("corrected", value)
        self._send({"value": value}, uuid.uuid4().hex)

    def _with_journal(self) -> None:
        settings = self._settings
        with counterfoil.open_run(RUN_NAME, grant=settings.get("grant")) as run:
            run.remember("value", INITIAL_VALUE)
            if not run.resumed:
                run.remember("value", CORRECTED_VALUE)
            value = run.recall("value")
            if run.resumed:
                self._note("resumed", value)
            changed_by = settings["changed_by"] if run.resumed else None

            def send(payload: dict[str, int], key: str) -> None:
                self._send({"value": CHANGED_VALUE} if changed_by == "sender" else payload, key)

            run.effect(
                "refund",
                send,
                {"value": CHANGED_VALUE if changed_by == "code" else value},
                keyed=settings["key_lifetime_s"] > 0,
                key_lifetime=settings["key_lifetime_s"] or None,
            )

    def _send(self, payload: dict[str, int], key: str) -> None:
        if self._post("/effects", payload | {"key": key, "authorization": self._authorization}) != 200:
            raise counterfoil.NotSent("The sink rejected it.")

    def _note(self, name: str, value: object) -> None:
        self._post("/notes", {"name": name, "value": value})

    def _post(self, path: str, body: dict[str, Any]) -> int:
        with closing(http.client.HTTPConnection(self._settings["sink"], timeout=60)) as connection:
            connection.request("POST", path, json.dumps(body | {"worker": os.getpid()}).encode())
            return connection.getresponse().status


if __name__ == "__main__":
    sys.exit(Worker(json.loads(sys.argv[1])).work())
