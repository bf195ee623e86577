import pytest

from counterfoil.evidence.trust import Trust
from counterfoil.home import Home
from counterfoil.records import audit, queries
from counterfoil.records.importing import import_files
from counterfoil.records.recorded import open_recorded
from tests.support.transcripts import saved_lines


class Desk:
    """Imports into a scratch home, in the test's own process."""

    def __init__(self, root):
        self.home, self.folder = Home(root / "home"), root / "logs"

    def save(self, name, lines):
        return saved_lines(self.folder / name, lines)

    def take(self, *paths, **options):
        """Whatever was imported, the home must then verify."""
        outcome = import_files(self.home, paths or [self.folder], **options)
        assert audit.verify_home(self.home, Trust()).findings == []
        return outcome

    def run(self, reference):
        with open_recorded(self.home, reference) as recorded:
            return recorded.run

    def content(self, reference):
        with open_recorded(self.home, reference) as recorded:
            return b"\n".join(recorded.content(ref.digest) for _, _, ref in recorded.run.payload_refs())

    def totals(self):
        with queries.open_store(self.home) as store, store.read() as reader:
            return [queries.stored_summary(row).totals for row in reader.runs()]

    def rows(self, table):
        with queries.open_store(self.home) as store, store.read() as reader:
            return reader.execute(f"SELECT count(*) FROM {table}")[0][0]


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("counterfoil.journal.bulk._BATCH_ENTRIES", 4)
    monkeypatch.setattr("counterfoil.formats.logs.assembly.CHUNK_HAPPENINGS", 4)
    monkeypatch.setattr("counterfoil.journal.sql._CLAIMS_AT_ONCE", 7)
    monkeypatch.setattr("counterfoil.spilling.HELD_MAX", 2)
