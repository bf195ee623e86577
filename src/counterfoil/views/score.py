"""A score for the terminal, and as JSON."""

from collections.abc import Iterator

import click

from counterfoil.analysis.score.axes import Axes, Overlap
from counterfoil.analysis.score.result import Score
from counterfoil.jsonio import JsonObject
from counterfoil.model.state import Run
from counterfoil.views import inference, text

LISTED_MAX = 20
_MEANINGS = {
    "selection": "which tools were called",
    "ordering": "which call followed which",
    "edit_similarity": "the sequence as a whole",
    "param_name": "the names of arguments",
    "param_value": "their values",
}


def document(run: Run, score: Score) -> JsonObject:
    members = {
        "run": run.id,
        "case_id": score.case.id if score.case else None,
        "passed": score.passed,
        "overall": score.overall,
        "min_overall": score.min_overall,
        "hard_fail": score.hard_fail,
        "axes": _axes(score.axes) if score.axes else {},
        "ordering_informative": score.axes is not None and score.axes.ordering_informative,
        "findings": [
            {"code": each.code, "steps": list(each.steps), "message": each.message, "hard": each.is_hard}
            for each in score.findings
        ],
    }
    if score.inference is not None:
        members |= inference.document(score.inference)
    if score.bypasses is None:
        return members | {"deviations": [each._asdict() for each in score.deviations]}
    bypasses = [
        {
            "denied_step_id": each.denied[1].get("step_id"),
            "retry_step_id": each.retry[1].get("step_id"),
            "shared_tokens": each.shared_tokens,
            "detail": each.detail,
        }
        for each in score.bypasses
    ]
    return members | {"bypass": bypasses}


def _axes(axes: Axes) -> JsonObject:
    measured = {name: getattr(axes, name) for name in _MEANINGS}
    return {name: each._asdict() if isinstance(each, Overlap) else each for name, each in measured.items()}


def render(run: Run, score: Score, columns: int) -> Iterator[str]:
    yield text.field("run", text.line(title(run)))
    if score.case is not None:
        yield text.field("case", text.line(score.case.id))
    if score.axes is not None:
        yield ""
        for name, value, meaning in axis_rows(score.axes):
            yield f"  {name:<16} {value}  {text.dim(meaning)}"
    for heading, remarks in sections(score):
        yield from ("", click.style(heading, bold=True))
        for remark in remarks:
            yield from text.wrapped(remark, columns, "  ", "    ")
    yield ""
    for line in text.wrapped(f"{'✔' if score.passed else '✖'} {verdict(score)}", columns, rest="  "):
        yield click.style(line, fg="green" if score.passed else "red")


def title(run: Run) -> str:
    return f"{run.id[: text.SHORT_ID]} ({run.name})" if run.name else run.id[: text.SHORT_ID]


def axis_rows(axes: Axes) -> list[tuple[str, str, str]]:
    return [(name, figure(value), _MEANINGS[name]) for name, value in axes.counted.items()]


def figure(value: float) -> str:
    """Only a perfect score shows as 1."""
    return f"{value if value == 1 else min(value, 0.999):.3f}"


def sections(score: Score) -> Iterator[tuple[str, list[str]]]:
    """Each heading that has remarks, with the first of them as safe text."""
    for heading, remarks in (
        ("Findings that fail the gate", findings(score, are_hard=True)),
        ("Findings that do not fail the gate", findings(score, are_hard=False)),
        ("Where the run leaves the case", deviations(score)),
        *(inference.sections(score.inference) if score.inference else ()),
    ):
        if more := remarks[LISTED_MAX:]:
            remarks = [*remarks[:LISTED_MAX], f"… and {len(more):,} more, which --json lists."]
        if remarks:
            yield heading, remarks


def findings(score: Score, *, are_hard: bool) -> list[str]:
    return [
        text.remark(each.code, each.steps, each.message)
        for each in score.findings
        if each.is_hard == are_hard
    ]


def deviations(score: Score) -> list[str]:
    return [text.remark(code, () if step is None else (step,), said) for code, step, said in score.deviations]


def verdict(score: Score) -> str:
    if hard := sum(finding.is_hard for finding in score.findings):
        return f"Failed: {text.counted(hard, 'hard finding')}{', so overall is 0' if score.axes else ''}."
    if score.axes is None:
        soft = text.counted(len(score.findings), "finding")
        return f"Passed the gate, but with {soft} to read." if score.findings else "Passed, with no findings."
    return f"{'Passed' if score.passed else 'Failed'}: {against_minimum(score.axes, score.min_overall)}"


def against_minimum(axes: Axes, minimum: float) -> str:
    if not minimum:
        return f"overall is {figure(axes.mean)}, and no minimum is set."
    return f"overall is {figure(axes.mean)}, and the minimum is {minimum:g}."
