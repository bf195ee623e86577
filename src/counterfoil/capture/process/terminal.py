"""The user's terminal, which belongs to the agent while it runs."""

import contextlib
import os
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def _controlling_terminal() -> Iterator[int | None]:
    try:
        descriptor = os.open("/dev/tty", os.O_RDWR | os.O_NOCTTY)
    except OSError:
        yield None
        return
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def has_terminal() -> bool:
    with _controlling_terminal() as terminal:
        return terminal is not None


def in_foreground() -> bool:
    """Whether a key such as Ctrl-C signals our process group, and so the agent too."""
    with _controlling_terminal() as terminal, contextlib.suppress(OSError):
        return terminal is not None and os.tcgetpgrp(terminal) == os.getpgrp()
    return False


@contextlib.contextmanager
def modes_restored() -> Iterator[None]:
    """An agent that is killed cannot take the terminal out of raw mode itself."""
    if sys.platform == "win32" or not (os.isatty(0) and os.isatty(1) and in_foreground()):
        yield
        return
    import termios

    modes = termios.tcgetattr(0)
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):
            if in_foreground():
                termios.tcsetattr(0, termios.TCSADRAIN, modes)
