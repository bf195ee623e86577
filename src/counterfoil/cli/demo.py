"""`counterfoil demo`."""

from pathlib import Path

import click

from counterfoil import extras
from counterfoil.cli import values


@click.command()
@click.option("--home", type=values.FOLDER, metavar="FOLDER", help="Record into this home, and keep it.")
@click.option(
    "--fleet", "of_fleet", is_flag=True, help="Start a throwaway fleet, and kill one of its workers."
)
def demo(home: Path | None, of_fleet: bool) -> None:
    """Take a tour with a scripted agent.

    It works offline, needs no key, and leaves your own home alone. --fleet needs PostgreSQL and
    Temporal's command line to be installed.

    \b
    Example:
      counterfoil demo
    """
    if not of_fleet:
        from counterfoil.demo.tour import give_tour

        give_tour(home)
        return
    if home is not None:
        raise click.UsageError(
            "The fleet's journal goes with its PostgreSQL, so --home cannot keep it. Drop --home."
        )
    extras.require("fleet", "The fleet's demo")
    from counterfoil.demo.fleet_tour import give_fleet_tour
    from counterfoil.throwaway.processes import unwinding_on_signals

    with unwinding_on_signals():
        give_fleet_tour()
