import asyncio
import contextlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

import counterfoil
from counterfoil import open_run
from tests.support.errors import refused
from tests.support.killing import die, exit_code, forked, killed_in
from tests.support.requirements import outside_data
from tests.support.shell import python, waiting

CAP = "refund:cents<=10000"


def refund(send, cents=400, name="ticket", **terms):
    with open_run(name, **terms) as run:
        return run.effect("refund", send, {"cents": cents}, keyed=True)


def test_a_denial_is_a_signed_receipt_with_the_policys_digest_and_its_rule(ledger, shell):
    with refused("policy_denied", "deny refund*"):
        refund(ledger.send, deny="refund*")
    with refused("policy_denied"):
        refund(ledger.send)
    step = shell.show("ticket:0")
    receipt = step["receipt"]
    assert (ledger.requests, receipt["kind"], receipt["risk_policy_digest"]) == (
        [],
        "denial",
        step["policy"]["policy"],
    )
    assert receipt["operation"]["outcome"]["counterfoil"]["rule"] == step["policy"]["rule"] == "deny refund*"
    shell("verify")


def test_fifty_refunds_of_99_do_not_pass_a_cap_of_100(ledger, shell):
    def attempt(run, number):
        with contextlib.suppress(counterfoil.Error):
            run.effect("refund", ledger.send, {"cents": 9900}, id=number)

    with open_run("ticket", caps=CAP) as run, ThreadPoolExecutor(10) as pool:
        list(pool.map(attempt, [run] * 50, range(50)))
        for cents in (101, -1, None, "many", True, 100.0000001):
            with refused("payout_cap"):
                run.effect("refund", ledger.send, {"cents": cents})
        run.effect("refund", ledger.send, {"cents": "100"})
    totals = shell.show()["totals"]
    assert (len(ledger.requests), totals["paid_out"], totals["cost_usd"]) == (
        2,
        {"refund:cents": "10000"},
        None,
    )
    assert "Paid out  10000 (refund:cents)" in shell("show").stdout


@pytest.mark.parametrize("per", ["day", "grant"])
def test_a_cap_holds_across_processes_and_delegation(ledger, shell, per):
    shell("grant", "-o", "0.grant")
    shell("delegate", "0.grant", "-o", "1.grant")

    def ticket(number):
        with contextlib.suppress(counterfoil.Error):
            refund(ledger.send, 3000, f"t{number}", caps=f"{CAP}/{per}", grant=f"{number % 2}.grant")

    assert [
        exit_code(child) for child in [forked(lambda number=number: ticket(number)) for number in range(8)]
    ] == [0] * 8
    assert len(ledger.requests) == 3


def test_a_doubt_counts_once_however_often_it_is_sent_until_it_is_resolved_as_not_done(ledger, shell):
    terms = {"caps": f"{CAP}/day"}
    for _ in range(2):
        killed_in(lambda: refund(ledger.send_and_die, 9900, **terms))
    with refused("payout_cap", "9900 is used"):
        refund(ledger.send, 200, "second", **terms)
    shell("resolve", "ticket:1", "--not-done")
    refund(ledger.send, 200, "second", **terms)
    assert len(ledger.requests) == 3


def test_an_approval_is_signed_bound_to_its_arguments_used_once_and_survives_a_restart(ledger, shell):
    terms = {"ask": "refund*", "wait": False}
    for _ in range(2):
        with refused("approval_pending", "counterfoil approve"):
            refund(ledger.send, **terms)
    (asked,) = shell.json("approvals")
    assert (asked["arguments"], shell.show()["status"], counterfoil.unfinished_runs()[0].status) == (
        {"cents": 400},
        "waiting",
        "waiting",
    )
    shell.environment["LOGNAME"] = "clerk"
    shell("approve", asked["id"][:6], "--reason", "checked")
    assert "already given by clerk" in shell("reject", asked["id"], code=2).stderr
    with refused("approval_pending"):
        refund(ledger.send, 401, **terms)
    with refused("approval_pending"), open_run("ticket", **terms) as run:
        for _ in range(2):
            run.effect("refund", ledger.send, {"cents": 400})
    assert ledger.payloads == [{"cents": 400}]
    step = shell.show("ticket:3")
    assert (step["approval"]["by"], step["approval"]["identified_by"]) == ("clerk", "os_user")
    assert step["receipt"]["human_in_loop"]["satisfied_by"] == "os_user:clerk"
    shell("export", "ticket", "-o", "ticket.cf")
    shell("verify", "ticket.cf")


def test_the_receipts_of_a_decision_fit_behalfs_schema(ledger, shell):
    schema = json.loads(outside_data("receipts/receipt-schema-v1.schema.json").read_text())
    for answer, cents in (("reject", 1), ("approve", 2)):
        for _ in range(2):
            with contextlib.suppress(counterfoil.Error):
                refund(ledger.send, cents, ask="refund", wait=False)
            for each in shell.json("approvals"):
                shell(answer, each["id"])
    entries = [json.loads(line).get("entry", {}) for line in shell("export", "ticket").stdout.splitlines()]
    receipts = [json.loads(entry["receipt"]["payload"]) for entry in entries if "receipt" in entry]
    for receipt in receipts:
        jsonschema.validate(receipt, schema)
    assert {"approval", "refusal", "denial", "tool_call"} == {receipt["kind"] for receipt in receipts}


def test_an_approval_that_its_approver_did_not_sign_does_not_verify(bench, ledger, shell, monkeypatch):
    from counterfoil.evidence import approvals
    from counterfoil.home import Home
    from counterfoil.records.approvals import decide

    with refused("approval_pending"):
        refund(ledger.send, ask="refund", wait=False)
    sign = approvals.sign
    monkeypatch.setattr(
        approvals, "sign", lambda key, run, fingerprint, decided: sign(key, run, "other", decided)
    )
    decide(Home.locate(), waiting(shell)["id"], True, None)
    assert "approver did not sign" in shell("verify", code=1).stdout


@pytest.mark.parametrize(
    ("answer", "code"),
    [("approve", None), ("reject", "approval_rejected"), ("cancel", "authorization_cancelled")],
)
def test_a_waiting_call_goes_on_when_another_terminal_answers(ledger, shell, answer, code):
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(refund, ledger.send, ask="refund")
        asked = waiting(shell)
        assert (shell.json("runs")[0]["status"], ledger.requests) == ("waiting", [])
        shell(answer, asked["run"] if answer == "cancel" else asked["id"], "--reason", "my reason")
        with refused(code, *["my reason"] * (answer == "reject")) if code else contextlib.nullcontext():
            call.result()
    assert (len(ledger.requests), len(shell.show()["steps"]), shell.json("approvals")) == (
        code is None,
        1,
        [],
    )
    shell("verify")


def test_no_answer_is_a_refusal_and_an_approval_expires(ledger, shell, monkeypatch):
    (shell.folder / "counterfoil.toml").write_text('approval_timeout = "300ms"\nask = "refund"')
    with refused("approval_expired", "Nobody approved"):
        refund(ledger.send)
    assert "expired" in shell("approve", shell.show("last:0")["approval"]["id"], code=2).stderr
    (shell.folder / "counterfoil.toml").unlink()
    with refused("approval_pending"):
        refund(ledger.send, name="second", ask="refund", wait=False)
    shell("approve", waiting(shell)["id"])
    now = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: now() + 25 * 3600 * 10**9)
    with refused("approval_expired", "has expired"):
        refund(ledger.send, name="second", wait=False)
    assert ledger.requests == []


def test_a_cap_is_judged_again_after_the_wait_and_the_loop_goes_on_meanwhile(ledger, shell):
    async def work():
        async with open_run("ticket", ask="refund(9900)", caps=CAP) as run:
            large = asyncio.create_task(run.effect("refund", ledger.send, {"cents": 9900}, id="large"))
            asked = await asyncio.to_thread(waiting, shell)
            await run.effect("refund", ledger.send, {"cents": 200}, id="small")
            await asyncio.to_thread(shell, "approve", asked["id"])
            with refused("payout_cap"):
                await large

    asyncio.run(work())
    assert ledger.payloads == [{"cents": 200}]


def test_code_that_polls_for_its_approval_resumes_without_a_second_effect(ledger, shell):
    def work(then):
        with open_run("ticket", ask="refund", wait=False) as run:
            while True:
                try:
                    run.effect("refund", ledger.send, 1)
                    break
                except counterfoil.Error:
                    for each in shell.json("approvals"):
                        shell("approve", each["id"])
            then()

    killed_in(lambda: work(die))
    work(int)
    assert (len(ledger.requests), shell.show()["status"]) == (1, "succeeded")


def test_the_webhook_is_told_once_and_its_address_is_not_stored(ledger, model, shell):
    shell("init", "--user")
    with (shell.home / "counterfoil.toml").open("a") as settings:
        settings.write(f'webhook = "{model.address}/hook/t0ps3cr3t"\n')
    before = set(threading.enumerate())
    for _ in range(2):
        with refused("approval_pending"):
            refund(ledger.send, "<!channel> ghp_" + "a1B2" * 9, ask="refund", wait=False)
    for thread in set(threading.enumerate()) - before:
        thread.daemon or thread.join()
    (notice,) = [json.loads(each.raw) for each in model.others]
    assert (notice["id"], "[masked" in notice["arguments"], "channel" in notice["text"]) == (
        waiting(shell)["id"],
        True,
        False,
    )
    (shell.home / "counterfoil.toml").unlink()
    assert b"t0ps3cr3t" not in shell.stored_bytes()


def test_a_child_run_has_its_parents_rules_and_shares_its_cap(shell):
    script = """
import counterfoil
for name, tool in (("a", "refund"), ("b", "refund"), ("c", "delete")):
    try:
        with counterfoil.open_run(name, allow="*") as run:
            print(run.effect(tool, lambda payload, key: "sent", {"cents": 6000}))
    except counterfoil.Error as error:
        print(error.code)
"""
    ran = shell("run", "--cap", CAP, "--deny", "delete", "--", *python(script))
    assert (ran.stdout.split(), "has no hooks" in ran.stderr) == (
        ["sent", "payout_cap", "policy_denied"],
        True,
    )
