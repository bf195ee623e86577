"""A run with the means to read its content, whether it is in the home or in a file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from counterfoil import collector
from counterfoil.home import Home
from counterfoil.model.entries import (
    Entry,
    SignedReceipt,
)
from counterfoil.model.errors import RunNotFound
from counterfoil.model.state import Run, Summary

# The journal and the verifier are loaded on use, since a log that is read where it lies needs neither.
if TYPE_CHECKING:
    from counterfoil.evidence.report import Finding
    from counterfoil.journal.store import Reader

ERASED = b"[erased]"
NOT_IN_FILE = b"[not in this file]"


class Recorded(NamedTuple):
    run: Run
    status: str
    content: Callable[[str], bytes]
    # None for a file that holds no such entry.
    entry: Callable[[int], Entry | None]
    findings: list["Finding"]
    # On demand, since finding them reads every unfinished run's summary.
    children: Callable[[], Sequence[Summary]] = tuple

    def receipt(self, seq: int) -> SignedReceipt | None:
        return None if (entry := self.entry(seq)) is None else entry.envelope.receipt


@contextmanager
def open_recorded(home: Home, reference: str, *, verify: bool = False) -> Iterator[Recorded]:
    """A file with proof is always verified. A stored run's hashes are, and with `verify` its signatures too."""
    if names_a_file(home, reference):
        # Every format's reader comes with it, which a stored run has no need of.
        with collector.importing():
            from counterfoil.records.recorded_files import read_file

        yield read_file(home, reference)
        return
    from counterfoil.journal import reading
    from counterfoil.records import queries

    with queries.open_store(home) as store:
        run = queries.load_run(store, queries.leases_of(home), reference)

        def content(digest: str) -> bytes:
            with store.read() as reader:
                return stored_content(reader, run, digest)

        def entry(seq: int) -> Entry:
            with store.read() as reader:
                return reading.decode_sealed(run.id, next(reader.entries(run.id, seq)))

        findings = []
        if verify:
            from counterfoil.records import audit

            findings = audit.findings_on(home, run.id)
        yield Recorded(
            run,
            run.status,
            content,
            entry,
            findings,
            lambda: queries.unfinished_children(store, queries.leases_of(home), run.id),
        )


def stored_content(reader: "Reader", run: Run, digest: str) -> bytes:
    from counterfoil.journal import reading

    return ERASED if digest in run.erased else reading.read_payload(reader, run.id, digest).content


def names_a_file(home: Home, reference: str) -> bool:
    """A run of that name wins, so that a stray file called `last` changes nothing."""
    try:
        if not Path(reference).exists() or Path(reference).is_dir():
            return False
        if not home.has_journal():
            return True
        from counterfoil.records import queries

        with queries.open_store(home) as store, store.read() as reader:
            queries.find_run(reader, reference)
    except RunNotFound:
        return True
    except (OSError, ValueError):
        pass
    return False
