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
from tests.support.shell import outline

REFUND = {"order": "ord_17", "cents": 400}


def refund(send, payload=REFUND, name="ticket", grant=None, **options):
    with open_run(name, grant=grant) as run:
        return run.effect("refund", send, payload, **options)


def crash(ledger, **options):
    killed_in(lambda: refund(ledger.send_and_die, **options))


def test_a_settled_effect_gives_its_recorded_result(ledger, shell):
    def first_life():
        with open_run("ticket") as run:
            run.effect("refund", ledger.send, REFUND)
            die()

    killed_in(first_life)
    assert refund(ledger.send) == {"receipt": ledger.keys[0]}
    assert ledger.payloads == [REFUND]
    assert shell.show()["status"] == "succeeded"


def test_the_intent_holds_key_payload_and_grant_before_the_send(ledger, shell):
    shell("grant", "-o", "a.grant")
    seen = {}

    def send(payload, key):
        seen.update(shell.show("last:0"), key=key)

    refund(send, grant="a.grant")
    assert (seen["status"], seen["content"]["input"]) == ("running", REFUND)
    assert seen["effect"]["key"] == seen["key"]
    assert seen["effect"]["grant"] == shell.json("inspect", "a.grant")["id"]


def test_a_keyed_effect_in_doubt_is_sent_again_with_its_saved_key(ledger, shell):
    crash(ledger, keyed=True)
    assert outline(shell.show(), "tool_call") == [("refund", "in_doubt")]
    refund(ledger.send, dict(reversed(REFUND.items())), keyed=True)
    assert ledger.requests == [ledger.requests[0]] * 2
    run = shell.show()
    assert [(step["status"], step["code"]) for step in run["steps"]] == [("ok", "same_effect"), ("ok", None)]
    assert (run["status"], run["effects_in_doubt"]) == ("succeeded", 0)
    shell("verify")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {}),
        ({}, {"keyed": True}),
        ({"keyed": True}, {}),
        ({"keyed": True}, {"keyed": True, "key_lifetime": 0.001}),
    ],
)
def test_an_effect_is_held_unless_both_lives_know_that_its_key_is_kept(ledger, first, second):
    crash(ledger, **first)
    for _ in range(2):
        with refused("effect_in_doubt", "counterfoil resolve", ":0 --done", "ord_17"):
            refund(ledger.send, **second)
    assert len(ledger.requests) == 1


def test_a_key_is_kept_for_23_hours_from_its_first_send(ledger, monkeypatch):
    crash(ledger, keyed=True)
    now = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: now() + int(22.9 * 3600e9))
    crash(ledger, keyed=True)
    monkeypatch.setattr(time, "time_ns", lambda: now() + int(23.1 * 3600e9))
    with refused("effect_in_doubt", "expired"):
        refund(ledger.send, keyed=True)
    assert len(ledger.requests) == 2


@pytest.mark.parametrize("settled", [True, False])
def test_another_payload_is_a_conflict(ledger, shell, settled):
    def first_life():
        with open_run("ticket") as run:
            run.effect("refund", ledger.send if settled else ledger.send_and_die, REFUND, keyed=True)
            die()

    killed_in(first_life)
    with refused("idempotency_payload_conflict", '"cents":400', '"cents":401', ":0"):
        refund(ledger.send, REFUND | {"cents": 401}, keyed=True)
    assert (len(ledger.requests), shell.show()["steps"][-1]["status"]) == (1, "denied")
    refund(ledger.send, keyed=True)
    assert len(set(ledger.keys)) == 1


def test_a_fresh_key_after_a_restart_is_a_conflict(ledger):
    crash(ledger, keyed=True, key="first")
    with refused("idempotency_payload_conflict", "another key", "first"):
        refund(ledger.send, keyed=True, key="second")
    assert ledger.keys == ["first"]


@pytest.mark.parametrize("command", [("revoke", "a.grant"), ("cancel", "ticket")])
def test_cancelled_authority_sends_nothing(ledger, shell, command):
    shell("grant", "-o", "a.grant")
    crash(ledger, keyed=True, grant="a.grant")
    shell(*command)
    asked = []
    with refused("authorization_cancelled"):
        refund(ledger.send, keyed=True, grant="a.grant", reconcile=lambda *sent: asked.append(sent))
    assert (len(ledger.requests), asked, shell.show()["status"]) == (1, [], "cancelled")
    shell("verify")


def test_a_run_keeps_its_grant(ledger, shell):
    shell("grant", "--argument", "refund:cents<=500", "-o", "a.grant")
    shell("grant", "-o", "wider.grant")
    with refused("outside_grant"):
        refund(ledger.send, {"cents": 501}, grant="a.grant")
    with refused("outside_grant"):
        refund(ledger.send, {"cents": 501})
    with refused("cannot_resume", "another grant"):
        refund(ledger.send, {"cents": 501}, grant="wider.grant")
    assert ledger.requests == []


def test_cancel_stops_a_live_run_at_its_next_action(ledger, shell):
    with refused("authorization_cancelled"), open_run("ticket") as run:
        run.effect("mail", ledger.send, 1)
        shell("cancel", "ticket", "--reason", "withdrawn")
        with refused("authorization_cancelled"):
            run.remember("cents", 1)
        run.effect("refund", ledger.send, 2)
    run = shell.show()
    assert (ledger.payloads, run["status"], run["cancellation"]["reason"]) == ([1], "cancelled", "withdrawn")
    assert counterfoil.unfinished_runs() == []


def test_an_exception_leaves_doubt_and_not_sent_does_not(ledger, shell):
    def decline(payload, key):
        raise counterfoil.NotSent("card declined")

    with refused("not_sent"):
        refund(decline)
    with pytest.raises(TimeoutError):
        refund(ledger.send_and_time_out)
    with refused("effect_in_doubt"):
        refund(ledger.send)
    assert [status for _, status in outline(shell.show(), "tool_call")] == ["error", "in_doubt", "denied"]


def test_a_retry_that_is_not_sent_leaves_the_first_send_in_doubt(ledger):
    def unreachable(payload, key):
        raise counterfoil.NotSent

    crash(ledger, keyed=True)
    with refused("effect_in_doubt"):
        refund(unreachable, keyed=True)
    refund(ledger.send, keyed=True)
    assert ledger.keys == [ledger.keys[0]] * 2


@pytest.mark.parametrize("keyed", [True, False])
def test_a_retry_loop_in_the_code_makes_no_second_effect(ledger, shell, keyed):
    with open_run("ticket") as run:
        for send in (ledger.send_and_time_out, ledger.send_and_time_out, ledger.send):
            with contextlib.suppress(TimeoutError, counterfoil.Error):
                run.effect("refund", send, REFUND, keyed=keyed)
    assert ledger.keys == [ledger.keys[0]] * (3 if keyed else 1)
    assert shell.show()["status"] == ("succeeded" if keyed else "interrupted")


def test_equal_effects_in_a_healthy_run_are_two(ledger):
    with open_run("ticket") as run:
        for _ in range(2):
            run.effect("refund", ledger.send, REFUND, keyed=True)
    assert len(set(ledger.keys)) == 2


def test_doubt_holds_the_same_name_and_nothing_else(ledger):
    with open_run("ticket") as run:
        with pytest.raises(TimeoutError):
            run.effect("refund", ledger.send_and_time_out, 1)
        with refused("effect_in_doubt"):
            run.effect("refund", ledger.send, 2)
        run.effect("refund", ledger.send, 3, id="ord_3")
        run.effect("mail", ledger.send, 4)
    refund(ledger.send, 5, name="another")
    assert ledger.payloads == [1, 3, 4, 5]
    assert [(run.name, run.effects_in_doubt) for run in counterfoil.unfinished_runs()] == [("ticket", 1)]


@pytest.mark.parametrize(
    ("answer", "sends", "result"), [("--done", 1, {"id": "rf_1"}), ("--not-done", 2, "sent")]
)
def test_resolve_lifts_the_hold_and_records_who_and_why(ledger, shell, answer, sends, result):
    crash(ledger)
    given = ("--result", '{"id": "rf_1"}') if answer == "--done" else ()
    shell.environment["LOGNAME"] = "clerk"
    shell("resolve", "ticket:0", answer, "--reason", "checked the statement", *given)
    assert refund(lambda *sent: ledger.send(*sent) and "sent") == result
    step = shell.show("ticket:0")
    assert (len(ledger.requests), step["facts"]["by"], step["content"]["resolution"]) == (
        sends,
        "clerk",
        "checked the statement",
    )
    assert step["receipt"]["links"][0]["rel"] == "supersedes"
    assert "not in doubt" in shell("resolve", "ticket:0", "--done", code=2).stderr
    shell("verify")


def test_reconcile_asks_the_sink(ledger):
    def fails(payload, key):
        raise ConnectionError

    def absent(payload, key):
        raise counterfoil.NotSent("no such refund")

    crash(ledger)
    with refused("effect_in_doubt"):
        refund(ledger.send, reconcile=lambda payload, key: None)
    with pytest.raises(ConnectionError):
        refund(ledger.send, reconcile=fails)
    assert refund(ledger.send, reconcile=lambda payload, key: [payload, key]) == list(ledger.requests[0])
    assert len(ledger.requests) == 1

    killed_in(lambda: refund(lambda payload, key: die(), name="second"))
    refund(ledger.send, name="second", reconcile=absent)
    assert len(ledger.requests) == 2


def test_two_tickets_cannot_refund_one_order(ledger, shell):
    first = refund(ledger.send, key="refund-ord_17")
    assert refund(ledger.send, name="second", key="refund-ord_17") == first
    with refused("idempotency_payload_conflict"):
        refund(ledger.send, REFUND | {"cents": 1}, name="third", key="refund-ord_17")
    assert ledger.keys == ["refund-ord_17"]
    assert shell.show("second:0")["receipt"]["kind"] == "action"
    assert "refund-ord_17" not in shell("export", "ticket", "--no-content").stdout


@pytest.mark.parametrize("keyed", [True, False])
def test_a_named_key_carries_its_doubt_to_other_runs(ledger, shell, keyed):
    crash(ledger, key="k", keyed=keyed)
    if not keyed:
        with refused("effect_in_doubt", shell.show("ticket")["id"][:8]):
            refund(ledger.send, name="second", key="k")
    result = refund(ledger.send, name="second", key="k", keyed=keyed, reconcile=lambda *sent: "found")
    assert refund(ledger.send, key="k", keyed=keyed) == result
    assert len(ledger.requests) == 1 + keyed
    assert [run["effects_in_doubt"] for run in shell.json("runs")] == [0, 0]


def test_processes_racing_for_one_key_send_once(ledger):
    def ticket(number):
        try:
            refund(
                lambda *sent: time.sleep(0.05) or ledger.send(*sent), name=f"t{number}", key="k", keyed=True
            )
        except counterfoil.Error as error:
            assert error.code == "effect_under_way"

    children = [forked(lambda number=number: ticket(number)) for number in range(8)]
    assert [exit_code(child) for child in children] == [0] * 8
    assert len(ledger.requests) == 1


def test_threads_share_a_run(ledger, shell):
    together = threading.Barrier(8)

    def send(payload, key):
        together.wait(30)
        return ledger.send(payload, key) and payload

    for _ in range(2):
        with open_run("batch") as run, ThreadPoolExecutor(8) as pool:
            results = pool.map(
                lambda number, run=run: run.effect("refund", send, number, id=number), range(32)
            )
            assert list(results) == list(range(32))
    assert sorted(ledger.payloads) == list(range(32))


def test_a_result_that_is_not_json_does_not_undo_the_effect(ledger):
    with refused("bad_value", "did happen"):
        refund(lambda *sent: ledger.send(*sent) and object())
    assert (refund(ledger.send), len(ledger.requests)) == (None, 1)


@pytest.mark.parametrize(
    "options",
    [
        {"payload": object()},
        {"payload": float("nan")},
        {"key": ""},
        {"key": 7},
        {"key_lifetime": 5},
        {"id": 1.5},
        {"reconcile": 1},
    ],
)
def test_bad_arguments_send_nothing(ledger, shell, options):
    with pytest.raises(counterfoil.Error):
        refund(ledger.send, **options)
    assert (ledger.requests, shell.show()["steps"]) == ([], [])


def test_every_kind_of_receipt_fits_behalfs_schema(ledger, shell):
    schema = json.loads(next(outside_data("receipts").rglob("*v1.schema.json")).read_text())
    crash(ledger, keyed=True)
    refund(ledger.send, keyed=True)
    crash(ledger, name="held", key="k")
    shell("resolve", "held:0", "--done")
    refund(ledger.send, name="other", key="k")
    for step in ("ticket:0", "ticket:1", "held:0", "other:0"):
        jsonschema.validate(shell.show(step)["receipt"], schema)
    shell("export", "ticket", "--format", "behalf", "-o", "ticket.jsonl")
    shell("verify", "ticket.jsonl")
