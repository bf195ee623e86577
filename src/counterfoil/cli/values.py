"""The kinds of value that options take."""

import re
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeVar

import click

from counterfoil.model.accounts import checked_name
from counterfoil.model.durations import parse_ms
from counterfoil.model.errors import BadInput
from counterfoil.model.money import parse_usd

_Value = TypeVar("_Value")
_STEP_REFERENCE = re.compile(r"(.+):(\d{1,18})", re.ASCII)

FILE = click.Path(path_type=Path)


def dollars(value: str) -> int:
    return _as_parameter(parse_usd, value)


def milliseconds(value: str) -> int:
    return _as_parameter(parse_ms, value)


def account(value: str) -> str:
    return _as_parameter(checked_name, value)


def _as_parameter(parse: Callable[[str], _Value], value: str) -> _Value:
    try:
        return parse(value)
    except BadInput as error:
        raise click.BadParameter(str(error)) from None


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
