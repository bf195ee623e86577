"""Shared budgets, as a table and as JSON."""

from collections.abc import Iterator, Sequence

import click

from counterfoil.jsonio import JsonObject
from counterfoil.model.accounts import Meter, Standing
from counterfoil.model.money import usd_display, usd_text
from counterfoil.views import text

_COLOURS = {"warning": "yellow", "used up": "red"}


def render(standings: Sequence[Standing]) -> Iterator[str]:
    header = ("ACCOUNT", "WINDOW", "OF", "LIMIT", "SPENT", "RESERVED", "LEFT")
    rows = [
        (
            text.line(each.terms.name),
            each.window,
            each.meter.replace("_", " "),
            *(_amount(each.meter, amount) for amount in (each.limit, each.spent, each.reserved, each.left)),
        )
        for each in standings
    ]
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        return "  ".join(f"{cell:{'<' if at < 3 else '>'}{widths[at]}}" for at, cell in enumerate(cells))

    yield text.dim(line(header))
    for each, row in zip(standings, rows, strict=True):
        yield line(row) + (
            "  " + click.style(each.state, fg=_COLOURS[each.state]) if each.state in _COLOURS else ""
        )


def document(each: Standing) -> JsonObject:
    figures = {"limit": each.limit, "spent": each.spent, "reserved": each.reserved, "left": each.left}
    return {
        "account": each.terms.name,
        "per": each.terms.per,
        "window": each.window,
        "meter": each.meter,
        "state": each.state.replace(" ", "_"),
        "warn_percent": each.terms.warn_percent,
    } | {name: usd_text(amount) if each.meter == Meter.COST else amount for name, amount in figures.items()}


def _amount(meter: str, amount: int) -> str:
    return (
        usd_display(amount)
        if meter == Meter.COST
        else text.duration(amount * 1000)
        if meter == Meter.TIME
        else f"{amount:,}"
    )
