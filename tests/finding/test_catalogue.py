"""The catalogue follows the journal, can always be rebuilt, and keeps nothing that was erased."""

import json
import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from counterfoil.journal import catalogue_file
from counterfoil.journal.publishing import publish
from counterfoil.model.finding import Filters, Grouping
from counterfoil.records import catalogue, erasure
from counterfoil.records.catalogue import Watcher
from counterfoil.records.finding.spending import costs
from tests.support.history import catch_up, drafts, model_call, prompt, search, store, tool
from tests.support.postgres import on_both_stores
from tests.support.requirements import without_roots_privilege
from tests.support.transcripts import assistant, transcript, user
from tests.support.workbench import done


def calls_counted(home):
    return costs(home, Grouping.DAY, Filters(), Watcher()).total.model_calls


def work_to_catch_up(home):
    totals = [0]
    catch_up(home, lambda done, total: totals.append(total))
    return totals[-1]


def home_bytes(home):
    # In another process: closing a database's file here would drop this process's locks on it.
    files = [path for path in home.path.iterdir() if path.is_file()]
    return subprocess.run(["cat", *files], capture_output=True, check=True).stdout.lower()


@pytest.fixture
def short_turns(monkeypatch):
    monkeypatch.setattr(catalogue, "_TURN_S", 0)
    monkeypatch.setattr("counterfoil.records.finding.batches._BATCH_ENTRIES", 7)


@on_both_stores
def test_only_what_is_new_is_read(bench, home):
    lease = bench.start()
    early = bench.gate.admit(lease, bench.tool()).step
    for _ in range(20):
        bench.gate.report(lease, bench.tool(), done())
    assert (work_to_catch_up(home), work_to_catch_up(home)) == (2 * bench.load(lease).count, 0)
    bench.gate.settle(lease.run, early, done("at last"))
    assert work_to_catch_up(home) == 2
    assert [(hit.step, hit.name) for hit in search(home, "at last")] == [(early, "Bash")]
    assert not home.catalogue.exists() if home.database_url else home.catalogue.stat().st_mode & 0o077 == 0


@on_both_stores
def test_an_import_is_neither_seen_early_nor_missed(bench, home, monkeypatch):
    monkeypatch.setattr("counterfoil.journal.bulk._BATCH_ENTRIES", 500)

    def slowly():
        for position, draft in enumerate(drafts([tool("needle"), *[model_call(1)] * 800])):
            if position == 1600:
                store(bench, tool("hay"))
                assert (len(search(home, "hay")), search(home, "needle"), calls_counted(home)) == (1, [], 0)
            yield draft

    publish(bench.journal, "a" * 32, slowly())
    assert (len(search(home, "needle")), calls_counted(home)) == (1, 800)


def test_a_log_that_has_grown_corrects_what_was_counted(home, shell):
    lines = transcript(
        "a",
        user("Refund Jo."),
        assistant("first", "Looking.", output=1),
        assistant("first", "Found.", output=40),
    )
    for count, output_tokens in ((2, 1), (3, 40)):
        (shell.folder / "a.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines[:count]))
        shell("import", "a.jsonl")
        total = costs(home, Grouping.DAY, Filters(), Watcher()).total
        assert (total.model_calls, total.output_tokens) == (1, output_tokens)
        assert [len(search(home, word)) for word in ("refund", "looking", "found")] == [1, 1, count - 2]


@on_both_stores
def test_an_interrupted_catch_up_keeps_its_work(bench, home, short_turns):
    def interrupt(done, total):
        if done > 20:
            raise KeyboardInterrupt

    store(bench, *[model_call(1), tool("needle")] * 20)
    with pytest.raises(KeyboardInterrupt):
        catch_up(home, interrupt)
    assert 0 < work_to_catch_up(home) <= 2 * 83 - 20
    assert (len(search(home, "needle")), calls_counted(home)) == (20, 20)


@on_both_stores
def test_commands_that_catch_up_at_once_agree(bench, home, short_turns):
    for _ in range(4):
        store(bench, *[model_call(1), tool("needle")] * 10)
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda _: (len(search(home, "needle")), calls_counted(home)), range(4))
    assert list(answers) == [(40, 40)] * 4
    assert work_to_catch_up(home) == 0


@pytest.mark.parametrize(
    "harm",
    [
        lambda data: b"not a database" * 100,
        lambda data: data[: len(data) // 2],
        lambda data: data[:8192] + b"\xff" * (len(data) - 8192),
        "PRAGMA user_version = 99",
        "DROP TABLE spend",
        "UPDATE cards SET card = 'junk'",
    ],
)
def test_a_damaged_or_foreign_catalogue_is_rebuilt(bench, home, harm):
    store(bench, model_call(1), tool("needle"))
    catch_up(home)
    if callable(harm):
        home.catalogue.write_bytes(harm(home.catalogue.read_bytes()))
    else:
        with closing(sqlite3.connect(home.catalogue, isolation_level=None)) as connection:
            connection.execute(harm)
    assert (calls_counted(home), len(search(home, "needle")), work_to_catch_up(home)) == (1, 1, 0)


def test_a_journal_that_was_restored_from_a_backup_is_followed(bench, home, tmp_path):
    lease = bench.start()
    bench.store.close()
    shutil.copy(home.database, tmp_path / "backup")
    bench.gate.report(lease, bench.tool(), done("needle"))
    store(bench, model_call(1), tool("needle"))
    assert (len(search(home, "needle")), calls_counted(home)) == (2, 1)
    bench.store.close()
    shutil.copy(tmp_path / "backup", home.database)
    assert (search(home, "needle"), calls_counted(home)) == ([], 0)


def test_a_damaged_run_is_named_and_the_others_are_found(bench, home, shell):
    damaged, _ = (store(bench, model_call(1), tool("needle")) for _ in range(2))
    with closing(sqlite3.connect(home.database, isolation_level=None)) as connection:
        connection.execute("UPDATE entries SET raw = 'junk' WHERE run = ? AND seq = 2", (damaged,))
    assert (len(search(home, "needle")), calls_counted(home)) == (1, 1)
    assert f"run {damaged[:8]} cannot be read" in shell("cost").stderr


@pytest.mark.parametrize("catalogued", [0, 1, 2])
def test_a_read_only_home_answers(bench, home, shell, catalogued):
    for number in (1, 2):
        store(bench, model_call(1), tool("needle"))
        if number <= catalogued:
            catch_up(home)
    bench.store.close()
    before = home_bytes(home)
    for path in (*home.path.iterdir(), home.path):
        path.chmod(0o500)
    assert shell("search", "needle", before=without_roots_privilege()).stdout.count("«needle»") == 2
    assert home_bytes(home) == before
    home.path.chmod(0o700)


def test_a_catalogue_that_stays_locked_does_not_stop_an_answer(bench, home, monkeypatch):
    monkeypatch.setattr(catalogue_file, "LOCK_WAIT_S", 0.01)
    catch_up(home)
    store(bench, tool("needle"))
    with closing(sqlite3.connect(home.catalogue, isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        assert len(search(home, "needle")) == 1


@pytest.mark.parametrize(
    "command", [("erase", "--matching", "quixotic", "--reason", "asked"), ("retention", "1d")]
)
def test_erased_words_leave_every_file(bench, home, shell, command):
    # Long enough to be compressed in the journal, so that only the catalogue has the words in the clear.
    padding = " and so on" * 100
    store(bench, prompt(f"Quixotic{padding}"), tool("zugzwang", f"quixotic{padding}"), at="2020-01-01T00:00Z")
    store(bench, model_call(1), prompt("bystander"), at="2020-01-02T00:00Z")
    store(bench, tool("survivor"), at="2100-01-01T00:00Z")
    assert len(search(home, "quixotic")) == 2
    # An open connection keeps the WAL from being removed as the command ends.
    with closing(sqlite3.connect(home.catalogue)) as idle:
        idle.execute("SELECT count(*) FROM cards").fetchall()
        assert b"quixotic" in home_bytes(home)
        shell(*command, "--yes")
        assert b"uixotic" not in home_bytes(home)
    kept = command[0] == "erase"
    found = {word: len(search(home, word)) for word in ("quixotic", "zugzwang", "bystander", "survivor")}
    assert found == {"quixotic": 0, "zugzwang": kept, "bystander": kept, "survivor": 1}
    assert calls_counted(home) == 1


def test_a_repeat_finishes_an_erasure_that_was_cut_short(bench, home, shell, monkeypatch):
    store(bench, prompt("quixotic"))
    catch_up(home)
    monkeypatch.setattr(catalogue, "remove_erased", lambda home, store: None)
    erasure.erase(home, erasure.plan_erasure(home, erasure.Selection(text="quixotic")), "asked")
    assert b"quixotic" in home_bytes(home)
    shell("erase", "--matching", "quixotic", "--reason", "asked", "--yes")
    assert b"uixotic" not in home_bytes(home)
