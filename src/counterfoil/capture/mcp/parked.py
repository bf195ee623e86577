"""Waits for a parked call from async code."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from counterfoil.capture.mcp.mediator import Routed


async def unparked(routed: Routed) -> Routed:
    if routed.parked is None:
        return routed
    # A thread of its own, since any number of calls may wait for a long time.
    thread = ThreadPoolExecutor(1)
    try:
        return await asyncio.wrap_future(thread.submit(routed.parked))
    finally:
        thread.shutdown(wait=False)
