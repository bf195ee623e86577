"""A LangGraph agent whose tools are gated. It has no checkpointer, so a restart thinks again from the start.

Usage: python langgraph_agent.py TICKET
"""

import sys

import desk
from langchain_anthropic import ChatAnthropic
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

import counterfoil

TASK = "Order ord_17 arrived damaged. Refund it."


@tool
@counterfoil.tool(read_only=True)
def find_order(order_id: str) -> dict:
    """Look up an order."""
    return desk.find_order(order_id)


@tool
@counterfoil.tool
def refund(order_id: str, cents: int) -> str:
    """Refund an order."""
    return desk.pay_back(order_id, cents)


def handle(ticket: str) -> str:
    with counterfoil.open_run(ticket, budget="1.00") as run:
        if run.finished:
            return "This ticket is already closed."
        tools = [find_order, refund]
        model = ChatAnthropic(model="claude-sonnet-5-5", max_tokens=1000, base_url=run.base_url("anthropic"))
        graph = StateGraph(MessagesState)
        graph.add_node("think", lambda state: {"messages": model.bind_tools(tools).invoke(state["messages"])})
        # A held call then reaches the model as a tool error, which says what to do.
        graph.add_node("tools", ToolNode(tools, handle_tool_errors=(counterfoil.Error,)))
        graph.add_edge(START, "think").add_edge("tools", "think")
        graph.add_conditional_edges("think", tools_condition)
        return graph.compile().invoke({"messages": TASK})["messages"][-1].text


if __name__ == "__main__":
    print(handle(sys.argv[1]))
