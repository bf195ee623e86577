"""Opens a home to append to it."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from counterfoil.evidence import keys
from counterfoil.gate.attempts import Attempts
from counterfoil.home import Home, write_failure
from counterfoil.journal.journal import Journal
from counterfoil.journal.leases import FileLeases
from counterfoil.journal.sqlite import SqliteStore
from counterfoil.masking import Masker


class OpenHome(NamedTuple):
    journal: Journal
    attempts: Attempts


def signing_key(home: Home) -> keys.SigningKey:
    if secret_file := os.environ.get("COUNTERFOIL_KEY_FILE"):
        return keys.read_key(Path(secret_file))
    if not home.key_file.exists():
        home.create()
    try:
        return keys.read_or_make_key(home.key_file)
    except OSError as cause:
        raise write_failure(home.key_file, cause) from cause


@contextmanager
def open_for_writing(home: Home) -> Iterator[OpenHome]:
    home.create()
    key = signing_key(home)
    with closing(SqliteStore(home.database)) as store:
        journal = Journal(store, key, Masker())
        yield OpenHome(journal, Attempts(journal, FileLeases(home.leases)))
