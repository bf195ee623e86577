"""The table of runs."""

from collections.abc import Iterator, Sequence

from counterfoil.model.state import Summary
from counterfoil.model.vocabulary import StopKind
from counterfoil.views import text, wording

_NAME_COLUMNS_MAX = 32
_STOP_WORDS: dict[str, str] = {StopKind.BUDGET: "budget", StopKind.TIME: "timeout", StopKind.LIMIT: "limit"}


def render(runs: Sequence[Summary], columns: int) -> Iterator[str]:
    names = [text.line(run.name or run.agent) for run in runs]
    stops = [_STOP_WORDS.get(run.stop_reason.kind, "") if run.stop_reason else "" for run in runs]
    costs = [wording.short_cost(run.totals) for run in runs]
    status_columns = max(
        len(run.status) + (len(stop) + 2 if stop else 0) for run, stop in zip(runs, stops, strict=True)
    )
    cost_columns = max(map(len, costs))
    room = max(8, columns - status_columns - cost_columns - 47)
    name_columns = min(_NAME_COLUMNS_MAX, room, max(4, *map(text.width, names)))

    def row(run_id: str, name: str, status: str, started: str, took: str, calls: str, cost: str) -> str:
        name = text.fit(name, name_columns)
        return f"{run_id:<8}  {name}  {status}  {started:<16}  {took:>6}  {calls:>5}  {cost:>{cost_columns}}"

    yield text.dim(row("RUN", "NAME", "STATUS".ljust(status_columns), "STARTED", "TOOK", "CALLS", "COST"))
    for run, name, stop, cost in zip(runs, names, stops, costs, strict=True):
        yield row(
            text.line(run.id[: wording.SHORT_ID]),
            name,
            text.status(run.status) + (f": {stop}" if stop else "").ljust(status_columns - len(run.status)),
            text.local_time(run.started_at)[:-3],
            text.duration(run.ended_at - run.started_at) if run.ended_at else "",
            str(run.totals.model_calls + run.totals.tool_calls),
            cost,
        )
