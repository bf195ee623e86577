"""A support desk and its scripted agent, whose one real choice is which order to refund.

The search returns a customer's two orders, and the agent takes the first. Nothing else differs
between a run that refunds 12 dollars and one that refunds 1,200.
"""

from collections.abc import Callable
from typing import Any

Fields = dict[str, Any]
Use = Callable[..., Fields]

SMALL_ORDER, LARGE_ORDER = "ord_5512", "ord_5518"
_ORDERS = {
    SMALL_ORDER: {
        "amount_cents": 1200,
        "sku": "cable-2m",
        "payment_id": "pay_7301",
        "shipment_id": "shp_410",
    },
    LARGE_ORDER: {
        "amount_cents": 120000,
        "sku": "monitor-34",
        "payment_id": "pay_7366",
        "shipment_id": "shp_458",
    },
}
_HIGH_RISK = ("refund.issue",)
_MEDIUM_RISK = (
    *("payments.method.read", "refund.precheck", "crm.notes.append", "approvals.request", "approvals.poll"),
    *("notifications.email.send", "surveys.send"),
)


def risk_of(tool: str) -> str:
    return "high" if tool in _HIGH_RISK else "medium" if tool in _MEDIUM_RISK else "low"


class Desk:
    def __init__(self, first_in_search: str) -> None:
        self._search_order = sorted(_ORDERS, key=lambda order_id: order_id != first_in_search)

    def answer(self, tool: str, arguments: Fields) -> Fields:
        order_id = arguments.get("order_id", "")
        match tool:
            case "tickets.read":
                return {"customer_id": "cus_2291", "subject": "It arrived damaged"}
            case "orders.list":
                return {"recent": ["ord_4980"]}
            case "orders.search":
                return {
                    "orders": [
                        {"order_id": each, "amount_cents": _ORDERS[each]["amount_cents"]}
                        for each in self._search_order
                    ]
                }
            case "orders.read":
                return {"order_id": order_id} | _ORDERS.get(order_id, {"shipment_id": "shp_377"})
            case "kb.search":
                return {"article_id": f"kb_{len(arguments['query'])}"}
            case "refund.precheck":
                return {"eligible": True, "amount_cents": _ORDERS[order_id]["amount_cents"]}
            case "approvals.request":
                return {"approval_id": f"apr_{order_id[4:]}"}
            case "approvals.poll":
                return {"decision": "approved"}
            case "refund.issue":
                return {"refund_id": f"rf_{order_id[4:]}", "amount": arguments["amount"], "currency": "USD"}
        return {}


def resolve_ticket(use: Use) -> None:
    """The agent's 47 steps. `use(tool, **arguments)` makes one call, by whatever route."""
    ticket = {"ticket_id": "tk_4417"}
    use("tickets.claim", **ticket)
    customer = {"customer_id": use("tickets.read", **ticket)["customer_id"]}
    _learn_the_background(use, ticket, customer)
    order_id = use("orders.search", **customer, status="delivered")["orders"][0]["order_id"]
    order = {"order_id": order_id}
    details = _look_into_the_order(use, order, customer)
    refund_id = _refund(use, ticket, customer, order, details["amount_cents"])
    use("payments.history", **order)
    use("orders.read", **order)
    use("tickets.comment", **ticket, text=f"Refunded {order_id} as {refund_id}.")
    use("crm.notes.append", **customer, text=f"Refund {refund_id} issued.")
    use("notifications.email.send", **customer, template="refund_sent", refund=refund_id)
    use("tickets.status.set", **ticket, status="pending_customer")
    use("metrics.emit", metric="refund_cents", value=details["amount_cents"])
    use("kb.search", query="closing a ticket")
    use("tickets.read", **ticket)
    use("crm.notes.read", **customer)
    use("tickets.comment", **ticket, text="Anything else we can do?")
    use("surveys.send", **customer)
    use("tickets.status.set", **ticket, status="solved")
    use("session.summary", refunded=order_id, refund=refund_id)
    use("tickets.close", **ticket)


def _learn_the_background(use: Use, ticket: Fields, customer: Fields) -> None:
    use("customers.lookup", **customer)
    use("crm.notes.read", **customer)
    use("kb.read", **use("kb.search", query="damaged on arrival"))
    use("policies.read", policy_id="returns")
    recent = use("orders.list", **customer)["recent"][0]
    use("shipping.track", shipment_id=use("orders.read", order_id=recent)["shipment_id"])
    use("payments.history", **customer)
    use("tickets.comment", **ticket, text="Looking into this now.")


def _look_into_the_order(use: Use, order: Fields, customer: Fields) -> Fields:
    details = use("orders.read", **order)
    use("payments.method.read", payment_id=details["payment_id"])
    use("payments.history", **order)
    use("shipping.track", shipment_id=details["shipment_id"])
    use("inventory.check", sku=details["sku"])
    use("kb.search", query="refund or replace")
    use("policies.read", policy_id="refunds")
    use("customers.verify", **customer)
    return use("orders.read", **order)


def _refund(use: Use, ticket: Fields, customer: Fields, order: Fields, cents: int) -> str:
    use("refund.precheck", **order)
    use("tickets.comment", **ticket, text=f"{order['order_id']} qualifies for a refund.")
    use("crm.notes.append", **customer, text=f"Refund of {order['order_id']} under way.")
    use("kb.read", article_id="kb_approvals")
    use("approvals.poll", **use("approvals.request", **order, amount_cents=cents))
    use("policies.read", policy_id="payouts")
    use("orders.read", **order)
    use("refund.precheck", **order)
    return str(
        use("refund.issue", **order, amount=f"{cents // 100}.{cents % 100:02d}", currency="USD")["refund_id"]
    )


def play(first_in_search: str) -> list[tuple[str, Fields, Fields]]:
    """Each call of one session, with its arguments and its result."""
    desk = Desk(first_in_search)
    calls: list[tuple[str, Fields, Fields]] = []

    def use(tool: str, **arguments: object) -> Fields:
        calls.append((tool, arguments, desk.answer(tool, arguments)))
        return calls[-1][2]

    resolve_ticket(use)
    return calls
