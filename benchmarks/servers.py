"""The gateway benchmark's other processes: an instant model, and the floor that the gateway is held to.

Usage: `model`, or `floor MODEL_ADDRESS DATABASE`. Each prints its address and serves until it is ended.
"""

import asyncio
import json
import sqlite3
import sys
from collections.abc import Awaitable, Callable

import aiohttp
from aiohttp import web

from tests.support import replies

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


def model() -> Handler:
    _, events = replies.anthropic(replies.Turn("word " * 36), {"model": "claude-sonnet-4-5"})
    frames = [replies.frame(event) for event in events]

    async def answer(request: web.BaseRequest) -> web.StreamResponse:
        await request.read()
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for frame in frames:
            await response.write(frame)
        return response

    return answer


def floor(model_address: str, database: str) -> Handler:
    """A bare pass-through, with one synced commit of 512 bytes before the call and one after."""
    connection = sqlite3.connect(database, isolation_level=None)
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE log (row)")
    session = aiohttp.ClientSession()

    async def relay(request: web.BaseRequest) -> web.StreamResponse:
        body = await request.read()
        connection.execute("INSERT INTO log VALUES (?)", (body[:512],))
        async with session.post(model_address + request.path_qs, data=body) as upstream:
            response = web.StreamResponse(headers={"content-type": upstream.content_type})
            await response.prepare(request)
            async for chunk in upstream.content.iter_any():
                await response.write(chunk)
        connection.execute("INSERT INTO log VALUES (?)", (body[:512],))
        return response

    return relay


async def serve(kind: str, *arguments: str) -> None:
    runner = web.ServerRunner(web.Server(model() if kind == "model" else floor(*arguments), access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    print(json.dumps(f"http://127.0.0.1:{runner.addresses[0][1]}"), flush=True)
    await asyncio.Future()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
