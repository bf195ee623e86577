from datetime import UTC, datetime
from decimal import Decimal

import genai_prices
import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterfoil.model.errors import BadInput
from counterfoil.model.money import parse_usd, to_nanos, usd_display, usd_text
from counterfoil.model.pricing import Price, Rates, Usage
from counterfoil.prices import table
from counterfoil.prices.book import PriceBook

NOW = datetime(2026, 12, 25, tzinfo=UTC)
LOCAL = "http://localhost/v1"


@given(st.integers(0, 10**15))
def test_an_amount_survives_its_text(nanos):
    assert parse_usd(usd_text(nanos)) == nanos


@pytest.mark.parametrize("text", ["", "-1", "1,50", "NaN", "1e3", "inf", "0.0000000001", "1000001", "\u0662"])
def test_what_is_no_amount_is_refused(text):
    with pytest.raises(BadInput):
        parse_usd(text)


def test_costs_round_up():
    assert Price((Rates(1, 0, 0, 0, 0),), "test").cost(Usage(input=1)) == 1
    assert [usd_display(nanos) for nanos in (0, 1, 2 * 10**9, 12_341_000_000)] == [
        "$0.00",
        "$0.0001",
        "$2.00",
        "$12.35",
    ]


@given(
    model=st.sampled_from(
        ["claude-sonnet-4-5", "claude-haiku-5-5", "claude-opus-4-6", "gpt-5.4", "gpt-6.3-astra", "o3"]
    ),
    counts=st.tuples(*[st.integers(0, 150_000)] * 4),
)
def test_our_arithmetic_agrees_with_the_librarys(model, counts):
    uncached, read, written, output = counts
    theirs = genai_prices.Usage(
        input_tokens=uncached + read + written,
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=output,
    )
    expected = genai_prices.calc_price(theirs, model, genai_request_timestamp=NOW).total_price
    ours = table.look_up(model, None, LOCAL, NOW).price.cost(Usage(uncached, read, written, output=output))
    assert ours == to_nanos(expected)


@pytest.mark.parametrize(
    ("model", "charged_as"),
    [
        ("claude-opus-5-6", "claude-opus-5"),
        ("claude-sonnet-9-20301201", "claude-sonnet-4-6"),
        ("gpt-7-astra", "gpt-6-astra"),
        ("gpt-9", "gpt-6.3-astra"),
    ],
)
def test_a_new_model_is_priced_as_the_dearest_recent_one_of_its_family(model, charged_as):
    listing = table.look_up(model, None, LOCAL, NOW)
    assert listing.price.estimated
    assert listing.price.tiers == table.look_up(charged_as, None, LOCAL, NOW).price.tiers
    assert charged_as in listing.explanation


@pytest.mark.parametrize("model", ["", "homegrown-7b", "claude-sonata-6", "gpt-7-nova", "claude-opus"])
def test_a_wholly_unknown_model_has_no_price(model):
    assert table.look_up(model, None, LOCAL, NOW) is None


def test_a_faster_tier_is_never_priced_as_the_standard_one():
    standard, fast = (table.look_up("claude-opus-5-5", tier, LOCAL, NOW).price for tier in (None, "fast"))
    assert (fast.tiers[0].output, fast.estimated) == (2 * standard.tiers[0].output, False)
    unlisted = table.look_up("claude-sonnet-4-5", "fast", LOCAL, NOW).price
    assert (unlisted.tiers[0].output, unlisted.estimated) == (to_nanos(Decimal(90)), True)


def test_a_prices_file_reads_as_people_save_it(tmp_path):
    (tmp_path / "p.toml").write_bytes(
        b'\xef\xbb\xbf\r\n[models."GPT-4o"]\r\ninput = "$0.10"\r\noutput = 0.3\r\n'
    )
    rates = PriceBook([tmp_path / "p.toml"]).look_up("gpt-4o", None, LOCAL, 0).price.tiers[0]
    assert rates == Rates(10**8, 10**8, 10**8, 10**8, 3 * 10**8)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("[models.a]\ninput = 1\nouptut = 2", "Did you mean output"),
        ("[models.a]\ninput = 1", "output is missing"),
        ("[models.a]\ninput = -1\noutput = 2", "input = -1"),
        ("[models.a]\ninput = nan\noutput = 2", "input = NaN"),
        ("[models.a]\ninput = 1,5", "line 2"),
        ("[models.gpt-4.1]\ninput = 1\noutput = 2", "needs quotes"),
        ("[model.a]\ninput = 1", "Did you mean models"),
    ],
)
def test_a_wrong_prices_file_names_the_place_and_the_remedy(tmp_path, text, advice):
    (tmp_path / "p.toml").write_text(text)
    with pytest.raises(BadInput, match=r"p\.toml") as refusal:
        PriceBook([tmp_path / "p.toml"])
    assert advice in str(refusal.value)
