"""Counts, costs and content as logs write them."""

from decimal import Decimal

from counterfoil import jsonio
from counterfoil.jsonio import as_objects, as_text
from counterfoil.model.content import Content, text_content
from counterfoil.model.money import NANOS_PER_USD, USD_MAX


def token_count(value: object) -> int | None:
    """Some writers quote their numbers."""
    is_digits = isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 11
    return jsonio.as_count(int(str(value)) if is_digits else value)


def text_or_parts(content: object) -> object:
    """Content that is all text, as text. Any other stays as it is."""
    parts = as_objects(content)
    if isinstance(content, list) and len(parts) == len(content) and all("text" in part for part in parts):
        return "\n".join(as_text(part["text"]) for part in parts)
    return content


def nanodollars(usd: object) -> int | None:
    """To the nearest, since a float's last digits are noise. None for anything that no call can have cost."""
    if isinstance(usd, int | float) and not isinstance(usd, bool) and 0 <= usd <= USD_MAX:
        return round(Decimal(repr(usd)) * NANOS_PER_USD)
    return None


def content_of(value: object) -> Content:
    return text_content(value) if isinstance(value, str) else Content(jsonio.dumps(value))
