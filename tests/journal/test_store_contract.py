"""What every store must do. Each test runs on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from counterfoil.evidence.checking import check_file
from counterfoil.evidence.trust import Trust
from counterfoil.gate.requests import Admitted
from counterfoil.home import Home
from counterfoil.journal.postgres.store import PostgresStore
from counterfoil.journal.sqlite import SqliteStore
from counterfoil.journal.store import RunRow, WitnessRow
from counterfoil.model.entries import AccountSet
from counterfoil.model.errors import BadInput
from counterfoil.model.sealed import Checkpoint, SealedEntry
from counterfoil.records.audit import verify_store
from counterfoil.records.export import ExportOptions, export_stored
from tests.support.workbench import KEY, Workbench, done, make_grant


@pytest.fixture(params=["sqlite", "postgresql"])
def connect(request, tmp_path):
    """Opens one more connection to the same empty store."""
    if request.param == "postgresql":
        address = request.getfixturevalue("database_url")
    opened = []

    def connect():
        opened.append(
            SqliteStore(tmp_path / "journal.db") if request.param == "sqlite" else PostgresStore(address)
        )
        return opened[-1]

    yield connect
    for store in opened:
        store.close()


def row(run_id, name=None, started_at=1):
    return RunRow(run_id, "default", b"\x00secret", name, started_at, 1, "head", b"{}")


def test_bytes_come_back_exactly(connect):
    store = connect()
    entries = [SealedEntry(seq, b"\x00\xff%d" % seq, "hash") for seq in range(2500)]
    entries[-1] = SealedEntry(2499, b"last", "hash", Checkpoint("key", bytes(64)))
    with store.write() as writer:
        writer.add_run(row("a", started_at=2**60))
        for entry in entries:
            writer.add_entry("a", writer.next_position(), entry)
        writer.add_payload("a", "digest", b"\x00first")
        writer.add_payload("a", "digest", b"second")
    with connect().read() as reader:
        assert reader.run("a") == row("a", started_at=2**60)
        assert list(reader.entries("a")) == entries
        assert list(reader.entries("a", 2498)) == entries[2498:]
        assert (reader.entry("a", 7).raw, reader.entry("b", 7)) == (entries[7].raw, None)
        assert (reader.payload("a", "digest"), reader.payload("b", "digest")) == (b"\x00first", None)
        assert reader.stream_ids() == ["a"]


def test_runs_are_found_newest_first_and_wildcards_are_text(connect):
    store = connect()
    with store.write() as writer:
        for run in (
            row("ab1", "x", 1),
            row("ab2", "x", 3),
            row("c", "y", 2),
            row("home"),
            row("c", "again", 9),
        ):
            writer.add_run(run)
    with store.read() as reader:
        assert [run.id for run in reader.runs()] == ["ab2", "c", "ab1"]
        assert [run.id for run in reader.runs(name="x", limit=1)] == ["ab2"]
        assert [run.id for run in reader.runs(id_prefix="ab")] == ["ab2", "ab1"]
        assert reader.runs(id_prefix="%") == reader.runs(id_prefix="a_") == reader.runs(name="again") == []


def test_a_failed_transaction_leaves_nothing(connect):
    store = connect()
    with pytest.raises(ZeroDivisionError), store.write() as writer:
        writer.add_run(row("a"))
        writer.add_payload("a", "digest", b"x")
        raise ZeroDivisionError
    with store.read() as reader:
        assert (reader.run("a"), reader.payload("a", "digest")) == (None, None)


def test_a_reader_keeps_one_view_while_another_writes(connect):
    first, second = connect(), connect()
    with first.read() as reader:
        assert reader.runs() == []
        with second.write() as writer:
            writer.add_run(row("a"))
        assert reader.runs() == []


def test_a_whole_run_records_verifies_and_exports(connect, tmp_path):
    bench = Workbench(connect(), tmp_path / "leases")
    lease = bench.sample_run()
    with bench.store.read() as reader:
        report = verify_store(reader)
    assert (report.findings, report.runs, report.receipts) == ([], 1, 3)
    export_stored(Home(tmp_path), bench.store, lease.run, ExportOptions(tmp_path / "run.cf", head_key=KEY))
    assert check_file(tmp_path / "run.cf", Trust()).findings == []


def test_writers_on_separate_connections_share_one_chain_and_one_budget(connect, tmp_path):
    benches = [Workbench(connect(), tmp_path / "leases", seed) for seed in range(4)]
    # Room for five reservations of 10,100,000 nanodollars.
    lease = benches[0].start(budget=51_000_000)

    def work(bench):
        for _ in range(10):
            bench.gate.settle(lease.run, bench.gate.admit(lease, bench.tool()).step, done())
        bench.sample_run()
        return sum(isinstance(bench.gate.admit(lease, bench.model_call()), Admitted) for _ in range(4))

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(work, benches)) == 5
    assert benches[0].load(lease).totals.tool_calls == 40
    with benches[0].store.read() as reader:
        assert verify_store(reader).findings == []


def test_runs_on_separate_connections_share_one_grants_spend(connect, tmp_path):
    grant = make_grant(spend=51_000_000)
    benches = [Workbench(connect(), tmp_path / "leases", seed) for seed in range(4)]

    def work(bench):
        lease = bench.start(grant=grant)
        return sum(isinstance(bench.gate.admit(lease, bench.model_call()), Admitted) for _ in range(4))

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(work, benches)) == 5


def test_witnesses_and_their_checkpoints_are_kept(connect):
    store = connect()
    with store.write() as writer:
        for witness in (WitnessRow("a", "url"), WitnessRow("b", "url"), WitnessRow("a", "new", 3, "refused")):
            writer.put_witness(witness)
        writer.delete_witness("b")
        for size in (*range(100, 0, -1), 99):
            writer.put_cosigned(size, f"note {size}")
    with store.read() as reader:
        assert reader.witnesses() == [WitnessRow("a", "new", 3, "refused")]
        assert list(reader.cosigned(20)) == [f"note {size}" for size in range(20, 101)]


def test_resume_keys_and_effect_keys_find_their_runs(connect):
    with connect().write() as writer:
        writer.lock_key("ticket")
        for position, run_id in enumerate("abc"):
            writer.add_run(row(run_id))
            writer.put_resume_key("other" if run_id == "c" else "ticket", run_id, position, finished=False)
        writer.put_resume_key("ticket", "a", 9, finished=True)
        for run_id in "aab":
            writer.add_effect_key("order-1", run_id)
    with connect().read() as reader:
        assert (reader.newest_under("ticket"), reader.newest_under("tick%")) == ("b", None)
        assert [(key, run.id) for key, run in reader.unfinished()] == [("ticket", "b"), ("other", "c")]
        assert (sorted(reader.runs_using("order-1")), reader.runs_using("order-2")) == (["a", "b"], [])


def test_account_limits_are_replaced_and_removed(connect):
    team, raised = (AccountSet("acme", "month", "lead", {"cost": cost}) for cost in (5, 10**15))
    project = AccountSet("acme/web", "day", "lead", {"cost": 1})
    with connect().write() as writer:
        for terms in (project, team, raised):
            writer.put_account_limits(terms)
    with connect().write() as writer:
        assert writer.account_limits() == [raised, project]
        writer.put_account_limits(AccountSet("acme/web", "day", "lead", {}))
        assert writer.account_limits(["acme", "acme/web"]) == [raised]


def test_approvals_are_found_by_prefix_until_they_expire(connect):
    with connect().write() as writer:
        writer.add_run(row("a"))
        writer.add_approval("ab1", "a", 2**60)
        writer.add_approval("ac2", "a", 7)
    with connect().read() as reader:
        assert reader.approvals() == [("ac2", "a"), ("ab1", "a")]
        assert reader.approvals(expiring_after=7) == reader.approvals(id_prefix="ab") == [("ab1", "a")]
        assert reader.approvals(id_prefix="a%") == []


def test_a_claim_has_one_holder_and_an_unpublished_import_can_be_removed(connect):
    store = connect()
    with store.write() as writer:
        writer.add_run(RunRow("a", "default", b"", None, 1, 0, "head", b""))
        writer.add_entries("a", [(seq, b"\x00%d" % seq, "hash") for seq in range(5)])
        writer.add_payloads("a", {"one": b"\x00", "two": b"2"})
        assert writer.add_claims("a", [-(2**63), 7]) == 2
        writer.put_import_memo("key", b"old")
    with connect().write() as writer:
        assert writer.add_claims("b", [7, 2**63 - 1]) == 1
        writer.put_import_memo("key", b"new")
        assert writer.holders([*range(1500), 2**63 - 1]) == {7: "a", 2**63 - 1: "b"}
        assert (writer.import_memo("key"), writer.import_memo("other")) == (b"new", None)
        assert (writer.unpublished(), writer.payload("a", "one")) == (["a"], b"\x00")
        assert [entry.seq for entry in writer.entries("a")] == [0, 1, 2, 3, 4]
        writer.delete_claims(writer.claims_of("a"))
        assert [writer.trim_stream("a", 3) for _ in range(3)] == [True, True, False]
        assert (writer.holders([7, -(2**63)]), writer.stream_ids(), writer.payload("a", "two")) == (
            {},
            [],
            None,
        )


def test_text_with_nul_comes_back_whole_and_matches_only_itself(connect):
    names = ["a", "a\0b", "a\uffff0b", "\uffff\0\uffff1"]
    with connect().write() as writer:
        for number, name in enumerate(names):
            writer.add_run(row(str(number), name))
        assert [[run.name for run in writer.runs(name=name)] for name in names] == [[name] for name in names]


def test_a_number_out_of_range_is_bad_input_and_no_outage(connect):
    with pytest.raises(BadInput, match="does not fit"), connect().read() as reader:
        reader.entry("a", 2**64)
