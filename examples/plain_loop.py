"""An agent loop on the Anthropic SDK. Each reply is a step, so a restart pays for none twice.

Usage: python plain_loop.py TICKET
"""

import sys

import anthropic
import desk

import counterfoil

TASK = "Order ord_17 arrived damaged. Refund it."
TOOLS = [
    {
        "name": "refund",
        "description": "Refund an order.",
        "input_schema": {
            "type": "object",
            "properties": {"order_id": {"type": "string"}, "cents": {"type": "integer"}},
            "required": ["order_id", "cents"],
        },
    }
]


def think(client: anthropic.Anthropic, messages: list) -> list:
    reply = client.messages.create(model="claude-sonnet-5-5", max_tokens=1000, tools=TOOLS, messages=messages)
    return [block.to_dict() for block in reply.content]


def send_refund(payload: dict, key: str) -> str:
    return desk.pay_back(payload["order_id"], payload["cents"])


def handle(ticket: str) -> str:
    with counterfoil.open_run(ticket, budget="1.00") as run:
        client = run.client(anthropic.Anthropic())
        messages = [{"role": "user", "content": TASK}]
        while True:
            blocks = run.step("think", think, client, messages)
            results = [
                {
                    "type": "tool_result",
                    "tool_use_id": call["id"],
                    "content": run.effect("refund", send_refund, call["input"]),
                }
                for call in blocks
                if call["type"] == "tool_use"
            ]
            if not results:
                return "".join(block.get("text", "") for block in blocks)
            messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]


if __name__ == "__main__":
    try:
        print(handle(sys.argv[1]))
    except counterfoil.Error as error:
        sys.exit(str(error))
