"""A scripted model on loopback, which speaks just enough of Anthropic's Messages API."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Turn = tuple[str, list[tuple[str, dict[str, str]]]]

_BYTES_PER_TOKEN = 4
_FIXING: list[Turn] = [
    ("I will run the test and read the code.", [("run_test", {}), ("read_file", {"path": "invoice.py"})]),
    (
        "The discount is added instead of taken off.",
        [("edit_file", {"path": "invoice.py", "old": "+", "new": "-"})],
    ),
    ("Now the test again.", [("run_test", {})]),
    ("Fixed: the test passes.", []),
]
_LOOPING: Turn = ("Let me think that over once more.", [("read_file", {"path": "invoice.py"})])


def _reply(request: dict[str, Any], size: int) -> dict[str, Any]:
    turn = len(request["messages"]) // 2
    looping = "perfect" in request["messages"][0]["content"]
    words, calls = _LOOPING if looping else _FIXING[turn]
    wanted = 3000 if looping else 90
    blocks = [
        {"type": "tool_use", "id": f"call_{turn}_{position}", "name": name, "input": arguments}
        for position, (name, arguments) in enumerate(calls)
    ]
    return {
        "id": f"msg_{turn}",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": [{"type": "text", "text": words}, *blocks],
        "stop_reason": "max_tokens"
        if wanted > request["max_tokens"]
        else "tool_use"
        if calls
        else "end_turn",
        "usage": {
            "input_tokens": size // _BYTES_PER_TOKEN,
            "output_tokens": min(wanted, request["max_tokens"]),
        },
    }


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers["content-length"]))
        counting = self.path.endswith("/count_tokens")
        answer = (
            {"input_tokens": len(raw) // _BYTES_PER_TOKEN} if counting else _reply(json.loads(raw), len(raw))
        )
        body = json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """The tour's own output is all that should be on screen."""


@contextmanager
def scripted_model() -> Iterator[str]:
    """Serves within the block, and gives its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
