"""The budget, through the real gateway."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from tests.support.client import APIS, call, error_of, request_for, send, url_for
from tests.support.replies import Turn
from tests.support.shell import python, wait_until


def long_prompt(characters):
    return [{"role": "user", "content": "x" * characters}]


@pytest.mark.parametrize("api", APIS)
def test_fifty_concurrent_calls_never_pass_a_small_budget(shell, model, api):
    model.hold_until_in_flight(2, Turn(input=20, output=900, delay_s=0.05))
    with shell.live_run("--budget", "0.10", code=None) as live, ThreadPoolExecutor(50) as pool:
        statuses = list(pool.map(lambda number: call(live, api, stream=number % 2 == 0).status, range(50)))
    rates = ("3", "15") if api == "anthropic" else ("2.5", "10")
    billed = model.truth["input_tokens"] * Decimal(rates[0]) + model.truth["output_tokens"] * Decimal(
        rates[1]
    )
    assert Decimal("0.09") < billed / 10**6 <= Decimal("0.10")
    assert (statuses.count(200), statuses.count(402)) == (len(model.calls), 50 - len(model.calls))
    assert model.most_in_flight > 1
    run = shell.show()
    assert Decimal(run["totals"]["cost_usd"]) == billed / 10**6
    assert (live.process.returncode, run["stop_reason"]["code"]) == (124, "budget_hard_stop")


def test_a_call_that_only_a_reservation_blocks_waits_for_it(shell, model):
    release = threading.Event()
    model.script = [Turn(hold=release), Turn(), Turn()]
    with shell.live_run("--budget", "0.10") as live:
        url, connections = url_for(live, "anthropic"), []
        for number in range(3):
            connections.append(
                send(url, request_for("anthropic", max_tokens=64_000, messages=long_prompt(number + 1)))
            )
            wait_until(lambda: model.calls, "the first call has arrived")
            assert len(shell.show()["steps"]) == len(model.calls) == 1
        release.set()
        assert [connection.getresponse().status for connection in connections] == [200] * 3
    assert [received.body["messages"][0]["content"] for received in model.calls] == ["x", "xx", "xxx"]
    assert all(received.body["max_tokens"] > 6000 for received in model.calls)


def test_a_waiting_call_whose_client_left_is_never_sent(shell, model):
    release = threading.Event()
    model.script = [Turn(hold=release)]
    with shell.live_run("--budget", "0.10") as live:
        url, body = url_for(live, "anthropic"), request_for("anthropic", max_tokens=64_000)
        first = send(url, body)
        wait_until(lambda: model.calls, "the first call has arrived")
        waiting = [send(url, body) for _ in range(2)]
        shell.show()
        for connection in waiting:
            connection.close()
        shell.show()
        release.set()
        assert first.getresponse().status == call(live).status == 200
    assert len(model.calls) == 2


@pytest.mark.parametrize(
    ("api", "fields", "sent"),
    [
        ("chat", {"max_tokens": None}, {"max_completion_tokens": 16_384}),
        ("responses", {"max_output_tokens": None}, {"max_output_tokens": 16_384}),
        ("chat", {"max_tokens": 1000}, {"max_tokens": 1000}),
    ],
)
def test_a_request_with_no_limit_gets_one_that_its_model_accepts(shell, model, api, fields, sent):
    with shell.live_run("--budget", "5") as live:
        call(live, api, **fields)
    assert {key: value for key, value in model.calls[0].body.items() if key.startswith("max_")} == sent


def test_each_of_several_choices_counts(shell, model):
    with shell.live_run("--budget", "0.05") as live:
        call(live, "chat", n=4, max_tokens=4000)
    assert 1200 < model.calls[0].body["max_tokens"] < 1250


def test_lowering_the_limit_changes_nothing_else(shell, model):
    request = b'{"model":"claude-sonnet-4-5","max_tokens":%d,"messages":[{"content": "%s"}],"top_p":0.10}'
    with shell.live_run("--budget", "0.10") as live:
        for text in (b"\\u00e9", b"\\udcb2"):
            assert send(url_for(live, "anthropic"), request % (64_000, text)).getresponse().status == 200
    first, second = (step["output_limit"] for step in shell.show()["steps"])
    assert model.calls[0].raw == request % (first, b"\\u00e9")
    assert model.calls[1].body == json.loads(request % (second, b"\\udcb2"))


def test_the_provider_counts_only_when_the_bytes_do_not_fit(shell, model):
    with shell.live_run("--budget", "0.20") as live:
        assert (call(live, messages=long_prompt(10_000)).status, model.others) == (200, [])
        assert call(live, messages=long_prompt(100_000)).status == 200
    assert [received.path for received in model.others] == ["/v1/messages/count_tokens"]
    assert set(json.loads(model.others[0].raw)) == {"model", "messages"}


def test_with_no_count_to_be_had_the_bytes_decide(shell, model):
    model.counts_tokens = False
    with shell.live_run("--budget", "0.20", code=124) as live:
        response = call(live, messages=long_prompt(100_000), stream=True)
    assert (response.status, response.getheader("x-should-retry"), model.calls) == (402, "false", [])


def test_a_count_of_more_than_a_mebibyte_is_not_read(shell, model):
    with shell.live_run("--budget", "0.20", code=124) as live:
        for size, status in ((2**20, 200), (2**20 + 1, 402)):
            model.count_bytes = size
            assert call(live, messages=long_prompt(100_000 + status)).status == status
    assert len(model.others) == 2


def test_media_is_counted_by_the_provider(shell, model):
    image = {"type": "image", "source": {"type": "url", "url": "https://example.test/cat.png"}}
    with shell.live_run("--budget", "5") as live:
        call(live, messages=[{"role": "user", "content": [{"type": "tool_result", "content": [image]}]}])
    assert [received.path for received in model.others] == ["/v1/messages/count_tokens"]


def test_context_that_the_provider_holds_is_reserved_for(shell, model):
    model.script = [Turn(input=40_000)]
    with shell.live_run("--budget", "5") as live:
        first = json.loads(call(live, "responses").body)
        call(live, "responses", previous_response_id=first["id"])
    assert Decimal(shell.show()["steps"][1]["reserved_usd"]) > Decimal("0.11")
    assert model.others == []


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_a_reply_with_no_usage_is_charged_its_reservation(shell, model, api, stream):
    model.script = [Turn(no_usage=True)]
    with shell.live_run("--budget", "1") as live:
        call(live, api, stream=stream)
    [step] = shell.show()["steps"]
    assert (step["status"], step["estimate"], step["cost_usd"]) == ("ok", "reservation", step["reserved_usd"])
    assert "~$" in shell("show", "last").stdout


def test_an_overrun_is_recorded_in_full_and_ends_the_spending(shell, model):
    model.script = [Turn(input=100_000)]
    with shell.live_run("--budget", "0.10", code=124) as live:
        assert [call(live).status, call(live).status] == [200, 402]
    assert shell.show()["stop_reason"]["aggregate"]["observed"] == 300_075


def test_codex_is_refused_with_the_status_that_stops_it(shell):
    with shell.live_run("--budget", "0", code=124) as live:
        assert call(live, "responses", headers={"user-agent": "codex_exec/0.177.3"}).status == 400


def test_an_unknown_model_is_refused_under_a_budget_with_the_remedy(shell, model):
    with shell.live_run("--budget", "1") as live:
        response = call(live, model="homegrown-7b")
    assert (response.status, error_of(response)["code"], model.calls) == (402, "unknown_price", [])
    assert "--prices" in error_of(response)["message"]
    assert "--prices" in live.stderr


def test_an_unknown_model_is_never_free(shell):
    with shell.live_run() as live:
        assert call(live, model="homegrown-7b").status == 200
    totals = shell.show()["totals"]
    assert (totals["cost_usd"], totals["output_tokens"]) == (None, 5)


def test_the_users_prices_win(shell):
    (shell.folder / "prices.toml").write_text('[models."homegrown-7b"]\ninput = 1\noutput = 2.5\n')
    with shell.live_run("--budget", "1", "--prices", "prices.toml") as live:
        assert call(live, model="homegrown-7b").status == 200
    assert shell.show()["totals"]["cost_usd"] == "0.0000225"


def test_the_tier_and_model_that_answered_set_the_price(shell, model):
    model.script = [
        Turn(input=0, output=1000, reply_fields=fields)
        for fields in ({"service_tier": "flex"}, {"model": "gpt-4o"})
    ]
    with shell.live_run() as live:
        call(live, "responses", model="gpt-5.4", service_tier="flex")
        call(live, "responses", model="my-deployment")
    assert [step["cost_usd"] for step in shell.show()["steps"]] == ["0.0075", "0.01"]


def test_web_searches_and_long_cache_writes_are_reserved_for_and_charged(shell, model):
    usage = {
        "server_tool_use": {"web_search_requests": 3},
        "cache_creation": {"ephemeral_1h_input_tokens": 1000},
    }
    model.script = [Turn(input=0, output=0, cache_write=1000, usage_fields=usage)]
    tools = [{"type": "web_search_20250305", "name": "web_search", "max_uses": 8}]
    with shell.live_run("--budget", "1") as live:
        call(live, tools=tools, cache_control={"type": "ephemeral", "ttl": "1h"})
    [step] = shell.show()["steps"]
    assert step["cost_usd"] == "0.036"
    assert Decimal(step["reserved_usd"]) > Decimal("0.08") + Decimal("0.015") + 5000 * Decimal("0.000006")


def test_how_a_call_was_served_adds_to_its_price(shell, model):
    attempts = [
        {"type": "message", "model": "claude-opus-4-5", "input_tokens": 0, "output_tokens": 3000},
        {"type": "fallback_message", "model": "claude-sonnet-4-5", "input_tokens": 0, "output_tokens": 1000},
    ]
    model.script = [
        Turn(input=0, output=1000, usage_fields=fields)
        for fields in ({}, {"inference_geo": "us"}, {"iterations": attempts}, {})
    ]
    with shell.live_run("--budget", "1") as live:
        call(live, inference_geo="us")
        call(live)
        call(live, stream=True, fallbacks="default")
        call(live, "chat", model="gpt-4o-search-preview")
    steps = shell.show()["steps"]
    assert [(step["cost_usd"], step["estimate"]) for step in steps] == [
        ("0.0165", None),
        ("0.0165", None),
        ("0.10", "price"),
        ("0.045", "price"),
    ]
    assert Decimal(steps[0]["reserved_usd"]) > Decimal("0.0165") > Decimal(steps[1]["reserved_usd"])


def test_a_billed_feature_that_cannot_be_metered_is_refused(shell, model):
    with shell.live_run("--budget", "1") as live:
        assert "background mode" in error_of(call(live, "responses", background=True))["message"]
    assert model.calls == []


def test_an_agent_that_ignores_the_stop_is_ended(shell, model):
    stubborn = """
import os, time, urllib.request
body = b'{"model": "claude-sonnet-4-5", "max_tokens": 1000, "messages": []}'
while True:
    try:
        urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", body)
    except OSError:
        time.sleep(0.2)
"""
    result = shell("run", "--budget", "0.0001", "--", *python(stubborn), code=124)
    run = shell.show()
    assert (run["status"], run["disposition"], run["blocker"]["reason_code"]) == (
        "cancelled",
        "blocked",
        "budget_hard_stop",
    )
    assert model.calls == []
    assert len(result.stderr.splitlines()) == 3


def test_a_tool_of_the_providers_that_is_not_known_to_be_metered_is_refused(shell, model):
    with shell.live_run("--budget", "1") as live:
        assert call(live, tools=[{"type": "advisor_20260301", "name": "advisor"}]).status == 402
        assert call(live, "responses", tools=[{"type": "invented_later"}]).status == 402
    assert model.calls == []


def test_another_models_turn_within_a_call_makes_the_cost_unknown(shell, model):
    model.script = [Turn(usage_fields={"iterations": [{"type": "advisor_message", "input_tokens": 10**5}]})]
    with shell.live_run() as live:
        call(live)
    totals = shell.show()["totals"]
    assert (totals["cost_usd"], totals["known_cost_usd"]) == (None, "0.000105")


def test_a_reference_to_a_stored_item_is_counted_by_the_provider(shell, model):
    with shell.live_run("--budget", "1") as live:
        call(live, "responses", input=[{"id": "msg_abc"}])
    assert [received.path for received in model.others] == ["/v1/responses/input_tokens"]


def test_a_lowered_thinking_budget_stays_the_same_from_turn_to_turn(shell, model):
    model.script = lambda request: Turn(output=500)
    with shell.live_run("--budget", "0.30") as live:
        for _ in range(3):
            call(live, max_tokens=32_000, thinking={"type": "enabled", "budget_tokens": 31_999})
    assert [received.body["thinking"]["budget_tokens"] for received in model.calls] == [8192] * 3
