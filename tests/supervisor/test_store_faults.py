"""When the journal cannot be written, the error is clear and no action happens."""

import resource
import sqlite3
from contextlib import closing

import pytest

from tests.support.client import call
from tests.support.requirements import without_roots_privilege
from tests.support.shell import python


def refused_to_start(shell, **options):
    result = shell("run", "--", "touch", "ran", code=125, **options)
    assert not (shell.folder / "ran").exists()
    assert len(result.stderr.splitlines()) == 1
    return result.stderr


def test_a_disk_that_fills_up_stops_the_run_with_every_sent_call_recorded(shell, model):
    spender = """
import json, os, urllib.request
while True:
    messages = [{"role": "user", "content": os.urandom(40000).hex()}]
    body = {"model": "claude-sonnet-4-5", "max_tokens": 9, "messages": messages}
    try:
        urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json.dumps(body).encode()).read()
    except Exception:
        pass
"""

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    result = shell("run", "--", *python(spender), code=125, preexec_fn=small_disk)
    assert "The disk is full" in result.stderr
    assert str(shell.home) in result.stderr
    run = shell.show()
    assert run["status"] in ("interrupted", "failed")
    assert len(run["steps"]) == len(model.calls) > 0
    shell("verify")


def test_a_read_only_home_refuses_a_run_and_can_still_be_read(shell):
    before = without_roots_privilege()
    shell("run", "--", "true")
    for path in (*shell.home.rglob("*"), shell.home):
        path.chmod(0o500 if path.is_dir() else 0o400)
    try:
        assert "COUNTERFOIL_HOME" in refused_to_start(shell, before=before)
        for arguments in (["runs"], ["show", "last"], ["verify"], ["export", "last", "-o", "run.cf"]):
            shell(*arguments, before=before)
        shell.environment["COUNTERFOIL_HOME"] = str(shell.home / "new")
        assert "Permission denied" in refused_to_start(shell, before=before)
    finally:
        for path in (shell.home, shell.home / "leases"):
            path.chmod(0o700)


def test_a_home_that_is_a_file(shell):
    shell.home.write_text("")
    assert "COUNTERFOIL_HOME" in refused_to_start(shell)
    assert "COUNTERFOIL_HOME" in shell("runs", code=2).stderr


def test_a_database_locked_in_mid_run_lets_no_call_out(shell, model):
    with shell.live_run(code=125) as live, closing(sqlite3.connect(shell.home / "journal.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        assert len(shell.json("runs")) == 1
        assert b"locked" in call(live).body
    assert model.calls == []
    assert "stayed locked by another program" in live.stderr
    assert shell.show()["stop_reason"]["code"] == "store_locked"


@pytest.mark.parametrize("damage", ["overwritten", "cut", "foreign"])
def test_a_damaged_database(shell, damage):
    shell("run", "--", "true")
    path = shell.home / "journal.db"
    if damage == "foreign":
        path.unlink()
        with closing(sqlite3.connect(path)) as other:
            other.execute("CREATE TABLE recipes (name)")
    else:
        path.write_bytes(b"x" * 9000 if damage == "overwritten" else path.read_bytes()[:5000])
    before = path.read_bytes()
    assert str(path) in refused_to_start(shell)
    for command in ("runs", "verify"):
        assert str(path) in shell(command, code=2).stderr
    assert path.read_bytes() == before


def test_a_store_from_a_newer_version(shell):
    shell("run", "--", "true")
    with closing(sqlite3.connect(shell.home / "journal.db")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "Upgrade Counterfoil" in refused_to_start(shell)
    assert "newer" in shell("show", "last", code=2).stderr


def test_a_key_of_a_later_version_asks_for_an_upgrade_and_is_not_shown(shell):
    shell.home.mkdir()
    (shell.home / "signing.key").write_text("counterfoil-secret-key-v2:" + "5e" * 32)
    said = refused_to_start(shell)
    assert "Upgrade Counterfoil" in said and "5e5e" not in said


def test_a_damaged_key_is_never_replaced(shell):
    shell.home.mkdir()
    (shell.home / "signing.key").write_text("torn")
    assert "signing.key is not a signing key" in refused_to_start(shell)
    assert (shell.home / "signing.key").read_text() == "torn"


def test_a_setting_for_another_store_is_not_ignored(shell):
    shell.environment["COUNTERFOIL_DATABASE_URL"] = f"postgresql:///x?host={shell.folder}"
    assert "COUNTERFOIL_DATABASE_URL" in refused_to_start(shell)
