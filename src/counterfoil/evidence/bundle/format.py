"""The lines of a bundle, shared by its writer and its reader."""

import hashlib
from typing import Literal

import msgspec

from counterfoil.evidence import versions
from counterfoil.model.record import Record

FORMAT, PERIOD_FORMAT = versions.BUNDLE, versions.PERIOD
# What a period's head signs in the place of a run's id.
PERIOD = "period"
_LINES_DOMAIN = b"counterfoil/bundle-lines/v1\n"
_HEAD_DOMAIN = "counterfoil/bundle-head/v1"


class Line(Record, frozen=True, tag_field="kind"):
    pass


class HeaderLine(Line, frozen=True, tag="header"):
    format: str
    run: str
    keys: list[str]
    content_withheld: bool = False


class PeriodHeaderLine(Line, frozen=True, tag="header"):
    format: str
    since: int
    until: int
    keys: list[str]


class CheckpointLine(Line, frozen=True, tag="checkpoint"):
    """A checkpoint of the home's log. The keys say who signed it, and are no reason to trust them."""

    note: str
    log: str
    witnesses: list[str]


class LeafLine(Line, frozen=True, tag="leaf"):
    """An entry of the home stream, with the proof that the checkpoint holds it."""

    entry: msgspec.Raw
    proof: list[str]


class RunLine(Line, frozen=True, tag="run"):
    """A line of a period's manifest. Unless the run is withheld, its bundle follows."""

    run: str
    state: Literal["included", "withheld", "erased"]


class PayloadLine(Line, frozen=True, tag="payload"):
    """Content is `text` where it is UTF-8, so that a person can read and search the file."""

    digest: str
    salt: str
    text: str | None = None
    base64: bytes | None = None


class EntryLine(Line, frozen=True, tag="entry"):
    entry: msgspec.Raw
    hash: str
    key: str | None = None
    signature: str | None = None


class HeadLine(Line, frozen=True, tag="head"):
    count: int
    head: str
    lines: str
    exported_at: int
    key: str
    signature: str

    def message(self, run: str) -> bytes:
        fields = (_HEAD_DOMAIN, self.key, run, self.count, self.head, self.lines, self.exported_at)
        return "".join(f"{field}\n" for field in fields).encode()


class LinesDigest:
    """A hash of every line before the head, so that no byte of the file is left unsigned."""

    def __init__(self) -> None:
        self._digest = hashlib.sha256(_LINES_DOMAIN)

    def add(self, line: bytes) -> None:
        self._digest.update(line)
        self._digest.update(b"\n")

    def hex(self) -> str:
        return self._digest.hexdigest()


def from_hex(text: str) -> bytes:
    """The bytes, or none if `text` is not their one lower-case spelling."""
    try:
        data = bytes.fromhex(text)
    except ValueError:
        return b""
    return data if data.hex() == text else b""
