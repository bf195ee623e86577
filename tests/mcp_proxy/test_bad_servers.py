import json
import sys

import pytest

from tests.support.mcp_client import server_command, text_of
from tests.support.shell import finish, is_gone, outline, python, wait_until


def test_a_server_that_dies_answers_every_open_request_and_a_restart_is_held(connect, ledger, shell):
    client = connect("--run", "ticket")
    reading = client.start_call("lookup", mode="silent")
    refunding = client.start_call("refund", mode="die")
    answers = {reply["id"]: text_of(reply["result"]) for reply in (client.read(), client.read())}
    assert "ended with code 7" in answers[reading]
    assert "may or may not have happened" in answers[refunding]
    assert client.process.wait() == 7
    assert outline(shell.show(), "tool_call") == [("lookup", "interrupted"), ("refund", "in_doubt")]
    assert connect("--run", "ticket").call("refund")["isError"]
    assert len(ledger.requests) == 1


def test_junk_goes_to_stderr_as_text_and_hides_no_reply(connect, shell):
    client = connect()
    request_id = client.start_call("refund", mode="junk")
    assert client.read()["id"] == request_id
    stderr = client.close().stderr
    assert (stderr.count("which is no message"), "\x1b" in stderr) == (4, False)
    run = shell.show()
    assert (outline(run, "tool_call"), [note["code"] for note in run["notes"]]) == (
        [("refund", "ok")],
        ["server_junk"],
    )


def test_20_mb_pass_in_both_directions_and_are_replayed(connect, ledger):
    client = connect("--run", "ticket")
    assert len(text_of(client.call("refund", mode="huge", blob="y" * 20_000_000))) == 20_000_000
    client.kill()
    replayed = connect("--run", "ticket").call("refund", mode="huge", blob="y" * 20_000_000)
    assert (len(replayed["content"][0]["text"]), len(ledger.requests)) == (20_000_000, 1)


def test_a_reply_past_the_limit_is_a_doubt(shell):
    flood = "import sys; sys.stdin.readline(); print('x' * (129 << 20), flush=True); sys.stdin.read()"
    process = shell.start("mcp", "--", *python(flood))
    print(
        json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "dump"}}),
        file=process.stdin,
        flush=True,
    )
    assert "128 MiB" in text_of(json.loads(process.stdout.readline())["result"])
    finish(process)
    assert outline(shell.show(), "tool_call") == [("dump", "in_doubt")]


def test_what_the_proxy_does_not_know_passes_byte_for_byte(connect):
    client = connect()
    for request_id in ('"a-string"', "1.5", "123456789012345678901234567890", "0"):
        line = f'{{ "id": {request_id},"method":"a/new", "params":{{"n":1.10,"s":"\\ud800é"}}, "jsonrpc":"2.0" }}'
        client.write(line + "\r\n")
        reply = client.read()
        assert (reply["id"], reply["result"]["heard"]) == (json.loads(request_id), line + "\n")


@pytest.mark.parametrize(
    ("line", "phrase"),
    [
        (
            '{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"refund"},}',
            "not a JSON-RPC message",
        ),
        ("[" * 100_000, "not a JSON-RPC message"),
        ('[{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"refund"}}]', "not in a batch"),
        ('{"jsonrpc":"2.0","id":"open","method":"tools/call","params":{"name":"refund"}}', "still open"),
    ],
    ids=["malformed", "nested", "batch", "repeated id"],
)
def test_a_call_that_cannot_be_gated_is_not_sent(connect, ledger, line, phrase):
    client = connect()
    client.send(
        {"id": "open", "method": "tools/call", "params": {"name": "lookup", "arguments": {"mode": "silent"}}}
    )
    client.send({"method": "tools/call", "params": {"name": "refund"}})
    client.write(line)
    assert phrase in json.dumps(client.read())
    client.call("lookup")
    assert ledger.requests == []


def test_a_pipeline_gets_its_replies(ledger, shell):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "refund"}}
    ran = shell("mcp", "--run", "piped", "--", *server_command(ledger), input="\ufeff" + json.dumps(call))
    assert (text_of(json.loads(ran.stdout)["result"]), shell.show()["status"]) == ("refund done", "succeeded")


def test_a_server_that_ignores_its_end_is_ended(shell):
    stubborn = (
        "import os, signal as s; s.signal(15, s.SIG_IGN); open('pid', 'w').write(str(os.getpid())); s.pause()"
    )
    process = shell.start("mcp", "--", *python(stubborn))
    pid = wait_until(
        lambda: (shell.folder / "pid").exists() and (shell.folder / "pid").read_text(), "it runs"
    )
    finish(process)
    assert is_gone(int(pid))


@pytest.mark.parametrize(
    ("arguments", "code", "phrase"),
    [
        ((), 2, "command after --"),
        (("--", "no-such-server"), 127, "Cannot start"),
        (("--run", "", "--", sys.executable), 2, "name must be"),
        (("--key", "refund", "--", "x"), 2, "with = between"),
        (("--url", "ftp://127.0.0.1/"), 2, "ftp"),
        (("--url", "http://127.0.0.1:9/", "--header-from", "Authorization=UNSET"), 2, "name of a variable"),
    ],
)
def test_bad_usage_is_explained(shell, arguments, code, phrase):
    assert phrase in shell("mcp", *arguments, code=code).stderr
