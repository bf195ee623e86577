"""`verify` catches edits made straight in the database."""

import contextlib

import pytest

from counterfoil.evidence.keys import SigningKey
from counterfoil.model.entries import Body
from counterfoil.records.audit import verify_store
from tests.support.workbench import Workbench

RUN = "run <> 'home'"
EDITS = {
    "entry": (
        [f"UPDATE entries SET raw = replace(raw, 'Bash', 'Read') WHERE {RUN} AND seq = 4"],
        ("content", 4),
    ),
    "signature": ([f"UPDATE entries SET signature = zeroblob(64) WHERE {RUN} AND seq = 3"], ("signature", 3)),
    "unsigned": ([f"UPDATE entries SET signature = NULL WHERE {RUN} AND seq > 6"], ("signature", 7)),
    "payload": (
        ["UPDATE payloads SET data = substr(data, 1, 40) WHERE instr(data, CAST('1200' AS BLOB))"],
        ("payload", 5),
    ),
    "no payload": (["DELETE FROM payloads WHERE instr(data, CAST('argv' AS BLOB))"], ("payload", 0)),
    "drop": ([f"DELETE FROM entries WHERE {RUN} AND seq = 4"], ("drop", 4)),
    "cut": ([f"DELETE FROM entries WHERE {RUN} AND seq > 5"], ("truncation", 6)),
    "cut, with the row mended": (
        [
            f"DELETE FROM entries WHERE {RUN} AND seq > 5",
            f"UPDATE runs SET count = 6, head = (SELECT hash FROM entries WHERE {RUN} AND seq = 5) WHERE id <> 'home'",
        ],
        ("truncation", 6),
    ),
    "whole run": (
        [f"DELETE FROM entries WHERE {RUN}", "DELETE FROM runs WHERE id <> 'home'"],
        ("truncation", 0),
    ),
    "hidden run": (["DELETE FROM runs WHERE id <> 'home'"], ("head", -1)),
    "listing": (["UPDATE runs SET summary = replace(summary, 'succeeded', 'failed')"], ("head", -1)),
    "name": (["UPDATE runs SET name = 'other' WHERE id <> 'home'"], ("head", -1)),
    "anchor": (["DELETE FROM entries WHERE run = 'home' AND seq = 1"], ("drop", 1)),
}


def findings(bench):
    with bench.store.read() as reader:
        return [(finding.fault, finding.index) for finding in verify_store(reader).findings]


def edit(bench, statements):
    with bench.store.write() as writer:
        for statement in statements:
            writer.execute(statement)


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_found(bench, name):
    statements, expected = EDITS[name]
    bench.sample_run()
    assert findings(bench) == []
    edit(bench, statements)
    assert findings(bench) == [expected]


def test_a_signature_by_a_key_that_the_home_never_announced(bench, shell):
    lease = bench.start()
    stranger = Workbench(bench.store, shell.home / "leases", seed=1, key=SigningKey(bytes(32)))
    stranger.journal._key_announced = True
    stranger.gate.admit(lease, stranger.tool())
    assert findings(bench) == [("signature", 2)]


@pytest.mark.parametrize("name", ["entry", "cut", "cut, with the row mended", "payload", "signature"])
def test_a_changed_run_gets_no_freshly_signed_head(bench, shell, name):
    bench.sample_run()
    edit(bench, EDITS[name][0])
    assert "class=" in shell("verify", code=1).stderr
    assert "counterfoil verify" in shell("export", "last", "-o", "run.cf", code=2).stderr
    assert list(shell.folder.iterdir()) == []


def test_an_entry_of_a_later_version_is_kept_verified_and_exported(bench, shell):
    class Invented(Body, frozen=True):
        TYPE = "invented.later"
        detail: int

    lease = bench.start()
    with bench.journal.append(lease.run) as commit:
        commit.add(Invented(7), "tomorrow")
    bench.attempts.end(lease, 0)
    shell("verify")
    shell("export", "last", "-o", "run.cf")
    shell("verify", "run.cf")
    assert b'"body":{"detail":7}' in (shell.folder / "run.cf").read_bytes()
    assert "1 entry from a newer version" in shell("show", "last").stdout


def test_every_single_edit_drop_swap_repeat_and_cut(bench):
    class Undo(Exception):
        pass

    def after(*statements):
        with contextlib.suppress(Undo), bench.store.write() as writer:
            for statement in statements:
                writer.execute(statement)
            found = [(finding.fault, finding.index) for finding in verify_store(writer).findings]
            raise Undo
        return found

    last = bench.load(bench.sample_run()).count - 1
    for seq in range(last + 1):
        this, following = f"{RUN} AND seq = {seq}", f"{RUN} AND seq = {seq + 1}"
        assert after(f"UPDATE entries SET raw = replace(raw, ':17', ':16') WHERE {this}") == [
            ("content", seq)
        ]
        assert after(f"DELETE FROM entries WHERE {this}") == [("drop" if seq < last else "truncation", seq)]
        assert after(f"DELETE FROM entries WHERE {RUN} AND seq >= {seq}") == [("truncation", seq)]
        columns = f"NULL, run, {last + 1}, raw, hash, key, signature"
        repeat = f"INSERT INTO entries SELECT {columns} FROM entries WHERE {this}"
        assert after(repeat) == [("reorder", last + 1)]
        if seq < last:
            moves = [(this, -1), (following, seq), (f"{RUN} AND seq = -1", seq + 1)]
            swapped = after(*(f"UPDATE entries SET seq = {place} WHERE {which}" for which, place in moves))
            assert swapped == [("reorder", seq), ("reorder", seq + 1)]
