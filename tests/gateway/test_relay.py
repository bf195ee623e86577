"""The gateway relays each API faithfully, and records honestly however a call ends."""

import asyncio
import gzip
import http.client
import json
import socket
import threading
from decimal import Decimal

import pytest

from counterfoil.capture import listener
from counterfoil.journal.blobs import zstd
from tests.support.client import APIS, call, error_of, fetch, request_for, send, url_for
from tests.support.replies import Call, Turn
from tests.support.shell import DUMMY_KEY, counted, wait_until

LONG_ANSWER = "word " * 40


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_bytes_pass_unchanged_and_usage_is_metered(shell, model, api, stream):
    turn = Turn(
        "Héllo \u2028 there",
        [Call("look", {"q": 1})],
        100,
        cache_read=2000,
        cache_write=300,
        output=50,
        reasoning=20,
    )
    model.script = [turn]
    options = {"include_usage": True} if api == "chat" and stream else None
    raw = json.dumps(request_for(api, stream=stream, stream_options=options), indent=1).encode()
    with shell.live_run() as live:
        response = fetch(
            url_for(live, api) + "?beta=true", raw, headers={"x-api-key": DUMMY_KEY, "x-mine": "kept"}
        )
    [received] = model.calls
    assert (received.raw, response.body) == (raw, received.sent)
    assert received.path.endswith("?beta=true")
    assert (received.headers["x-api-key"], received.headers["x-mine"]) == (DUMMY_KEY, "kept")
    totals = shell.show()["totals"]
    assert counted(totals) == dict(model.truth)
    assert totals["reasoning_tokens"] == 20
    # claude-sonnet-4-5 is 3, 0.30, 3.75 and 15 dollars; gpt-4o is 2.50, 1.25, 2.50 and 10.
    assert totals["cost_usd"] == ("0.002775" if api == "anthropic" else "0.004")
    assert "Héllo" in shell("show", "last").stdout


@pytest.mark.parametrize("api", APIS)
def test_a_stream_reaches_the_client_as_it_arrives(shell, model, api):
    release = threading.Event()
    model.script = [Turn(LONG_ANSWER, hold=release, hold_after=2)]
    with shell.live_run() as live:
        response = send(url_for(live, api), request_for(api, stream=True)).getresponse()
        assert response.readline()
        assert [step["status"] for step in shell.show()["steps"]] == ["running"]
        release.set()
        response.read()
        assert [step["status"] for step in shell.show()["steps"]] == ["ok"]


def test_only_the_last_event_waits_for_the_commit(shell, model):
    release = threading.Event()
    model.script = [Turn(hold=release, hold_after=1)]
    with shell.live_run() as live:
        response = send(url_for(live, "anthropic"), request_for("anthropic", stream=True)).getresponse()
        with shell.journal_locked():
            release.set()
            ahead = b""
            while not (b"message_delta" in ahead and ahead.endswith(b"\n\n")):
                chunk = response.read1()
                assert chunk
                ahead += chunk
            assert b"message_stop" not in ahead
        assert ahead + response.read() == model.calls[0].sent
        assert [step["status"] for step in shell.show()["steps"]] == ["ok"]


def test_chat_usage_is_asked_for_and_hidden_from_a_client_that_did_not(shell, model):
    with shell.live_run() as live:
        response = call(live, "chat", stream=True)
    chunks = [json.loads(line[6:]) for line in response.body.splitlines() if line.startswith(b"data: {")]
    assert all(chunk["choices"] for chunk in chunks)
    assert response.body.endswith(b"data: [DONE]\n\n")
    assert shell.show()["totals"]["output_tokens"] == 5


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
@pytest.mark.parametrize("stream", [False, True])
def test_compressed_bodies_are_metered(shell, model, encoding, compress, stream):
    model.script = [Turn(compress=True)]
    raw = json.dumps(request_for("anthropic", stream=stream)).encode()
    with shell.live_run("--budget", "1") as live:
        response = fetch(url_for(live, "anthropic"), compress(raw), headers={"content-encoding": encoding})
    assert (model.calls[0].raw, response.body) == (raw, model.calls[0].sent)
    assert response.getheader("content-encoding") is None
    assert shell.show()["totals"]["output_tokens"] == 5


def test_a_provider_error_is_passed_on_and_costs_nothing(shell, model):
    model.script = [Turn(status=429, headers={"retry-after": "7"})]
    with shell.live_run("--budget", "1") as live:
        response = call(live, stream=True)
    assert (response.status, response.getheader("retry-after")) == (429, "7")
    assert error_of(response)["message"] == "scripted failure"
    run = shell.show()
    assert [(step["status"], step["code"]) for step in run["steps"]] == [("error", "http_429")]
    assert (run["totals"]["model_calls"], run["totals"]["cost_usd"], run["totals"]["reserved_usd"]) == (
        0,
        "0.00",
        "0.00",
    )


def test_an_unreachable_provider_is_an_error_and_no_doubt(shell):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        shell.environment["ANTHROPIC_BASE_URL"] = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with shell.live_run() as live:
            assert call(live).status == 502
    assert [(step["status"], step["code"], step["cost_usd"]) for step in shell.show()["steps"]] == [
        ("error", "not_sent", None)
    ]
    assert "cannot be reached" in live.stderr


@pytest.mark.parametrize("api", APIS)
def test_a_cut_stream_is_cut_for_the_client_and_in_doubt(shell, model, api):
    model.script = [Turn(LONG_ANSWER, cut_after=8)]
    with shell.live_run("--budget", "1") as live, pytest.raises(http.client.IncompleteRead):
        call(live, api, stream=True)
    [step] = shell.show()["steps"]
    assert (step["status"], step["code"], step["estimate"]) == ("in_doubt", "reply_cut", "partial")
    assert 0 < Decimal(step["cost_usd"]) <= Decimal(step["reserved_usd"])
    assert "word word" in shell("show", "last:0").stdout


def test_a_lost_reply_is_charged_its_reservation(shell, model):
    model.script = [Turn(cut_after=0)]
    with shell.live_run("--budget", "1") as live:
        assert call(live).status == 502
    [step] = shell.show()["steps"]
    assert (step["status"], step["estimate"], step["cost_usd"]) == (
        "in_doubt",
        "reservation",
        step["reserved_usd"],
    )
    assert len(model.calls) == 1


def test_an_error_within_a_stream_is_passed_on(shell, model):
    model.script = [Turn(LONG_ANSWER, error_after=4)]
    with shell.live_run() as live:
        assert b"overloaded_error" in call(live, stream=True).body
    [step] = shell.show()["steps"]
    assert (step["status"], step["code"], step["estimate"]) == ("error", "overloaded_error", "partial")


@pytest.mark.parametrize("api", APIS)
def test_a_client_that_hangs_up_stops_the_provider_and_frees_the_budget(shell, model, api):
    model.script = [Turn(LONG_ANSWER, hold=threading.Event(), hold_after=4)]
    with shell.live_run("--budget", "1") as live:
        connection = send(url_for(live, api), request_for(api, stream=True))
        with connection.getresponse() as response:
            response.readline()
        connection.close()
        wait_until(lambda: model.calls[0].client_left, "the provider sees the hang-up")
        wait_until(lambda: shell.show()["totals"]["reserved_usd"] == "0.00", "the reservation is freed")
    [step] = shell.show()["steps"]
    assert (step["status"], step["code"], step["estimate"]) == ("interrupted", "client_hung_up", "partial")


def test_a_call_that_does_not_stream_is_metered_after_its_client_left(shell, model):
    release = threading.Event()
    model.script = [Turn(output=77, hold=release)]
    with shell.live_run() as live:
        connection = send(url_for(live, "anthropic"), request_for("anthropic"))
        wait_until(lambda: model.calls, "the call has arrived")
        connection.close()
        assert shell.show()["steps"][0]["status"] == "running"
        release.set()
        wait_until(lambda: shell.show()["totals"]["output_tokens"] == 77, "the usage is recorded")


def test_a_call_still_open_when_the_agent_exits_does_not_hold_up_the_end(shell, model):
    model.script = [Turn(hold=threading.Event())]
    with shell.live_run() as live:
        connection = send(url_for(live, "anthropic"), request_for("anthropic"))
        wait_until(lambda: model.calls, "the call has arrived")
    connection.close()
    assert [(step["status"], step["estimate"]) for step in shell.show()["steps"]] == [
        ("interrupted", "reservation")
    ]


@pytest.mark.parametrize(
    "body", [b"{", b"[]", b"[" * 100_000, b"\xff"], ids=["torn", "list", "deep", "binary"]
)
def test_a_request_that_cannot_be_read_is_not_sent(shell, model, body):
    with shell.live_run() as live:
        assert fetch(url_for(live, "anthropic"), body).status == 400
        assert fetch(url_for(live, "anthropic"), b"junk", headers={"content-encoding": "gzip"}).status == 400
        assert call(live).status == 200
    assert len(model.calls) == 1


def test_a_request_that_unpacks_past_the_limit_is_refused(shell, model):
    with shell.live_run() as live:
        response = fetch(
            url_for(live, "anthropic"), zstd.compress(b" " * 2**28), headers={"content-encoding": "zstd"}
        )
    assert (response.status, model.calls) == (413, [])


def test_secrets_are_masked_in_the_record_and_not_in_the_traffic(shell, model):
    secret, header = "ghp_" + "a1B2" * 9, "only-in-a-header-1234"
    shell.environment["DEPLOY_TOKEN"] = "only-in-the-environment"
    # The stream splits the secret across several events.
    model.script = [Turn(f"Your token is {secret}.")]
    with shell.live_run() as live:
        messages = [
            {
                "role": "user",
                "content": f"Use {secret}, {header} or only-in-the-environment at {live.anthropic}",
            }
        ]
        call(live, headers={"authorization": f"Bearer {header}"}, messages=messages, stream=True)
    assert secret.encode() in model.calls[0].raw
    stored = shell.stored_bytes()
    for value in (secret, header, "only-in-the-environment", live.anthropic.split("/")[4]):
        assert value.encode() not in stored
    assert "Your token is [masked:github-token]." in shell("show", "last:0").stdout


def test_an_error_before_anything_was_generated_costs_nothing(shell, model):
    model.script = [Turn(error_after=0)]
    with shell.live_run("--budget", "1") as live:
        call(live, stream=True)
    assert shell.show()["totals"]["cost_usd"] == "0.00"


def test_a_proxy_address_that_is_not_valid_costs_nothing(shell, model):
    shell.environment["HTTP_PROXY"] = "http://127.0.0.1:80a"
    with shell.live_run("--budget", "1") as live:
        assert error_of(call(live))["code"] == "not_sent"
    assert (shell.show()["totals"]["cost_usd"], model.calls) == ("0.00", [])


def test_a_tool_call_that_is_never_answered_is_in_doubt(shell, model):
    model.script = [Turn(calls=[Call("send_money", {"cents": 5})])]
    with shell.live_run() as live:
        call(live)
    step = shell.json("show", "last:1")
    assert (step["name"], step["status"], step["content"]) == (
        "send_money",
        "in_doubt",
        {"input": {"cents": 5}},
    )


def test_the_wait_for_a_reply_whose_client_left_has_an_end(monkeypatch):
    async def wait_patiently():
        exchange = listener.Exchange(None)
        async with exchange.while_connected(patient=True):
            exchange.hang_up()
            await asyncio.Future()

    monkeypatch.setattr(listener, "PATIENCE_S", 0.01)
    with pytest.raises(listener.HungUp):
        asyncio.run(wait_patiently())
