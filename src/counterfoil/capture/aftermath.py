"""What the watchdog runs once it has ended the agent of a dead supervisor.

Usage: RUN SCRATCH [EXPORT]. It records the interruption, and writes the bundle that was asked for.
If it cannot, readers still see the run as interrupted, by its lease.
"""

import contextlib
import shutil
import sys
from pathlib import Path

from counterfoil.home import Home
from counterfoil.model.errors import Error
from counterfoil.records import witnessing
from counterfoil.records.export import ExportOptions, export_stored
from counterfoil.records.writing import open_for_writing


def clean_up(run_id: str, scratch: str, export: str | None = None) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    home = Home.locate()
    if not home.has_journal():
        return
    with contextlib.suppress(Error), open_for_writing(home) as opened:
        opened.attempts.recover(run_id)
        if export is not None:
            export_stored(home, opened.journal.store, run_id, ExportOptions(Path(export)))
        witnessing.submit_in_background(opened.journal.store)


if __name__ == "__main__":
    clean_up(*sys.argv[1:])
