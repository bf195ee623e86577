"""Runs with chosen times, folders and content, stored as an import would store them."""

from datetime import datetime

from counterfoil import jsonio
from counterfoil.journal.publishing import publish
from counterfoil.model.content import Content, Draft, text_content
from counterfoil.model.entries import (
    AttemptEnded,
    AttemptStarted,
    Charge,
    ModelIntent,
    RunStarted,
    StepOpened,
    StepSettled,
)
from counterfoil.model.finding import Filters
from counterfoil.model.pricing import Usage
from counterfoil.records.catalogue import Watcher, consult
from counterfoil.records.finding import searching

USAGE = Usage(input=10, cache_read=200, output=3)


def us(moment):
    return round(datetime.fromisoformat(moment).timestamp() * 10**6)


def prompt(text):
    return {"kind": "prompt", "name": "user", "input": text}


def tool(arguments, output="fine", at=None):
    return {"kind": "tool_call", "name": "Bash", "input": arguments, "output": output, "at": at}


def model_call(cost, at=None, name="small", billing="billed", estimate=None):
    charge = Charge(cost, USAGE, estimate)
    return {
        "kind": "llm",
        "name": name,
        "at": at,
        "model": ModelIntent("imported", billing),
        "charge": charge,
    }


def drafts(
    steps, at="2026-03-01T12:00Z", folder=None, name=None, agent="agent", status="unknown", account=None
):
    def contents(step, role):
        value = step.get(role)
        content = text_content(value) if isinstance(value, str) else Content(jsonio.dumps(value))
        return {role: content} if role in step else {}

    command = {"command": Content(jsonio.dumps({"folder": folder}))} if folder else {}
    yield Draft(RunStarted(agent, name, imported="test", at=us(at)), contents=command)
    yield Draft(AttemptStarted(account=account), attempt=1)
    for index, step in enumerate(steps):
        began = us(step.get("at") or at)
        opened = StepOpened(step["kind"], step["name"], str(index), at=began, model=step.get("model"))
        yield Draft(opened, index, contents(step, "input"), 1)
        yield Draft(StepSettled("ok", charge=step.get("charge")), index, contents(step, "output"), 1)
    yield Draft(AttemptEnded(status, "done", at=us(at)), attempt=1)


def store(bench, *steps, **facts):
    run_id = bench.journal.ambient.new_id()
    assert publish(bench.journal, run_id, drafts(steps, **facts))
    return run_id


def search(home, text, limit=100, **filters):
    return searching.in_order(searching.search(home, text, Filters(**filters), limit, Watcher()))


def catch_up(home, progress=lambda done, total: None):
    """Does now what the next `search` would have to."""
    consult(home, Watcher(progress), lambda desk: desk.cards(desk.rows(), words=True, whole=True))
