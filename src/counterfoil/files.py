"""Files that appear whole or not at all, and text as people really save it."""

import codecs
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from counterfoil.model.errors import BadInput

TEXT_BYTES_MAX = 16 * 2**20
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


@contextmanager
def staged(path: Path, *, overwrite: bool) -> Iterator[BinaryIO]:
    """Write beside `path`, for its owner alone, and put the file in place once it is synced.

    Without `overwrite`, raises FileExistsError if another writer got there first.
    """
    draft = path.with_name(f".{path.name[:100]}.{os.urandom(6).hex()}.tmp")
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        if overwrite:
            draft.replace(path)
        else:
            os.link(draft, path)
        sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def write_private(path: Path, data: bytes) -> None:
    try:
        with staged(path, overwrite=True) as file:
            file.write(data)
    except OSError as cause:
        raise BadInput(
            f"Cannot write {path}: {cause.strerror}. Free some space, or choose another place."
        ) from cause


def rewrite(path: Path, data: bytes) -> None:
    """Replace someone else's file whole, keeping its permissions and any link to it."""
    target = path.resolve()
    mode = stat.S_IMODE(target.stat().st_mode)
    write_private(target, data)
    target.chmod(mode)


def sync_folder(folder: Path) -> None:
    if sys.platform == "win32":
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_text(path: Path) -> str:
    """Read a small text file in UTF-8 or UTF-16, with or without a byte order mark."""
    try:
        with path.open("rb") as file:
            data = file.read(TEXT_BYTES_MAX + 1)
    except OSError as cause:
        raise BadInput(
            f"Cannot read {path}: {cause.strerror}. Check the path and its permissions."
        ) from cause
    if len(data) > TEXT_BYTES_MAX:
        raise BadInput(f"{path} is larger than {TEXT_BYTES_MAX >> 20} MiB. Check that it is the right file.")
    try:
        return data.decode("utf-16" if data.startswith(UTF16_MARKS) else "utf-8-sig")
    except UnicodeDecodeError as cause:
        line = data.count(b"\n", 0, cause.start) + 1
        raise BadInput(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from cause
