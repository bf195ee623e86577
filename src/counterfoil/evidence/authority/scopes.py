"""What a hop's grants allow, and how an action goes beyond them.

behalf has two families of grant: lists of `actions` with money `privileges`, and a map of `tools`
with constraints. Ours is of the first, with `arguments` and `spend_usd` added.
"""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

from counterfoil.evidence.authority import constraints
from counterfoil.evidence.authority.constraints import as_number
from counterfoil.evidence.versions import is_later
from counterfoil.jsonio import JsonObject, as_object, as_objects, as_text
from counterfoil.model.money import USD_MAX, to_nanos

OUR_TYPE = "counterfoil/scope/v1"
TOOLS_TYPE = "attenuating_agent_token"
_ABSENT = object()


class ArgumentLimit(NamedTuple):
    operation: str
    argument: str
    constraint: JsonObject


class Ceiling(NamedTuple):
    operation: str
    amount: Decimal | None
    currency: str


def covers(pattern: str, name: str) -> bool:
    """A pattern is a name, or a prefix followed by `*`."""
    return name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern


def later_type(grants: list[JsonObject]) -> str | None:
    """A later version of our type, if one of them has it. Its limits cannot be read, so it allows nothing."""
    return next((grant["type"] for grant in grants if is_later(grant.get("type"), OUR_TYPE)), None)


def actions_of(grant: JsonObject) -> list[str]:
    actions = grant.get("actions")
    return [action for action in actions if isinstance(action, str)] if isinstance(actions, list) else []


def ceilings_of(grant: JsonObject) -> Iterator[Ceiling]:
    for privilege in as_objects(grant.get("privileges")):
        if "limit" in privilege:
            limit = as_object(privilege["limit"])
            yield Ceiling(
                as_text(privilege.get("operation")),
                as_number(limit.get("amount")),
                as_text(limit.get("currency")),
            )


def argument_limits_of(grant: JsonObject) -> Iterator[ArgumentLimit]:
    if grant.get("type") == TOOLS_TYPE:
        for tool, arguments in as_object(grant.get("tools")).items():
            for name, constraint in as_object(arguments).items():
                yield ArgumentLimit(tool, name, as_object(constraint))
    elif grant.get("type") == OUR_TYPE:
        for limit in as_objects(grant.get("arguments")):
            yield ArgumentLimit(
                as_text(limit.get("operation")),
                as_text(limit.get("argument")),
                as_object(limit.get("constraint")),
            )


def spend_of(grants: list[JsonObject]) -> int | None:
    """The cap on model spend, in nanodollars. One that cannot be read allows nothing."""
    if later_type(grants):
        return 0
    caps = [
        as_number(grant["spend_usd"])
        for grant in grants
        if grant.get("type") == OUR_TYPE and "spend_usd" in grant
    ]
    return min(
        (to_nanos(min(max(cap or Decimal(0), Decimal(0)), Decimal(USD_MAX))) for cap in caps), default=None
    )


def allows_tool(grants: list[JsonObject], tool: str) -> bool:
    return any(
        tool in as_object(grant.get("tools"))
        if grant.get("type") == TOOLS_TYPE
        else any(covers(action, tool) for action in actions_of(grant))
        for grant in grants
    )


def limits_arguments(grants: list[JsonObject], tool: str) -> bool:
    limits: list[Ceiling | ArgumentLimit] = [limit for grant in grants for limit in ceilings_of(grant)]
    limits += [limit for grant in grants for limit in argument_limits_of(grant)]
    return any(covers(limit.operation, tool) for limit in limits)


def limits_tools(grants: list[JsonObject]) -> bool:
    everything = any("*" in actions_of(grant) for grant in grants)
    return not everything or any(
        any(ceilings_of(grant)) or any(argument_limits_of(grant)) for grant in grants
    )


def excesses(grants: list[JsonObject], tool: str, values: JsonObject, *, complete: bool) -> Iterator[str]:
    """Each way in which a call goes beyond `grants`.

    With `complete`, `values` are all of its arguments, and a limited one that is absent is an excess:
    the tool's default for it is unknown.
    """
    if later_type(grants):
        yield "its grant has a later format, which needs a newer Counterfoil"
    elif not allows_tool(grants, tool):
        yield f"{tool} is not among the tools granted"
    yield from limits_passed(grants, tool, values, complete=complete)


def limits_passed(
    grants: list[JsonObject], tool: str, values: JsonObject, *, complete: bool
) -> Iterator[str]:
    for grant in grants:
        for ceiling in ceilings_of(grant):
            if covers(ceiling.operation, tool):
                yield from _above_ceiling(ceiling, values, complete)
        for limit in argument_limits_of(grant):
            if not covers(limit.operation, tool):
                continue
            value, wanted = value_at(values, limit.argument), constraints.describe(limit.constraint)
            if value is _ABSENT and complete:
                yield f"{limit.argument} must be given, and be {wanted}"
            elif value is not _ABSENT and not constraints.is_met(limit.constraint, value):
                yield f"{limit.argument} is {str(value)[:80]}, and must be {wanted}"


def describe(grants: list[JsonObject]) -> Iterator[str]:
    for grant in grants:
        tools = list(as_object(grant.get("tools"))) if grant.get("type") == TOOLS_TYPE else actions_of(grant)
        yield "any tool" if "*" in tools else ", ".join(tools) or "no tool"
        for ceiling in ceilings_of(grant):
            yield f"{ceiling.operation} up to {ceiling.amount} {ceiling.currency}"
        for limit in argument_limits_of(grant):
            yield f"{limit.operation}: {limit.argument} {constraints.describe(limit.constraint)}"
        if grant.get("type") == OUR_TYPE and "spend_usd" in grant:
            yield f"model spend up to ${grant['spend_usd']}"


def _above_ceiling(ceiling: Ceiling, values: JsonObject, complete: bool) -> Iterator[str]:
    amounts = [as_number(values["amount"])] if "amount" in values else []
    if "amount_cents" in values:
        cents = as_number(values["amount_cents"])
        amounts.append(None if cents is None else cents.scaleb(-2))
    limit = f"the limit of {ceiling.amount} {ceiling.currency}"
    if complete and not amounts:
        yield f"no amount is given to hold against {limit}"
    currency = as_text(values.get("currency")).upper()
    if currency and currency != ceiling.currency.upper():
        yield f"the currency is {currency[:20]}, and not that of {limit}"
    for amount in dict.fromkeys(amounts):
        if amount is None or ceiling.amount is None:
            yield f"the amount cannot be compared with {limit}"
        elif amount > ceiling.amount:
            yield f"the amount {amount} is above {limit}"


def value_at(values: JsonObject, path: str) -> Any:
    if path in values and "." not in path:
        return values[path]
    value: Any = values
    for name in path.split("."):
        value = as_object(value).get(name, _ABSENT)
    return values.get(path, _ABSENT) if value is _ABSENT else value
