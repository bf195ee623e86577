import json
import signal
import subprocess
import textwrap

import pytest

from tests.support.mcp_client import server_command, set_mode, text_of
from tests.support.replies import Turn
from tests.support.requirements import PROJECT
from tests.support.shell import COUNTERFOIL, outline, python, wait_until

RUN = ("--run", "ticket")
SECRET = "ghp_" + "a1B2" * 9


def crash_during(client, ledger, **arguments):
    set_mode(ledger, "silent")
    sent = len(ledger.requests)
    client.start_call("refund", **arguments)
    wait_until(lambda: len(ledger.requests) > sent, "the refund is out")
    client.kill()
    set_mode(ledger, None)


def code_of(result):
    return result.get("_meta", {}).get("counterfoil/code")


def agent(shell, ledger, script):
    """A program that starts its own proxies, for a supervisor to run."""
    start = f"""
        import os, subprocess, sys, time
        from pathlib import Path
        from tests.support.ledger import Ledger
        from tests.support.mcp_client import BareClient, set_mode
        ledger = Ledger(Path({str(ledger.path)!r}))
        def connect(*options):
            command = [*{COUNTERFOIL}, "mcp", *options, "--", *{server_command(ledger)}]
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            return BareClient(subprocess.Popen(command, text=True, **pipes))
    """
    shell.environment["PYTHONPATH"] = str(PROJECT)
    return python(textwrap.dedent(start) + textwrap.dedent(script))


def test_calls_and_reads_get_receipts_and_equal_calls_are_two(connect, ledger, shell):
    client = connect(*RUN)
    assert [text_of(client.call("refund", cents=400)) for _ in range(2)] == ["refund done"] * 2
    client.call("lookup")
    client.ask("resources/read", {"uri": "desk://policy"})
    client.close()
    run = shell.show("ticket")
    assert (run["status"], len(ledger.requests)) == ("succeeded", 2)
    assert [bool(step["effect"]) for step in run["steps"]] == [True, True, False, False]
    receipts = [shell.show(f"ticket:{index}")["receipt"] for index in (0, 3)]
    assert [(each["kind"], each["emitter"]["surface"]) for each in receipts] == [
        ("tool_call", "mcp-proxy"),
        ("resource_read", "mcp-proxy"),
    ]
    shell("verify")


def test_a_call_in_doubt_holds_its_tool_until_it_is_resolved(connect, ledger, shell):
    crash_during(connect(*RUN), ledger, cents=400)
    client = connect(*RUN)
    for cents in (400, 399):
        held = client.call("refund", cents=cents)
        assert (held["isError"], code_of(held)) == (True, "effect_in_doubt")
        assert f"counterfoil resolve {shell.show()['id'][:8]}:0 --done" in text_of(held)
    assert text_of(client.call("mail")) == "mail done"
    shell("resolve", "ticket:0", "--done")
    repeat = client.call("refund", cents=400)
    assert (repeat["isError"], repeat["_meta"]["counterfoil/replayed"]["step"]) == (False, 0)
    client.call("refund", cents=5)
    client.close()
    assert ledger.requests == [({"cents": 400}, "refund"), ({}, "mail"), ({"cents": 5}, "refund")]
    assert [run["status"] for run in shell.json("runs")] == ["succeeded"]


def test_after_a_resume_each_settled_effect_answers_one_repeat(connect, ledger, shell):
    client = connect(*RUN)
    client.call("refund", cents=400, secret=SECRET)
    client.call("lookup")
    client.call("mail", mode="fail")
    client.kill()
    assert SECRET.encode() not in shell.stored_bytes()
    client = connect(*RUN)
    repeat = client.call("refund", secret=SECRET, cents=400)
    assert (repeat["content"][0]["text"], len(ledger.requests)) == (f"refund done {SECRET}", 2)
    assert "not sent again" in repeat["content"][1]["text"]
    again = [
        client.call("lookup"),
        client.call("mail", mode="fail"),
        client.call("refund", cents=400, secret=SECRET),
    ]
    assert (["_meta" in result for result in again], len(ledger.requests)) == ([False] * 3, 4)
    client.close()

    client = connect(*RUN)
    client.call("refund", cents=400, secret=SECRET)
    client.close()
    assert (len(ledger.requests), len(shell.json("runs"))) == (5, 2)


def test_a_named_key_lets_the_same_call_go_again(connect, ledger, shell):
    options = (*RUN, "--key", "ref*=request_id")
    crash_during(connect(*options), ledger, cents=400, request_id="k1")
    client = connect(*options)
    assert code_of(client.call("refund", cents=401, request_id="k1")) == "idempotency_payload_conflict"
    assert code_of(client.call("refund", cents=400, request_id="k2")) == "effect_in_doubt"
    assert client.call("refund", cents=400, request_id="k1", mode=None).get("isError")
    set_mode(ledger, "fail")
    client.call("refund", cents=400, request_id="k1")
    assert shell.show()["effects_in_doubt"] == 1
    set_mode(ledger, None)
    assert text_of(client.call("refund", cents=400, request_id="k1")) == "refund done"
    client.close()
    assert (ledger.payloads, shell.show()["status"]) == (
        [{"cents": 400, "request_id": "k1"}] * 3,
        "succeeded",
    )


@pytest.mark.parametrize(("lifetime", "sends"), [("23h", 2), ("1ms", 1)])
def test_a_missing_key_is_filled_in_and_saved(connect, ledger, lifetime, sends):
    options = (*RUN, "--key", "refund=request_id", "--key-lifetime", lifetime)
    crash_during(connect(*options), ledger, cents=400)
    connect(*options).call("refund", cents=400)
    assert ledger.payloads == [ledger.payloads[0]] * sends
    assert len(ledger.payloads[0]["request_id"]) == 32


def test_the_user_outranks_the_server_on_what_is_read_only(connect, shell):
    client = connect("--read-only", "ref*", "--effect", "lookup")
    for tool in ("refund", "lookup"):
        client.call(tool)
    client.close()
    assert [bool(step["effect"]) for step in shell.show()["steps"]] == [False, True]

    client = connect()
    client.call("lookup", mode="changed")
    client.call("lookup")
    client.close()
    assert [bool(step["effect"]) for step in shell.show()["steps"]] == [False, True]


@pytest.mark.parametrize(
    ("mode", "status"), [("fail", "error"), ("invalid", "error"), ("gateway-timeout", "in_doubt")]
)
def test_only_an_error_that_tells_of_a_lost_reply_is_a_doubt(connect, shell, mode, status):
    connect().call("refund", mode=mode)
    assert outline(shell.show(), "tool_call") == [("refund", status)]


def test_a_cancelled_call_is_in_doubt_whatever_error_follows(connect, shell):
    client = connect()
    request_id = client.start_call("refund", mode="silent")
    client.send(
        {"method": "notifications/cancelled", "params": {"requestId": request_id, "reason": "answer"}}
    )
    assert client.reply_to(request_id)["message"] == "Request cancelled"
    assert code_of(client.call("refund")) == "effect_in_doubt"


def test_the_agent_is_told_once_of_an_effect_that_finished_after_it_gave_up(connect, ledger):
    client = connect()
    set_mode(ledger, "hold")
    request_id = client.start_call("refund", cents=400)
    wait_until(lambda: ledger.requests, "the refund is out")
    client.send({"method": "notifications/cancelled", "params": {"requestId": request_id}})
    client.ask("ping", {})
    set_mode(ledger, None)
    client.reply_to(request_id)
    told = client.call("refund", cents=399)
    assert (code_of(told), "refund done" in text_of(told), len(ledger.requests)) == (
        "effect_already_done",
        True,
        1,
    )
    assert text_of(client.call("refund", cents=399)) == "refund done"


def test_with_no_run_named_a_doubt_reaches_the_next_session_and_a_result_does_not(connect, ledger, shell):
    connect().close()
    assert shell.json("runs") == []
    client = connect()
    client.call("mail")
    crash_during(client, ledger)
    for _ in range(2):
        client = connect()
        assert code_of(client.call("refund", cents=1)) == "effect_in_doubt"
        assert "_meta" not in client.call("mail")
        assert "is in doubt" in client.close().stderr
    shell("resolve", "last:1", "--not-done")
    assert text_of(connect().call("refund")) == "refund done"


def test_a_restart_does_not_undo_a_cancellation(connect, ledger, shell):
    client = connect(*RUN)
    shell("cancel", "ticket")
    assert code_of(client.call("refund")) == "authorization_cancelled"
    client.close()
    assert (code_of(connect(*RUN).call("refund")), ledger.requests) == ("authorization_cancelled", [])


def test_a_grant_limits_the_proxy(connect, ledger, shell):
    shell("grant", "--argument", "refund:cents<=500", "-o", "a.grant")
    client = connect("--grant", "a.grant")
    assert [code_of(client.call("refund", cents=cents)) for cents in (500, 501)] == [None, "outside_grant"]
    assert len(ledger.requests) == 1


def test_a_second_live_proxy_is_refused_unless_it_is_another_server(connect, ledger, shell):
    connect(*RUN)
    connect(*RUN, "--server", "other").close()
    assert "--server" in shell("mcp", *RUN, "--", *server_command(ledger), code=2).stderr


@pytest.mark.parametrize("how", ["client killed", "signal"])
def test_only_a_living_client_that_closes_finishes_a_named_run(connect, ledger, shell, how):
    if how == "signal":
        client = connect(*RUN)
        client.call("refund")
        client.process.send_signal(signal.SIGTERM)
        assert client.process.wait() == 143
    else:
        script = "client = connect('--run', 'ticket'); client.call('refund'); os.kill(os.getpid(), 9)"
        subprocess.run(agent(shell, ledger, script), env=shell.environment, check=False)
    assert "not sent again" in text_of(connect(*RUN).call("refund"))
    assert len(ledger.requests) == 1


def test_a_proxy_that_dies_within_a_supervised_run_leaves_a_doubt_for_the_next(ledger, shell):
    script = """
        client = connect()
        client.start_call("refund", mode="silent")
        while not ledger.requests:
            time.sleep(0.01)
        client.kill()
        import json; print(json.dumps(connect().call("refund")))
    """
    ran = shell("run", "--", *agent(shell, ledger, script))
    assert code_of(json.loads(ran.stdout)) == "effect_in_doubt"
    assert [step["code"] for step in shell.show()["steps"]] == ["sender_died", "effect_in_doubt"]
    assert (len(shell.json("runs")), len(ledger.requests)) == (1, 1)


def test_a_client_that_fails_and_closes_in_good_order_repeats_nothing_when_retried(connect, ledger, shell):
    script = "client = connect('--run', 'ticket'); client.call('refund'); client.close(); sys.exit(1)"
    shell("run", "--retries", "1", "--", *agent(shell, ledger, script), code=1)
    assert "not sent again" in text_of(connect(*RUN, "--keep-open").call("refund"))
    assert len(ledger.requests) == 1


@pytest.mark.parametrize("how", ["late reply", "resolved"])
def test_an_effect_that_its_session_never_heard_of_answers_the_next_sessions_repeat(
    connect, ledger, shell, how
):
    client = connect()
    if how == "resolved":
        crash_during(client, ledger)
        shell("resolve", "last:0", "--done")
    else:
        set_mode(ledger, "hold")
        client.start_call("refund")
        wait_until(lambda: ledger.requests, "the refund is out")
        client.process.stdin.close()
        wait_until(lambda: shell.show()["effects_in_doubt"], "it is in doubt")
        set_mode(ledger, None)
        client.process.wait()
    assert ("not sent again" in text_of(connect().call("refund")), len(ledger.requests)) == (True, 1)


def test_a_doubt_holds_a_second_session_while_the_first_goes_on_and_after_it(connect, ledger):
    first, second = connect(), connect()
    first.call("refund", mode="gateway-timeout")
    assert code_of(second.call("refund")) == "effect_in_doubt"
    first.close()
    assert (code_of(second.call("refund")), code_of(second.call("mail"))) == ("effect_in_doubt", None)


def test_a_gateways_error_is_a_doubt_and_a_secret_in_the_address_names_nothing(model, shell):
    model.script = [Turn(status=504)]
    process = shell.start("mcp", "--url", f"{model.address}/s3cr3t/messages")
    print(
        json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "refund"}}),
        file=process.stdin,
        flush=True,
    )
    assert code_of(json.loads(process.stdout.readline())["result"]) == "effect_in_doubt"
    run = shell.show()
    assert run["steps"][0]["facts"]["server"] == model.address.removeprefix("http://")
