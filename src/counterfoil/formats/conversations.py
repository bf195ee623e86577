"""Model requests in their stored form: an earlier request, the length shared with it, and the rest.

A conversation resends its whole history with each call. Stored whole, it would grow as the square.
"""

import hashlib
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from counterfoil import jsonio
from counterfoil.formats.model_apis.base import ModelApi
from counterfoil.jsonio import JsonObject
from counterfoil.model.content import Content, Contents
from counterfoil.model.entries import Continuation
from counterfoil.model.errors import IllegalEntry
from counterfoil.model.state import Run, Step

CONVERSATIONS_REMEMBERED = 128
# Clients move this marker to the newest message, which would break every shared prefix.
_MARKER = "cache_control"
_MARKER_BYTES = f'"{_MARKER}"'.encode()

Fingerprints = list[bytes]


class SplitRequest(NamedTuple):
    continues: Continuation | None
    contents: Contents
    new_messages: list[Any]
    fingerprints: Fingerprints


class Conversations:
    """The latest request of each conversation that one gateway has seen."""

    def __init__(self) -> None:
        self._latest: deque[tuple[int, Fingerprints]] = deque(maxlen=CONVERSATIONS_REMEMBERED)

    def split(self, api: ModelApi, body: JsonObject) -> SplitRequest:
        messages = body.get(api.messages_field)
        listed = messages if isinstance(messages, list) else []
        markers: list[Any] = []
        encoded = [_without_markers(message, index, markers) for index, message in enumerate(listed)]
        fingerprints = [hashlib.blake2b(message, digest_size=16).digest() for message in encoded]
        continues = self._longest_shared(fingerprints)
        shared = continues.shared if continues else 0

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
        return SplitRequest(continues, contents, listed[shared:], fingerprints)

    def remember(self, step: int, request: SplitRequest) -> None:
        for earlier in self._latest:
            if request.fingerprints[: len(earlier[1])] == earlier[1]:
                self._latest.remove(earlier)
                break
        if request.fingerprints:
            self._latest.append((step, request.fingerprints))

    def _longest_shared(self, fingerprints: Fingerprints) -> Continuation | None:
        best = Continuation(0, 0)
        for step, earlier in self._latest:
            pairs = enumerate(zip(earlier, fingerprints, strict=False))
            shared = next(
                (index for index, (old, new) in pairs if old != new), min(len(earlier), len(fingerprints))
            )
            if shared >= best.shared:
                best = Continuation(step, shared)
        return best if best.shared else None


def _without_markers(message: Any, index: int, markers: list[Any]) -> bytes:
    encoded = jsonio.dumps(message)
    if _MARKER_BYTES not in encoded or not isinstance(message, dict):
        return encoded
    if not isinstance(blocks := message.get("content"), list):
        return encoded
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
