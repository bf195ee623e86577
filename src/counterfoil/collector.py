"""Keeps Python's collector of cycles from looking where it would find nothing."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def paused() -> Iterator[None]:
    """For work that makes no cycles."""
    # Only who will turn it on again may turn it off, since another thread's pause can end at any moment.
    if was_on := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextmanager
def importing() -> Iterator[None]:
    """Imports are most of what a short command costs, and what they make stays for good."""
    modules = len(sys.modules)
    with paused():
        try:
            yield
        finally:
            if len(sys.modules) > modules:
                gc.freeze()


def run_rarely(*, objects: int) -> None:
    """From now on, for a command whose work makes few cycles but is too long to do without it."""
    gc.set_threshold(objects)
