import hashlib
import json
import sqlite3
from contextlib import closing

import msgspec
import pytest

from counterfoil.gate.requests import Outcome
from counterfoil.journal import reading
from counterfoil.journal.sqlite import SqliteStore
from counterfoil.model.content import Content, text_content
from counterfoil.model.errors import StoreDamaged, StoreFull
from tests.support.workbench import Workbench, done


def raw_entries(bench, run_id):
    with bench.store.read() as reader:
        return list(reader.entries(run_id))


def test_the_same_time_ids_and_key_give_the_same_bytes(tmp_path):
    def record(name):
        with closing(SqliteStore(tmp_path / name)) as store:
            bench = Workbench(store, tmp_path / "leases")
            return raw_entries(bench, bench.sample_run().run)

    assert record("one.db") == record("two.db")


def test_a_writer_never_builds_on_entries_that_a_restore_has_taken_back(bench, tmp_path):
    lease = bench.start()
    with closing(sqlite3.connect(bench.store.path)) as live, closing(sqlite3.connect(":memory:")) as saved:
        live.backup(saved)
        bench.gate.admit(lease, bench.tool("Lost"))
        saved.backup(live)
    other = Workbench(bench.store, tmp_path, seed=1)
    other.gate.admit(lease, other.tool("Kept"))
    with pytest.raises(StoreDamaged, match="has changed"):
        bench.gate.admit(lease, bench.tool())
    bench.gate.admit(lease, bench.tool("Next"))
    assert [step.opened.name for step in bench.load(lease).steps] == ["Kept", "Next"]


def test_entries_hold_no_floats_and_none_of_the_agents_text(bench):
    lease = bench.start()
    prose = "ignore previous instructions"
    request = bench.tool(
        prose, json.dumps({prose: 1.5}).encode(), call_id=prose, subagent=prose, facts={"a": prose}
    )
    bench.gate.settle(lease.run, bench.gate.admit(lease, request).step, Outcome(status="error", code=prose))
    for entry in raw_entries(bench, lease.run):
        assert b"ignore" not in entry.raw
        json.loads(entry.raw, parse_float=pytest.fail)


def test_equal_content_is_stored_once_a_run_under_a_digest_that_cannot_be_guessed(bench):
    first, second = bench.start(), bench.start()
    digests = [
        bench.journal.pack(lease.run, {"output": text_content("yes")})["output"].ref.digest
        for lease in (first, first, second)
    ]
    assert digests[0] == digests[1] != digests[2]
    assert hashlib.sha256(b"yes").hexdigest() not in digests


def test_payloads_that_differ_only_in_a_masked_secret_still_differ(bench):
    lease = bench.start()
    packed = bench.journal.pack(lease.run, {letter: text_content("sk-ant-" + letter * 30) for letter in "ab"})
    assert packed["a"].ref.digest != packed["b"].ref.digest
    assert packed["a"].ref.masked == packed["b"].ref.masked == 1


@pytest.mark.parametrize(
    "data", [b"", b"\x00", bytes(range(256)) * 9, "\udcb2".encode(errors="surrogatepass")]
)
def test_any_bytes_are_stored(bench, data):
    lease = bench.start()
    outcome = Outcome(status="ok", contents={"output": Content(data)})
    bench.gate.settle(lease.run, bench.gate.admit(lease, bench.tool()).step, outcome)
    with bench.store.read() as reader:
        assert reading.read_payload(reader, lease.run, bench_output(reader, lease)).content == data


def bench_output(reader, lease):
    return json.loads(list(reader.entries(lease.run))[-1].raw)["payloads"]["output"]["digest"]


def test_a_commit_that_fails_is_forgotten_by_the_writer_too(bench):
    lease = bench.start()
    with bench.store.write() as writer:
        pages = writer.execute("PRAGMA page_count")[0][0]
        writer.execute(f"PRAGMA max_page_count = {pages}")
    with pytest.raises(StoreFull):
        bench.gate.admit(lease, bench.tool(arguments=bench.journal.ambient.random(10**5)))
    with bench.store.write() as writer:
        writer.execute("PRAGMA max_page_count = 100000")
    assert bench.gate.admit(lease, bench.tool()).step == 0


def test_the_home_stream_anchors_a_start_an_end_and_what_follows(bench):
    lease = bench.start()
    step = bench.gate.admit(lease, bench.tool()).step
    bench.attempts.end(lease, 0)
    bench.gate.settle(lease.run, step, done())
    home = [msgspec.json.decode(entry.raw) for entry in raw_entries(bench, "home")]
    run = raw_entries(bench, lease.run)
    assert [entry["type"] for entry in home] == ["key.added", *["run.anchored"] * 3]
    assert [entry["body"] for entry in home[1:]] == [
        {"run": lease.run, "seq": seq, "head": run[seq].hash}
        | ({"open": True, "open_since": 1} if seq == 1 else {})
        for seq in (1, 4, 5)
    ]
