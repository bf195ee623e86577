"""A small coding agent that knows nothing of Counterfoil. Usage: python agent.py TASK"""

import json
import os
import runpy
import sys
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any


def read_file(path: str) -> str:
    return Path(path).read_text()


def edit_file(path: str, old: str, new: str) -> str:
    Path(path).write_text(read_file(path).replace(old, new))
    return "Edited."


def run_test() -> str:
    total = runpy.run_path("invoice.py")["total"](100, 20)
    if total != 80:
        raise ValueError(f"total(100, 20) is {total}, not 80")
    return "1 passed"


TOOLS: dict[str, Callable[..., str]] = {"read_file": read_file, "edit_file": edit_file, "run_test": run_test}


def ask(messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in TOOLS]
    body = {"model": "claude-sonnet-4-5", "max_tokens": 8000, "tools": tools, "messages": messages}
    headers = {"content-type": "application/json", "x-api-key": os.environ["ANTHROPIC_API_KEY"]}
    request = urllib.request.Request(
        f"{os.environ['ANTHROPIC_BASE_URL']}/v1/messages", json.dumps(body).encode(), headers
    )
    try:
        with urllib.request.urlopen(request) as response:
            return list(json.load(response)["content"])
    except urllib.error.HTTPError as error:
        sys.exit(f"agent: API error {error.code}")


def use(call: dict[str, Any]) -> dict[str, Any]:
    result = {"type": "tool_result", "tool_use_id": call["id"]}
    try:
        return result | {"content": TOOLS[call["name"]](**call["input"])}
    except ValueError as failure:
        return result | {"content": str(failure), "is_error": True}


def work(task: str) -> None:
    messages: list[dict[str, Any]] = [{"role": "user", "content": task}]
    while True:
        reply = ask(messages)
        results = [use(block) for block in reply if block["type"] == "tool_use"]
        if not results:
            print(f"agent: {reply[0]['text']}")
            return
        messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": results}]


if __name__ == "__main__":
    work(sys.argv[1])
