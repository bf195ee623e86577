"""Reads a server's replies over HTTP, whole or as a stream of events, within the size limit."""

from collections.abc import AsyncIterator

import aiohttp

from counterfoil.formats.mcp.messages import MESSAGE_BYTES_MAX, parse
from counterfoil.formats.sse import Frame, FrameSplitter


class TooLarge(aiohttp.ClientPayloadError):
    pass


async def whole(content: aiohttp.StreamReader) -> bytes:
    body = bytearray()
    async for chunk in content.iter_any():
        body += chunk
        if len(body) > MESSAGE_BYTES_MAX:
            raise TooLarge
    return bytes(body)


async def frames(content: aiohttp.StreamReader) -> AsyncIterator[Frame]:
    splitter, unsplit_bytes = FrameSplitter(), 0
    async for chunk in content.iter_any():
        found = splitter.feed(chunk)
        unsplit_bytes += len(chunk) - sum(len(frame.raw) for frame in found)
        if unsplit_bytes > MESSAGE_BYTES_MAX:
            raise TooLarge
        for frame in found:
            yield _as_a_client_reads(frame)
    # A torn event is dropped, id and all, so that a stream which is taken up again begins with it.
    for frame in splitter.rest():
        if parse(frame.data):
            yield _as_a_client_reads(frame._replace(raw=frame.raw + b"\n\n"))


def _as_a_client_reads(frame: Frame) -> Frame:
    """Only an event of the default type is a message, and bytes that are not UTF-8 are replaced."""
    if frame.field(b"event") not in (None, "", "message"):
        return frame._replace(data=b"")
    return (
        frame if frame.data.isascii() else frame._replace(data=frame.data.decode(errors="replace").encode())
    )


def loss(cause: BaseException | None) -> tuple[str, str]:
    """The code and the words for a reply that did not arrive."""
    if isinstance(cause, TooLarge):
        return (
            "reply_too_large",
            f"The server's reply is larger than the limit of {MESSAGE_BYTES_MAX >> 20} MiB.",
        )
    return "reply_cut", "The connection to the server ended before it answered."
