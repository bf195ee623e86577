"""The kinds of value that options take."""

import re
import time
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import click

from counterfoil.model.errors import BadInput
from counterfoil.model.money import parse_usd

_MS_PER_UNIT = {"ms": 1, "s": 1000, "": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_DURATION_PART = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) *(ms|s|m|h|d|$) *", re.ASCII)
DURATION_DAYS_MAX = 3650
_STEP_REFERENCE = re.compile(r"(.+):(\d{1,18})", re.ASCII)

FILE = click.Path(path_type=Path)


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


def start_of_period(value: str) -> int:
    return _moment(value, timedelta())


def end_of_period(value: str) -> int:
    return _moment(value, timedelta(days=1))


def _moment(value: str, after_a_date: timedelta) -> int:
    """Microseconds since 1970, from a date, a time (local, unless it has an offset) or a time ago."""
    value = value.strip()
    try:
        if value[-1:] in ("s", "m", "h", "d"):
            return time.time_ns() // 1000 - milliseconds(value) * 1000
        moment = datetime.fromisoformat(value) + (
            after_a_date if len(value) <= len("2026-01-01") else timedelta()
        )
        return max(round(moment.timestamp() * 10**6), 0)
    except (ValueError, OverflowError, OSError):
        raise click.BadParameter(
            f"{value!r} is no time. Write it like 2026-10-01, 2026-10-01T09:00Z or 30d."
        ) from None


def run_and_step(reference: str) -> tuple[str, int | None]:
    match = _STEP_REFERENCE.fullmatch(reference)
    return (match[1], int(match[2])) if match else (reference, None)
