"""A sink in a file, which outlives the process that sends to it."""

import json

from tests.support.killing import die


class Ledger:
    def __init__(self, path):
        self.path = path
        path.touch()

    @property
    def requests(self):
        return [tuple(json.loads(line)) for line in self.path.read_text().splitlines()]

    @property
    def payloads(self):
        return [payload for payload, _ in self.requests]

    @property
    def keys(self):
        return [key for _, key in self.requests]

    def send(self, payload, key):
        with self.path.open("a") as file:
            file.write(json.dumps([payload, key]) + "\n")
        return {"receipt": key}

    def send_and_die(self, payload, key):
        self.send(payload, key)
        die()

    def send_and_time_out(self, payload, key):
        self.send(payload, key)
        raise TimeoutError("no reply")
