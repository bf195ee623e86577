"""A run's score, and whether it passes the gate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from counterfoil.analysis.finding import Finding
from counterfoil.analysis.score.axes import Axes
from counterfoil.analysis.score.case import Case
from counterfoil.analysis.score.deviations import Deviation
from counterfoil.analysis.score.plumbline_bypass import Bypass

if TYPE_CHECKING:
    from counterfoil.analysis.inference.inferring import Inference


@dataclass(frozen=True)
class Score:
    case: Case | None
    # None where there is no reference path.
    axes: Axes | None
    findings: list[Finding]
    deviations: Sequence[Deviation] = ()
    # Only under Plumbline's rules.
    bypasses: list[Bypass] | None = None
    # Only under ours, and if it is asked for. It has no part in the gate.
    inference: "Inference | None" = None

    @property
    def hard_fail(self) -> bool:
        return any(finding.is_hard for finding in self.findings)

    @property
    def overall(self) -> float | None:
        return None if self.axes is None else 0.0 if self.hard_fail else self.axes.mean

    @property
    def min_overall(self) -> float:
        return self.case.min_overall if self.case else 0.0

    @property
    def path_falls_short(self) -> bool:
        return self.axes is not None and self.axes.mean < self.min_overall

    @property
    def passed(self) -> bool:
        return not (self.hard_fail or self.path_falls_short)
