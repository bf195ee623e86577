from contextlib import closing

import pytest

from counterfoil.home import Home
from counterfoil.model.errors import BadInput
from counterfoil.records import audit
from counterfoil.records.export import ExportOptions, export_stored
from counterfoil.records.intake.bundles import import_bundle
from counterfoil.records.writing import open_home
from counterfoil.views import timeline
from tests.support.workbench import KEY, done, make_grant, used


@pytest.fixture
def other(tmp_path):
    opened = open_home(Home(tmp_path / "other"))
    with closing(opened.store):
        yield opened


def bundle_of(bench, shell, lease, **options):
    path = shell.folder / "run.cf"
    export_stored(Home(shell.home), bench.store, lease.run, ExportOptions(path, head_key=KEY, **options))
    return path


def outline(run):
    return (
        run.status,
        run.totals,
        run.started_at,
        [(step.opened.name, step.status, step.started_at) for step in run.steps],
    )


@pytest.mark.parametrize("content", [True, False])
def test_a_bundle_becomes_the_same_run_once_with_no_receipt_or_grant_of_ours(bench, shell, other, content):
    lease = bench.sample_run(grant=make_grant(spend=10**9))
    path = bundle_of(bench, shell, lease, content=content)
    assert [import_bundle(other, path)[:2] for _ in range(2)] == [(lease.run, True), (lease.run, False)]
    copy = other.journal.current(lease.run)
    assert outline(copy) == outline(bench.load(lease))
    assert (copy.imported, copy.authority, copy.accounts, bool(list(copy.payload_refs()))) == (
        "bundle",
        None,
        {},
        content,
    )
    assert [step.receipt_seq for step in copy.steps] == [None] * 3
    assert "from bundle, which was intact" in "".join(
        timeline.render(copy, copy.status, lambda _: b"{}", 100)
    )
    with other.store.read() as reader:
        assert audit.verify_store(reader).findings == []


def test_a_later_bundle_adds_only_what_is_new(bench, shell, other):
    lease = bench.start()
    call, model_call = (bench.gate.admit(lease, each).step for each in (bench.tool(), bench.model_call()))
    import_bundle(other, bundle_of(bench, shell, lease))
    early = other.journal.current(lease.run)
    assert (early.status, [step.status for step in early.steps]) == ("unknown", ["in_doubt"] * 2)
    bench.gate.settle(lease.run, call, done())
    bench.gate.settle(lease.run, model_call, used(5, 7))
    bench.attempts.end(lease, 0)
    assert import_bundle(other, bundle_of(bench, shell, lease)).is_new
    assert outline(other.journal.current(lease.run)) == outline(bench.load(lease))


def test_an_edited_bundle_is_refused(bench, shell, other):
    path = bundle_of(bench, shell, bench.sample_run())
    path.write_bytes(path.read_bytes().replace(b"1200.00", b"12.00"))
    with pytest.raises(BadInput, match="class=payload"):
        import_bundle(other, path)
    with other.store.read() as reader:
        assert reader.runs() == []
