import asyncio

import pytest

from tests.mcp_proxy.test_effects import code_of
from tests.mcp_proxy.test_official_client import SDK_SERVER, http_server, route, session
from tests.support.mcp_client import text_of
from tests.support.shell import outline, wait_until, waiting


def test_rules_and_caps_hold_and_a_failed_payout_does_not_count(connect, ledger):
    client = connect("--server", "desk", "--deny", "mcp__desk__mail", "--cap", "refund:cents<=100")
    calls = [
        ("mail", {}),
        ("refund", {"cents": 99, "mode": "fail"}),
        ("refund", {"cents": 99}),
        ("refund", {"cents": 99}),
    ]
    assert [code_of(client.call(tool, **arguments)) for tool, arguments in calls] == [
        "policy_denied",
        None,
        None,
        "payout_cap",
    ]
    assert len(ledger.requests) == 2


def test_a_waiting_call_holds_up_no_other_and_its_approval_survives_a_restart(connect, ledger, shell):
    options = ("--run", "ticket", "--ask", "refund*")
    client = connect(*options)
    client.start_call("refund", cents=400)
    approval = waiting(shell)["id"]
    assert (text_of(client.call("lookup")), shell.show()["status"]) == ("lookup done", "waiting")
    client.kill()
    assert (outline(shell.show(), "tool_call")[0], waiting(shell)["id"]) == (
        ("refund", "interrupted"),
        approval,
    )
    client = connect(*options)
    request_id = client.start_call("refund", cents=400)
    wait_until(lambda: shell.show()["status"] == "waiting", "it waits again")
    shell("approve", approval)
    assert (text_of(client.reply_to(request_id)), len(ledger.requests)) == ("refund done", 1)


def test_a_call_that_its_client_cancelled_is_not_sent_when_it_is_approved(connect, ledger, shell):
    client = connect("--ask", "refund")
    request_id = client.start_call("refund")
    approval = waiting(shell)["id"]
    client.send({"method": "notifications/cancelled", "params": {"requestId": request_id}})
    client.call("lookup")
    assert "Nothing waits" in shell("approve", approval).stderr
    assert (shell.show()["steps"][0]["code"], ledger.requests) == ("approval_pending", [])
    assert (text_of(client.call("refund")), len(ledger.requests)) == ("refund done", 1)


@pytest.mark.parametrize("how", ["stdio", "http"])
def test_a_call_waits_over_http(ledger, shell, how):
    async def work(client, progress):
        await client.list_tools()
        call = asyncio.create_task(client.call_tool("refund", {"order": "a"}))
        approval = (await asyncio.to_thread(waiting, shell))["id"]
        await client.call_tool("count", {"up_to": 0})
        await asyncio.to_thread(shell, "approve", approval)
        return [(await call).structured_content]

    with http_server(shell, lambda port: [*SDK_SERVER, str(ledger.path), port]) as (url, _):
        assert session(route(shell, how, url, "--ask", "refund"), work)[0] == ["{'refunded': 'a'}"]


def test_the_home_is_out_of_a_servers_reach(connect, ledger, shell):
    assert (code_of(connect().call("refund", path=str(shell.home / "signing.key"))), ledger.requests) == (
        "policy_denied",
        [],
    )


@pytest.mark.parametrize(
    ("options", "stop"),
    [
        (("--max-repeats", "3"), "repeat_limit"),
        (("--max-tool-calls", "4"), "tool_call_limit"),
        (("--account", "team/a"), "tool_call_limit"),
    ],
)
def test_limits_on_calls_stop_the_run(connect, shell, options, stop):
    shell("budget", "set", "team", "--max-tool-calls", "4", "--per", "day")
    client = connect(*options)
    assert [code_of(client.call("lookup", page=page)) for page in (1, 1, 2, 1, 1, 3)] == [None] * 4 + [
        stop
    ] * 2
    client.close()
    run = shell.show()
    assert (run["status"], run["disposition"], run["stop_reason"]["kind"]) == (
        "cancelled",
        "blocked",
        "limit",
    )


def test_a_resumed_run_keeps_its_rules(connect):
    connect("--run", "ticket", "--deny", "refund").kill()
    assert code_of(connect("--run", "ticket", "--cap", "mail:cents<=1").call("refund")) == "policy_denied"
