"""What all the runs of one process share. The child of a fork starts with none of it."""

import atexit
import contextlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, cast

_Shared = TypeVar("_Shared")


class Process:
    def __init__(self) -> None:
        # Held while a run opens and across a fork, so that no child inherits a lease that is half taken.
        self.lock = threading.RLock()
        # Commits take turns anyway, so async code needs only one thread for them.
        self.worker = ThreadPoolExecutor(1, "counterfoil")
        self.around_fork: list[Callable[[], contextlib.AbstractContextManager[object]]] = []
        self.in_child: list[Callable[[], object]] = []
        self.at_exit: list[Callable[[], object]] = []
        self._shared: dict[object, object] = {}

    def shared(self, key: object, make: Callable[[], _Shared]) -> _Shared:
        with self.lock:
            if key not in self._shared:
                self._shared[key] = make()
            return cast(_Shared, self._shared[key])


_process = Process()
_forking = threading.local()


def this_process() -> Process:
    return _process


def _before_fork() -> None:
    held = _forking.held = contextlib.ExitStack()
    held.enter_context(_process.lock)
    for pause in _process.around_fork:
        held.enter_context(pause())


def _in_child() -> None:
    global _process
    _forking.held.close()
    for disown in _process.in_child:
        disown()
    # Kept, since finalising the parent's event loop here would unregister its sockets there.
    _forking.parents = (*getattr(_forking, "parents", ()), _process)
    _process = Process()


@atexit.register
def _at_exit() -> None:
    for close in reversed(_process.at_exit):
        close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=lambda: _forking.held.close(), after_in_child=_in_child
    )
