"""The desk's agent, as an MCP client that keeps no state. Usage: python desk_agent.py SERVER_COMMAND…"""

import itertools
import json
import subprocess
import sys

from counterfoil.demo.desk import Fields, resolve_ticket


class Client:
    def __init__(self, server: "subprocess.Popen[str]") -> None:
        assert server.stdin is not None and server.stdout is not None
        self._requests, self._replies, self._ids = server.stdin, server.stdout, itertools.count()
        self.calls = self.replayed = 0
        about = {"name": "desk-agent", "version": "1"}
        self._ask("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": about})
        self._send({"method": "notifications/initialized"})
        self._ask("tools/list", {})

    def use(self, tool: str, **arguments: object) -> Fields:
        result = self._ask("tools/call", {"name": tool, "arguments": arguments})
        if result.get("isError"):
            sys.exit(f"agent: {tool} failed. {result['content'][0]['text']}")
        self.calls += 1
        self.replayed += "counterfoil/replayed" in result.get("_meta", {})
        return dict(result["structuredContent"])

    def _ask(self, method: str, params: Fields) -> Fields:
        self._send({"id": next(self._ids), "method": method, "params": params})
        return dict(json.loads(self._replies.readline() or sys.exit("agent: the server has gone"))["result"])

    def _send(self, message: Fields) -> None:
        print(json.dumps({"jsonrpc": "2.0"} | message), file=self._requests, flush=True)


if __name__ == "__main__":
    with subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as _server:
        _client = Client(_server)
        resolve_ticket(_client.use)
    _replayed = f", {_client.replayed} of them answered from the record" if _client.replayed else ""
    print(f"agent: ticket closed after {_client.calls} calls{_replayed}.")
