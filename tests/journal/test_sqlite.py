import sqlite3
import stat
from contextlib import closing

import pytest

from counterfoil.journal.sqlite import SqliteStore
from counterfoil.journal.sqlite_schema import MIGRATIONS
from counterfoil.model.errors import NewerFormat, StoreError, StoreLocked
from counterfoil.records.audit import verify_store


def test_commits_are_synced_to_a_private_wal(bench, shell):
    bench.sample_run()
    with bench.store.write() as writer:
        assert writer.execute("PRAGMA journal_mode") == [("wal",)]
        assert writer.execute("PRAGMA synchronous") == [(2,)]
    assert {stat.S_IMODE(path.stat().st_mode) for path in shell.home.glob("journal.db*")} == {0o600}


def test_a_migration_keeps_every_run_and_shuts_out_the_older_program(bench):
    lease = bench.sample_run()
    later = (*MIGRATIONS, ["ALTER TABLE runs ADD COLUMN label TEXT"])
    with closing(SqliteStore(bench.store.path, migrations=later)) as migrated, migrated.read() as reader:
        assert reader.execute("SELECT label FROM runs WHERE id = ?", [lease.run]) == [(None,)]
        assert verify_store(reader).findings == []
    with pytest.raises(NewerFormat):
        bench.start()


def test_a_migration_that_fails_changes_nothing(bench):
    lease = bench.sample_run()
    with pytest.raises(StoreError):
        SqliteStore(bench.store.path, migrations=(*MIGRATIONS, ["DELETE FROM entries", "NO SUCH STATEMENT"]))
    assert bench.load(lease).status == "succeeded"


def test_a_lock_that_stays_is_named(bench):
    with (
        closing(sqlite3.connect(bench.store.path)) as other,
        closing(SqliteStore(bench.store.path, lock_wait_s=0.05)) as store,
    ):
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreLocked, match=r"journal\.db"), store.write():
            pytest.fail("The write began")
