"""The kinds of value that options take."""

import re
from decimal import Decimal

import click

from counterfoil.model.errors import BadInput
from counterfoil.model.money import parse_usd

_MS_PER_UNIT = {"ms": 1, "s": 1000, "": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_DURATION_PART = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) *(ms|s|m|h|d|$) *", re.ASCII)
DURATION_DAYS_MAX = 365


def dollars(value: str) -> int:
    try:
        return parse_usd(value)
    except BadInput as error:
        raise click.BadParameter(str(error)) from None


def milliseconds(value: str) -> int:
    spelt = value.strip().lower()
    parts = list(_DURATION_PART.finditer(spelt))
    total = int(sum(Decimal(part[1]) * _MS_PER_UNIT[part[2]] for part in parts))
    if "".join(part[0] for part in parts) != spelt or not 0 < total <= DURATION_DAYS_MAX * _MS_PER_UNIT["d"]:
        raise click.BadParameter(
            f"{value!r} is not a time from 1ms to {DURATION_DAYS_MAX}d. Write it like 90s, 30m or 1h30m."
        )
    return total
