"""Opens a home to append to it."""

import getpass
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

from counterfoil.gate.attempts import Attempts
from counterfoil.home import Home
from counterfoil.journal.journal import Journal
from counterfoil.journal.leases import FileLeases
from counterfoil.journal.sqlite import SqliteStore
from counterfoil.masking import Masker
from counterfoil.records import keyring


class OpenHome(NamedTuple):
    home: Home
    journal: Journal
    attempts: Attempts
    leases: FileLeases


@contextmanager
def open_for_writing(home: Home) -> Iterator[OpenHome]:
    home.create()
    key = keyring.signing_key(home)
    keyring.own_key(home, home.log_key_file)
    with closing(SqliteStore(home.database)) as store:
        journal, leases = Journal(store, key, Masker()), FileLeases(home.leases)
        yield OpenHome(home, journal, Attempts(journal, leases), leases)


def acting_user() -> str:
    """The name that a person's entry bears. It is asserted."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
