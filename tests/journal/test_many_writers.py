"""Races that SQLite's one writer rules out, and that PostgreSQL's row locks must."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from counterfoil.gate.approvals import Approvals, Approver
from counterfoil.gate.requests import Admitted, CallAsk, Pending, Refused, StartRun
from counterfoil.home import Home
from counterfoil.journal.postgres.store import PostgresStore, Transaction
from counterfoil.journal.timed_leases import TimedLeases
from counterfoil.model.entries import AccountSet, AttemptStarted, GrantRevoked, RunStarted
from counterfoil.model.errors import BadInput, RunBusy, StoreUnreachable
from counterfoil.records import accounts
from counterfoil.records.audit import verify_store
from tests.support import remote
from tests.support.workbench import PERSON, Workbench, done, make_grant, used

WRITERS = 6


@pytest.fixture
def servers(database_url, tmp_path):
    stores = [PostgresStore(database_url) for _ in range(WRITERS)]
    yield [
        Workbench(store, tmp_path, seed, leases=TimedLeases(store, store.exclusive))
        for seed, store in enumerate(stores)
    ]
    with stores[0].read() as reader:
        assert verify_store(reader).findings == []


def at_once(work, servers):
    def begin(bench):
        together.wait()
        return work(bench)

    together = threading.Barrier(len(servers))
    with ThreadPoolExecutor(len(servers)) as threads:
        return list(threads.map(begin, servers))


def starting(account=None, resume_key=None, grant=None):
    attempt = AttemptStarted(gateway=True, account=account)
    return StartRun(RunStarted("agent", resume_key=resume_key), attempt, {}, grant)


def test_accounts_and_a_grant_are_charged_exactly_and_without_deadlock(servers):
    # The limited balance sorts after others that the same commits charge.
    servers[0].journal.append_home(AccountSet("acme/web", "total", "lead", {"tool_calls": 20}), "person")
    grant = make_grant(spend=10**12)

    def work(bench):
        lease, admitted = bench.attempts.start(starting("acme/web", grant=grant)), 0
        for _ in range(3):
            bench.gate.settle(lease.run, bench.gate.admit(lease, bench.model_call()).step, used(1, 0))
        while isinstance(decision := bench.gate.admit(lease, bench.tool()), Admitted):
            bench.gate.settle(lease.run, decision.step, done())
            admitted += 1
        return admitted

    assert sum(at_once(work, servers)) == 20
    with servers[0].store.read() as reader:
        cost = reader.balance("account:acme:total:cost")
    assert (cost.spent, cost.reserved) == (WRITERS * 3 * 1000, 0)


def test_a_shared_key_is_sent_once_while_its_holder_goes_on_writing(servers):
    def work(bench):
        lease, sent = bench.start(), []
        for key in "abcde":
            call = CallAsk(target="refund", payload=b"{}", effect=True, key=key, shared=True)
            decision = bench.gate.admit(lease, bench.tool("refund", origin="api", call=call))
            if isinstance(decision, Admitted):
                sent.append(key)
                bench.gate.settle(lease.run, decision.step, done())
        return sent

    assert sorted(key for sent in at_once(work, servers) for key in sent) == list("abcde")


def test_a_repeated_request_gets_its_replay_while_the_source_run_grows(servers, monkeypatch):
    def entries_after_another(transaction, run_id, start=0):
        if run_id == source.run:
            monkeypatch.undo()
            first.gate.admit(source, first.tool())
        return entries(transaction, run_id, start)

    first, second, entries = servers[0], servers[1], Transaction.entries
    call = CallAsk(target="refund", payload=b"{}", effect=True, key="a", shared=True)
    source, lease, request = first.start(), second.start(), second.tool("refund", origin="api", call=call)
    first.gate.settle(source.run, first.gate.admit(source, request).step, replace(done(), first_hand=True))
    replayed = second.gate.admit(lease, request)
    monkeypatch.setattr(Transaction, "entries", entries_after_another)
    assert (second.gate.admit(lease, request), replayed.output) == (replayed, b"fine")


def test_one_of_many_starts_a_named_run_and_one_takes_it_over(servers):
    request = starting(resume_key="ticket")
    (lease,) = filter(None, at_once(lambda bench: bench.attempts.start_under_key(request, None), servers))
    servers[0].leases.release(lease.run, lease.attempt)

    def take_over(bench):
        try:
            return bench.attempts.resume(lease.run, request, lambda run: True)[0].attempt
        except RunBusy:
            return 0

    assert sorted(at_once(take_over, servers)) == [0] * (WRITERS - 1) + [2]


def test_a_revocation_holds_at_once_on_every_server_while_runs_start(servers):
    grant = make_grant()
    leases = {bench: bench.start(grant=grant) for bench in servers}

    def work(bench):
        bench.gate.admit(leases[bench], bench.tool())
        bench.attempts.end(bench.start(), 0)
        if bench is servers[0]:
            bench.journal.append_home(GrantRevoked(grant.judged()[-1].id, "lead"), "person")

    at_once(work, servers)
    assert not any(
        isinstance(bench.gate.admit(lease, bench.tool()), Admitted) for bench, lease in leases.items()
    )


def test_one_runs_commit_does_not_hold_up_anothers_in_the_same_process(servers):
    bench = servers[0]
    slow, other = bench.start(), bench.start()
    with ThreadPoolExecutor(1) as threads, bench.journal.append(slow.run):
        assert threads.submit(bench.gate.admit, other, bench.tool()).result(60).step == 0


def test_of_approvals_and_rejections_at_once_one_holds(servers, tmp_path):
    lease = servers[0].attempts.start(remote.starting(servers[0].registrar, tmp_path, ask=("pay",)))
    approval = servers[0].gate.admit(lease, payment := remote.effect("pay")).approval

    def decide(bench):
        approved = servers.index(bench) % 2 == 0
        try:
            Approvals(bench.journal).decide(
                lease.run, approval, approved, Approver(PERSON, None, "lead"), None
            )
        except BadInput:
            return []
        return [approved]

    (approved,) = (each for made in at_once(decide, servers) for each in made)
    assert isinstance(servers[-1].gate.admit(lease, payment), Admitted if approved else Refused)


def test_an_approval_lets_one_of_many_equal_calls_go(servers, tmp_path):
    lease = servers[0].attempts.start(remote.starting(servers[0].registrar, tmp_path, ask=("pay",)))
    payments = {bench: remote.effect("pay") for bench in servers}

    def ask(bench):
        return bench.gate.admit(lease, payments[bench])

    waiting = at_once(ask, servers)
    (approval,) = {each.approval for each in waiting}
    assert sum(each.is_new for each in waiting) == 1
    Approvals(servers[0].journal).decide(lease.run, approval, True, Approver(PERSON, None, "lead"), None)
    decisions = at_once(ask, servers)
    assert sum(isinstance(each, Admitted) for each in decisions) == 1
    assert sum(isinstance(each, Pending) and each.approval != approval for each in decisions) == WRITERS - 1


def test_changes_to_one_budget_at_once_all_hold(database_url, tmp_path):
    home, meters = Home(tmp_path, database_url), ["cost", "tokens", "tool_calls", "time"]
    accounts.set_limits(home, "acme", accounts.Change(dict.fromkeys(meters, 1), "day"))
    at_once(lambda meter: accounts.set_limits(home, "acme", accounts.Change({meter: 2})), meters)
    assert [each.limit for each in accounts.standings(home)] == [2] * 4


@pytest.mark.parametrize("has_held", [False, True])
def test_a_start_that_fails_on_one_server_spoils_nothing_on_another(servers, monkeypatch, has_held):
    def commit(transaction):
        if has_held:
            real(transaction)
        raise StoreUnreachable

    first, second, real = servers[0], servers[1], Transaction.commit
    request = replace(starting(), id="a" * 32)
    first.journal.announce_key()
    with monkeypatch.context() as patch, pytest.raises(StoreUnreachable):
        patch.setattr(Transaction, "commit", commit)
        first.attempts.start(request)
    assert second.leases.is_held(request.id, 1) == has_held
    lease, call = second.attempts.start(request), first.tool()
    assert first.gate.admit(lease, call) == second.gate.admit(lease, call) == Admitted(0)
