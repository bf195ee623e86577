"""`counterfoil drill`."""

import click

from counterfoil.cli import output


@click.group()
def drill() -> None:
    """Try a failure for real, and see what survives it.

    \b
    Example:
      counterfoil drill restart
    """


@drill.command()
@output.json_option
def restart(as_json: bool) -> int:
    """Kill a worker between an effect and its acknowledgement, and restart it, in eleven ways.

    It works offline, and leaves your own home alone. It exits with 1 if a scenario goes wrong.

    \b
    Example:
      counterfoil drill restart --json
    """
    from counterfoil.drill import report
    from counterfoil.views import text

    output.notice("A worker is corrected from 325 to 400, sends 400, and is killed before it hears back.")
    found = report.run_drill()
    if as_json:
        output.document(found)
    else:
        output.lines([*report.render(found), "", "Limitations"])
        for limitation in found["limitations"]:
            output.lines(text.wrapped(limitation, output.columns(), "- ", "  "))
    return 0 if all(scenario["passed"] for scenario in found["scenarios"]) else output.EXIT_CHECK_FAILED
