"""Compares two runs: sift, align, find the differences, and follow them forward."""

from collections import Counter
from typing import NamedTuple

from counterfoil import collector
from counterfoil.analysis.diff.alignment import align
from counterfoil.analysis.diff.differences import Difference, difference_of
from counterfoil.analysis.diff.moves import ACTIONS, Move
from counterfoil.analysis.diff.noise import REORDERED, Noise
from counterfoil.analysis.diff.sifting import sift
from counterfoil.analysis.diff.tracing import trace
from counterfoil.formats.logs.run_view import RunView
from counterfoil.model.errors import LimitExceeded


class Comparison(NamedTuple):
    first: Difference | None
    # What follows from the first, with the costliest in front.
    consequences: list[Difference]
    # The rest, in order. One of them may follow from another.
    independent: list[Difference]
    same: int
    # Pairs that show no difference, but whose content one run or both do not hold.
    unknown: list[tuple[int, int]]
    # How much each rule set aside.
    noise: dict[str, int]
    # The whole alignment, in the order of A's steps.
    rows: list[tuple[int | None, int | None]]


def compare(a: RunView, b: RunView, noise: Noise | None = None) -> Comparison:
    try:
        # The collector would walk both runs again and again.
        with collector.paused():
            return _compare(a, b, noise or Noise())
    except RecursionError:
        raise LimitExceeded(
            "A step's content is nested too deeply to compare. `counterfoil show` prints it."
        ) from None


def _compare(a: RunView, b: RunView, noise: Noise) -> Comparison:
    aside: Counter[str] = Counter()
    differences, unknown, same = [], [], 0
    pairs = list(align(*sift(a, b, noise, aside)))
    for pair in pairs:
        if (difference := difference_of(pair)) is not None:
            differences.append(difference)
        if pair.a is None or pair.b is None:
            continue
        _count_noise(pair.a, pair.b, aside)
        if difference is None:
            aside[REORDERED] += bool(pair.overtaken_by)
            if _cannot_be_told(pair.a, pair.b):
                unknown.append((pair.a.index, pair.b.index))
            else:
                same += 1
    # Of two results that come at once, the inner step's is the earlier.
    differences.sort(key=lambda each: (each.place, -each.a.index if each.a else each.move.index))
    trace(differences)
    followers = set(differences[:1])
    for difference in differences:
        if difference.link is not None and difference.link.source in followers:
            followers.add(difference)
    return Comparison(
        differences[0] if differences else None,
        sorted(
            (each for each in differences[1:] if each in followers),
            key=lambda each: each.weight,
            reverse=True,
        ),
        [each for each in differences if each not in followers],
        same,
        sorted(unknown),
        dict(sorted((+aside).items())),
        [
            (pair.a.index if pair.a else None, pair.b.index if pair.b else None)
            for pair in sorted(pairs, key=lambda pair: (pair.place, pair.b.index if pair.b else -1))
        ],
    )


def _cannot_be_told(a: Move, b: Move) -> bool:
    """Content is hidden, or one record lacks the arguments or the result that the other has."""
    if a.is_hidden or b.is_hidden:
        return True
    is_a_whole_call = a.step.opened.kind in ACTIONS and not (a.is_receipt or b.is_receipt)
    sides = ((a.asked, b.asked), (b.asked, a.asked), (a.result, b.result), (b.result, a.result))
    return is_a_whole_call and any(own is None and other for own, other in sides)


def _count_noise(a: Move, b: Move, aside: Counter[str]) -> None:
    if a.aside != b.aside:
        left, right = Counter(a.aside), Counter(b.aside)
        only_a, only_b = (
            Counter(rule for rule, _ in each.elements()) for each in (left - right, right - left)
        )
        aside.update(only_a | only_b)
