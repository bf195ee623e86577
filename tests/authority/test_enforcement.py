"""The gate holds each action against its run's grant."""

import json
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import msgspec
import pytest

from counterfoil.evidence.authority.issuing import read_grant, write_grant
from counterfoil.gate.requests import Admitted, Wait
from counterfoil.model.errors import BadInput
from tests.support.claude import Claude
from tests.support.client import call, error_of
from tests.support.replies import Call, Turn
from tests.support.shell import outline, python
from tests.support.workbench import START_US, at_most, done, make_grant, used


@pytest.mark.parametrize(
    ("tool", "arguments", "allowed"),
    [
        ("refund", {"order": {"cents": 100}}, True),
        ("refund", {"order": {"cents": "99.5"}}, True),
        ("read.file", {}, True),
        ("refund", {"order": {"cents": 100.01}}, False),
        ("refund", {"order": {"cents": "1e3"}}, False),
        ("refund", {"order": {"cents": "NaN"}}, False),
        ("refund", {"order": {"cents": True}}, False),
        ("refund", {"order": {"cents": [1]}}, False),
        ("refund", {"order": {"cents": 500}, "order.cents": 1}, False),
        ("refund", {}, False),
        ("Refund", {"order": {"cents": 1}}, False),
        ("write", {}, False),
    ],
)
def test_a_call_outside_the_grant_is_refused_and_the_run_goes_on(bench, tool, arguments, allowed):
    wide = make_grant(limits=(at_most("refund", "order.cents", 100),))
    lease = bench.start(grant=make_grant(wide, 2, tools=("refund", "read.*")))
    decision = bench.gate.admit(lease, bench.tool(tool, json.dumps(arguments).encode()))
    assert isinstance(decision, Admitted) if allowed else decision.code == "outside_grant"
    assert isinstance(bench.gate.admit(lease, bench.tool("read.more")), Admitted)


def test_a_revocation_holds_from_the_next_action_for_every_delegate_beneath(bench, shell):
    agent = make_grant()
    helper, sibling = make_grant(agent, 2), make_grant(agent, 3)
    grants = [agent, sibling, helper, make_grant(helper, 4)]
    leases = [bench.start(grant=grant) for grant in grants]
    under_way = bench.gate.admit(leases[2], bench.tool()).step
    write_grant(shell.folder / "helper.grant", helper)
    shell("revoke", "helper.grant")

    decisions = [bench.gate.admit(lease, bench.tool()) for lease in leases]
    assert [getattr(decision, "code", None) for decision in decisions] == [
        None,
        None,
        *["authorization_cancelled"] * 2,
    ]
    bench.gate.settle(leases[2].run, under_way, done())
    assert bench.attempts.end(leases[2], 0).end.stop_reason.kind == "authority"
    with pytest.raises(BadInput, match="revoked"):
        bench.start(grant=grants[3])
    assert shell.json("inspect", "helper.grant", code=1)["chain"][2]["revoked"]
    shell("verify")


def test_a_grant_is_held_to_the_time_of_admission(bench, shell):
    lease = bench.start(grant=make_grant(expires_s=START_US // 10**6))
    in_time = bench.gate.admit(lease, bench.tool()).step
    for _ in range(1000):
        bench.journal.ambient.now_us()
    assert bench.gate.admit(lease, bench.model_call()).code == "authorization_expired"
    bench.gate.settle(lease.run, in_time, done())
    authority = shell.json("verify")["authority"]
    assert (authority["asserted"], authority["broken"]) == (1, 1)


def test_delegating_twice_does_not_double_the_spend(bench):
    parent = make_grant(spend=15_000_000)
    first, second = (bench.start(grant=make_grant(parent, seed)) for seed in (2, 3))
    step = bench.gate.admit(first, bench.model_call()).step
    assert bench.gate.admit(second, bench.model_call()) == Wait()
    bench.gate.settle(first.run, step, used(0, 1000))
    assert bench.gate.admit(second, bench.model_call()) == Admitted(0, 490)
    # The second run dies, and is charged its reservation once that is noticed.
    bench.leases.release(second.run, 1)
    assert bench.gate.admit(first, bench.model_call()) == Wait()
    bench.attempts.recover_abandoned()
    assert bench.gate.admit(first, bench.model_call()).stop.limit_class == "grant_cost"


def test_copied_tokens_are_no_use_without_the_holders_key(bench, shell):
    grant = make_grant()
    with pytest.raises(BadInput, match="its key is not"):
        bench.start(grant=msgspec.structs.replace(grant, secret_key="00" * 32))
    honest, forged = bench.start(grant=grant), bench.start()
    copied = bench.load(honest).authority.presented
    with bench.journal.append(forged.run) as commit:
        commit.add(copied, "supervisor")
    assert "class=delegation index=2" in shell("verify", code=1).stderr


def test_the_real_claude_code_is_refused_a_tool_outside_its_grant(shell, model, proxy):
    shell(
        "grant",
        "--tool",
        "Bash",
        "--argument",
        "Bash:command=echo hi",
        "--intent",
        "say hello",
        "-o",
        "agent.grant",
    )
    calls = [Call("Bash", {"command": command}) for command in ("echo hi", "touch ran")]
    model.script = [
        Turn(calls=[call])
        for call in (*calls, Call("Write", {"file_path": str(shell.folder / "x"), "content": ""}))
    ]
    Claude(shell, proxy)("--allowedTools", "Bash,Write", options=["--grant", "agent.grant"])

    run = shell.show()
    assert outline(run, "tool_call") == [("Bash", "ok"), ("Bash", "denied"), ("Write", "denied")]
    assert [path.name for path in shell.folder.iterdir()] == ["agent.grant"]
    assert b"outside the run's grant" in model.calls[-1].raw
    refused = [step["index"] for step in run["steps"] if step["status"] == "denied"]
    assert len(shell.json("show", f"last:{refused[0]}")["receipt"]["authority"]["chain"]) == 2
    drawn = " ".join(shell("why", f"last:{refused[0]}").stdout.split())
    assert "command is touch ran, and must be one of echo hi" in drawn
    assert "was refused" in drawn
    assert read_grant(shell.folder / "agent.grant").secret_key.encode() not in shell.stored_bytes()


def test_an_agent_delegates_to_a_subagent_and_their_spend_is_counted_once(shell, model):
    shell("grant", "--budget", "0.10", "-o", "agent.grant")
    model.script = lambda request: Turn(input=0, output=1000)
    with shell.live_run("--grant", "agent.grant", "--name", "outer", code=None) as outer:
        shell.environment = outer.environment
        shell("delegate", "--to", "helper", "--budget", "0.08", "-o", "helper.grant")
        with shell.live_run("--grant", "helper.grant", code=124) as inner, ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: call(inner), range(8)))
        assert call(outer).status == 200
    inner_cost, outer_cost = (Decimal(run["totals"]["cost_usd"]) for run in shell.json("runs"))
    assert Decimal("0.07") < inner_cost <= Decimal("0.08") < outer_cost <= Decimal("0.10")
    assert [hop["name"] for hop in shell.json("why", "last:0")["chain"]] == ["The person", "agent", "helper"]


def test_a_revocation_ends_a_live_run(shell):
    grant_id = shell.json("grant", "-o", "agent.grant")["chain"][0]["id"]
    with shell.live_run("--grant", "agent.grant", code=124) as live:
        assert call(live).status == 200
        shell("revoke", grant_id)
        assert error_of(call(live))["code"] == "authorization_cancelled"
    assert shell.show()["disposition"] == "blocked"


@pytest.mark.parametrize(
    ("terms", "options", "why"),
    [
        (["--tool", "Read"], [], "limits tools"),
        (["--budget", "1"], ["--no-gateway"], "cap on spend"),
        (None, [], "expired"),
    ],
)
def test_a_grant_that_cannot_be_enforced_or_has_expired_starts_nothing(shell, terms, options, why):
    if terms:
        shell("grant", *terms, "-o", "agent.grant")
    else:
        write_grant(shell.folder / "agent.grant", make_grant(expires_s=START_US // 10**6))
    result = shell("run", "--grant", "agent.grant", *options, "--", *python("open('ran', 'w')"), code=125)
    assert why in result.stderr
    assert (shell.json("runs"), (shell.folder / "ran").exists()) == ([], False)


@pytest.mark.parametrize(
    "wider",
    [
        ["--tool", "Bash"],
        ["--tool", "*"],
        ["--argument", "refund:cents<=101"],
        ["--budget", "6"],
        ["--expires", "2h"],
        ["--delegations", "5"],
    ],
)
def test_asking_for_more_than_the_parent_has_is_refused(shell, wider):
    shell(
        "grant",
        "--tool",
        "refund",
        "--argument",
        "refund:cents<=100",
        "--budget",
        "5",
        "--expires",
        "1h",
        "-o",
        "a.grant",
    )
    assert "Cannot delegate" in shell("delegate", "a.grant", *wider, "-o", "b.grant", code=2).stderr
    assert not (shell.folder / "b.grant").exists()


def test_a_grant_file_is_private_and_a_damaged_one_is_named(shell):
    shell("grant", "--delegations", "0", "-o", "a.grant")
    path = shell.folder / "a.grant"
    assert path.stat().st_mode & 0o777 == 0o600
    assert "may not be delegated" in shell("delegate", path, "-o", "b.grant", code=2).stderr
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    shell("inspect", path)
    path.write_bytes(path.read_bytes()[:-20])
    assert "not a whole grant file" in shell("inspect", path, code=2).stderr
    shell("revoke", "abc123", code=2)
    shell("grant", "--tool", "Bash(git *)", "-o", "c.grant", code=2)


def test_a_repeated_key_cannot_slip_past_a_limit(bench):
    lease = bench.start(grant=make_grant(limits=(at_most("refund", "amount", 100),)))
    assert (
        bench.gate.admit(lease, bench.tool("refund", b'{"amount":5000,"amount":1}')).code == "outside_grant"
    )


def test_a_request_sent_again_must_be_the_same_and_still_allowed(bench, shell):
    grant = make_grant()
    lease, request = bench.start(grant=grant), bench.tool()
    assert bench.gate.admit(lease, request) == Admitted(0)
    assert bench.gate.admit(lease, bench.tool("Other", id=request.id)).code == "request_conflict"
    shell("revoke", grant.judged()[0].id)
    assert bench.gate.admit(lease, request).code == "authorization_cancelled"

    bench.gate.admit(lease, bench.tool())
    assert "authorization_cancelled" in shell("why", "last:1").stdout
    assert [hop["revoked"] for hop in shell.json("why", "last:1")["chain"]] == [True, False]
    write_grant(shell.folder / "a.grant", grant)
    assert "revoked" in shell("delegate", "a.grant", "-o", "b.grant", code=2).stderr


def test_a_limit_on_a_tool_that_is_not_granted_is_taken_for_a_slip(shell):
    assert (
        "refnd"
        in shell("grant", "--tool", "refund", "--argument", "refnd:n<=5", "-o", "a.grant", code=2).stderr
    )


def test_why_checks_a_stored_runs_signatures(bench, shell):
    bench.sample_run(grant=make_grant())
    with bench.store.write() as writer:
        writer.execute(
            "UPDATE entries SET signature = zeroblob(64) WHERE run <> 'home' AND signature IS NOT NULL"
        )
    assert shell.json("why", "last:1", code=1)["verification"] == "broken"
