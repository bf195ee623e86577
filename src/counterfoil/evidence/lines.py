"""Reads a file of lines as it may arrive: gzip or zstd, with a byte order mark, CRLF or blank lines."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from counterfoil import jsonio
from counterfoil.evidence.bundle import page
from counterfoil.evidence.packed import ARCHIVE_ERRORS, Unpacked, unpacked
from counterfoil.files import UTF16_MARKS
from counterfoil.model.content import PAYLOAD_BYTES_MAX
from counterfoil.model.errors import BadInput, LimitExceeded

# The largest payload, if every byte of it needs a six-byte JSON escape.
LINE_BYTES_MAX = 6 * PAYLOAD_BYTES_MAX + 4096
FIRST_LINE_BYTES_MAX = 16 * 2**20
# A block is copied on its way to another process. A stretch is not, so it can be longer, and they are fewer.
_BLOCK_BYTES, _STRETCH_BYTES = 2**20, 4 * 2**20


class NumberedLine(NamedTuple):
    number: int
    text: bytes
    terminated: bool


class Stretch(NamedTuple):
    """Part of a file. Another process reads it much faster than it could be sent."""

    path: Path
    start: int
    size: int

    def read(self) -> bytes:
        with clear_errors(self.path), self.path.open("rb") as file:
            file.seek(self.start)
            return file.read(self.size)


class LineFile:
    """Its first line is read at once, so that the format can be told without opening it twice."""

    def __init__(self, path: Path, stream: io.BufferedIOBase) -> None:
        self.path, self._stream, self._number = path, stream, 0
        first = next(self._lines(FIRST_LINE_BYTES_MAX), None)
        if first is None:
            raise BadInput(f"{path} is empty. Make an export with `counterfoil export RUN -o FILE`.")
        self.first, self.is_page = first, page.is_page(first.text)
        if self.is_page:
            page.require_known_version(path, first.text)
            if not self.next_record():
                raise BadInput(f"{path} is a report with no record in it. Get the original file.")
        self.format = jsonio.as_text((jsonio.loads_object(self.first.text) or {}).get("format"))

    def lines(self, limit: int = LINE_BYTES_MAX) -> Iterator[NumberedLine]:
        """The lines not yet read, without the blank ones. In an HTML report, those of the present record."""
        return self._of_record(limit) if self.is_page else self._lines(limit)

    def next_record(self) -> bool:
        """Moves on to an HTML report's next record, if it has one. `first` is then that one's header."""
        if not self.is_page or all(line.text != page.OPENING for line in self._lines(LINE_BYTES_MAX)):
            return False
        if (first := next(self._of_record(FIRST_LINE_BYTES_MAX), None)) is None:
            raise BadInput(f"{self.path}, line {self._number}: the record is empty. Get the original file.")
        self.first = first
        return True

    def require_no_other_record(self) -> None:
        if self.next_record():
            raise BadInput(
                f"{self.path} holds two runs. `counterfoil verify` checks both, and the page can save each to a file."
            )

    def _of_record(self, limit: int) -> Iterator[NumberedLine]:
        for line in self._lines(limit):
            if line.text == page.CLOSING:
                return
            yield line._replace(text=page.unescaped(line.text))

    def _lines(self, limit: int) -> Iterator[NumberedLine]:
        while raw := self._read(limit):
            self._number += 1
            if self._number == 1:
                if raw.startswith(UTF16_MARKS):
                    raise BadInput(
                        f"{self.path} was saved as UTF-16. Get the original, or convert it back to UTF-8."
                    )
                raw = raw.removeprefix(codecs.BOM_UTF8)
            if (text := raw.removesuffix(b"\n").removesuffix(b"\r")) and not text.isspace():
                yield NumberedLine(self._number, text, raw.endswith(b"\n"))

    def blocks(self, line_limit: int) -> Iterator[bytes | Stretch]:
        """The rest of the file as it is, in blocks of whole lines."""
        place = self.path.resolve()
        if isinstance(self._stream, Unpacked) or not place.is_file() or place.is_relative_to("/dev"):
            while block := self._read_block():
                yield block + self._read(line_limit, numbered=False)
            return
        start, size = self._stream.tell(), place.stat().st_size
        while start < size:
            middle = self._stream.seek(min(start + _STRETCH_BYTES, size))
            end = middle + len(self._read(line_limit, numbered=False))
            yield Stretch(place, start, end - start)
            start = end

    def _read_block(self) -> bytes:
        with clear_errors(self.path):
            return self._stream.read(_BLOCK_BYTES)

    def _read(self, limit: int, *, numbered: bool = True) -> bytes:
        with clear_errors(self.path):
            raw = self._stream.readline(limit + 1)
        if len(raw) > limit:
            line = f"line {self._number + 1}" if numbered else "a line"
            raise LimitExceeded(
                f"{self.path}: {line} is longer than {limit >> 20} MiB, so this is no export."
            )
        return raw


@contextmanager
def open_lines(path: Path) -> Iterator[LineFile]:
    with clear_errors(path):
        file = path.open("rb")
    with file:
        with clear_errors(path):
            stream = unpacked(path, file)
        yield LineFile(path, stream)


@contextmanager
def clear_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except ARCHIVE_ERRORS as cause:
        raise BadInput(f"{path} is a damaged gzip or zstd file ({cause}). Get another copy.") from cause
    except OSError as cause:
        raise BadInput(
            f"Cannot read {path}: {cause.strerror}. Check the path and its permissions."
        ) from cause
