"""The one decoder and encoder for JSON that others wrote.

msgspec is fast but rejects lone surrogates, which JavaScript clients do send, so the standard
library takes over where it fails.
"""

import gc
import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, TypeVar

import msgspec

JsonObject = dict[str, Any]
_Text = TypeVar("_Text", bound=bytes | str)
# Every Python decodes this deep. Later ones go far deeper than the code that reads the value can.
DEPTH_MAX = 900
_TOO_DEEP = "it is nested too deeply"

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
# So short a value cannot nest too deeply, and msgspec reads no number that JSON cannot hold.
_SHALLOW_BYTES_MAX = 512
_SURROGATE = re.compile("[\ud800-\udfff]")


def loads(data: bytes | str) -> Any:
    """Raises ValueError, also for nesting past the limit."""
    return _loads(data, json.loads)


def loads_strict(data: bytes) -> Any:
    """Unlike `loads`, it refuses NaN and any encoding but UTF-8, as JavaScript's readers do."""
    try:
        return _loads(data, lambda raw: json.loads(raw.decode(), parse_constant=refuse_constant))
    except UnicodeDecodeError as cause:
        raise ValueError(f"byte {cause.start:,} is not UTF-8") from None


def _loads(data: _Text, slowly: Callable[[_Text], Any]) -> Any:
    try:
        try:
            value = _decode(data)
        except (msgspec.DecodeError, ValueError):
            value = slowly(data)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    return value if len(data) <= 2 * DEPTH_MAX else within_depth(value)


def within_depth(value: Any) -> Any:
    """Returns the value, or raises ValueError. It must be of built-in types alone, so with no Decimal."""
    level = [value]
    for _ in range(DEPTH_MAX + 1):
        # The members of all of a level's lists and objects, many times faster than a loop finds them.
        if not (level := gc.get_referents(*level)):
            return value
    raise ValueError(_TOO_DEEP)


def loads_object(data: bytes | str) -> JsonObject | None:
    """The decoded object, or None if `data` is anything else."""
    try:
        value = loads(data)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def value_or_text(data: bytes, *, is_json: bool) -> Any:
    """A value that can be written as JSON again, whatever the bytes are."""
    if is_json:
        if len(data) <= _SHALLOW_BYTES_MAX:
            try:
                return _decode(data)
            except (msgspec.DecodeError, ValueError, RecursionError):
                pass
        try:
            value = loads(data)
            json.dumps(value, allow_nan=False)
            return value
        except (ValueError, RecursionError):
            pass
    try:
        return data.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return data.decode(errors="backslashreplace")


def dumps(value: Any) -> bytes:
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":")).encode()


def dumps_ascii(value: Any) -> bytes:
    """So that no control code of an agent's reaches a terminal that shows it."""
    return json.dumps(value, separators=(",", ":")).replace("\x7f", "\\u007f").encode()


def encodable(text: str) -> str:
    """With a mark in place of each lone surrogate, which has no UTF-8 form."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def canonical(value: Any) -> bytes:
    """Decoded JSON in a form in which the order of members makes no difference."""
    try:
        return _encode_sorted(value)
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":"), sort_keys=True).encode()


def as_object(value: object) -> JsonObject:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[JsonObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int | None:
    """A whole number of a plausible size, or None. The cap keeps sums and costs exact in any reader."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if type(value) is int and 0 <= value <= 10**9 else None


def _without_repeats(members: list[tuple[str, Any]]) -> JsonObject:
    value = dict(members)
    if len(value) != len(members):
        raise ValueError("an object has the same key twice")
    return value


def refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


_STRICT = json.JSONDecoder(
    object_pairs_hook=_without_repeats, parse_float=Decimal, parse_constant=refuse_constant
)
dumps_exact = msgspec.json.Encoder(decimal_format="number").encode


def loads_signed(data: bytes) -> Any:
    """For JSON that a signature covers: exact numbers, and no repeated key, which readers would differ on."""
    try:
        return _STRICT.decode(data.decode())
    except (RecursionError, ArithmeticError):
        raise ValueError("it is nested too deeply, or holds a number out of range") from None
