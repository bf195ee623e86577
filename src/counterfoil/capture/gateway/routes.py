"""Sorts a request by what it can cost."""

import re

from counterfoil.formats.model_apis.base import ModelApi
from counterfoil.formats.model_apis.catalogue import ANTHROPIC_MESSAGES, OPENAI_CHAT, OPENAI_RESPONSES

_MODEL_ROUTES: dict[str, ModelApi] = {
    "messages": ANTHROPIC_MESSAGES,
    "chat/completions": OPENAI_CHAT,
    "responses": OPENAI_RESPONSES,
}
_READING_METHODS = ("GET", "HEAD", "OPTIONS", "DELETE")
# Any other write counts as billable, since providers add routes faster than this list can.
_FREE_WRITES = re.compile(
    r"messages/count_tokens|responses/input_tokens|moderations|oauth/token|files|uploads(/[\w-]+/\w+)?"
    r"|conversations(/[\w-]+(/items)?)?|(responses|batches|messages/batches)/[\w-]+/cancel"
    r"|api/(hello|event_logging|eval|oauth|claude_code)(/[\w-]+)*"
)


def _route(path: str) -> str:
    return path.strip("/").removeprefix("v1/")


def model_api(method: str, path: str) -> ModelApi | None:
    return _MODEL_ROUTES.get(_route(path)) if method == "POST" else None


def is_free(method: str, path: str) -> bool:
    return method in _READING_METHODS or _FREE_WRITES.fullmatch(_route(path)) is not None
