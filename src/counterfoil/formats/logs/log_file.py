"""A log as it may arrive: gzip or zstd, UTF-16, a byte order mark, CRLF, blank lines, pretty-printed or torn."""

import codecs
import contextlib
import functools
import io
import json
import os
import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, BinaryIO, cast

from counterfoil import jsonio
from counterfoil.evidence.packed import ARCHIVE_ERRORS, unpacked
from counterfoil.files import UTF16_MARKS
from counterfoil.model.errors import BadInput, LimitExceeded

# One line, or one file that is a single JSON value.
RECORD_BYTES_MAX = 128 * 2**20
UNPACKED_BYTES_MAX = 64 * 2**30
HEAD_BYTES = 2**16
_SAMPLED_RECORDS = 32
_MEND = "Mend it, or get a whole copy."
_SPACE, _UNINDENTED_BRACE = re.compile(r"\s*"), re.compile(r"\n[{}]")


class Unreadable(str):
    """The text of a line that is no JSON, which only a lenient reading passes on."""


class LogFile:
    """It holds nothing open, so it can be read any number of times. Each method raises BadInput or LimitExceeded."""

    def __init__(self, path: Path, *, label: str | None = None, lenient: bool = False) -> None:
        self.path, self.label, self.lenient = path, label or str(path), lenient
        # The number of a last line that was cut short and left out, once `records` has got there.
        self.torn_line: int | None = None

    @functools.cached_property
    def head(self) -> bytes:
        """Its first bytes, unpacked, and in UTF-8 if it was UTF-16."""
        with self.opened() as stream:
            return stream.read(HEAD_BYTES)

    @functools.cached_property
    def sample(self) -> list[Any]:
        """Its first few records, as far as they are JSON."""
        found: list[Any] = []
        if self.lenient or self.head.lstrip()[:1] in (b"{", b"["):
            with contextlib.suppress(BadInput), contextlib.closing(self.records()) as records:
                for _, value in records:
                    found.append(value)
                    if len(found) == _SAMPLED_RECORDS:
                        break
        return found

    @property
    def first_lines(self) -> list[Any]:
        """The sample of `lines`."""
        return self.sample[0][:_SAMPLED_RECORDS] if self._is_one_array else self.sample

    def lines(self) -> Generator[Any]:
        """For a format with a record to a line, which `jq -s` may have gathered into one array."""
        if self._is_one_array:
            yield from self.sample[0]
            return
        with contextlib.closing(self.records()) as records:
            for _, value in records:
                yield value

    @property
    def _is_one_array(self) -> bool:
        return self.head.lstrip()[:1] == b"[" and len(self.sample) == 1 and isinstance(self.sample[0], list)

    def data(self) -> bytes:
        with self.opened() as stream:
            return self._within_limit(stream.read(RECORD_BYTES_MAX + 1), "the file")

    def records(self) -> Generator[tuple[int, Any]]:
        """Each JSON value with the number of the line that it starts on."""
        with self.opened() as stream:
            number, any_read, total = 0, False, 0
            while line := stream.readline(RECORD_BYTES_MAX + 1):
                number, total = number + 1, total + len(line)
                if len(line) > RECORD_BYTES_MAX or total > UNPACKED_BYTES_MAX:
                    self._within_limit(line, f"line {number}")
                    self.require_size(total)
                try:
                    value = jsonio.loads(line)
                except ValueError as cause:
                    if line.isspace():
                        continue
                    if not any_read and _goes_on(stream, line):
                        rest = self._within_limit(line + stream.read(RECORD_BYTES_MAX), "the file")
                        yield from self._documents(rest, number)
                        return
                    blank_lines = _skip_space(stream)
                    if any_read and _may_be_torn(line, cause) and _is_last(stream, line):
                        self.torn_line = number
                        return
                    if not self.lenient:
                        raise self._not_json(
                            number, cause, "Mend that line, or import with --lenient."
                        ) from None
                    yield number, Unreadable(line.decode(errors="replace").rstrip())
                    any_read, number = True, number + blank_lines
                    continue
                any_read = True
                yield number, value

    @contextlib.contextmanager
    def opened(self) -> Iterator[io.BufferedReader]:
        try:
            with io.BufferedReader(io.FileIO(self.path), HEAD_BYTES) as file:
                self.require_size(os.fstat(file.fileno()).st_size)
                stream = unpacked(self.label, cast(io.BufferedReader, file))
                if (start := stream.peek(4)).startswith(UTF16_MARKS):
                    stream = io.BufferedReader(_FromUtf16(stream), HEAD_BYTES)
                elif start.startswith(codecs.BOM_UTF8):
                    stream.read(len(codecs.BOM_UTF8))
                yield stream
        except ARCHIVE_ERRORS as cause:
            raise BadInput(f"{self.label} is a damaged archive ({cause}). Get another copy.") from cause
        except OSError as cause:
            raise BadInput(
                f"Cannot read {self.label}: {cause.strerror}. Check the path and its permissions."
            ) from cause

    def _documents(self, data: bytes, first_line: int) -> Iterator[tuple[int, Any]]:
        """Pretty-printed values: one, or several in a row as `jq` writes them."""
        with contextlib.suppress(ValueError):
            yield first_line, jsonio.loads(data)
            return
        text, decode = data.decode(errors="replace"), json.JSONDecoder().raw_decode
        place, line = 0, first_line
        while (start := _SPACE.match(text, place).end()) < len(text):  # type: ignore[union-attr]
            line += text.count("\n", place, start)
            try:
                value, place = decode(text, start)
                jsonio.within_depth(value)
            except json.JSONDecodeError as cause:
                # Only a value's own first and last lines are not indented.
                if place and text[start] == "{" and not _UNINDENTED_BRACE.search(text, start):
                    self.torn_line = line
                    return
                raise self._not_json(first_line + cause.lineno - 1, cause, _MEND) from None
            except (RecursionError, ValueError) as cause:
                raise self._not_json(line, cause, _MEND) from None
            yield line, value
            line += text.count("\n", start, place)

    def _not_json(self, line: int, cause: Exception, remedy: str) -> BadInput:
        if line == 1 and b"\0" in self.head[:4]:
            return BadInput(
                f"{self.label} is not in UTF-8, nor in UTF-16 with a byte order mark. Convert it."
            )
        if isinstance(cause, UnicodeError):
            return BadInput(f"{self.label}, line {line}: this is not UTF-8. {remedy}")
        why = "it is nested too deeply" if isinstance(cause, RecursionError) else getattr(cause, "msg", cause)
        return BadInput(f"{self.label}, line {line}: this is not JSON ({why}). {remedy}")

    def _within_limit(self, data: bytes, what: str) -> bytes:
        if len(data) > RECORD_BYTES_MAX:
            raise LimitExceeded(
                f"{self.label}: {what} is longer than {RECORD_BYTES_MAX >> 20} MiB. Split it."
            )
        return data

    def require_size(self, size: int) -> None:
        if size > UNPACKED_BYTES_MAX:
            raise LimitExceeded(f"{self.label} holds more than {UNPACKED_BYTES_MAX >> 30} GiB. Split it.")


class _FromUtf16(io.RawIOBase):
    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._ready = stream, b""
        self._decode = codecs.getincrementaldecoder("utf-16")(errors="replace").decode

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._ready and (data := self._stream.read(HEAD_BYTES)):
            self._ready = self._decode(data).encode()
        given, self._ready = self._ready[: len(buffer)], self._ready[len(buffer) :]
        buffer[: len(given)] = given
        return len(given)


def _goes_on(stream: io.BufferedReader, line: bytes) -> bool:
    """Whether a first line that is no whole value may be the start of one."""
    end = line.rstrip()[-1:]
    if end == b"}" and stream.peek(1).lstrip()[:1] == b"{":
        return False
    return line.lstrip()[:1] in (b"{", b"[") and end in (b"{", b"[", b",", b":", b"}")


def _skip_space(stream: io.BufferedReader) -> int:
    """Returns the number of lines that it passed. It gives up at the size of a record."""
    lines = total = 0
    while total < RECORD_BYTES_MAX and (size := len(ahead := stream.peek(1)) - len(ahead.lstrip())):
        lines, total = lines + stream.read(size).count(b"\n"), total + size
    return lines


def _may_be_torn(line: bytes, cause: ValueError) -> bool:
    """Not so a line that is past a limit, or whole in another encoding: no more of it would mend it."""
    if isinstance(cause, UnicodeError):
        return not line.rstrip().endswith(b"}")
    return isinstance(cause, json.JSONDecodeError)


def _is_last(stream: io.BufferedReader, line: bytes) -> bool:
    """A torn line may have gained a line feed from an editor."""
    return not line.endswith(b"\n") or (line.lstrip()[:1] == b"{" and not stream.peek(1))
