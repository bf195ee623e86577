"""Model requests in their stored form: an earlier request, the length shared with it, and the rest.

A conversation resends its whole history with each call. Stored whole, it would grow as the square.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from counterfoil import jsonio
from counterfoil.formats.model_apis.base import ModelApi
from counterfoil.jsonio import JsonObject
from counterfoil.model.content import Content, Contents
from counterfoil.model.entries import Continuation
from counterfoil.model.errors import IllegalEntry
from counterfoil.model.state import Run
from counterfoil.model.step import Step

MESSAGES_REMEMBERED = 10_000
# Clients move this marker to the newest message, which would break every shared prefix.
_MARKER = "cache_control"


class SplitRequest(NamedTuple):
    continues: Continuation | None
    contents: Contents
    new_messages: list[Any]
    # For each new message, a hash of the conversation up to and including it.
    new_prefixes: list[bytes]


class Conversations:
    """Which step first sent each beginning of a conversation, among those that one gateway has seen."""

    def __init__(self) -> None:
        self._first_sent: OrderedDict[bytes, int] = OrderedDict()

    def split(self, api: ModelApi, body: JsonObject) -> SplitRequest:
        messages = body.get(api.messages_field)
        listed = messages if isinstance(messages, list) else []
        markers: list[Any] = []
        encoded = [_without_markers(message, index, markers) for index, message in enumerate(listed)]
        prefixes = list(_prefix_hashes(encoded))
        shared = next(
            (count for count in range(len(prefixes), 0, -1) if prefixes[count - 1] in self._first_sent), 0
        )
        continues = Continuation(self._first_sent[prefixes[shared - 1]], shared) if shared else None

        setup = {key: body[key] for key in api.setup_fields if key in body}
        apart = {*setup, api.messages_field} if isinstance(messages, list) else {*setup}
        parameters = {key: value for key, value in body.items() if key not in apart}
        contents = {"parameters": Content(jsonio.dumps(parameters))}
        if setup:
            contents["setup"] = Content(jsonio.dumps(setup))
        if isinstance(messages, list):
            contents["messages"] = Content(b"[" + b",".join(encoded[shared:]) + b"]")
        if markers:
            contents["markers"] = Content(jsonio.dumps(markers))
        return SplitRequest(continues, contents, listed[shared:], prefixes[shared:])

    def remember(self, step: int, request: SplitRequest) -> None:
        self._first_sent.update(dict.fromkeys(request.new_prefixes, step))
        while len(self._first_sent) > MESSAGES_REMEMBERED:
            self._first_sent.popitem(last=False)


def _prefix_hashes(messages: list[bytes]) -> Iterator[bytes]:
    running = hashlib.sha256()
    for message in messages:
        running.update(message + b",")
        yield running.digest()


def _without_markers(message: Any, index: int, markers: list[Any]) -> bytes:
    blocks = message.get("content") if isinstance(message, dict) else None
    if not isinstance(blocks, list):
        return jsonio.dumps(message)
    plain = []
    for position, block in enumerate(blocks):
        if isinstance(block, dict) and _MARKER in block:
            markers.append([index, position, block[_MARKER]])
            block = {key: value for key, value in block.items() if key != _MARKER}
        plain.append(block)
    return jsonio.dumps(message | {"content": plain})


def join_request(run: Run, step: Step, messages_field: str, read: Callable[[str], bytes]) -> JsonObject:
    """The request of a model call, put together again. `read` gives the content that has a digest."""

    def part(of: Step, role: str) -> Any:
        return jsonio.loads(read(of.payloads[role].digest)) if role in of.payloads else None

    body: JsonObject = (part(step, "parameters") or {}) | (part(step, "setup") or {})
    if "messages" not in step.payloads:
        return body
    lineage = [step]
    while (intent := lineage[-1].opened.model) and intent.continues:
        if not 0 <= intent.continues.step < lineage[-1].index:
            raise IllegalEntry(f"The request of step {lineage[-1].index} continues no earlier one.")
        lineage.append(run.steps[intent.continues.step])
    messages: list[Any] = []
    for ancestor in reversed(lineage):
        intent = ancestor.opened.model
        del messages[intent.continues.shared if intent and intent.continues else 0 :]
        messages += part(ancestor, "messages") or []
    for index, position, marker in part(step, "markers") or []:
        messages[index]["content"][position][_MARKER] = marker
    return body | {messages_field: messages}
