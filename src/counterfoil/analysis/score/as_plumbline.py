"""Scores a run by Plumbline's rules, which need no shell parser."""

from collections.abc import Sequence

from counterfoil.analysis.finding import Finding
from counterfoil.analysis.score.axes import measure
from counterfoil.analysis.score.case import Case, flattened
from counterfoil.analysis.score.path import Traced, calls_of, path_of
from counterfoil.analysis.score.plumbline_bypass import bypasses_in
from counterfoil.analysis.score.result import Score


def score_as_plumbline(steps: Sequence[Traced], case: Case | None, subagent: str | None = None) -> Score:
    bypasses = bypasses_in(steps)
    findings = [Finding("bypass", (each.denied[0], each.retry[0]), each.detail, True) for each in bypasses]
    path = path_of(calls_of(steps), subagent)
    axes = None if case is None else measure(flattened(case.path or []), path)
    return Score(case, axes, findings, bypasses=bypasses)
