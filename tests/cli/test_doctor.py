"""The PATH holds only what a test puts there, so no agent of the machine's is ever run."""

import shutil
import socket
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from counterfoil.doctor import agents, folder, install, sqlite
from counterfoil.doctor.examination import examine
from counterfoil.home import Home
from counterfoil.journal.sqlite import SqliteStore
from counterfoil.journal.sqlite_schema import MIGRATIONS
from tests.support.fleet import Fleet
from tests.support.requirements import claude_program


@pytest.fixture(autouse=True)
def programs(shell, tmp_path, monkeypatch):
    (path := tmp_path / "bin").mkdir()
    shell.environment["PATH"] = str(path)
    monkeypatch.setenv("PATH", str(path))
    monkeypatch.setenv("HOME", str(shell.user_home))
    return path


def fake(programs, name, script):
    (programs / name).write_text(f"#!/bin/sh\n{script}\n")
    (programs / name).chmod(0o700)


def examined(shell, code=0):
    """Its checks by name. Of those with one name, the last that has a remedy wins."""
    found = shell.json("doctor", code=code)
    checks = [SimpleNamespace(**each) for each in found["checks"]]
    assert found["ok"] == (code == 0)
    assert all(each.remedy for each in checks if each.status in ("warning", "problem"))
    return {each.check: each for each in sorted(checks, key=lambda each: bool(each.remedy))}


def files_in(path):
    return {each: each.is_file() and (each.read_bytes(), each.stat().st_mtime_ns) for each in path.rglob("*")}


def with_journal(shell):
    shell.home.mkdir(mode=0o700)
    SqliteStore(shell.home / "journal.db").close()
    return shell.home / "journal.db"


def test_before_the_first_run_nothing_is_wrong_and_nothing_is_made(shell):
    checks = examined(shell)
    assert {checks[name].status for name in ("home", "journal", "key", "settings", "claude", "codex")} == {
        "absent"
    }
    assert checks.keys().isdisjoint({"server", "database"})
    assert (shell.home.exists(), files_in(shell.user_home)) == (False, {})


def test_an_older_home_is_described_and_left_as_it_is(shell, monkeypatch):
    with_journal(shell)
    key, before = shell("key").stdout.strip(), files_in(shell.home)
    checks = examined(shell)
    assert checks["journal"].detail.startswith(f"Format {len(MIGRATIONS)}, ")
    monkeypatch.setattr(sqlite.sqlite_schema, "MIGRATIONS", (*MIGRATIONS, []))
    (as_older,) = sqlite.check_journal(Home(shell.home))
    assert f"raises to {len(MIGRATIONS) + 1}" in as_older.detail
    assert (checks["home"].status, key in checks["key"].detail) == ("ok", True)
    assert files_in(shell.home) == before


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_journal_in_use_is_read_as_of_its_last_commit(shell, is_linked):
    path = with_journal(shell)
    if is_linked:
        path.symlink_to(path.rename(shell.folder / "elsewhere.db"))
    with closing(sqlite3.connect(path)) as writer:
        writer.execute(f"PRAGMA user_version = {len(MIGRATIONS) + 1}")
        assert examined(shell, 1)["journal"].remedy == "Upgrade Counterfoil."


@pytest.mark.parametrize(
    "harm",
    [
        lambda data: b"no database" * 100,
        lambda data: data[: len(data) // 2],
        lambda data: data[:8192] + b"\xff" * 4096 + data[12288:],
    ],
    ids=["replaced", "cut short", "one page"],
)
def test_a_damaged_journal_is_a_problem(shell, harm):
    path = with_journal(shell)
    path.write_bytes(harm(path.read_bytes()))
    found = examined(shell, 1)["journal"]
    assert ("is damaged" in found.detail, "counterfoil restore" in found.remedy) == (True, True)


def test_a_large_journal_is_not_scanned_and_not_called_sound(shell, monkeypatch):
    path = with_journal(shell)
    with path.open("r+b") as file:
        file.seek(8192)
        file.write(b"\xff" * 4096)
    monkeypatch.setattr(sqlite, "CHECKED_BYTES_MAX", path.stat().st_size - 1)
    [found] = sqlite.check_journal(Home(shell.home))
    assert "Only its schema was read" in found.detail


def test_one_problem_hides_no_other(shell, programs):
    shell.home.mkdir()
    shell.home.chmod(0o755)
    with closing(sqlite3.connect(shell.home / "journal.db")) as other:
        other.execute("CREATE TABLE recipes (name)")
    (shell.home / "journal.db").chmod(0o600)
    (shell.home / "signing.key").write_text("lost")
    (shell.home / "prices.toml").write_text("[models.mine]\ninput = 1")
    (shell.folder / "counterfoil.toml").write_text('deny = ["\\u001b[2J("]')
    fake(programs, "claude", "echo '2.1.9 (Claude Code)'")
    fake(programs, "codex", "echo 1.2.3; exit 1")
    checks = examined(shell, 1)
    assert {checks[name].status for name in ("journal", "key", "prices", "settings", "claude")} == {"problem"}
    assert (checks["codex"].status, checks["home"].remedy) == ("warning", f"Run: chmod 700 {shell.home}")
    assert checks["key"].remedy.startswith("It must hold an Ed25519 key")
    shown = shell("doctor", code=1).stdout
    assert ("Found 5 problems and " in shown, "\x1b" in shown) == (True, False)


def test_an_open_key_is_only_a_warning(shell):
    shell("key")
    (shell.home / "signing.key").chmod(0o640)
    assert examined(shell)["key"].remedy == f"Run: chmod 600 {shell.home / 'signing.key'}"


def test_a_home_that_cannot_be(shell):
    shell.home.write_text("")
    assert "is not a folder" in examined(shell, 1)["home"].detail
    shell.environment["COUNTERFOIL_SERVER"] = "http://127.0.0.1:1"
    assert "COUNTERFOIL_TOKEN" in examined(shell, 1)["home"].detail


@pytest.mark.parametrize(("free", "status"), [(10**6, "problem"), (10**8, "warning"), (10**10, "ok")])
def test_space(shell, monkeypatch, free, status):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=free))
    assert [each.status for each in folder.check_folder(Home(shell.home)) if each.check == "space"] == [
        status
    ]


def test_a_journal_on_a_network_file_system_gets_a_warning(shell, monkeypatch):
    mounts = [SimpleNamespace(mountpoint=shell.folder.resolve(), fstype="nfs4")]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    assert "nfs4" in list(folder.check_folder(Home(shell.folder / "home")))[-1].detail
    assert "nfs4" not in list(folder.check_folder(Home(shell.home)))[-1].detail


def test_an_old_sqlite_is_a_problem(monkeypatch, shell):
    monkeypatch.setenv("COUNTERFOIL_HOME", str(shell.home))
    for variable in ("COUNTERFOIL_SERVER", "COUNTERFOIL_DATABASE_URL"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 7, 0))
    assert [each.status for each in examine() if each.check == "version"] == ["ok", "problem"]


def test_old_prices_get_a_warning(monkeypatch):
    later = time.time() + (install.PRICE_DAYS_MAX + 2) * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    [found] = install.check_price_table()
    assert (found.status, "install --upgrade 'genai-prices" in found.remedy) == ("warning", True)


def test_the_real_claude_code_tells_its_version_and_writes_nothing(shell, programs):
    (programs / "claude").symlink_to(claude_program())
    assert examined(shell)["claude"].status == "ok"
    assert files_in(shell.user_home) == {}


def test_an_agent_that_hangs_is_ended(programs, monkeypatch):
    fake(programs, "claude", "exec /bin/sleep 600")
    monkeypatch.setattr(agents, "ANSWER_S", 0.05)
    before = set(psutil.Process().children())
    assert next(agents.check_agents()).status == "warning"
    assert set(psutil.Process().children()) <= before


def test_each_server_is_asked_whether_it_takes_the_token(shell, tmp_path):
    with closing(Fleet(tmp_path / "fleet")) as fleet, fleet.in_process() as url, socket.socket() as closed:
        for role in ("agent", "reader"):
            shell.environment |= fleet.environment(fleet.token(role), url)
            assert examined(shell)["server"].status == "ok"
        closed.bind(("127.0.0.1", 0))
        shell.environment["COUNTERFOIL_SERVER"] += f",http://127.0.0.1:{closed.getsockname()[1]}"
        assert "out of reach" in examined(shell, 1)["server"].detail
        fleet.revoke(token := fleet.token("agent"))
        shell.environment |= fleet.environment(token, url)
        assert "revoked" in examined(shell, 1)["server"].detail
    assert not shell.home.exists()


def test_postgresql_is_checked_and_not_migrated(shell, postgres, database_url):
    shell.environment["COUNTERFOIL_DATABASE_URL"] = database_url
    assert "Nothing is in" in examined(shell)["database"].detail
    with postgres.connect(database_url) as connection:
        assert not connection.execute(
            "SELECT 1 FROM pg_tables WHERE schemaname = current_schema()"
        ).fetchall()
    shell("key", "export")
    assert f"Format {len(MIGRATIONS)}, in the database" in examined(shell)["database"].detail
    (shell.home / "log.key").unlink()
    assert examined(shell, 1)["database"].detail == f"{shell.home / 'log.key'} is missing."
