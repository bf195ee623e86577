"""What a `usage.reported` event says that a model call cost. PRP does not check its payload, so nothing is trusted."""

from counterfoil.formats.logs.values import nanodollars
from counterfoil.jsonio import JsonObject, as_count, as_object, as_text
from counterfoil.model.entries import Charge
from counterfoil.model.money import as_nanos
from counterfoil.model.pricing import Estimate, Usage

_TOKENS = {
    "input": "inputTokens",
    "cache_read": "cacheReadTokens",
    "cache_write": "cacheWriteTokens",
    "output": "outputTokens",
}
_Reading = dict[str, int]


class UsageMeter:
    """Counts each token once, whether `runDelta` covers the last call or the whole run so far.

    A session's first report counts by its `runDelta`, since a reused session's `cumulative` holds earlier
    runs too. Each later one counts by how far `cumulative` has risen.
    """

    def __init__(self) -> None:
        self._last: dict[str, _Reading] = {}

    def charge(self, payload: JsonObject) -> Charge | None:
        """None if the report adds nothing."""
        session, total = as_text(payload.get("providerSessionId")), _reading(payload.get("cumulative"))
        before = self._last.get(session)
        if total:
            self._last[session] = total
        risen = {name: amount - (before or {}).get(name, 0) for name, amount in total.items()}
        if before and risen and min(risen.values()) >= 0:
            used = risen
        else:
            delta = {} if payload.get("runDeltaAvailable") is False else _reading(payload.get("runDelta"))
            used = delta or total or _reading(payload)
        if not any(used.values()):
            return None
        # The field is required, so a runner that knows no price writes 0.
        cost = used.pop("cost", 0) or None
        return Charge(cost, Usage(**used))


def stated_charge(stated: object) -> Charge | None:
    """A charge as our own export writes it."""
    if not isinstance(stated, dict):
        return None
    cost, usage = stated.get("cost"), stated.get("usage")
    counts = {name: as_count(as_object(usage).get(name)) or 0 for name in Usage.__struct_fields__}
    return Charge(
        cost=as_nanos(cost),
        usage=Usage(**counts) if isinstance(usage, dict) else None,
        estimate=next((each for each in Estimate if each == stated.get("estimate")), None),
        incomplete=stated.get("incomplete") is True,
    )


def _reading(measurement: object) -> _Reading:
    given = as_object(measurement)
    counts = {
        name: count for name, field in _TOKENS.items() if (count := as_count(given.get(field))) is not None
    }
    if (cost := nanodollars(given.get("providerCostUsd"))) is not None:
        counts["cost"] = cost
    return counts
