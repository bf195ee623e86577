"""The lines of a bundle, shared by its writer and its reader."""

import hashlib

import msgspec

from counterfoil.model.record import Record

FORMAT = "counterfoil/bundle/v1"
FORMAT_FAMILY = "counterfoil/bundle/"
_LINES_DOMAIN = b"counterfoil/bundle-lines/v1\n"
_HEAD_DOMAIN = "counterfoil/bundle-head/v1"


class Line(Record, frozen=True, tag_field="kind"):
    pass


class HeaderLine(Line, frozen=True, tag="header"):
    format: str
    run: str
    keys: list[str]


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
