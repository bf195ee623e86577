"""Sets up a process of a pool, so that it ends with the one that started it, however that ends."""

import gc
import multiprocessing
import os
import signal
import threading
from multiprocessing import connection
from typing import Any

# Never a fork server, whose socket cannot be made in a temporary folder with a path of certain lengths.
CONTEXT: Any = multiprocessing.get_context(
    "fork" if multiprocessing.get_all_start_methods()[0] == "fork" else "spawn"
)


def become_worker(*stops: Any) -> None:
    """It also ends once any of the pipes in `stops` can be read."""
    # Ctrl-C reaches every process, and is the parent's to report.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, args=stops, daemon=True).start()
    # Otherwise the collector would touch, and so copy, every page that is shared with the parent.
    gc.freeze()


def _end_with_parent(*stops: Any) -> None:
    parent = multiprocessing.parent_process()
    connection.wait([*stops, *([parent.sentinel] if parent else [])])
    os._exit(0)
