"""What the journal and the catalogue both need in order to open a SQLite file."""

import os
import sqlite3
import threading
from pathlib import Path
from urllib.parse import quote

from counterfoil.model.errors import StoreError

# The first to take more than 999 values in a statement.
OLDEST_VERSION = (3, 32)
OTHER_SQLITE = "Install Counterfoil under a Python that has a later or a fuller SQLite."

_creating = threading.Lock()


def require_recent() -> None:
    if sqlite3.sqlite_version_info < OLDEST_VERSION:
        oldest = ".".join(map(str, OLDEST_VERSION))
        raise StoreError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and {oldest} is the oldest that works. {OTHER_SQLITE}"
        )


def create_privately(path: Path) -> None:
    """SQLite gives its WAL the mode of the database, so this covers both."""
    # Closing any descriptor of a file drops the process's locks on it, so no thread may have connected yet.
    with _creating:
        if not path.exists():
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600))


def wal_of(path: Path) -> Path:
    """SQLite follows a link, and puts it beside the real file."""
    return Path(f"{os.path.realpath(path)}-wal")


def size_of(path: Path) -> int:
    """Of a file that SQLite holds no lock on, or 0.

    After a `stat`, Linux from 6.13 gives the next write a fresh time, and a sync may then write the inode too.
    """
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return 0
    try:
        return os.lseek(descriptor, 0, os.SEEK_END)
    finally:
        os.close(descriptor)


def address_of(path: Path) -> str:
    wal = wal_of(path)
    # Reading a WAL database needs a new file beside it, unless we promise that nothing writes.
    is_frozen = not os.access(wal.parent, os.W_OK) and not wal.exists()
    # From Python 3.14, `as_uri` loads all of urllib, which is slow.
    quoted = quote(os.fsencode(path.absolute().as_posix().lstrip("/")), safe="/:")
    return f"file:///{quoted}" + "?immutable=1" * is_frozen


def primary_code(error: sqlite3.Error) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_creating.acquire, after_in_parent=_creating.release, after_in_child=_creating.release
    )
