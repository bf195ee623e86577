"""What the store does on PostgreSQL alone: its connections, its migrations and its failures."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from counterfoil.home import Home
from counterfoil.journal import timed_leases
from counterfoil.journal.postgres import pool, schema
from counterfoil.journal.postgres.catalogue import PostgresCatalogue
from counterfoil.journal.postgres.link import Link
from counterfoil.journal.postgres.store import PostgresStore, Transaction
from counterfoil.journal.sqlite_schema import MIGRATIONS
from counterfoil.journal.timed_leases import TimedLeases
from counterfoil.model.errors import Error, NewerFormat, StoreError, StoreUnreachable
from counterfoil.records.audit import verify_store
from tests.support.postgres import Postgres
from tests.support.shell import python, wait_until
from tests.support.transcripts import assistant, saved_lines, transcript, user
from tests.support.workbench import KEY, PERSON, Workbench, done

FORKING_SERVICE = """
import os, counterfoil
with counterfoil.open_run("parent") as run:
    run.effect("before", lambda payload, key: 1, None)
    if (child := os.fork()) == 0:
        with counterfoil.open_run("child") as own:
            for number in range(20):
                own.effect("child", lambda payload, key: payload, number)
        os._exit(0)
    for number in range(20):
        run.effect("parent", lambda payload, key: payload, number)
    assert os.waitpid(child, 0)[1] == 0
"""


def test_servers_that_start_at_once_migrate_once(database_url):
    def start(migrations):
        with pool.Pool(database_url, 1).link() as link:
            together.wait()
            schema.migrate(link, migrations)
            version = link.ask(schema.VERSION)
            link.close()
            return version

    together = threading.Barrier(4)
    for migrations in (MIGRATIONS, (*MIGRATIONS, ["ALTER TABLE runs ADD COLUMN label TEXT"])):
        with ThreadPoolExecutor(4) as threads:
            assert list(threads.map(start, [migrations] * 4)) == [[(len(migrations),)]] * 4


def test_a_migration_is_all_or_nothing_and_shuts_out_the_older_program(database_url, tmp_path):
    bench = Workbench(PostgresStore(database_url), tmp_path)
    lease = bench.sample_run()
    with pytest.raises(StoreError):
        PostgresStore(database_url, migrations=(*MIGRATIONS, ["DELETE FROM entries", "NO SUCH STATEMENT"]))
    assert bench.load(lease).status == "succeeded"
    newer = PostgresStore(database_url, migrations=(*MIGRATIONS, ["ALTER TABLE runs ADD COLUMN label TEXT"]))
    with pytest.raises(NewerFormat), bench.store.write() as writer:
        writer.delete_stream(lease.run)
    with newer.read() as reader:
        assert (verify_store(reader).findings, len(reader.runs())) == ([], 1)


def test_a_killed_server_loses_no_commit_and_no_lease(tmp_path, monkeypatch):
    monkeypatch.setenv(timed_leases.LIFETIME_VARIABLE, "3600")
    with closing(Postgres(tcp=True, synchronous_commit="off")) as server:
        store = PostgresStore(server.fresh_url())
        bench = Workbench(store, tmp_path, leases=TimedLeases(store, store.exclusive))
        lease = bench.start()
        step = bench.gate.admit(lease, bench.tool()).step
        with store.write() as writer:
            assert writer.execute("SHOW synchronous_commit") == [("on",)]
            # As if the server were to be down for longer than the lease lasts.
            writer.execute("UPDATE leases SET renewed_at = 0")
        with pytest.raises(StoreUnreachable), store.write() as writer:
            # This leaves a connection idle, to be found dead later.
            bench.load(lease)
            writer.lock_run(lease.run)
            writer.delete_stream(lease.run)
            server.kill()
        server.start()
        bench.attempts.recover_abandoned()
        bench.gate.settle(lease.run, step, done())
        assert bench.attempts.end(lease, 0).status == "succeeded"
        with store.read() as reader:
            assert verify_store(reader).findings == []


def test_the_gate_asks_about_leases_with_every_connection_in_use(database_url, tmp_path):
    store = PostgresStore(database_url, connections=1)
    bench = Workbench(store, tmp_path, leases=TimedLeases(store, store.exclusive))
    lease = bench.start()
    with store.exclusive("import"):
        bench.attempts.recover(lease.run)
    assert bench.load(lease).status == "running"


def test_an_exclusive_turn_holds_across_connections(database_url, postgres):
    def second():
        with store.exclusive("import"):
            order.append("second")

    store, order = PostgresStore(database_url), []
    waiting = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    with ThreadPoolExecutor(1) as threads, postgres.connect() as observer, store.exclusive("import"):
        threads.submit(second)
        wait_until(lambda: observer.execute(waiting).fetchall(), "the second waits")
        order.append("first")
    assert order == ["first", "second"]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://jo:hunter2@/x?host={}",
        "host={} password=hunter2",
        "postgresql://jo:hunter2%zz@/x?host={}",
        "postgresql://jo:hun@ter2@/x?port=1&host={}&dbname=a@b",
        "jo:hunter2@{}",
    ],
)
def test_no_error_shows_the_password(tmp_path, url):
    with pytest.raises(Error, match="COUNTERFOIL_DATABASE_URL") as failure:
        PostgresStore(url.format(tmp_path))
    assert "ter2" not in f"{failure.value} {Home(tmp_path, url)!r}"
    assert failure.value.__cause__ is None


def test_the_commands_and_a_forking_service_use_the_database(shell, database_url):
    shell.environment["COUNTERFOIL_DATABASE_URL"] = database_url
    shell("run", "--name", "outer", "--", *python(FORKING_SERVICE))
    runs = shell.json("runs")
    assert {run["name"]: run["status"] for run in runs} == dict.fromkeys(
        ("outer", "parent", "child"), "succeeded"
    )
    assert shell.json("verify")["intact"]
    assert not list(shell.home.glob("*.db"))


def test_an_imports_workers_share_the_database(shell, database_url):
    shell.environment["COUNTERFOIL_DATABASE_URL"] = database_url
    for name in "abcd":
        lines = transcript(name, user(f"Refund \0 {name}."), assistant(name, "Done."))
        saved_lines(shell.folder / "logs" / f"{name}.jsonl", lines)
    for _ in range(2):
        shell("import", "logs", "--jobs", 2)
    assert len(shell.json("runs")) == shell.json("backup", "saved")["runs"] == 4


@pytest.mark.parametrize("table", ["runs", "cards"])
def test_a_table_of_another_program_is_named_and_kept(postgres, database_url, table):
    with postgres.connect(database_url) as other:
        other.execute(f"CREATE TABLE {table} AS SELECT 'theirs'")
        with pytest.raises(StoreError, match=f'"{table}" already exists.*of its own'):
            PostgresCatalogue(database_url)
        assert other.execute(f"SELECT * FROM {table}").fetchall() == [("theirs",)]


def test_a_database_that_cannot_hold_all_text_is_refused(postgres):
    with postgres.connect() as admin:
        admin.execute("CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    with pytest.raises(Error, match=r"LATIN1.*UTF8"):
        PostgresStore(f"{postgres.url}&dbname=latin")


def test_a_run_costs_the_same_few_round_trips_whatever_came_before(database_url, tmp_path, monkeypatch):
    def trips_of(work):
        trips.clear()
        return work(), trips.count(threading.get_ident())

    def bench_with(key):
        return Workbench(store, tmp_path, next(seeds), key, TimedLeases(store, store.exclusive))

    store, trips, exchange, seeds = PostgresStore(database_url), [], Link.exchange, itertools.count()
    bench_with(PERSON).sample_run()
    bench_with(KEY).sample_run()
    monkeypatch.setattr(Link, "exchange", lambda link: trips.append(threading.get_ident()) or exchange(link))
    # No entry of the home stream is read, so its length cannot matter.
    monkeypatch.setattr(Transaction, "entries", None)
    bench = bench_with(KEY)
    lease, starting = trips_of(bench.start)
    bench.gate.admit(lease, bench.tool())
    decision, admitting = trips_of(lambda: bench.gate.admit(lease, bench.tool()))
    _, settling = trips_of(lambda: bench.gate.settle(lease.run, decision.step, done()))
    assert (starting, admitting, settling) == (6, 2, 2)
