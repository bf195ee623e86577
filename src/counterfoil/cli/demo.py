"""`counterfoil demo`."""

from pathlib import Path

import click


@click.command()
@click.option(
    "--keep",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="Keep the demo's home here.",
)
def demo(keep: Path | None) -> None:
    """Take a tour with a scripted agent.

    It works offline, needs no key, and leaves your own home alone.

    \b
    Example:
      counterfoil demo
    """
    from counterfoil.demo.tour import give_tour

    give_tour(keep)
