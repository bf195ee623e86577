"""`counterfoil runs` and `counterfoil show`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import click

from counterfoil import collector
from counterfoil.cli import filters, output, values
from counterfoil.home import Home
from counterfoil.model.errors import RunNotFound
from counterfoil.model.finding import Filters

if TYPE_CHECKING:
    from counterfoil.records.recorded import Recorded

_ROWS_BY_DEFAULT = 50
# The JSON document and the lines of text. Only the one that is asked for is made.
_Shown = tuple[Callable[[], object], Iterator[str]]


@click.command()
@filters.options
@click.option("--limit", type=filters.limit, metavar="N", help="At most this many runs.")
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help=f"List more than the newest {_ROWS_BY_DEFAULT}, as --json does.",
)
@output.json_option
def runs(chosen: Filters, limit: int | None, everything: bool, as_json: bool) -> None:
    """List runs, newest first.

    \b
    Example:
      counterfoil runs
      counterfoil runs --folder . --since 7d --status failed
    """
    with collector.importing():
        from counterfoil.records.finding.choosing import find_runs
        from counterfoil.records.queries import NO_RUNS
        from counterfoil.views import run_list

    capped = limit is None and not (everything or as_json)
    home = Home.locate()
    with filters.watching() as watcher:
        found = find_runs(home, chosen, _ROWS_BY_DEFAULT + 1 if capped else limit, watcher)
    if as_json:
        from counterfoil.views import documents

        output.document([documents.listed(run) for run in found])
    elif not found:
        is_empty = chosen == Filters() or not home.has_journal()
        filters.nothing_found(NO_RUNS if is_empty else "No run is within these filters.", chosen)
    else:
        output.lines(run_list.render(found[:_ROWS_BY_DEFAULT] if capped else found, output.columns()))
        if capped and len(found) > _ROWS_BY_DEFAULT:
            output.notice("There are older runs. --all lists them too.")


@click.command()
@click.argument("reference", metavar="RUN[:INDEX|:eSEQ]", type=values.RUN_OR_FILE, default="last")
@output.json_option
def show(reference: str, as_json: bool) -> int:
    """Show a run as a timeline, or one of its steps or journal entries in full.

    RUN is an id, the start of one, a name, `last`, or an exported file.
    A decision, assessment or receipt id from PRP names an entry. A cost marked ~ is an estimate.
    It exits with 1 for a file that does not verify.

    \b
    Example:
      counterfoil show last
      counterfoil show last:3
      counterfoil show last:e7
    """
    with collector.importing():
        from counterfoil.model.references import run_and_entry
        from counterfoil.records.recorded import open_recorded

    name, index = values.run_and_step(reference)
    name, seq = run_and_entry(reference) if index is None else (name, None)
    with open_recorded(Home.locate(), name) as recorded:
        if seq is not None:
            document, lines = _entry(recorded, seq)
        else:
            document, lines = _run(recorded) if index is None else _step(recorded, index)
        if as_json:
            output.document(document())
        else:
            warning = ["✖ This file does not verify, so do not rely on what follows.", ""]
            output.lines([*(warning if recorded.findings else ()), *lines])
    if recorded.findings:
        output.notice("The file does not verify. `counterfoil verify` says why.")
    return output.EXIT_CHECK_FAILED if recorded.findings else 0


def _run(recorded: "Recorded") -> _Shown:
    from counterfoil.views import documents, timeline, wording

    def lines() -> Iterator[str]:
        yield from timeline.render(recorded.run, recorded.status, recorded.content, output.columns())
        yield from wording.children_in_doubt(recorded.children())

    return partial(documents.run_document, recorded.run, recorded.status, recorded.content), lines()


def _step(recorded: "Recorded", index: int) -> _Shown:
    from counterfoil.views import documents, step

    chosen = recorded.run.step_at(index)
    receipt = None if chosen.receipt_seq is None else recorded.receipt(chosen.receipt_seq)
    parts = (recorded.run, chosen, recorded.content, receipt)
    return partial(documents.step_document, *parts), step.render(*parts)


def _entry(recorded: "Recorded", seq: int) -> _Shown:
    from counterfoil.views import entry

    run = recorded.run
    if seq >= run.count:
        unread = " The rest of the file does not verify." if recorded.findings else ""
        raise RunNotFound(
            f"Run {run.id[:8]} has no entry e{seq}. Its entries are e0 to e{run.count - 1}.{unread}"
        )
    if (chosen := recorded.entry(seq)) is None:
        raise RunNotFound(f"The file holds no journal entry e{seq}. Use `counterfoil import` on it first.")
    parts = (run, chosen, recorded.content)
    return partial(entry.document, *parts), entry.render(*parts, output.columns())
