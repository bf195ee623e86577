"""For the formats in which one JSON value is a whole run."""

import hashlib
from collections.abc import Iterator
from typing import Any

from counterfoil import jsonio
from counterfoil.formats.logs.log_file import LogFile
from counterfoil.model.errors import BadInput


def first_document(log: LogFile) -> jsonio.JsonObject:
    """The file's first object, which may be the first of a list."""
    value = log.sample[0] if log.sample else None
    return jsonio.as_object(value[0] if isinstance(value, list) and value else value)


def is_broken_with(log: LogFile, *marks: bytes) -> bool:
    """Whether it is no whole JSON, but starts as a format does. Its reader can then name the line."""
    return (
        not log.sample and log.head.lstrip()[:1] in (b"{", b"[") and all(mark in log.head for mark in marks)
    )


def documents(log: LogFile) -> Iterator[tuple[str, Any]]:
    """Each value, or each member of a list, with its place for a message."""
    for line, value in log.records():
        if isinstance(value, list):
            yield from ((f"line {line}, item {number}", item) for number, item in enumerate(value, 1))
        else:
            yield f"line {line}", value


def not_a(what: str, log: LogFile, place: str, why: str) -> BadInput:
    return BadInput(f"{log.label}, {place}: this is not {what} ({why}). Mend it, or import with --lenient.")


def digest(*values: object) -> str:
    return hashlib.sha256(jsonio.canonical(values)).hexdigest()[:32]
