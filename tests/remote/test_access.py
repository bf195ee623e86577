"""What an agent's token, and a run's, may do with a run."""

import pytest
from msgspec.structs import replace

from counterfoil.gate.conditions import Wanted
from counterfoil.gate.interventions import Resolution
from counterfoil.gate.requests import Admitted, Lease, Metering, Outcome
from counterfoil.model.accounts import Meter
from counterfoil.model.entries import Noted, OutcomeStated, StepRef, StopReason
from counterfoil.model.errors import Error
from counterfoil.model.pricing import Usage
from counterfoil.records import accounts
from counterfoil.records.remote import wire
from counterfoil.server.gating.asker import NESTING_MAX
from tests.support.errors import refused
from tests.support.remote import effect, end, result, starting, tool


def holders_acts(opened, lease, step):
    gate = opened.gate
    return [
        lambda: gate.admit(lease, tool()),
        lambda: gate.refer(lease, step, tool(), 1000),
        lambda: gate.settle(lease.run, step, Outcome(status="ok", metering=Metering(usage=Usage()))),
        lambda: gate.report(lease, tool(), result()),
        lambda: gate.link(lease, "proxy", step, 0),
        lambda: gate.note(lease, "supervisor", Noted("check_passed")),
        lambda: gate.state(lease, "agent", OutcomeStated("succeeded"), {}),
        lambda: opened.attempts.stop(lease, StopReason("fault", "no", True)),
        lambda: end(opened, lease),
        lambda: opened.attempts.resume(lease.run, starting(budget=10**12), Wanted()),
        lambda: opened.resolve(StepRef(lease.run, step), Resolution(True, "reconcile")),
    ]


def readers_acts(opened, run, tmp_path):
    command = run.payloads["command"]
    return [
        lambda: opened.secret(run.id),
        lambda: opened.whole(run, command),
        lambda: opened.shown(run.id, command.digest),
        lambda: opened.blobs(run.id, [command.digest]),
        lambda: opened.export(run.id, tmp_path / "taken"),
    ]


def refusals(acts):
    codes = set()
    for act in acts:
        with pytest.raises(Error) as raised:
            act()
        codes.add(raised.value.code)
    return codes


@pytest.fixture
def live(team, bench):
    """A supervisor, its lease, and a model call that is under way."""
    supervisor = team.machine("supervisor")
    lease = supervisor.attempts.start(starting(budget=10**9))
    return supervisor, lease, supervisor.gate.admit(lease, bench.model_call()).step


def test_an_agents_token_reaches_another_run_only_to_resume_it(team, live, tmp_path):
    supervisor, lease, step = live
    stranger, before = team.machine(), team.load()
    reading = [lambda: stranger.load("last"), *readers_acts(stranger, before, tmp_path)]
    assert refusals(holders_acts(stranger, lease, step)) == {"forbidden", "run_busy"}
    assert refusals([*reading, lambda: stranger.join(before)]) == {"forbidden", "run_busy"}
    assert team.load().count == before.count

    end(supervisor, lease, 1)
    assert stranger.whole(stranger.load("last"), before.payloads["command"]) == b'{"argv":["agent"]}'
    elsewhere = team.machine(token=team.fleet.token("agent", project="web"))
    assert refusals([lambda: elsewhere.summary(lease.run), lambda: elsewhere.current("home")]) == {
        "run_not_found"
    }
    lease, _ = supervisor.attempts.resume(lease.run, starting(), Wanted())
    end(supervisor, lease)
    assert refusals(reading) == {"cannot_resume"}


def test_a_runs_token_is_a_proxy_in_its_run_and_nothing_in_any_other(team, live, tmp_path):
    supervisor, lease, step = live
    agent, before = team.agent_of(lease), team.load()
    # Even with the supervisor's ticket, which it could find in the outbox.
    agent._line.following.of(lease.run).ticket = supervisor._line.following.of(lease.run).ticket
    acts = [*holders_acts(agent, lease, step), *readers_acts(agent, before, tmp_path)]
    acts += [lambda: agent._line.about(lease.run, wire.ABANDON, None)]
    assert refusals(acts) == {"forbidden"}
    assert team.load().count == before.count

    proxy, sibling = team.agent_of(lease), team.agent_of(lease)
    sender = proxy.join(proxy.current(lease.run))
    sibling.join(before)
    sent = proxy.gate.admit(lease, effect(sender=sender))
    assert isinstance(sent, Admitted)
    acts = [
        lambda: sibling.gate.settle(lease.run, sent.step, result()),
        lambda: sibling.gate.admit(lease, effect(sender=sender)),
        lambda: proxy.gate.admit(lease, replace(effect(sender=sender), can_prompt=True)),
    ]
    assert refusals(acts) == {"forbidden"}
    proxy.gate.settle(lease.run, sent.step, result())
    assert team.load().steps[sent.step].status == "ok"

    other = supervisor.attempts.start_under_key(starting(key="python:other"), None)
    end(supervisor, other, 1)
    acts = [*holders_acts(proxy, other, 0), *readers_acts(proxy, team.load(), tmp_path)]
    acts += [lambda: proxy.current(other.run), lambda: proxy.newest_under("python:other")]
    acts += [lambda: proxy.summary(other.run), lambda: proxy.terms_of(other.run)]
    assert refusals(acts) == {"forbidden"}
    assert (proxy.unfinished("python:"), len(supervisor.unfinished("python:"))) == ([], 1)


def test_what_a_runs_token_begins_has_that_runs_rules_and_account(team, tmp_path):
    for name in ("team", "other"):
        accounts.set_limits(team.home, name, accounts.Change({Meter.COST: 10**9}, "total"))
    supervisor, rules = team.machine(), {"deny": ("wipe",), "caps": ("refund:cents<=5",)}
    lease = supervisor.attempts.start(starting(supervisor, tmp_path, account="team", **rules))
    agent, start = team.agent_of(lease), team.agent_of(lease).attempts.start
    proper = starting(agent, tmp_path, parent=lease.run, key="python:child", account="team/sub")
    uncapped = replace(starting(agent, tmp_path, account="team", deny=("wipe",)), run=proper.run)
    wrongs = {
        "begins runs only within it": starting(agent, tmp_path, account="team", **rules),
        "has all of its rules": starting(parent=lease.run),
        "is charged to team": starting(agent, tmp_path, parent=lease.run, account="other"),
        "under that name": proper,
    }
    for phrase, request in wrongs.items():
        with refused("forbidden", phrase):
            start(request)
    child = agent.attempts.start_under_key(proper, None)
    assert agent.gate.admit(child, tool("wipe")).code == "policy_denied"
    end(agent, child, 1)
    with refused("forbidden", "has all of its rules"):
        agent.attempts.resume(child.run, uncapped, Wanted())
    end(supervisor, lease)
    with refused("forbidden", "which has ended"):
        agent.attempts.resume(child.run, proper, Wanted())


def test_a_runs_token_begins_no_run_deeper_than_it_reaches(team):
    lease = team.machine().attempts.start(starting())
    agent = team.agent_of(lease)
    for _ in range(NESTING_MAX):
        lease = agent.attempts.start(starting(parent=lease.run))
    with refused("forbidden", "32 deep"):
        agent.attempts.start(starting(parent=lease.run))
    assert end(agent, lease).is_finished


def test_a_request_that_no_capture_path_would_make_is_refused_whole(team, live):
    opened, lease, step = live
    count, gate = team.load().count, opened.gate
    negative = Outcome(status="ok", metering=Metering(usage=Usage(output=-(10**6))))
    acts = [
        lambda: gate.settle(lease.run, step, negative),
        lambda: gate.settle(lease.run, 99, result()),
        lambda: opened.shown(lease.run, "0" * 64),
        lambda: gate.note(lease, "supervisor", Noted("two\nlines")),
    ]
    assert refusals(acts) == {"bad_input"}
    acts = [
        lambda: gate.note(lease, "person", Noted("fine")),
        lambda: gate.note(Lease(lease.run, 2), "supervisor", Noted("fine")),
        lambda: opened.attempts.start(replace(starting(), run=replace(starting().run, imported="atif"))),
    ]
    assert refusals(acts) == {"forbidden"}
    assert team.load().count == count
