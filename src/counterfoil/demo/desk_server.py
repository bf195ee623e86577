"""The support desk as an MCP server on stdio. Usage: python desk_server.py LEDGER

Each refund is a line in LEDGER. The desk takes no idempotency key, so a second request pays twice.
While a file called LEDGER.stall exists, it pays a refund and does not answer.
"""

import json
import sys
from pathlib import Path

from counterfoil.demo.desk import SMALL_ORDER, Desk, Fields, play

_READING_VERBS = (
    "read",
    "lookup",
    "search",
    "list",
    "track",
    "history",
    "check",
    "precheck",
    "verify",
    "poll",
)


def list_tools() -> list[Fields]:
    names = dict.fromkeys(name for name, _, _ in play(SMALL_ORDER))
    return [
        {
            "name": name,
            "inputSchema": {"type": "object"},
            "annotations": {"readOnlyHint": name.endswith(_READING_VERBS)},
        }
        for name in names
    ]


def call_tool(desk: Desk, ledger: Path, name: str, arguments: Fields) -> Fields | None:
    answer = desk.answer(name, arguments)
    if name == "refund.issue":
        with ledger.open("a") as file:
            file.write(f"refunded ${arguments['amount']} on {arguments['order_id']}\n")
        if Path(f"{ledger}.stall").exists():
            return None
    return {"content": [{"type": "text", "text": json.dumps(answer)}], "structuredContent": answer}


def serve(ledger: Path) -> None:
    desk = Desk(SMALL_ORDER)
    for line in sys.stdin:
        request = json.loads(line)
        params, reply = request.get("params") or {}, {"jsonrpc": "2.0", "id": request.get("id")}
        match request.get("method"):
            case "initialize":
                about = {"name": "desk", "version": "1"}
                reply["result"] = {
                    "protocolVersion": "2025-11-25",
                    "capabilities": {"tools": {}},
                    "serverInfo": about,
                }
            case "ping":
                reply["result"] = {}
            case "tools/list":
                reply["result"] = {"tools": list_tools()}
            case "tools/call":
                reply["result"] = call_tool(desk, ledger, params["name"], params.get("arguments") or {})
            case _:
                reply["error"] = {"code": -32601, "message": "Method not found"}
        if "id" in request and reply.get("result", {}) is not None:
            print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
