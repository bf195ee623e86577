"""Reads a file of lines as it may arrive: gzipped, with a byte order mark, CRLF or blank lines."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from counterfoil.files import UTF16_MARKS
from counterfoil.model.content import PAYLOAD_BYTES_MAX
from counterfoil.model.errors import BadInput, LimitExceeded

# The largest payload, if every byte of it needs a six-byte JSON escape.
LINE_BYTES_MAX = 6 * PAYLOAD_BYTES_MAX + 4096
_FIRST_LINE_BYTES_MAX = 2**20
_GZIP_MARK = b"\x1f\x8b"


class NumberedLine(NamedTuple):
    number: int
    text: bytes
    terminated: bool


def read_lines(path: Path) -> Iterator[NumberedLine]:
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MARK) else file
            number, limit = 0, _FIRST_LINE_BYTES_MAX
            while raw := stream.readline(limit + 1):
                number += 1
                if len(raw) > limit:
                    raise LimitExceeded(
                        f"{path}, line {number}: longer than {limit >> 20} MiB, so this is no bundle."
                    )
                if number == 1:
                    if raw.startswith(UTF16_MARKS):
                        raise BadInput(
                            f"{path} was saved as UTF-16. Get the original, or convert it back to UTF-8."
                        )
                    raw = raw.removeprefix(codecs.BOM_UTF8)
                if text := raw.removesuffix(b"\n").removesuffix(b"\r"):
                    limit = LINE_BYTES_MAX
                    yield NumberedLine(number, text, raw.endswith(b"\n"))
    except (gzip.BadGzipFile, EOFError, zlib.error) as cause:
        raise BadInput(f"{path} is a damaged gzip file ({cause}). Get another copy.") from cause
    except OSError as cause:
        raise BadInput(
            f"Cannot read {path}: {cause.strerror}. Check the path and its permissions."
        ) from cause
