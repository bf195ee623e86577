"""The few lines that follow a supervised run."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from counterfoil.model.state import Run, Summary
from counterfoil.model.vocabulary import StepStatus
from counterfoil.views import text, wording


def render(run: Run, exported: Path | None, children: Sequence[Summary]) -> Iterator[str]:
    run_id, why = run.id[: wording.SHORT_ID], wording.why_ended(run)
    took = text.duration(run.last_entry_at - run.started_at)
    yield f"Run {run_id} {text.status(run.status)}" + (f": {why}." if why else f" after {took}.")
    in_doubt = sum(step.status == StepStatus.IN_DOUBT for step in run.steps)
    yield f"{wording.calls(run.totals)}{f', {in_doubt} in doubt' if in_doubt else ''}. Cost: {wording.cost(run)}."
    check = f", or counterfoil verify {shlex.quote(text.line(str(exported)))}" if exported else ""
    if run.totals.paid_out:
        yield f"Paid out: {wording.paid_out(run.totals.paid_out)}."
    yield from wording.how_to_resolve(run)
    yield from wording.children_in_doubt(children)
    stop = run.stop_reason
    can_resume = not run.is_finished and (stop is None or stop.retryable) and (run.steps or children)
    resume = f", or counterfoil resume {run_id}{' --budget USD' if stop and stop.limit_class == 'run_cost' else ''}"
    yield f"Next: counterfoil show {run_id}{resume if can_resume else ''}{check}"
