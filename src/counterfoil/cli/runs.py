"""`counterfoil runs` and `counterfoil show`."""

import click

from counterfoil.cli import output, values
from counterfoil.home import Home

_ROWS_BY_DEFAULT = 50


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
def show(reference: str, as_json: bool) -> int:
    """Show a run as a timeline, or one of its steps in full.

    RUN is an id, the start of one, a name, `last`, or an exported file.

    \b
    Example:
      counterfoil show last
      counterfoil show last:3
    """
    from counterfoil.records.queries import step_of
    from counterfoil.records.recorded import open_recorded
    from counterfoil.views import documents, step, timeline, wording

    name, index = values.run_and_step(reference)
    with open_recorded(Home.locate(), name) as recorded:
        run, read = recorded.run, recorded.content
        warning = (
            ["✖ This file does not verify, so do not rely on what follows.", ""] if recorded.findings else []
        )
        if index is None and as_json:
            output.document(documents.run_document(run, recorded.status, read))
        elif index is None:
            output.lines([*warning, *timeline.render(run, recorded.status, read, output.columns())])
            output.lines(wording.children_in_doubt(recorded.children()))
        else:
            chosen = step_of(run, index)
            receipt = None if chosen.receipt_seq is None else recorded.receipt(chosen.receipt_seq)
            if as_json:
                output.document(documents.step_document(run, chosen, read, receipt))
            else:
                output.lines([*warning, *step.render(run, chosen, read, receipt)])
    if recorded.findings:
        output.notice("The file does not verify. `counterfoil verify` says why.")
    return output.EXIT_CHECK_FAILED if recorded.findings else 0
