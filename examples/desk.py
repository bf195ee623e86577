"""The shop that the examples refund from. Each refund is a line in refunds.txt."""

import os
import signal
from pathlib import Path

ORDERS = {"ord_17": {"item": "cable", "cents": 400}}


def find_order(order_id: str) -> dict:
    return ORDERS[order_id]


def pay_back(order_id: str, cents: int) -> str:
    """It takes no idempotency key, so calling it twice pays twice."""
    with Path("refunds.txt").open("a") as ledger:
        ledger.write(f"{order_id} {cents}\n")
    if os.environ.get("CRASH"):
        os.kill(os.getpid(), signal.SIGKILL)
    return f"Refunded {cents} cents on {order_id}."
