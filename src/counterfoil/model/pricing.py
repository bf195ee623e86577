"""Token counts, rates, and the arithmetic between them."""

from enum import StrEnum

from counterfoil.model.money import ceil_div
from counterfoil.model.record import Record

TOKENS_PER_RATE = 10**6


class Billing(StrEnum):
    BILLED = "billed"
    SUBSCRIPTION = "subscription"


class Estimate(StrEnum):
    """Why a cost is not the provider's own count at a listed price."""

    PRICE = "price"
    RESERVATION = "reservation"
    PARTIAL = "partial"


class Usage(Record, frozen=True):
    """`input` is uncached. `cache_write` includes `cache_write_long`; `output` includes `reasoning`."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_long: int = 0
    output: int = 0
    reasoning: int = 0
    web_searches: int = 0

    @property
    def context(self) -> int:
        return self.input + self.cache_read + self.cache_write


class Rates(Record, frozen=True):
    """Nanodollars per million tokens, for a call with more than `above` tokens of input."""

    input: int
    cache_read: int
    cache_write: int
    cache_write_long: int
    output: int
    above: int = 0


class Price(Record, frozen=True):
    """What one model costs. `tiers` rise by `above`, starting at 0."""

    tiers: tuple[Rates, ...]
    source: str
    estimated: bool = False
    web_search: int = 0

    def rates_for(self, input_tokens: int) -> Rates:
        return next((tier for tier in reversed(self.tiers) if input_tokens > tier.above), self.tiers[0])

    def cost(self, usage: Usage) -> int:
        rates = self.rates_for(usage.context)
        long_writes = min(usage.cache_write_long, usage.cache_write)
        scaled = (
            usage.input * rates.input
            + usage.cache_read * rates.cache_read
            + (usage.cache_write - long_writes) * rates.cache_write
            + long_writes * rates.cache_write_long
            + usage.output * rates.output
        )
        return ceil_div(scaled, TOKENS_PER_RATE) + usage.web_searches * self.web_search


class CacheWrites(StrEnum):
    """The dearest kind of cache write that a request can cause."""

    NONE = "none"
    SHORT = "short"
    LONG = "long"


class InputBound(Record, frozen=True):
    """The most that a request can cost before its first output token."""

    tokens: int
    cache_writes: CacheWrites = CacheWrites.NONE
    web_searches: int = 0

    def worst_cost(self, price: Price, output_tokens: int) -> int:
        scaled = self.tokens * self._input_rate(price) + output_tokens * self._output_rate(price)
        return ceil_div(scaled, TOKENS_PER_RATE) + self.web_searches * price.web_search

    def affordable_output(self, price: Price, nanos: int) -> int | None:
        """The most output tokens that `nanos` pays for, below 0 if the input does not fit; None for any."""
        left = (nanos - self.web_searches * price.web_search) * TOKENS_PER_RATE
        left -= self.tokens * self._input_rate(price)
        if left < 0:
            return -1
        rate = self._output_rate(price)
        return left // rate if rate else None

    def _reachable(self, price: Price) -> list[Rates]:
        return [tier for tier in price.tiers if tier.above < max(self.tokens, 1)]

    def _input_rate(self, price: Price) -> int:
        return max(
            max(
                tier.input,
                tier.cache_read,
                tier.cache_write if self.cache_writes != CacheWrites.NONE else 0,
                tier.cache_write_long if self.cache_writes == CacheWrites.LONG else 0,
            )
            for tier in self._reachable(price)
        )

    def _output_rate(self, price: Price) -> int:
        return max(tier.output for tier in self._reachable(price))
