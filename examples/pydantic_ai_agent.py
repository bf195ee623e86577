"""An async Pydantic AI agent whose tools are gated.

Usage: python pydantic_ai_agent.py TICKET
"""

import asyncio
import sys

import desk
from pydantic_ai import Agent, RunContext
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider

import counterfoil

TASK = "Order ord_17 arrived damaged. Refund it."
agent = Agent(model_settings={"max_tokens": 1000})


@agent.tool
@counterfoil.tool(read_only=True, ignore=["context"])
async def find_order(context: RunContext, order_id: str) -> dict:
    """Look up an order."""
    return desk.find_order(order_id)


gated_pay_back = counterfoil.tool(name="refund")(desk.pay_back)


@agent.tool_plain
def refund(order_id: str, cents: int) -> str:
    """Refund an order."""
    try:
        return gated_pay_back(order_id, cents)
    except counterfoil.Error as held:
        # The message tells the model what to do.
        return str(held)


async def handle(ticket: str) -> str:
    async with counterfoil.open_run(ticket, budget="1.00") as run:
        if run.finished:
            return "This ticket is already closed."
        provider = AnthropicProvider(base_url=await run.base_url("anthropic"))
        return (await agent.run(TASK, model=AnthropicModel("claude-sonnet-5-5", provider=provider))).output


if __name__ == "__main__":
    print(asyncio.run(handle(sys.argv[1])))
