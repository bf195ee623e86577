"""`counterfoil budget`."""

import click

from counterfoil.cli import output, values
from counterfoil.home import Home
from counterfoil.model.money import usd_display, usd_text


@click.group()
def budget() -> None:
    """Change a live run's budget.

    \b
    Example:
      counterfoil budget raise last 5.00
    """


@budget.command("raise")
@click.argument("reference", metavar="RUN")
@click.argument("limit", metavar="USD", type=values.dollars)
@output.json_option
def raise_(reference: str, limit: int, as_json: bool) -> None:
    """Raise a live run's budget to a new total, so that a stopped session can go on.

    \b
    Example:
      counterfoil budget raise last 5.00
    """
    from counterfoil.records.interventions import raise_budget

    run = raise_budget(Home.locate(), reference, limit)
    if as_json:
        output.document(
            {"run": run.id, "budget_usd": usd_text(limit), "spent_usd": usd_text(run.totals.spent)}
        )
    else:
        output.lines(
            [
                f"Run {run.id[:8]} may now spend {usd_display(limit)}; {usd_display(run.totals.spent)} is spent."
            ]
        )
