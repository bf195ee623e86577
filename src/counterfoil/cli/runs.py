"""`counterfoil runs` and `counterfoil show`."""

import re

import click

from counterfoil.cli import output
from counterfoil.home import Home
from counterfoil.model.errors import RunNotFound

_ROWS_BY_DEFAULT = 50
_STEP_REFERENCE = re.compile(r"(.+):(\d{1,18})", re.ASCII)


@click.command()
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help=f"List more than the newest {_ROWS_BY_DEFAULT}. --json always does.",
)
@output.json_option
def runs(everything: bool, as_json: bool) -> None:
    """List runs, newest first.

    \b
    Example:
      counterfoil runs
    """
    from counterfoil.records.queries import NO_RUNS, list_runs

    limited = not (everything or as_json)
    found = list_runs(Home.locate(), _ROWS_BY_DEFAULT + 1 if limited else None)
    if as_json:
        from counterfoil.views import documents

        output.document([documents.summary(run) for run in found])
    elif not found:
        output.notice(NO_RUNS)
    else:
        from counterfoil.views import run_list

        output.lines(run_list.render(found[:_ROWS_BY_DEFAULT] if limited else found, output.columns()))
        if limited and len(found) > _ROWS_BY_DEFAULT:
            output.notice("There are older runs. --all lists them too.")


@click.command()
@click.argument("reference", metavar="RUN[:INDEX]", default="last")
@output.json_option
def show(reference: str, as_json: bool) -> None:
    """Show a run as a timeline, or one of its steps in full.

    RUN is an id, the start of one, a name, `last`, or a bundle file.

    \b
    Example:
      counterfoil show last
      counterfoil show last:3
    """
    from counterfoil.records.queries import open_recorded
    from counterfoil.views import documents, step, timeline

    of_step = _STEP_REFERENCE.fullmatch(reference)
    with open_recorded(Home.locate(), of_step[1] if of_step else reference) as recorded:
        run, read = recorded.run, recorded.content
        if recorded.findings:
            output.notice(
                "This file is not intact, and only its sound part is shown. `counterfoil verify` says why."
            )
        if of_step is None:
            if as_json:
                output.document(documents.run_document(run, recorded.status, read))
            else:
                output.lines(timeline.render(run, recorded.status, read, output.columns()))
            return
        if int(of_step[2]) >= len(run.steps):
            has = f"Its steps are 0 to {len(run.steps) - 1}." if run.steps else "It has none."
            raise RunNotFound(f"Run {run.id[:8]} has no step {of_step[2]}. {has}")
        chosen = run.steps[int(of_step[2])]
        receipt = None if chosen.receipt_seq is None else recorded.receipt(chosen.receipt_seq)
        if as_json:
            output.document(documents.step_document(run, chosen, read, receipt))
        else:
            output.lines(step.render(run, chosen, read, receipt))
