"""A case's required steps, forbidden steps and limits. They cover the whole run, and what is unknown never passes."""

from collections.abc import Iterator, Sequence

from counterfoil.analysis.finding import Finding
from counterfoil.analysis.score.case import Case, Limits, Node
from counterfoil.analysis.score.deviations import described
from counterfoil.analysis.score.path import Call
from counterfoil.formats.logs.run_view import RunView
from counterfoil.model.money import usd_text
from counterfoil.model.state import Run
from counterfoil.model.vocabulary import StepStatus
from counterfoil.model.words import counted


def breaches_of(case: Case, view: RunView, calls: Sequence[Call]) -> Iterator[Finding]:
    for node in case.required:
        tries = _matching(node, calls)
        if not any(view.run.steps[step].status == StepStatus.OK for step in tries):
            how = "no such call is known to have succeeded" if tries else "there is no such call"
            yield _breach("required_step_missing", f"{described(node)} is required, and {how}.", tries)
    for node in case.forbidden:
        if tries := _matching(node, calls):
            yield _breach("forbidden_step", f"{described(node)} is forbidden.", tries)
        if node.args and (unread := _unreadable(node, view, calls)):
            message = f"{described(node)} is forbidden, and the record lacks the arguments to rule it out."
            yield _breach("arguments_unknown", message, unread)
    yield from _excesses(case.limits, view.run)


def known_cost(run: Run) -> int | None:
    """What would count against a budget. A call that is still under way has no cost yet."""
    is_under_way = any(step.opened.model is not None for step in run.open_steps.values())
    return run.totals.spent if run.totals.cost_is_known and not is_under_way else None


def _matching(node: Node, calls: Sequence[Call]) -> tuple[int, ...]:
    return tuple(call.step for call in calls if node.covers(call.name) and not node.unmet(call))


def _unreadable(node: Node, view: RunView, calls: Sequence[Call]) -> tuple[int, ...]:
    return tuple(call.step for call in calls if node.covers(call.name) and lacks_arguments(view, call))


def lacks_arguments(view: RunView, call: Call) -> bool:
    """Whether they were erased or withheld, as opposed to empty."""
    given = view.run.steps[call.step].payloads.get("input")
    return not call.arguments and given is not None and view.value(given) is None


def _excesses(limits: Limits, run: Run) -> Iterator[Finding]:
    if limits.cost_nanos is not None:
        limit, is_known = f"the limit is ${usd_text(limits.cost_nanos)}", known_cost(run) is not None
        if run.totals.spent > limits.cost_nanos:
            cost = f"{'' if is_known else 'at least '}${usd_text(run.totals.spent)}"
            yield _breach("cost_limit", f"The run cost {cost}, and {limit}.")
        elif not is_known:
            yield _breach("cost_unknown", f"The run's cost is unknown, and {limit}.")
    for code, noun, count, most in (
        ("step_limit", "step", len(run.steps), limits.steps),
        ("tool_call_limit", "tool call", run.totals.tool_steps, limits.tool_calls),
    ):
        if most is not None and count > most:
            yield _breach(code, f"The run has {counted(count, noun)}, and the limit is {most:,}.")


def _breach(code: str, message: str, steps: tuple[int, ...] = ()) -> Finding:
    return Finding(code, steps, message, is_hard=True)
