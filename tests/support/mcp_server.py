"""An MCP server on stdio that misbehaves on request. Usage: LEDGER

A call's `mode` argument, or else the word in the file LEDGER.mode, says how.
"""

import json
import os
import sys
import threading
import time
from pathlib import Path

LEDGER = Path(sys.argv[1])
TOOLS = [
    {"name": "refund", "inputSchema": {"type": "object"}},
    {"name": "mail", "inputSchema": {"type": "object"}, "outputSchema": {"type": "object"}},
    {"name": "lookup", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}},
]
WRITING = threading.Lock()


def say(message, before=""):
    with WRITING:
        print(before + json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def call(request):
    name, arguments = request["params"]["name"], request["params"].get("arguments", {})
    switch = Path(f"{LEDGER}.mode")
    mode = arguments.get("mode") or (switch.read_text() if switch.exists() else "")
    if name != "lookup":
        with LEDGER.open("a") as file:
            file.write(json.dumps([arguments, name]) + "\n")
            file.flush()
            os.fsync(file.fileno())
    while mode == "hold" and switch.exists():
        time.sleep(0.01)
    text = "x" * 20_000_000 if mode == "huge" else f"{name} done {arguments.get('secret', '')}".strip()
    reply = {"id": request["id"], "result": {"content": [{"type": "text", "text": text}]}}
    if mode == "die":
        os._exit(7)
    if mode == "fail":
        reply["result"]["isError"] = True
    if mode in ("invalid", "gateway-timeout"):
        reply = {
            "id": request["id"],
            "error": {"code": -32602 if mode == "invalid" else -32001, "message": mode},
        }
    if mode == "changed":
        say({"method": "notifications/tools/list_changed"})
    if mode != "silent":
        say(reply, 'Starting\x1b[2J up\n{"level": "info"}\n\xff\nno line feed {' if mode == "junk" else "")


for line in sys.stdin:
    request = json.loads(line)
    method = request.get("method")
    if method == "tools/call":
        threading.Thread(target=call, args=[request], daemon=True).start()
    elif method == "notifications/cancelled" and request["params"].get("reason") == "answer":
        say({"id": request["params"]["requestId"], "error": {"code": 0, "message": "Request cancelled"}})
    elif method == "server/discover":
        say({"id": request["id"], "error": {"code": -32601, "message": "Method not found"}})
    elif method and "id" in request:
        about = {"name": "desk", "version": "1"}
        results = {
            "initialize": {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": about,
            },
            "tools/list": {"tools": TOOLS},
        }
        say({"id": request["id"], "result": results.get(method, {"heard": line})})
