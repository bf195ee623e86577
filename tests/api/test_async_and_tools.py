import asyncio
import contextlib
import dataclasses
import inspect
import threading

import pytest

import counterfoil
from counterfoil import open_run
from tests.support.errors import refused
from tests.support.killing import die, killed_in
from tests.support.shell import outline


def test_concurrent_tasks_resume_in_any_order(ledger, shell):
    async def work(delays, then):
        async with open_run("batch") as run:

            async def refund(order, delay_s):
                await asyncio.sleep(delay_s)
                amount = await run.step(f"quote-{order}", asyncio.sleep, 0, order * 100)
                return await run.effect(
                    "refund", lambda *sent: ledger.send(*sent) and amount, amount, id=order
                )

            results = await asyncio.gather(*map(refund, range(len(delays)), delays))
            await run.remember("results", results)
            then()
            return await run.recall("results")

    killed_in(lambda: asyncio.run(work([0, 0.01, 0.02], die)))
    assert asyncio.run(work([0.02, 0.01, 0], int)) == [0, 100, 200]
    assert sorted(ledger.payloads) == [0, 100, 200]


@pytest.mark.parametrize("keyed", [True, False])
def test_a_timeout_is_in_doubt(ledger, keyed):
    async def work():
        sent = asyncio.Event()

        async def hang(payload, key):
            ledger.send(payload, key)
            sent.set()
            await asyncio.Event().wait()

        async with open_run("ticket") as run:
            sending = asyncio.create_task(run.effect("refund", hang, 1, keyed=keyed))
            await sent.wait()
            sending.cancel()
            await asyncio.wait([sending])
            with contextlib.nullcontext() if keyed else refused("effect_in_doubt"):
                await run.effect("refund", ledger.send, 1, keyed=keyed)

    asyncio.run(work())
    assert ledger.keys == [ledger.keys[0]] * (1 + keyed)


def test_a_thread_that_finishes_after_its_timeout_settles_the_doubt(ledger, shell):
    started, go = threading.Event(), threading.Event()

    def slow(payload, key):
        started.set()
        go.wait(30)
        return ledger.send(payload, key)

    async def work():
        async with open_run("ticket") as run:
            sending = asyncio.create_task(run.effect("refund", slow, 1))
            await asyncio.to_thread(started.wait, 30)
            sending.cancel()
            await asyncio.wait([sending])
            go.set()
            while (await asyncio.to_thread(shell.show))["effects_in_doubt"]:
                pass
            return await run.effect("refund", slow, 1)

    assert asyncio.run(work()) == {"receipt": ledger.keys[0]}
    assert len(ledger.requests) == 1


def test_a_cancellation_at_any_await_repeats_nothing_and_keeps_no_lease(ledger):
    async def send(payload, key):
        await asyncio.sleep(0)
        ledger.send(payload, key)
        await asyncio.sleep(0)

    async def work(name):
        async with open_run(name) as run:
            await run.effect("refund", send, name, keyed=True)

    async def cancel_at(delay_s):
        task = asyncio.create_task(work(str(delay_s)))
        await asyncio.sleep(delay_s)
        task.cancel()
        await asyncio.wait([task])
        await work(str(delay_s))

    async def every_point():
        for step in range(60):
            await cancel_at(step / 5000)

    asyncio.run(every_point())
    assert len(set(ledger.requests)) == len(set(ledger.payloads)) == 60


def test_an_async_function_in_a_sync_run_is_refused():
    with open_run("ticket") as run:
        for function in (asyncio.sleep, lambda delay: asyncio.sleep(delay)):
            with refused("bad_input", "async with"):
                run.step("wait", function, 0)


def desk(ledger, send=None, **options):
    @counterfoil.tool(**options)
    def refund(order: str, cents: int = 400, request_id: str | None = None):
        """Refund an order."""
        return (send or ledger.send)([order, cents], request_id)

    return refund


def test_a_tool_keeps_its_signature_and_needs_a_run(ledger):
    refund = desk(ledger)
    assert (refund.__name__, refund.__doc__) == ("refund", "Refund an order.")
    assert list(inspect.signature(refund).parameters) == ["order", "cents", "request_id"]
    with refused("no_open_run"):
        refund("a")
    assert ledger.requests == []


def test_each_settled_call_answers_one_equal_repeat_after_a_resume(ledger, shell):
    def first_life():
        with open_run("ticket"):
            desk(ledger)("a")
            desk(ledger)("a")
            die()

    killed_in(first_life)
    with open_run("ticket"):
        for _ in range(3):
            desk(ledger)(cents=400, order="a")
    assert [step["code"] for step in shell.show()["steps"]] == [None, None, "replayed", "replayed", None]
    with open_run("ticket"):
        assert desk(ledger)("a") == {"receipt": None}
    with open_run("ticket", turn="next"):
        desk(ledger)("a")
    assert len(ledger.requests) == 4


def test_a_tool_in_doubt_is_held_whatever_its_arguments(ledger, shell):
    def first_life():
        with open_run("ticket"):
            desk(ledger, ledger.send_and_die)("a")

    killed_in(first_life)
    with open_run("ticket"):
        with refused("effect_in_doubt"):
            desk(ledger)("a", 399)
        desk(ledger, name="mail")("b")
        shell("resolve", "ticket:0", "--done")
        assert desk(ledger)("a") is None
        desk(ledger)("c")
    assert [order for order, _ in ledger.payloads] == ["a", "b", "c"]


def test_a_keyed_tool_gets_a_key_and_its_saved_key_on_a_retry(ledger):
    with open_run("ticket"):
        with pytest.raises(TimeoutError):
            desk(ledger, ledger.send_and_time_out, key="request_id")("a")
        with refused("effect_in_doubt", "is safe"):
            desk(ledger, key="request_id")("a", request_id="made-up")
        desk(ledger, key="request_id")("a")
    assert ledger.keys == [ledger.keys[0]] * 2
    assert len(ledger.keys[0]) == 32


def test_read_only_tools_and_listed_exceptions_hold_nothing(shell):
    class Service:
        @counterfoil.tool(read_only=True)
        async def read(self, client):
            raise TimeoutError

        @counterfoil.tool(not_sent=ValueError, ignore=["self", "context"])
        async def write(self, context, **fields):
            raise ValueError

        @counterfoil.tool
        async def careless(self, context):
            pass

    async def work():
        async with open_run("ticket"):
            for _ in range(2):
                with pytest.raises(TimeoutError):
                    await Service().read(object())
                with pytest.raises(ValueError):
                    await Service().write(object(), colour="red")
            with refused("bad_value", "ignore="):
                await Service().careless(object())

    asyncio.run(work())
    assert outline(shell.show(), "tool_call") == [("read", "error"), ("write", "error")] * 2
    assert shell.show("last:1")["content"]["input"] == {"colour": "red"}


def test_a_tool_call_within_a_recorded_step_answers_no_later_call(ledger):
    def work(then):
        with open_run("ticket") as run:
            run.step("first", lambda: run.step("inner", desk(ledger), "a"))
            then()
            run.step("second", desk(ledger), "a")

    killed_in(lambda: work(die))
    work(int)
    assert len(ledger.requests) == 2


def test_a_methods_object_tells_its_calls_apart(ledger):
    @dataclasses.dataclass
    class Account:
        owner: str

        @counterfoil.tool
        def refund(self):
            ledger.send(self.owner, None)

        @counterfoil.tool(read_only=True)
        def itself(self):
            return self, ledger

    with pytest.raises(ZeroDivisionError), open_run("ticket"):
        Account("first").refund()
        raise ZeroDivisionError
    with open_run("ticket"):
        Account("second").refund()
        assert Account("third").itself() == (Account("third"), ledger)
    assert ledger.payloads == ["first", "second"]
