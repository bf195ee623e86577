"""What a writer keeps of each run between its commits, so that a commit reads only what others have appended."""

import threading
import weakref

from counterfoil.model.state import Run

# A server never hears of the end of a run that another server ended.
_RUNS_KEPT = 16_384


class Kept:
    """Whoever changes it holds `lock`."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.run: Run | None = None
        self.secret: bytes | None = None


class OpenRuns:
    """A run is kept while it has an open attempt, and for as long as a thread is using it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: dict[str, Kept] = {}
        self._in_use: weakref.WeakValueDictionary[str, Kept] = weakref.WeakValueDictionary()

    def of(self, run_id: str) -> Kept:
        with self._lock:
            return self._open.get(run_id) or self._in_use.setdefault(run_id, Kept())

    def put_back(self, run_id: str, kept: Kept, run: Run | None) -> None:
        """With no run, as after a commit that failed, nothing stays."""
        with self._lock:
            self._open.pop(run_id, None)
            if run is None or run.open_attempt is None:
                # Another server may yet make this run, or erase it, under another secret.
                kept.run = kept.secret = None
                return
            kept.run, self._open[run_id] = run, kept
            if len(self._open) > _RUNS_KEPT:
                del self._open[next(iter(self._open))]
