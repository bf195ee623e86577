"""Prices from the genai-prices table that ships with the install. Nothing is fetched."""

import re
from datetime import datetime
from decimal import Decimal

import genai_prices
from genai_prices.data_snapshot import get_snapshot
from genai_prices.types import ModelInfo, ModelPrice, Provider, TieredPrices

from counterfoil.model.money import ceil_div, to_nanos, usd_display
from counterfoil.model.pricing import Price, Rates
from counterfoil.prices.listing import Listing

FAMILY_MODELS_COMPARED = 3
# For a faster tier that the table does not list for a model: the largest premium that it does list.
UNLISTED_TIER_FACTOR = 6
_SOURCE = f"genai-prices/{genai_prices.__version__}"
_PREMIUM_TIERS = ("fast", "priority", "ultrafast")
_SEARCHES_PER_PRICE = 1000
_DATE = re.compile(r"[-@](?:\d{8}|\d{4}-\d\d-\d\d)$")
_NUMBER = re.compile(r"\d+")


def look_up(model: str, tier: str | None, address: str, at: datetime) -> Listing | None:
    """`tier` is a request's speed or service tier; `address` picks a reseller's prices, if it is one."""
    providers = _providers(model, address)
    for provider in providers:
        if (info := provider.find_model(model.lower(), all_providers=get_snapshot().providers)) is not None:
            return _listing(info, tier, at)
    return next(filter(None, (_family_listing(provider, model, tier, at) for provider in providers)), None)


def _providers(model: str, address: str) -> list[Provider]:
    found = []
    for model_ref, url in ((None, address), (model.lower(), None)):
        try:
            found.append(get_snapshot().find_provider(model_ref, None, url))
        except LookupError:
            continue
    return found


def _listing(info: ModelInfo, tier: str | None, at: datetime) -> Listing | None:
    context = {"speed": tier, "service_tier": tier} if tier else {}
    listed_tiers = {value for variant in info.price_variants or () for value in variant.when.values()}
    guessed = tier in _PREMIUM_TIERS and tier not in listed_tiers
    prices = info.get_prices(at, context)
    if prices.input_mtok is None:
        return None
    factor = UNLISTED_TIER_FACTOR if guessed else 1
    steps = [price for price in vars(prices).values() if isinstance(price, TieredPrices)]
    thresholds = sorted({0, *(step.start for price in steps for step in price.tiers)})
    price = Price(
        tuple(_rates(prices, above, factor) for above in thresholds),
        f"{_SOURCE}:{info.id}",
        estimated=guessed,
        web_search=ceil_div(_rate(prices.web_searches_kcount, 0) or 0, _SEARCHES_PER_PRICE),
    )
    explanation = (
        f"No {tier} price is listed for {info.id}, so it is charged at {factor} times the standard price."
    )
    return Listing(price, info.context_window, explanation=explanation if guessed else None)


def _rates(prices: ModelPrice, above: int, factor: int) -> Rates:
    def rate(price: Decimal | TieredPrices | None, otherwise: int) -> int:
        nanos = _rate(price, above)
        return otherwise if nanos is None else nanos * factor

    uncached = rate(prices.input_mtok, 0)
    cache_write = rate(prices.cache_write_mtok, uncached)
    return Rates(
        input=uncached,
        cache_read=rate(prices.cache_read_mtok, uncached),
        cache_write=cache_write,
        cache_write_long=rate(prices.cache_write_1h_mtok, cache_write),
        output=rate(prices.output_mtok, 0),
        above=above,
    )


def _rate(price: Decimal | TieredPrices | None, above: int) -> int | None:
    if isinstance(price, TieredPrices):
        return to_nanos(
            next((tier.price for tier in reversed(price.tiers) if tier.start <= above), price.base)
        )
    return None if price is None else to_nanos(price)


def _family_listing(provider: Provider, model: str, tier: str | None, at: datetime) -> Listing | None:
    """Price a model that the table does not know yet as the dearest of its family's newest."""
    family, version = _family_and_version(model)
    relatives = [info for info in provider.models if _family_and_version(info.id)[0] == family]
    if not version:
        return None
    relatives.sort(key=lambda info: _family_and_version(info.id)[1])
    relatives = relatives[-FAMILY_MODELS_COMPARED:]
    if relatives and len(family) == 1:
        # A name with no variant, such as gpt-9, may well succeed the newest model of any variant.
        cousins = [info for info in provider.models if _family_and_version(info.id)[0][:1] == family]
        relatives.append(
            max(
                cousins,
                key=lambda info: [number for number in _family_and_version(info.id)[1][:2] if number < 20],
            )
        )
    newest = [(info, listing) for info in relatives if (listing := _listing(info, tier, at))]
    # A listed price for the tier is better evidence than a multiple.
    newest = [pair for pair in newest if not pair[1].price.estimated] or newest
    if not newest:
        return None
    info, listing = max(reversed(newest), key=lambda pair: pair[1].price.tiers[0].output)
    price, rates = listing.price, listing.price.tiers[0]
    return Listing(
        Price(price.tiers, price.source, estimated=True, web_search=price.web_search),
        max((relative.context_window or 0 for relative, _ in newest), default=0) or None,
        explanation=(
            f"No price is listed for {model}, so it is charged as {info.id}, the dearest recent model of its "
            f"family: {usd_display(rates.input)} in and {usd_display(rates.output)} out per million tokens."
        ),
    )


def _family_and_version(model: str) -> tuple[tuple[str, ...], tuple[int, ...]]:
    name = _DATE.sub("", model.lower().removesuffix("-latest"))
    words = re.split(r"[-_.\s]+", _NUMBER.sub(" ", name).strip(" -_."))
    return tuple(words), tuple(int(number[:9]) for number in _NUMBER.findall(name))
