"""Whether an attempt still lives. The OS drops its file lock when the holder dies, however it dies."""

import os
import sys
from pathlib import Path
from typing import Protocol

from counterfoil.home import write_failure

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int, *, holder: bool) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_LOCK if holder else msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int, *, holder: bool) -> None:
        # Probes share the lock, so that two of them never take each other for the holder.
        fcntl.flock(descriptor, fcntl.LOCK_EX if holder else fcntl.LOCK_SH | fcntl.LOCK_NB)


class Leases(Protocol):
    def take(self, run_id: str, attempt: int) -> None:
        """Call it before the attempt's first entry, so that no reader finds the attempt unheld."""

    def release(self, run_id: str, attempt: int) -> None: ...

    def is_held(self, run_id: str, attempt: int) -> bool: ...


class FileLeases:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: dict[Path, int] = {}

    def take(self, run_id: str, attempt: int) -> None:
        path = self._path(run_id, attempt)
        try:
            # Python opens it close-on-exec, so the agent does not inherit the lock.
            self._held[path] = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
            _lock(self._held[path], holder=True)
        except OSError as cause:
            raise write_failure(self._folder, cause) from cause

    def release(self, run_id: str, attempt: int) -> None:
        path = self._path(run_id, attempt)
        if path in self._held:
            os.close(self._held.pop(path))
        try:
            path.unlink()
        except OSError:
            # An unlocked file means the same as none.
            return

    def is_held(self, run_id: str, attempt: int) -> bool:
        try:
            descriptor = os.open(self._path(run_id, attempt), os.O_RDONLY)
        except FileNotFoundError:
            return False
        try:
            _lock(descriptor, holder=False)
        except (BlockingIOError, PermissionError):
            return True
        finally:
            os.close(descriptor)
        return False

    def _path(self, run_id: str, attempt: int) -> Path:
        return self._folder / f"{run_id}.{attempt}"
