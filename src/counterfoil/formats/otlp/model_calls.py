"""Finds each model call once, however many spans report it or repeat its usage."""

import bisect
import functools
import itertools
import re
from collections import defaultdict

from counterfoil.formats.otlp.conventions import Role, lacks_a_count, model_of, usage_of
from counterfoil.formats.otlp.spans import Span
from counterfoil.formats.otlp.tree import Tree, in_time
from counterfoil.model.pricing import Usage

# A call's twin is looked for among this many that are still going on.
NEIGHBOURS_MAX = 256
_ROUTER_OR_DATE = re.compile(r".*/|-(?:\d{4}-?\d\d-?\d\d|\d{3,4}|latest)$")


class ModelCall:
    def __init__(self, span: Span) -> None:
        # Innermost first, since that one is nearest to the provider.
        self.spans, self.scopes = [span], {span.scope}
        self.usage, self.model = usage_of(span), model_of(span)
        self.is_incomplete = lacks_a_count(span)
        self.response = span.text("gen_ai.response.id")

    @property
    def inner(self) -> Span:
        return self.spans[0]

    @property
    def outer(self) -> Span:
        return self.spans[-1]

    def absorb(self, outer: "ModelCall") -> None:
        self.spans += outer.spans
        self.scopes |= outer.scopes
        self.model, self.response = self.model or outer.model, self.response or outer.response
        # A layer that tells cached tokens apart knows more than one that does not.
        if self.usage is None or (outer.usage and _cached(outer.usage) and not _cached(self.usage)):
            self.usage, self.is_incomplete = outer.usage, outer.is_incomplete
        elif self.is_incomplete and not outer.is_incomplete:
            self.usage, self.is_incomplete = outer.usage, False


def model_calls(tree: Tree) -> list[ModelCall]:
    calls = _without_twins(tree, _innermost(tree))
    return calls + _told_only_above(tree, [call for call in calls if call.usage])


def _innermost(tree: Tree) -> list[ModelCall]:
    """A model span around one other is a layer of the same call. Around several, it only sums or retries them."""
    # A tool or an agent that runs beneath a model span makes calls of its own.
    above = tree.nearest_above(lambda span: tree.roles[span] is not Role.OTHER)
    beneath: dict[Span | None, list[ModelCall]] = defaultdict(list)
    wrappers: set[Span] = set()
    found = []
    for span in reversed(tree.spans):
        if tree.roles[span] is not Role.MODEL:
            continue
        call = ModelCall(span)
        inner = [each for each in beneath.pop(span, ()) if not _is_apart(each, call)]
        metered = [each for each in inner if each.usage]
        if len(metered) > 1 or span in wrappers:
            call = (metered or inner or [call])[0]
            wrappers.add(above[span] or span)
        elif inner:
            answered = max(metered or inner, key=lambda each: in_time(each.inner))
            answered.absorb(call)
            call = answered
        else:
            found.append(call)
        beneath[above[span]].append(call)
    return found


def _is_apart(child: ModelCall, parent: ModelCall) -> bool:
    """A stream that was closed too late leaves its span as the parent of the next call."""
    start, end = child.outer.start, parent.inner.end
    return start is not None and end is not None and start > end


def _without_twins(tree: Tree, calls: list[ModelCall]) -> list[ModelCall]:
    """Two libraries may each report a call, with neither span the other's parent."""
    found: dict[ModelCall, None] = {}
    going_on: list[ModelCall] = []
    for call in sorted(calls, key=lambda each: in_time(each.outer)):
        start = call.outer.start or 0
        going_on = [each for each in going_on[-NEIGHBOURS_MAX:] if (each.inner.end or 0) > start]
        if twins := [each for each in going_on if _are_twins(tree, each, call)]:
            twin = min(twins, key=lambda each: _length(each.inner))
            call.absorb(twin)
            going_on.remove(twin)
            del found[twin]
        going_on.append(call)
        found[call] = None
    return list(found)


def _are_twins(tree: Tree, outer: ModelCall, inner: ModelCall) -> bool:
    if outer.usage and inner.usage and not _is_same(outer.usage, inner.usage):
        return False
    around, within = outer.inner, inner.outer
    if (within.end or 0) > (around.end or 0) or _differ(outer.response, inner.response):
        return False
    is_metered = bool(outer.usage and inner.usage)
    if not outer.scopes.isdisjoint(inner.scopes):
        # One library reports a call twice only in layers, and then a span between or above these is missing.
        has_gap = tree.lacks_parent(within) or tree.lacks_parent(outer.outer)
        if not (is_metered and has_gap and within.parent != outer.outer.parent):
            return False
    elif not is_metered and 2 * _length(within) < _length(around):
        return False
    return not _differ(_family(outer.model), _family(inner.model))


def _told_only_above(tree: Tree, metered: list[ModelCall]) -> list[ModelCall]:
    """The usage on an agent's or a chain's span, unless it is the sum of model calls."""
    covered = tree.ancestors_of(span for call in metered for span in call.spans)
    telling = [span for span in reversed(tree.spans) if tree.roles[span] is not Role.MODEL and usage_of(span)]
    counted = [*metered, *(ModelCall(span) for span in telling if span.is_stand_in)]
    counted.sort(key=lambda call: call.inner.start or 0)
    starts = [call.inner.start or 0 for call in counted]
    outputs = [0, *itertools.accumulate(call.usage.output if call.usage else 0 for call in counted)]
    is_whole = not any(map(tree.lacks_parent, tree.spans))
    found = []
    for span in telling:
        call = ModelCall(span)
        first, last = (bisect.bisect_left(starts, time or 0) for time in (span.start, span.end))
        # Calls in its time may be its own though they are not beneath it, if they add up or a link is missing.
        adds_up = call.usage is not None and outputs[last] - outputs[first] == call.usage.output
        if span not in covered and not (first < last and (adds_up or not is_whole)):
            found.append(call)
        tree.ancestors_of([span], covered)
    return found


@functools.lru_cache(maxsize=256)
def _family(model: str | None) -> str | None:
    return model and _ROUTER_OR_DATE.sub("", model[:200])


def _differ(one: str | None, other: str | None) -> bool:
    return bool(one and other and one != other)


def _is_same(one: Usage, other: Usage) -> bool:
    return one.output == other.output and (one.context == other.context or one.input == other.input)


def _length(span: Span) -> int:
    return (span.end or 0) - (span.start or 0)


def _cached(usage: Usage) -> int:
    return usage.cache_read + usage.cache_write
