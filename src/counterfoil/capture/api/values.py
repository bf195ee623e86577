"""Python values and exceptions as JSON, and back."""

import asyncio
import contextlib
import dataclasses
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import msgspec

from counterfoil import jsonio
from counterfoil.model.errors import BadInput, Coded

_NOT_ENCODABLE = (TypeError, ValueError, RecursionError)


class BadValue(BadInput):
    code = "bad_value"


def _plain(value: object) -> object:
    if isinstance(value, set | frozenset):
        # The order of a set differs from one process to the next.
        return sorted(value, key=_STRICT.encode)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if not isinstance(value, type):
        if callable(dump := getattr(type(value), "model_dump", None)):
            return dump(value, mode="json")
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    with contextlib.suppress(TypeError):
        return msgspec.to_builtins(value)
    raise TypeError(f"it holds a {type(value).__name__}")


_STRICT = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain)


def encode(value: object, what: Callable[[], str] | str) -> bytes:
    try:
        text = _STRICT.encode(value)
        if text.count("[") + text.count("{") > jsonio.DEPTH_MAX:
            # What is recorded must be readable on resuming.
            jsonio.loads(text)
    except _NOT_ENCODABLE as cause:
        raise BadValue(
            f"{what() if callable(what) else what} cannot be recorded as JSON: {cause}. "
            "Use plain data, a dataclass or a Pydantic model."
        ) from None
    # A lone surrogate has no UTF-8 form, and its escape is JSON as well.
    return text.encode(errors="backslashreplace")


def encode_arguments(args: Sequence[object], kwargs: Mapping[str, object]) -> bytes:
    """Each argument under its position or keyword. One that is not data, such as a client, is given by its type."""
    named = {str(position): value for position, value in enumerate(args)} | dict(kwargs)
    try:
        return encode(named, "")
    except BadValue:
        return encode({name: or_its_type(value) for name, value in named.items()}, "An argument")


def or_its_type(value: object) -> object:
    return value if _is_data(value) else f"<{type(value).__name__}>"


def _is_data(value: object) -> bool:
    try:
        # As deep as it will lie in a record of an exception.
        encode([[value]], "")
    except BadValue:
        return False
    return True


def encode_failure(failure: BaseException) -> bytes:
    # Code that went on after a cancellation had set a time limit, and so had seen this.
    if isinstance(failure, asyncio.CancelledError):
        failure = TimeoutError()
    message = type(failure).__name__
    with contextlib.suppress(Exception):
        message = str(failure)
    described = {
        "type": f"{type(failure).__module__}:{type(failure).__qualname__}",
        "message": message,
        "args": failure.args if _is_data(failure.args) else [message],
        "attributes": {name: value for name, value in vars(failure).items() if _is_data(value)},
        # Of an attribute such as a response, only the plain fields can be kept.
        "outlines": {
            name: _scalars_of(value) for name, value in vars(failure).items() if not _is_data(value)
        },
    }
    return encode(described, "An exception")


def _scalars_of(value: object) -> dict[str, object]:
    fields = getattr(value, "__dict__", {}).items()
    return {
        name: field for name, field in fields if isinstance(field, str | int) and not name.startswith("_")
    }


def decode_failure(data: bytes) -> tuple[Exception, bool]:
    """The exception again, as far as its plain data goes, and whether that is all of it. Nothing is imported."""
    described = jsonio.as_object(jsonio.loads(data))
    module, _, qualified = jsonio.as_text(described.get("type")).partition(":")
    kind: Any = sys.modules.get(module)
    for name in qualified.split("."):
        kind = getattr(kind, name, None)
    if isinstance(kind, type) and issubclass(kind, Exception):
        args = tuple(described["args"])
        for build in (lambda: kind(*args), lambda: kind.__new__(kind)):
            with contextlib.suppress(Exception):
                failure: Exception = build()  # type: ignore[no-untyped-call]
                failure.args = args
                vars(failure).update(described["attributes"])
                vars(failure).update(
                    {name: SimpleNamespace(**fields) for name, fields in described["outlines"].items()}
                )
                return failure, not described["outlines"]
    return Coded(
        f"This step raised {qualified} before the restart ({described.get('message')}), and that class cannot be "
        "made again. Define it at the top level of a module, and import that before the run.",
        "step_failed",
    ), False
