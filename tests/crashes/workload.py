"""A run with every kind of effect, the sink that it sends to, and the checks that must hold after any crash."""

import asyncio
import contextlib
import json
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import counterfoil
from counterfoil.evidence.trust import Trust
from counterfoil.home import Home
from counterfoil.model.errors import RunNotFound
from counterfoil.records import audit, interventions
from counterfoil.records.recorded import open_recorded
from tests.support.ledger import Ledger

SECRET = "ghp_" + "a1B2" * 9
KEYED = ("keyed", "named", "keyed-tool")
IN_ORDER = (*KEYED, "plain", "reconciled", "nested", "tool")
IN_THREADS = ("thread-0", "thread-1", "thread-2")
IN_TASKS = ("task-0", "task-1", "task-2")


class Sink(Ledger):
    """It deduplicates the keyed effects alone."""

    def send(self, payload, key):
        result = super().send(payload, key)
        # So that the moment after each send is one of the boundaries.
        with self.path.open() as file:
            os.fsync(file.fileno())
        return result

    def look_up(self, payload, key):
        if (payload, key) not in self.requests:
            raise counterfoil.NotSent
        return "found"

    def effects(self):
        sends = [
            (payload["what"], key if payload["what"] in KEYED else number)
            for number, (payload, key) in enumerate(self.requests)
        ]
        return Counter(what for what, _ in set(sends))


def work(sink, *, concurrent):
    def send(run, what, **options):
        return run.effect(what, sink.send, {"what": what, "cents": run.recall("cents")}, **options)

    @counterfoil.tool
    def tool(what, cents):
        return sink.send({"what": what, "cents": cents}, None)

    @counterfoil.tool(key="key")
    def keyed_tool(what, cents, key=None):
        return sink.send({"what": what, "cents": cents}, key)

    async def tasks():
        async with counterfoil.open_run("ticket", turn="tasks") as run:
            sends = (
                run.effect("task", sink.send, {"what": what, "cents": 400}, id=what) for what in IN_TASKS
            )
            for result in await asyncio.gather(*sends, return_exceptions=True):
                if isinstance(result, Exception):
                    raise result

    with counterfoil.open_run("ticket") as run:
        assert run.step("login", lambda: SECRET) == SECRET
        run.remember("cents", 325)
        run.remember("cents", 400)
        send(run, "keyed", keyed=True)
        send(run, "plain")
        send(run, "named", keyed=True, key="order-17")
        send(run, "reconciled", reconcile=sink.look_up)
        run.step("outer", lambda: send(run, "nested"))
        tool("tool", 400)
        keyed_tool("keyed-tool", 400)
        if concurrent:
            with ThreadPoolExecutor(3) as pool:
                list(pool.map(lambda what: send(run, what, id=what), IN_THREADS))
    if concurrent:
        asyncio.run(tasks())


def sent_or_unknown(home):
    """The input and the state of each effect that the journal says may have happened."""
    with contextlib.suppress(RunNotFound), open_recorded(home, "ticket") as recorded:
        steps = [step for step in recorded.run.steps if step.is_effect and step.may_have_happened]
        return [(json.loads(recorded.content(step.payloads["input"].digest))["what"], step) for step in steps]
    return []


def check(sink):
    home = Home.locate()
    assert audit.verify_home(home, Trust()).findings == [], "the journal does not verify"
    assert set(sink.effects()) <= {what for what, _ in sent_or_unknown(home)}, "an effect has no intent"
    assert set(sink.effects().values()) <= {1}, "an effect was repeated"
    assert all(payload["cents"] == 400 for payload in sink.payloads), "the correction was lost"


def resolve_as_a_person_would(sink):
    home = Home.locate()
    for what, step in sent_or_unknown(home):
        if step.status == "in_doubt" and what not in (*KEYED, "reconciled"):
            interventions.resolve(home, "ticket", step.index, what in sink.effects(), None, None)


def finish(sink, *, concurrent):
    """Restart, and resolve what is then held. Each effect must have happened exactly once."""
    try:
        work(sink, concurrent=concurrent)
    except counterfoil.Error as error:
        assert error.code == "effect_in_doubt", error
        check(sink)
        resolve_as_a_person_would(sink)
        work(sink, concurrent=concurrent)
    check(sink)
    assert set(sink.effects()) == {*IN_ORDER, *(IN_THREADS + IN_TASKS) * concurrent}, "an effect was lost"
    assert counterfoil.unfinished_runs() == []
