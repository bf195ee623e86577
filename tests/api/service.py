"""A support service for gunicorn to preload and fork. It notes any slow work that is done on an event loop."""

import asyncio
import os
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

import anthropic
from fastapi import FastAPI

import counterfoil
from tests.support.ledger import Ledger

LEDGER = Ledger(Path(os.environ["LEDGER"]))
BLOCKED = Path(os.environ["LEDGER"] + ".blocked")
CLIENT = anthropic.AsyncAnthropic(max_retries=0)
# Whatever can wait for a disk, a lock or another process.
BLOCKING_CODE = (
    "/counterfoil/journal/",
    "/counterfoil/gate/",
    "/counterfoil/records/",
    "/counterfoil/prices/",
)


def watch(frame, event, argument):
    if event == "call" and any(part in frame.f_code.co_filename for part in BLOCKING_CODE):
        with BLOCKED.open("a") as file:
            file.write(f"{frame.f_code.co_qualname}\n")


@asynccontextmanager
async def lifespan(app):
    sys.setprofile(watch)
    Path(f"{LEDGER.path}.ready.{os.getpid()}").touch()
    yield


app = FastAPI(lifespan=lifespan)

# Before the fork, as a service does at start-up.
with counterfoil.open_run("start-up") as start_up:
    start_up.base_url("anthropic")
    counterfoil.unfinished_runs()


@counterfoil.tool(read_only=True)
def look_up(ticket):
    time.sleep(0.001)
    return ticket


@counterfoil.tool
async def mail(ticket):
    await asyncio.sleep(0.001)
    return ticket


@app.post("/tickets/{ticket}")
async def handle(ticket: str):
    async with counterfoil.open_run(ticket, budget="1.00") as run:
        client = await run.client(CLIENT)
        messages = [{"role": "user", "content": ticket}]
        reply, *_ = await asyncio.gather(
            client.messages.create(model="claude-sonnet-5-5", max_tokens=100, messages=messages),
            asyncio.to_thread(look_up, ticket),
            mail(ticket),
        )
        await run.remember("reply", reply.content[0].text)
        await run.effect("refund", LEDGER.send, await run.recall("reply"))
    return os.getpid()


@app.get("/ping")
async def ping():
    return "pong"


@app.post("/blocking")
async def blocking():
    return len(counterfoil.unfinished_runs())
