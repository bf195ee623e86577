"""Whether a child's grants allow no more than its parent's."""

from collections.abc import Iterator
from decimal import Decimal
from enum import IntEnum

from counterfoil.evidence.authority import constraints, scopes
from counterfoil.evidence.authority.scopes import OUR_TYPE, TOOLS_TYPE, covers
from counterfoil.jsonio import JsonObject, as_object, as_text


class Change(IntEnum):
    """In rising order of concern, so that the worst of several is their maximum."""

    UNCHANGED = 0
    ATTENUATED = 1
    UNKNOWN = 2
    BROADENED = 3


def compare(parent: list[JsonObject], child: list[JsonObject]) -> Change:
    if not parent or not child or scopes.later_type(parent + child):
        return Change.UNKNOWN
    parent_maps, child_maps = (
        [grant for grant in side if grant.get("type") == TOOLS_TYPE] for side in (parent, child)
    )
    parent_lists, child_lists = (
        [grant for grant in side if grant.get("type") != TOOLS_TYPE] for side in (parent, child)
    )
    changes = [_compare_tool_maps(parent_maps, child_maps)]
    if parent_lists and child_lists:
        changes += _compare_action_lists(parent_lists, child_lists)
    elif parent_lists or child_lists:
        changes.append(Change.BROADENED if child_lists else Change.ATTENUATED)
    # A limit holds whichever grant allows the call, so limits are compared across all of them.
    asked = {action for grant in child_lists for action in scopes.actions_of(grant)}
    asked |= {tool for grant in child_maps for tool in as_object(grant.get("tools"))}
    changes += [*_compare_ceilings(parent, child, asked), *_compare_arguments(parent, child, asked)]
    changes.append(_compare_caps(scopes.spend_of(parent), scopes.spend_of(child)))
    return max(changes)


def _compare_tool_maps(parents: list[JsonObject], children: list[JsonObject]) -> Change:
    if len(parents) > 1 or len(children) > len(parents):
        return Change.BROADENED
    if not children:
        return Change.ATTENUATED if parents else Change.UNCHANGED
    theirs, ours = parents[0].get("tools"), children[0].get("tools")
    if not isinstance(theirs, dict) or not isinstance(ours, dict):
        return Change.BROADENED
    for tool, arguments in ours.items():
        wanted = theirs.get(tool)
        if not isinstance(wanted, dict) or not isinstance(arguments, dict):
            return Change.BROADENED
        if wanted and wanted.keys() != arguments.keys():
            return Change.BROADENED
        if not all(
            constraints.lies_within(as_object(arguments[name]), as_object(wanted[name])) for name in wanted
        ):
            return Change.BROADENED
    return Change.UNCHANGED if ours == theirs else Change.ATTENUATED


def _compare_action_lists(parents: list[JsonObject], children: list[JsonObject]) -> Iterator[Change]:
    if not all(scopes.actions_of(grant) for grant in (*parents, *children)):
        yield Change.UNKNOWN
    for kind in {as_text(grant.get("type")) for grant in (*parents, *children)}:
        theirs, ours = (
            [grant for grant in side if as_text(grant.get("type")) == kind] for side in (parents, children)
        )
        if not theirs or not ours:
            yield Change.BROADENED if ours else Change.ATTENUATED
            continue
        allowed, asked = (
            {action for grant in side for action in scopes.actions_of(grant)} for side in (theirs, ours)
        )
        yield Change.ATTENUATED if allowed - asked else Change.UNCHANGED
        for action in asked - allowed if allowed else ():
            # What `*` means is defined for our own type alone.
            by_prefix = Change.ATTENUATED if kind == OUR_TYPE else Change.UNKNOWN
            yield by_prefix if any(_includes(pattern, action) for pattern in allowed) else Change.BROADENED


def _includes(pattern: str, other: str) -> bool:
    """Whether `pattern` covers every name that `other` does."""
    if other.endswith("*"):
        return pattern.endswith("*") and covers(pattern, other[:-1])
    return covers(pattern, other)


def is_reachable(operation: str, actions: set[str]) -> bool:
    return any(_includes(action, operation) or _includes(operation, action) for action in actions)


def _compare_ceilings(
    parents: list[JsonObject], children: list[JsonObject], asked: set[str]
) -> Iterator[Change]:
    theirs, ours = (
        [ceiling for grant in side for ceiling in scopes.ceilings_of(grant)] for side in (parents, children)
    )
    for operation in {
        ceiling.operation for ceiling in (*theirs, *ours) if is_reachable(ceiling.operation, asked)
    }:
        before, after = (
            [ceiling for ceiling in side if ceiling.operation == operation] for side in (theirs, ours)
        )
        amounts = [
            [ceiling.amount for ceiling in side if ceiling.amount is not None] for side in (before, after)
        ]
        readable = sum(map(len, amounts)) == len(before) + len(after)
        if (
            before
            and after
            and not (readable and len({ceiling.currency for ceiling in (*before, *after)}) == 1)
        ):
            yield Change.UNKNOWN
        elif before and not after:
            yield Change.BROADENED
        else:
            yield _compare_caps(min(amounts[0], default=None), min(amounts[1], default=None))


def _compare_arguments(
    parents: list[JsonObject], children: list[JsonObject], asked: set[str]
) -> Iterator[Change]:
    theirs, ours = (
        [limit for grant in side for limit in scopes.argument_limits_of(grant)]
        for side in (parents, children)
    )
    for wanted in theirs:
        kept = any(
            limit[:2] == wanted[:2] and constraints.lies_within(limit.constraint, wanted.constraint)
            for limit in ours
        )
        if not kept and is_reachable(wanted.operation, asked):
            yield Change.BROADENED
    yield Change.UNCHANGED if ours == theirs else Change.ATTENUATED


def _compare_caps(before: Decimal | int | None, after: Decimal | int | None) -> Change:
    if before == after:
        return Change.UNCHANGED
    return Change.ATTENUATED if before is None or (after is not None and after < before) else Change.BROADENED
