"""Constraints on one argument: whether a value meets one, and whether one lies within another."""

from decimal import Decimal, InvalidOperation
from typing import Any

from counterfoil.jsonio import JsonObject, as_object

NESTING_MAX = 32
# Keeps the matching of `all` clauses quick, whatever a token holds.
CLAUSES_MAX = 64
_LIST_MEMBERS = {"one_of": "values", "subset": "allowed", "not_one_of": "excluded", "contains": "required"}


def as_number(value: object) -> Decimal | None:
    """An exact, finite number. Tools often take money as a string."""
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal | str):
        return None
    if isinstance(value, str) and not (value.isascii() and value == value.strip() and "_" not in value):
        return None
    try:
        number = Decimal(str(value))
    except (InvalidOperation, ValueError):
        return None
    return number if number.is_finite() and abs(number.adjusted()) < 1000 else None


def is_met(constraint: JsonObject, value: Any, depth: int = 0) -> bool:
    """What cannot be read is not met."""
    kind, listed = constraint.get("constraint_type"), _listed(constraint)
    match kind:
        case "wildcard":
            return True
        case "exact":
            return "value" in constraint and _same(constraint["value"], value)
        case "range":
            number = as_number(value)
            return number is not None and _range_within({"min": number, "max": number}, constraint)
        case "one_of" | "not_one_of" if listed is not None:
            return _holds([value], listed) is (kind == "one_of")
        case "subset" if listed is not None:
            return isinstance(value, list) and _holds(value, listed)
        case "contains" if listed is not None:
            return isinstance(value, list) and _holds(listed, value)
        case "all" | "any" if (clauses := _clauses(constraint, depth)) is not None:
            return (all if kind == "all" else any)(is_met(clause, value, depth + 1) for clause in clauses)
    return False


def lies_within(child: JsonObject, parent: JsonObject, depth: int = 0) -> bool:
    """Whether every value that meets `child` meets `parent`, by behalf's rules."""
    kind, parent_kind = child.get("constraint_type"), parent.get("constraint_type")
    if parent_kind == "wildcard":
        return True
    if kind == "exact":
        return (
            parent_kind in ("exact", "range", "one_of")
            and "value" in child
            and is_met(parent, child["value"])
        )
    if kind != parent_kind:
        return False
    if kind == "range":
        return _range_within(child, parent)
    if (ours := _listed(child)) is not None and (theirs := _listed(parent)) is not None:
        return _holds(ours, theirs) if kind in ("one_of", "subset") else _holds(theirs, ours)
    clauses, parent_clauses = _clauses(child, depth), _clauses(parent, depth)
    if clauses is None or parent_clauses is None or kind not in ("all", "any"):
        return False
    fits = [[lies_within(clause, wanted, depth + 1) for clause in clauses] for wanted in parent_clauses]
    if kind == "any":
        return bool(clauses) and all(any(row[index] for row in fits) for index in range(len(clauses)))
    return _each_has_its_own(fits)


def describe(constraint: JsonObject) -> str:
    match constraint.get("constraint_type"):
        case "range":
            words = (("min", "at least", "above"), ("max", "at most", "below"))
            return " and ".join(
                f"{inclusive if constraint.get(f'{end}_inclusive', True) else exclusive} {constraint[end]}"
                for end, inclusive, exclusive in words
                if end in constraint
            )
        case "exact":
            return f"exactly {constraint.get('value')}"
        case str(kind) if (listed := _listed(constraint)) is not None:
            return f"{kind.replace('_', ' ')} {', '.join(map(str, listed))}"
        case kind:
            return f"within a constraint of the type {kind}"


def _listed(constraint: JsonObject) -> list[Any] | None:
    listed = constraint.get(_LIST_MEMBERS.get(str(constraint.get("constraint_type")), ""))
    return listed if isinstance(listed, list) else None


def _clauses(constraint: JsonObject, depth: int) -> list[JsonObject] | None:
    clauses = constraint.get("constraints")
    if depth >= NESTING_MAX or not isinstance(clauses, list) or len(clauses) > CLAUSES_MAX:
        return None
    return [as_object(clause) for clause in clauses]


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, float) or isinstance(other, float):
        return not isinstance(one, str) and not isinstance(other, str) and as_number(one) == as_number(other)
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def _holds(values: list[Any], within: list[Any]) -> bool:
    return all(any(_same(value, member) for member in within) for value in values)


def _range_within(child: JsonObject, parent: JsonObject) -> bool:
    for end, inward in (("min", 1), ("max", -1)):
        if end not in parent:
            continue
        ours, theirs = as_number(child.get(end)), as_number(parent[end])
        if ours is None or theirs is None or ours.compare(theirs) == -inward:
            return False
        flag = f"{end}_inclusive"
        if ours == theirs and child.get(flag, True) and not parent.get(flag, True):
            return False
    return True


def _each_has_its_own(fits: list[list[bool]]) -> bool:
    """Whether each row can be given a different column in which it holds True."""
    taken: dict[int, int] = {}

    def seat(row: int, tried: set[int]) -> bool:
        for column, fit in enumerate(fits[row]):
            if fit and column not in tried:
                tried.add(column)
                if column not in taken or seat(taken[column], tried):
                    taken[column] = row
                    return True
        return False

    return all(seat(row, set()) for row in range(len(fits)))
