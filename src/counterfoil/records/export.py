"""Writes a stored run to a file."""

import contextlib
import os
import sys
from pathlib import Path
from typing import BinaryIO

from counterfoil import files
from counterfoil.ambient import SYSTEM
from counterfoil.evidence.bundle_writer import write_bundle
from counterfoil.evidence.keys import SigningKey
from counterfoil.home import Home
from counterfoil.journal import reading
from counterfoil.journal.leases import FileLeases
from counterfoil.journal.store import Store
from counterfoil.model.errors import BadInput, StoreDamaged, StoreError
from counterfoil.records import audit, queries
from counterfoil.records.writing import open_for_writing, signing_key

STANDARD_OUTPUT = Path("-")


def export_run(home: Home, reference: str, path: Path) -> str:
    """Returns the run's id."""
    check_writable(path)
    if path != STANDARD_OUTPUT and path.resolve() in (home.database.resolve(), home.key_file.resolve()):
        raise BadInput(f"{path} is the home's own file. Export to another.")
    with queries.open_store(home) as store:
        with store.read() as reader:
            row = queries.find_run(reader, reference)
        if queries.is_abandoned(queries.stored_summary(row), FileLeases(home.leases)):
            # A file has no lease to look at, so the interruption is recorded first, if the home allows.
            with contextlib.suppress(StoreError), open_for_writing(home) as opened:
                opened.attempts.recover(row.id)
        export_bundle(store, signing_key(home), row.id, path)
    return row.id


def export_bundle(store: Store, key: SigningKey, run_id: str, path: Path) -> None:
    try:
        with store.read() as reader:
            # A new head is signed over the run, so one that was changed or cut must not get it.
            if audit.verify_run(reader, run_id).findings:
                raise StoreDamaged(
                    f"Run {run_id[:8]} is not intact. Run `counterfoil verify` to see what changed."
                )
            with _output(path) as file:
                write_bundle(
                    file,
                    run=run_id,
                    entries=reader.entries(run_id),
                    payload=lambda digest: reading.read_payload(reader, run_id, digest),
                    keys=list(reading.home_keys(reader)),
                    signer=key,
                    exported_at=SYSTEM.now_us(),
                )
    except BrokenPipeError:
        raise
    except OSError as cause:
        raise BadInput(
            f"Cannot write {path}: {cause.strerror}. Free some space, or choose another place."
        ) from cause


def check_writable(path: Path) -> None:
    if path == STANDARD_OUTPUT or _is_device(path):
        return
    if path.is_dir():
        raise BadInput(f"Cannot write {path}: it is a folder. Name a file.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise BadInput(f"Cannot write {path}: its folder is missing or read-only. Choose another place.")


def _is_device(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()


def _output(path: Path) -> contextlib.AbstractContextManager[BinaryIO]:
    if path == STANDARD_OUTPUT:
        return contextlib.nullcontext(sys.stdout.buffer)
    return path.open("wb") if _is_device(path) else files.staged(path.resolve(), overwrite=True)
