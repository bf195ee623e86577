import contextlib
import dataclasses
import datetime
import os
import signal
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pydantic
import pytest

import counterfoil
from counterfoil import open_run
from tests.support.errors import refused
from tests.support.killing import die, exit_code, forked, killed_in
from tests.support.shell import outline, python, wait_until

SECRET = "ghp_" + "a1B2" * 9


class Declined(Exception):
    def __init__(self, *, status):
        super().__init__(f"declined with {status}")
        self.status = status


def never(*arguments):
    raise AssertionError("It was called again")


def crashed(work, name="ticket", **options):
    def first_life():
        with open_run(name, **options) as run:
            work(run)
            die()

    killed_in(first_life)


@pytest.mark.parametrize("name", ["", "  ", None, 7, "last", "a\nb", "x" * 201, SECRET])
def test_a_bad_name_is_refused(name):
    with refused("bad_input"), open_run(name):
        pass


def test_values_pass_through_json_on_the_first_run_too():
    @dataclasses.dataclass
    class Line:
        price: Decimal

    class Order(pydantic.BaseModel):
        day: datetime.date

    value = (Line(Decimal("1.10")), Order(day="2026-01-02"), {2, 1}, {1: "\ud800é"}, 10**30)
    for function in (lambda: value, never):
        with open_run("ticket") as run:
            assert run.step("look up", function) == [
                {"price": "1.10"},
                {"day": "2026-01-02"},
                [1, 2],
                {"1": "\ud800é"},
                10**30,
            ]


def test_a_step_that_was_cut_short_runs_again_and_leaves_no_doubt(shell):
    crashed(lambda run: [run.step("first", int, "1"), run.step("second", die)])
    with open_run("ticket") as run:
        assert (run.resumed, run.step("first", never, "1"), run.step("second", int)) == (True, 1, 0)
    assert outline(shell.show(), "tool_call") == [
        ("first", "ok"),
        ("second", "interrupted"),
        ("second", "ok"),
    ]


def test_an_argument_that_is_not_data_is_passed_on_and_not_compared():
    for _ in range(2):
        with open_run("ticket") as run, contextlib.closing(sqlite3.connect(":memory:")) as connection:
            assert run.step(
                "query", lambda db, sql: db.execute(sql).fetchone(), connection, sql="SELECT 7"
            ) == [7]


def test_a_restart_does_not_apply_a_memory_over_a_later_one():
    crashed(lambda run: [run.remember("cents", 325), run.step("ask", int), run.remember("cents", 400)])
    with open_run("ticket") as run:
        run.remember("cents", 325)
        assert (run.recall("cents"), run.recall("absent"), run.recall("absent", 5)) == (400, None, 5)
        run.remember("cents", 450, id="message-9")
        assert run.recall("cents") == 450


def test_a_recorded_step_gets_the_memory_that_it_first_had():
    def answer(run, think):
        history = run.recall("history", [])
        run.remember("history", [*history, run.step("think", think, history)])
        run.remember("turns", run.recall("turns", 0) + 1)

    crashed(lambda run: answer(run, len))
    with open_run("ticket") as run:
        answer(run, never)
        assert (run.recall("history"), run.recall("turns")) == ([0], 1)


@pytest.mark.parametrize(
    ("changed", "phrases"),
    [
        (lambda run: run.step("lookup", never, "ord_18"), (":0", "step 'lookup'", "ord_17", "ord_18")),
        (lambda run: run.effect("lookup", never, "ord_17"), (":0", "Recorded: step", "Asked: effect")),
        (lambda run: run.remember("cents", 401), (":1", "400", "401")),
        (lambda run: run.step("refund", never), (":2", "Recorded: effect", "Asked: step")),
        (lambda run: run.effect("issue_refund", never, 400), (":2", "'refund'", "'issue_refund'")),
        (lambda run: run.step("pay", lambda: run.effect("refund", never, 400)), (":2", "'refund'")),
    ],
)
def test_changed_code_is_told_the_step_what_was_recorded_and_what_was_asked(ledger, changed, phrases):
    crashed(
        lambda run: [
            run.step("lookup", str, "ord_17"),
            run.remember("cents", 400),
            run.effect("refund", ledger.send, 400),
        ]
    )
    for _ in range(2):
        with refused("journal_mismatch", *phrases), open_run("ticket") as run:
            run.step("added", int)
            changed(run)


def test_a_new_harmless_step_may_be_added(ledger):
    crashed(lambda run: run.effect("refund", ledger.send, 1))
    with open_run("ticket") as run:
        run.step("check", int)
        run.effect("refund", never, 1)
        run.effect("mail", ledger.send, 2)
    assert ledger.payloads == [1, 2]


def test_steps_within_a_step_do_not_shift_the_ones_after_it(ledger):
    def work(run, send):
        run.step("outer", lambda: run.effect("mail", send, "inner"))
        run.effect("mail", send, "after")

    crashed(lambda run: work(run, ledger.send))
    with open_run("ticket") as run:
        work(run, never)
        run.effect("mail", ledger.send, "last")
    assert ledger.payloads == ["inner", "after", "last"]


def test_another_try_at_a_step_does_not_repeat_the_effects_within_it(ledger):
    def pay(run, then):
        run.effect("refund", ledger.send, 400)
        then()

    for _ in range(2):
        with open_run("ticket") as run:
            with pytest.raises(ZeroDivisionError):
                run.step("pay", lambda: pay(run, lambda: 1 / 0))
            run.step("pay", lambda: pay(run, int))
    assert ledger.payloads == [400]


def test_a_caught_failure_is_raised_again_so_that_the_fallback_is_the_only_effect(ledger):
    def pay(run, primary):
        try:
            run.step("quote", primary)
            run.effect("card", ledger.send, "card")
        except Declined as declined:
            run.effect("transfer", ledger.send, [str(declined), declined.status])

    def decline():
        raise Declined(status=402)

    crashed(lambda run: pay(run, decline))
    with open_run("ticket") as run:
        pay(run, int)
    assert ledger.payloads == [["declined with 402", 402]]


def test_a_failure_that_ended_the_attempt_is_tried_again(ledger, shell):
    def work(divisor):
        with open_run("ticket") as run:
            try:
                run.step("divide", lambda: 1 / divisor)
            except ZeroDivisionError:
                run.effect("alert", ledger.send, "alert")
                raise
            run.effect("refund", ledger.send, "refund")

    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            work(0)
    assert shell.show()["status"] == "failed"
    work(1)
    assert ledger.payloads == ["alert", "refund"]


def test_uses_that_overlap_need_an_id():
    started, done = threading.Event(), threading.Event()
    with open_run("ticket") as run, ThreadPoolExecutor(1) as pool:
        pool.submit(run.step, "fetch", lambda: started.set() or done.wait(30))
        started.wait(30)
        with refused("overlapping_steps", "id="):
            run.step("fetch", never)
        assert [run.step("fetch", function, id="b") for function in (int, never)] == [0, 0]
        done.set()


def test_a_finished_run_is_replayed_and_sends_nothing(ledger, shell):
    with open_run("ticket") as run:
        first = run.effect("refund", ledger.send, 1)
    before = shell.show()
    with open_run("ticket") as run:
        assert (run.finished, run.effect("refund", never, 1)) == (True, first)
        with refused("run_finished", "turn="):
            run.effect("refund", never, 1)
    with refused("run_closed"):
        run.step("late", never)
    assert shell.show() == before


def test_a_further_turn_has_its_own_steps_and_shares_memory(ledger, shell):
    def answer(turn, send=ledger.send):
        with open_run("chat", turn=turn) as run:
            run.remember("seen", [*run.recall("seen", []), turn])
            run.effect("reply", send, "hello")
            return run.resumed, run.recall("seen")

    assert answer(None) == (False, [None])
    killed_in(lambda: crashed(lambda run: None, "chat", turn="m2") or die())
    assert [(run.name, run.turn, run.status) for run in counterfoil.unfinished_runs()] == [
        ("chat", "m2", "interrupted")
    ]
    assert answer("m2") == (True, [None, "m2"])
    answer("m2", never)
    assert (len(ledger.requests), len(shell.json("runs")), counterfoil.unfinished_runs()) == (2, 1, [])
    assert "turn m2" in shell("show").stdout


def test_a_run_states_its_plan_decisions_subagents_and_outcome_once(ledger, shell):
    def work(run):
        run.plan(["look", "refund"])
        with run.subagent("researcher") as researcher, ThreadPoolExecutor(1) as pool:
            run.step("look", int)
            pool.submit(researcher.step, "look", int).result()
        run.decide("escalate", "above my limit")
        run.plan(["look", "refund"], done=["look"])

    crashed(work)
    with open_run("ticket") as run:
        work(run)
        run.outcome("failed", "Handed to a person.")
    run = shell.show()
    assert [(step["kind"], step["parent"]) for step in run["steps"]] == [
        ("agent", None),
        ("tool_call", 0),
        ("tool_call", 0),
        ("decision", None),
    ]
    assert [item["status"] for item in run["plan"]["items"]] == ["completed", "pending"]
    assert (run["status"], run["outcome"]["summary"], counterfoil.unfinished_runs()) == (
        "failed",
        "Handed to a person.",
        [],
    )
    assert shell("export", "ticket").stdout.count('"plan.stated"') == 2


def test_a_stopped_process_keeps_its_run_and_a_dead_one_gives_it_up_at_once(tmp_path):
    def hold():
        with open_run("ticket"):
            # A child of the run's process must not keep the lease alive.
            (tmp_path / "child").write_text(str(forked(signal.pause)))
            signal.pause()

    holder = forked(hold)
    child = int(
        wait_until(lambda: (tmp_path / "child").exists() and (tmp_path / "child").read_text(), "it is open")
    )
    try:
        os.kill(holder, signal.SIGSTOP)
        with refused("run_busy"), open_run("ticket"):
            pass
        assert counterfoil.unfinished_runs() == []
    finally:
        os.kill(holder, signal.SIGKILL)
        exit_code(holder)
    try:
        with open_run("ticket") as run:
            assert run.resumed
            with refused("run_busy"), open_run("ticket"):
                pass
    finally:
        os.kill(child, signal.SIGKILL)


def test_processes_racing_to_start_one_name_make_one_run(ledger, shell):
    def start():
        with contextlib.suppress(counterfoil.Error), open_run("ticket") as run:
            run.effect("refund", lambda *sent: time.sleep(0.05) or ledger.send(*sent), 1)

    assert [exit_code(child) for child in [forked(start) for _ in range(8)]] == [0] * 8
    assert (len(ledger.requests), len(shell.json("runs"))) == (1, 1)
    shell("verify")


def test_a_secret_comes_back_whole_and_is_never_stored_in_the_clear(ledger, shell):
    crashed(
        lambda run: [
            run.step("login", lambda: {"token": SECRET}),
            run.remember("key", SECRET),
            run.effect("use", ledger.send, SECRET),
        ]
    )
    assert SECRET.encode() not in shell.stored_bytes()
    with refused("idempotency_payload_conflict"), open_run("ticket") as run:
        assert (run.step("login", never), run.recall("key")) == ({"token": SECRET}, SECRET)
        run.effect("use", never, SECRET[:-1] + "x")

    (shell.home / "originals.key").unlink()

    def without_the_key():
        with refused("original_unavailable"), open_run("ticket") as run:
            run.step("login", never)

    assert exit_code(forked(without_the_key)) == 0


def test_retention_spares_a_run_that_can_resume_and_erasure_takes_the_originals(shell):
    crashed(lambda run: run.step("login", lambda: SECRET))
    assert shell.json("retention", "1ms", "--yes")["resumable"] == [shell.show()["id"]]
    with open_run("ticket") as run:
        assert run.step("login", never) == SECRET
    assert shell.json("retention", "1ms", "--yes")["runs"] != []
    with contextlib.closing(sqlite3.connect(shell.home / "journal.db")) as connection:
        assert connection.execute("SELECT count(*) FROM originals").fetchone() == (0,)
    with refused("cannot_resume", "erased"), open_run("ticket"):
        pass
    shell("verify")


@pytest.mark.parametrize("way_out", ["step", "effect"])
def test_a_failure_that_was_wrapped_on_its_way_out_is_tried_again(ledger, way_out):
    def work(divisor):
        with open_run("ticket") as run:
            try:
                return run.step("divide", lambda: 1 / divisor)
            except ZeroDivisionError as cause:
                run.effect("alert", ledger.send, 1) if way_out == "effect" else run.step("log", int)
                raise RuntimeError from cause

    with pytest.raises(RuntimeError):
        work(0)
    assert work(1) == 1


def test_a_fallback_with_no_effect_binds_nothing():
    def work(run, quote):
        try:
            price = run.step("quote", quote)
        except ZeroDivisionError:
            price = run.step("guess", lambda: 5)
        run.remember("price", price)
        return run.step("format", str, price), run.recall("price")

    crashed(lambda run: work(run, lambda: 1 / 0))
    crashed(lambda run: run.step("quote", lambda: 7))
    with open_run("ticket") as run:
        assert work(run, never) == ("7", 7)


def test_an_exception_that_holds_a_response_can_still_be_caught_by_it(ledger):
    def missing(*arguments):
        failure = counterfoil.NotSent()
        failure.response = Declined(status=404)
        raise failure

    def work(run):
        for ask in (lambda: run.step("find", missing), lambda: run.effect("update", missing, 1)):
            with pytest.raises(counterfoil.NotSent) as raised:
                ask()
            assert raised.value.response.status == 404
        run.effect("create", ledger.send, 1)

    crashed(work)
    for _ in range(2):
        with open_run("ticket") as run:
            work(run)
    assert len(ledger.requests) == 1


def test_a_doubt_that_the_code_caught_and_logged_is_still_retried(ledger):
    for send in (ledger.send_and_time_out, ledger.send):
        with open_run("ticket") as run:
            try:
                run.effect("refund", send, "refund", keyed=True)
            except TimeoutError:
                run.step("log", int)
            else:
                run.effect("mail", ledger.send, "mail")
    assert (ledger.payloads, len(set(ledger.keys))) == (["refund", "refund", "mail"], 2)


def test_a_finished_run_gives_a_caught_refusal_again(ledger, shell):
    shell("grant", "--tool", "mail", "-o", "a.grant")
    for _ in range(2):
        with open_run("ticket", grant="a.grant") as run, refused("outside_grant"):
            run.effect("refund", never, 1)


def test_a_finished_run_does_not_give_a_lifted_hold_again(shell):
    crashed(lambda run: run.effect("refund", lambda payload, key: die(), 1))
    with refused("effect_in_doubt"), open_run("ticket") as run:
        run.effect("refund", never, 1)
    shell("resolve", "ticket:0", "--done", "--result", '"paid"')
    for finished in (False, True):
        with open_run("ticket") as run:
            assert (run.finished, run.effect("refund", never, 1)) == (finished, "paid")


def test_a_retry_of_what_surrounds_an_effect_does_not_repeat_it(ledger):
    with open_run("ticket") as run:
        for divisor in (0, 1):
            with contextlib.suppress(ZeroDivisionError), run.subagent("billing") as billing:
                billing.effect("refund", ledger.send, "refund")
                billing.step("confirm", lambda divisor=divisor: 1 / divisor)
        for divisor in (0, 1):
            with contextlib.suppress(ZeroDivisionError):
                run.step("work", lambda by: run.effect("mail", ledger.send, "mail", id=1) and 1 / by, divisor)
    assert ledger.payloads == ["refund", "mail"]


def test_a_later_turn_does_not_hide_an_unfinished_one(shell):
    crashed(lambda run: run.step("think", int), turn="m1")
    with open_run("ticket", turn="m2"):
        pass
    assert [run.turn for run in counterfoil.unfinished_runs()] == ["m1"]
    assert shell.json("retention", "1ms", "--yes")["runs"] == []
    with open_run("ticket", turn="m1"):
        pass
    assert counterfoil.unfinished_runs() == []


def test_a_sender_that_cannot_have_run_leaves_no_doubt(ledger):
    async def send(payload, key):
        pass

    for wrong in (lambda payload: None, lambda payload, key: send(payload, key), ledger.send):
        with contextlib.suppress(counterfoil.Error), open_run("ticket") as run:
            run.effect("refund", wrong, 1)
    assert ledger.payloads == [1]


def test_a_childs_doubt_is_told_and_cancelling_its_parent_cancels_it(shell):
    script = """
import counterfoil, os
print(os.environ["COUNTERFOIL_NOTICE"], flush=True)
with counterfoil.open_run("child") as run:
    run.effect("refund", lambda payload, key: os._exit(1), 1, keyed=True)
"""
    told = "child run child has 1 effect in doubt"
    assert told in shell("run", "--name", "parent", "--", *python(script), code=1).stderr
    assert told in shell("show", "parent").stdout
    assert told in shell("resume", "parent", code=1).stdout
    shell("cancel", "parent")
    with refused("authorization_cancelled"), open_run("child") as run:
        run.effect("refund", never, 1, keyed=True)
