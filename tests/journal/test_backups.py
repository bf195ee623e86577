"""A journal goes from SQLite to PostgreSQL, into a backup and back, and several machines sign in it."""

import shutil
from contextlib import closing

import pytest

from counterfoil.evidence.checking import check_file
from counterfoil.evidence.trust import Trust
from counterfoil.gate.requests import StartRun
from counterfoil.home import Home
from counterfoil.journal import copying, opening, sqlite
from counterfoil.journal.sqlite import SqliteStore
from counterfoil.journal.sqlite_schema import MIGRATIONS
from counterfoil.model.entries import AttemptStarted, RunStarted
from counterfoil.model.errors import BadInput, StoreDamaged
from counterfoil.records import audit, backups, keyring, queries, rotation, witnessing, writing
from counterfoil.records.export import ExportOptions, export_stored
from tests.support.witness import RunningWitness
from tests.support.workbench import Workbench


def tables(home):
    with closing(opening.store_of(home)) as store, store.read() as reader:
        return {
            table: sorted(row for rows in reader.rows_of(table, columns, 50) for row in rows)
            for table, columns in copying._tables().items()
            if table != "shared_keys"
        }


def record(home):
    with writing.open_for_writing(home) as opened:
        lease = opened.attempts.start(StartRun(RunStarted("agent"), AttemptStarted(), {}))
        opened.attempts.end(lease, 0)
    return lease.run


def test_every_row_survives_a_copy_a_backup_and_a_restore(bench, shell, postgres, database_url, tmp_path):
    local = Home(shell.home)
    bench.sample_run("first")
    record(local)
    shell.environment["COUNTERFOIL_DATABASE_URL"] = database_url
    live = bench.start()
    assert "still live" in shell("copy-to-postgres", code=2).stderr
    bench.attempts.end(live, 0)
    before = tables(local)
    assert shell("copy-to-postgres").stdout == "Copied 3 runs. The copy verifies.\n"
    assert shell.json("backup", "saved", "--with-keys")["intact"]
    saved = shell.folder / "saved"
    assert {path.name for path in saved.iterdir()} == {"journal.db", "log.key", "originals.key"}
    assert saved.stat().st_mode & 0o077 == 0
    for home in (Home(tmp_path / "one"), Home(tmp_path / "two", postgres.fresh_url())):
        assert backups.restore(home, saved, new_keys=False).findings == []
        assert tables(home) == before
        assert keyring.log_key(home).id == keyring.log_key(local).id
        record(home)
        assert audit.verify_home(home, Trust()).findings == []
        with pytest.raises(BadInput, match="already has a journal"):
            backups.restore(home, saved, new_keys=False)


@pytest.mark.parametrize("on_postgres", [False, True])
def test_a_backup_is_of_one_moment_and_its_open_runs_are_fenced_out(
    request, tmp_path, monkeypatch, on_postgres
):
    home = Home(tmp_path / "live", request.getfixturevalue("database_url") if on_postgres else None)
    with writing.open_for_writing(home) as opened:
        bench = Workbench(opened.store, home.leases)
        lease, kind = bench.start(), type(_a_transaction(opened.store))
        rows_of = kind.rows_of

        def while_the_run_goes_on(*arguments):
            bench.gate.admit(lease, bench.tool())
            return rows_of(*arguments)

        monkeypatch.setattr(kind, "rows_of", while_the_run_goes_on)
        report = backups.back_up(home, tmp_path / "saved", with_keys=False)
        monkeypatch.undo()
        assert len(bench.load(lease).steps) > 10
    assert (report.findings, [path.name for path in (tmp_path / "saved").iterdir()]) == ([], ["journal.db"])
    restored = Home(tmp_path / "restored")
    with pytest.raises(BadInput, match=r"needs its log\.key"):
        backups.restore(restored, tmp_path / "saved", new_keys=False)
    assert not restored.has_journal()
    backups.restore(restored, tmp_path / "saved", new_keys=True)
    with writing.open_for_writing(restored) as opened:
        assert opened.gate.admit(lease, bench.tool()).code == "lease_lost"
        assert len(opened.journal.current(lease.run).steps) <= 1


def _a_transaction(store):
    with store.read() as reader:
        return reader


def test_bad_places_are_refused_and_damage_is_told(bench, shell):
    lease = bench.sample_run()
    assert "already exists" in shell("backup", ".", code=2).stderr
    assert "Cannot write" in shell("backup", "no/such", code=2).stderr
    assert "no journal.db" in shell("restore", ".", code=2).stderr
    with bench.store.write() as writer:
        writer.execute("DELETE FROM entries WHERE run = ? AND seq = 3", [lease.run])
    assert "NOT intact" in shell("backup", "saved", code=1).stdout


def test_machines_sign_with_their_own_keys_and_share_the_logs(database_url, tmp_path):
    first, second = (Home(tmp_path / name, database_url) for name in ("first", "second"))
    runs = [record(first)]
    with pytest.raises(BadInput, match=r"log\.key is missing"):
        record(second)
    shutil.copy(first.log_key_file, second.path)
    keyring.own_key(second, second.originals_key_file)
    with pytest.raises(BadInput, match=r"originals\.key is not this database's key"):
        record(second)
    second = second._replace(shared_keys=first.path)
    runs.append(record(second))
    rotation.rotate(first)
    runs += [record(first), record(second)]
    with closing(RunningWitness(tmp_path, witnessing.describe_log(first)[0])) as witness:
        witnessing.add_witness(first, witness.url, witness.key)
        assert [(each.refusal, each.problem) for each in witnessing.submit(second)] == [(None, None)]
    report = audit.verify_home(first, Trust())
    assert (report.findings, len(report.signers), len(report.cosignatures)) == ([], 3, 1)
    assert {key["kid"] for key in rotation.public_keys(second)["keys"]} == report.signers
    with queries.open_store(second) as store:
        for run_id in runs:
            export_stored(second, store, run_id, ExportOptions(tmp_path / f"{run_id}.cf"))
            assert check_file(tmp_path / f"{run_id}.cf", Trust()).findings == []


def test_a_restore_changes_no_backup_and_takes_no_empty_file_for_one(tmp_path, monkeypatch):
    (saved := Home(tmp_path / "saved")).path.mkdir()
    saved.database.touch()
    with pytest.raises(StoreDamaged, match="holds no journal"):
        backups.restore(Home(tmp_path / "new"), saved.path, new_keys=False)
    with closing(SqliteStore(saved.database)) as older, older.write() as writer:
        writer.put_import_memo("log", b"memo")
    before = saved.database.read_bytes()
    monkeypatch.setattr(sqlite, "MIGRATIONS", (*MIGRATIONS, ["CREATE INDEX later ON runs (project)"]))
    backups.restore(Home(tmp_path / "new"), saved.path, new_keys=False)
    assert tables(Home(tmp_path / "new"))["import_memos"] == [("log", b"memo")]
    assert saved.database.read_bytes() == before
