"""A bare MCP client on stdio, which sends exactly what it is told to."""

import itertools
import json
import sys
from pathlib import Path

from tests.support.shell import finish

SERVER = str(Path(__file__).with_name("mcp_server.py"))


def server_command(ledger):
    return [sys.executable, "-S", SERVER, str(ledger.path)]


def set_mode(ledger, mode):
    switch = Path(f"{ledger.path}.mode")
    switch.write_text(mode) if mode else switch.unlink(missing_ok=True)


def text_of(result):
    return " ".join(block["text"] for block in result["content"])


class BareClient:
    def __init__(self, process):
        self.process, self._ids = process, itertools.count(1)
        self.ask(
            "initialize",
            {
                "protocolVersion": "2025-11-25",
                "capabilities": {},
                "clientInfo": {"name": "t", "version": "1"},
            },
        )
        self.send({"method": "notifications/initialized"})
        self.ask("tools/list", {})

    def write(self, line):
        print(line, file=self.process.stdin, flush=True)

    def send(self, message):
        self.write(json.dumps({"jsonrpc": "2.0"} | message))

    def read(self):
        if not (line := self.process.stdout.readline()):
            raise EOFError(self.process.stderr.read())
        return json.loads(line)

    def start_call(self, tool, **arguments):
        self.send(
            {
                "id": (request_id := next(self._ids)),
                "method": "tools/call",
                "params": {"name": tool, "arguments": arguments},
            }
        )
        return request_id

    def reply_to(self, request_id):
        while (message := self.read()).get("id") != request_id:
            pass
        return message.get("result") or message["error"]

    def ask(self, method, params):
        self.send({"id": (request_id := next(self._ids)), "method": method, "params": params})
        return self.reply_to(request_id)

    def call(self, tool, **arguments):
        return self.reply_to(self.start_call(tool, **arguments))

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def close(self, code=0):
        return finish(self.process, code)
