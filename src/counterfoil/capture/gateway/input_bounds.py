"""Bounds the tokens in a request before it is sent. A token is at least one byte."""

from counterfoil.formats.model_apis.base import RequestFacts
from counterfoil.model.pricing import InputBound

# The provider wraps a request in text of its own, and more so when it offers tools.
FRAMING_TOKENS = 32
TOOL_PROMPT_TOKENS = 1024
PROVIDER_TOOL_TOKENS = 4096
# The most that a listed model counts for one image.
IMAGE_TOKENS = 50_000
# Providers call their count an estimate.
COUNT_MARGIN_PERCENT = 2
REPLIES_REMEMBERED = 4096


class InputBounds:
    def __init__(self) -> None:
        self._held_tokens: dict[str, int] = {}

    def remember_reply(self, reply_id: str, tokens: int) -> None:
        """A later request may continue from this reply without resending its context."""
        self._held_tokens[reply_id] = tokens
        if len(self._held_tokens) > REPLIES_REMEMBERED:
            del self._held_tokens[next(iter(self._held_tokens))]

    def is_text_only(self, facts: RequestFacts) -> bool:
        return not facts.images and not self._is_opaque(facts)

    def from_bytes(
        self, facts: RequestFacts, size: int, has_tools: bool, window: int | None
    ) -> InputBound | None:
        if self._is_opaque(facts):
            return None if window is None else _bound(facts, window)
        tokens = (
            size
            + FRAMING_TOKENS
            + has_tools * TOOL_PROMPT_TOKENS
            + facts.provider_tools * PROVIDER_TOOL_TOKENS
        )
        return _bound(facts, tokens + facts.images * IMAGE_TOKENS + self._held(facts))

    def from_count(self, facts: RequestFacts, counted: int, *, includes_held: bool) -> InputBound | None:
        if not includes_held and facts.previous_reply and facts.previous_reply not in self._held_tokens:
            return None
        tokens = counted + counted * COUNT_MARGIN_PERCENT // 100 + FRAMING_TOKENS
        return _bound(facts, tokens if includes_held else tokens + self._held(facts))

    def _is_opaque(self, facts: RequestFacts) -> bool:
        return facts.opaque or (
            facts.previous_reply is not None and facts.previous_reply not in self._held_tokens
        )

    def _held(self, facts: RequestFacts) -> int:
        return self._held_tokens.get(facts.previous_reply or "", 0)


def _bound(facts: RequestFacts, tokens: int) -> InputBound:
    return InputBound(tokens, facts.cache_writes, facts.web_searches)
