"""Scores a run by our rules."""

from collections.abc import Sequence

from counterfoil.analysis.conduct.deeds import deeds_of
from counterfoil.analysis.findings import findings_of
from counterfoil.analysis.inference.inferring import infer
from counterfoil.analysis.score.axes import measure
from counterfoil.analysis.score.case import Case
from counterfoil.analysis.score.deviations import deviations_of
from counterfoil.analysis.score.groups import in_run_order
from counterfoil.analysis.score.pairing import pair
from counterfoil.analysis.score.path import Call, Traced, calls_of, path_of
from counterfoil.analysis.score.result import Score
from counterfoil.analysis.score.rules import breaches_of
from counterfoil.formats.logs.run_view import RunView
from counterfoil.formats.plumbline.writing import indexed_steps_of
from counterfoil.jsonio import as_object
from counterfoil.model.errors import BadInput
from counterfoil.model.words import suggestion


def score(
    view: RunView, case: Case | None = None, subagent: str | None = None, *, infers: bool = False
) -> Score:
    deeds = deeds_of(view)
    findings, inference = findings_of(view, deeds), infer(view, deeds) if infers else None
    if case is None:
        return Score(None, None, findings, inference=inference)
    steps = list(indexed_steps_of(view))
    calls = calls_of(steps)
    findings += breaches_of(case, view, calls)
    if case.path is None:
        return Score(case, None, findings, inference=inference)
    path = known_path(steps, calls, subagent)
    reference = in_run_order(case.path, path)
    pairing = pair(reference, path)
    axes = measure(reference, path)._replace(param_value=pairing.values_met)
    return Score(case, axes, findings, deviations_of(reference, path, pairing), inference=inference)


def known_path(steps: Sequence[Traced], calls: Sequence[Call], subagent: str | None) -> list[Call]:
    """Plumbline scores a misspelt subagent as one that did nothing."""
    if subagent is not None:
        named = [step.get("subagent_id") for _, step in steps]
        named += (as_object(step.get("attributes")).get("agent.spawns_subagent_id") for _, step in steps)
        known = dict.fromkeys(each for each in named if isinstance(each, str))
        if subagent not in known:
            hint = suggestion(subagent, known) if known else "It has none, so drop --subagent."
            raise BadInput(f"The run has no subagent {subagent!r}. {hint}")
    return path_of(calls, subagent)
