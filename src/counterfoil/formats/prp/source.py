"""Reads a PRP file as it may arrive: a fixture, a JSON array, or JSON lines, gzipped or not."""

import codecs
import io
import itertools
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from counterfoil import jsonio
from counterfoil.evidence.bundle import page
from counterfoil.evidence.lines import clear_errors
from counterfoil.evidence.packed import unpacked
from counterfoil.files import UTF16_MARKS
from counterfoil.formats.logs.catalogue import reader_of
from counterfoil.formats.logs.log_file import LogFile
from counterfoil.formats.prp.findings import INVALID_JSON, Finding
from counterfoil.model.errors import BadInput, LimitExceeded

STANDARD_INPUT = Path("-")
DOCUMENT_BYTES_MAX = 512 * 2**20
LINE_BYTES_MAX = 16 * 2**20
OVERSIZED_LINE = "oversized_line"
_BLOCK_BYTES = 2**16
_SNIFFED_BYTES = 2**20
_PRP_MARK = re.compile(rb'"schema"\s*:\s*"paperclip\.(?:prp|runner)\.')
_STREAM_LINE = re.compile(rb'^\{.*"paperclip\.(?:prp\.event|runner\.stream)\.v', re.MULTILINE)
_decode = msgspec.json.Decoder().decode


class Unreadable(NamedTuple):
    """Stands for a line that holds no JSON value. A `torn` one is the last, and has no end."""

    finding: Finding
    torn: bool = False


class Source:
    """`fixture` is set if the file is one. Otherwise `values` gives its lines or its array's items, once."""

    def __init__(self, path: Path, stream: io.BufferedIOBase) -> None:
        self.name = "standard input" if path == STANDARD_INPUT else str(path)
        self.fixture: jsonio.JsonObject | None = None
        # Of the value that was given last: its line or its index, and its size if it had a line.
        self.position = self.size = 0
        self._path, self._stream = path, stream
        self._array: list[Any] | None = None
        self._start = self._read_start()
        if self._start.lstrip()[:1] in (b"{", b"["):
            self._read_as_document()

    @property
    def has_lines(self) -> bool:
        return self._array is None and self.fixture is None

    def values(self, decode: Callable[[bytes], Any] = _decode) -> Iterator[Any]:
        """A line that `decode` refuses is given as plain JSON, or else as Unreadable."""
        if self._array is not None:
            for self.position, value in enumerate(self._array):  # noqa: B020
                yield value
            return
        for lines, terminated in self._line_batches():
            for line in lines:
                self.position += 1
                self.size = size = len(line)
                try:
                    value = decode(line) if size <= LINE_BYTES_MAX else _too_long()
                except (msgspec.DecodeError, ValueError, RecursionError):
                    if not (line := line.removeprefix(codecs.BOM_UTF8).strip()):
                        continue
                    value = _decode_line(line, terminated)
                yield value

    def values_to_hold(self) -> Iterator[Any]:
        """For a caller that keeps them all, so that lines have the limit that a document has."""
        held = 0
        for value in self.values():
            if (held := held + self.size) > DOCUMENT_BYTES_MAX:
                raise LimitExceeded(
                    f"{self.name} is larger than the {DOCUMENT_BYTES_MAX >> 20} MiB that can be imported. "
                    "`counterfoil prp replay` reads a stream of any length."
                )
            yield value

    def _read_start(self) -> bytes:
        """Up to the end of the first line that is not blank, or a little further."""
        start = self._read(_BLOCK_BYTES)
        if start.startswith(UTF16_MARKS):
            raise BadInput(f"{self.name} was saved as UTF-16. Convert it to UTF-8.")
        start = start.removeprefix(codecs.BOM_UTF8)
        with clear_errors(self._path):
            start += self._stream.readline(DOCUMENT_BYTES_MAX + 1)
        if not start.strip() and len(start) < _BLOCK_BYTES:
            raise BadInput(f"{self.name} is empty. Give a PRP fixture, or a runner's events.")
        return start

    def _read_as_document(self) -> None:
        """Unless it turns out to be lines, of which the first may be damaged."""
        first, _, others = self._start.lstrip().partition(b"\n")
        document: Any = None
        try:
            document = jsonio.loads_strict(first)
        except ValueError:
            if not _may_go_on(first) and _STREAM_LINE.search(others):
                return
        else:
            if not (isinstance(document, list) or _is_fixture(document)):
                return
        del first
        rest = b"".join(itertools.islice(self._blocks(), DOCUMENT_BYTES_MAX // _BLOCK_BYTES + 1))
        if len(self._start) + len(rest) > DOCUMENT_BYTES_MAX:
            raise LimitExceeded(
                f"{self.name} is larger than the {DOCUMENT_BYTES_MAX >> 20} MiB that one JSON document may be. "
                "Give its events one to a line."
            )
        if document is None or others.strip() or rest.strip():
            try:
                document = jsonio.loads_strict(self._start + rest)
            except ValueError as cause:
                raise BadInput(
                    f"{self.name}: {INVALID_JSON}: {cause}. Get a whole copy of the file."
                ) from None
        self._start = b""
        if _is_fixture(document):
            self.fixture = document
        else:
            self._array = document if isinstance(document, list) else [document]

    def _line_batches(self) -> Iterator[tuple[list[bytes], bool]]:
        """Of a line past the limit, only enough is kept to show that it is."""
        pieces: list[bytes] = []
        held = 0
        for block in itertools.chain([self._start], self._blocks()):
            *lines, unfinished = block.split(b"\n")
            if lines:
                lines[0] = b"".join([*pieces, lines[0]])
                pieces, held = [], 0
                yield lines, True
            if held <= LINE_BYTES_MAX:
                pieces.append(unfinished)
                held += len(unfinished)
        yield [b"".join(pieces)], False

    def _blocks(self) -> Iterator[bytes]:
        return iter(lambda: self._read(_BLOCK_BYTES), b"")

    def _read(self, size: int) -> bytes:
        with clear_errors(self._path):
            return self._stream.read(size)


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    with clear_errors(path):
        file = open(0, "rb", closefd=False) if path == STANDARD_INPUT else path.open("rb")  # noqa: SIM115
    with file:
        with clear_errors(path):
            stream = unpacked(path, file)
        try:
            yield Source(path, stream)
        except RecursionError:
            raise LimitExceeded(
                f"{path} holds JSON that is nested too deeply. Check that it is the right file."
            ) from None


def is_prp(path: Path) -> bool:
    """By its content. A log or an export of another format may quote PRP."""
    if not path.is_file():
        return False
    with clear_errors(path), path.open("rb") as file:
        start = unpacked(path, file).read(_SNIFFED_BYTES)
    if page.is_page(start):
        return False
    if start.startswith(UTF16_MARKS):
        start = start.decode("utf-16", "replace").encode()
    if _PRP_MARK.search(start) is None:
        return False
    header = jsonio.loads_object(start.removeprefix(codecs.BOM_UTF8).lstrip().partition(b"\n")[0]) or {}
    if "format" in header and "schema" not in header:
        return False
    return reader_of(LogFile(path)) is None


def _decode_line(line: bytes, terminated: bool) -> Any:
    try:
        return jsonio.loads_strict(line)
    except ValueError as cause:
        why = (
            f"{cause.msg.removesuffix(' at')} at column {cause.colno}"
            if isinstance(cause, json.JSONDecodeError)
            else cause
        )
        message = f"the line is not JSON ({why})" if terminated else "the last line is cut short"
        return Unreadable(Finding(INVALID_JSON, "", message), torn=not terminated)


def _too_long() -> Unreadable:
    return Unreadable(Finding(OVERSIZED_LINE, "", f"the line is longer than {LINE_BYTES_MAX >> 20} MiB"))


def _may_go_on(line: bytes) -> bool:
    """Whether this can be the first line of a document that lists its events one to a line."""
    return line.rstrip().endswith((b"[", b"{", b","))


def _is_fixture(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    named = jsonio.as_text(value.get("schema"))
    return named.startswith("paperclip.prp.fixture.") or (
        "eventType" not in value and ("fixtureVersion" in value or "events" in value)
    )
