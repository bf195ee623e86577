"""What is wrong with a policy, and what it would have refused in past runs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from counterfoil.jsonio import JsonObject
from counterfoil.model.step import Step
from counterfoil.views import text

_LEAD_COLUMNS = 22


class Refused(NamedTuple):
    """A call that would not simply have passed. `preview` is safe text."""

    run_id: str
    preview: str
    step: Step
    verdict: str
    rule: str
    why: str


def check_document(rules: int | None, problems: Sequence[tuple[int, str, bool]]) -> JsonObject:
    """`rules` is None for a policy with an error."""
    listed = [
        {"line": line, "severity": "error" if is_error else "warning", "message": message}
        for line, message, is_error in sorted(problems)
    ]
    return {"valid": rules is not None, "rules": rules, "problems": listed}


def render_check(file: str, checked: JsonObject, columns: int | None) -> Iterator[str]:
    """With no `columns` each problem stays one line, as editors and CI expect."""
    for each in checked["problems"]:
        said = text.line(f"{file}:{each['line']}: {each['severity']}: {each['message']}")
        yield from [said] if columns is None else text.wrapped(said, columns, rest="  ")
    if checked["valid"]:
        yield text.line(f"{file} is valid, with {text.counted(checked['rules'], 'rule')}.")


def trial_document(calls: int, refused: Sequence[Refused]) -> JsonObject:
    listed = [
        {
            "run": each.run_id,
            "index": each.step.index,
            "name": each.step.opened.name,
            "verdict": each.verdict,
            "rule": each.rule,
        }
        for each in refused
    ]
    return {"calls": calls, "refused": listed}


def render_trial(calls: int, refused: Sequence[Refused], columns: int) -> Iterator[str]:
    lead = " " * _LEAD_COLUMNS
    for each in refused:
        place = text.line(f"{each.run_id[: text.SHORT_ID]}:{each.step.index}")
        call = text.fit(f"{text.line(each.step.opened.name)}  {each.preview}", columns - _LEAD_COLUMNS)
        yield f"{place:<13} {text.status(each.verdict, 7)} {call.rstrip()}"
        why = text.line(f"rule: {each.rule}{'. ' * bool(each.why)}{each.why}")
        yield from map(text.dim, text.wrapped(why, columns, f"{lead}↳ ", f"{lead}  "))
    counts = Counter(each.verdict for each in refused)
    unknown = f", and {counts['unknown']} cannot be judged" if counts["unknown"] else ""
    yield (
        f"Of {text.counted(calls, 'tool call')}, it would deny {counts['deny']} "
        f"and ask about {counts['ask']}{unknown}."
    )
