"""Tasks, subscriptions and resumed streams, as the protocol's revisions describe them."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from counterfoil.formats.mcp import http, messages
from tests.support.mcp_client import BareClient, text_of
from tests.support.shell import outline

STATELESS = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}
WITH_TASKS = STATELESS | {
    "io.modelcontextprotocol/clientCapabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}}
}
DONE = {"content": [{"type": "text", "text": "done"}]}


def event(message, event_id=0):
    return f"id: {event_id}\nretry: 1\ndata: {json.dumps({'jsonrpc': '2.0'} | message)}\n\n"


class Handler(BaseHTTPRequestHandler):
    """Answers from its server's `script`, which is by method, and else with DONE."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.answer(request["method"], request.get("id"))

    def do_GET(self):
        self.answer(f"GET after {self.headers['last-event-id']}", None)

    def answer(self, method, request_id):
        usual = (405, "") if request_id is None else (200, event({"id": request_id, "result": DONE}))
        status, body = self.server.script[method].pop(0) if self.server.script.get(method) else usual
        if method != "initialize" and not self.headers["mcp-session-id"]:
            status, body = 400, ""
        self.send_response(status)
        self.send_header("content-type", "text/event-stream")
        if status == 200:
            self.send_header("mcp-session-id", "one")
        self.end_headers()
        self.wfile.write(body.encode(errors="surrogateescape"))

    def log_message(self, *_):
        pass


@pytest.fixture
def bridged(shell, request):
    """A client through the proxy, and its server's script. Its next request has the id 3."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script = {}
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        options = ("--url", f"http://127.0.0.1:{server.server_port}", *getattr(request, "param", ()))
        yield BareClient(shell.start("mcp", *options)), server.script
        server.shutdown()


def test_a_stream_that_ends_within_the_reply_is_taken_up_before_it(bridged, shell):
    client, script = bridged
    reply = event({"id": 3, "result": DONE}, 8)
    script["tools/call"] = [(200, "id: 7\nretry: 1\ndata:\n\n" + reply[:-10])]
    script["GET after 7"] = [(200, reply)]
    assert client.call("refund") == DONE
    client.close()
    assert outline(shell.show(), "tool_call") == [("refund", "ok")]


def test_events_are_read_as_the_html_standard_says(bridged):
    client, script = bridged
    other = "event: other\n" + event({"id": 3, "result": {}})
    script["tools/call"] = [(200, other + event({"id": 3, "result": {"a": "?"}}).replace("?", "\udcff"))]
    assert client.call("refund") == {"a": "\ufffd"}
    script["tools/call"] = [(200, "id: 7\nretry: 1\n\nid\n\n")]
    script["GET after 7"] = [(200, event({"id": 4, "result": DONE}))]
    assert "ended before it answered" in text_of(client.call("refund"))
    client.close()


def test_a_session_that_cannot_be_renewed_at_once_is_renewed_later(bridged):
    client, script = bridged
    script["tools/call"] = [(404, ""), (404, ""), (200, event({"id": 4, "result": DONE}))]
    script["initialize"] = [(503, "")]
    assert "answered 503" in text_of(client.call("refund"))
    assert client.call("refund") == DONE
    client.close()


def test_a_subscription_that_its_server_ends_gets_no_error_after_that(bridged):
    client, script = bridged
    ended = {"method": "notifications/cancelled", "params": {"requestId": "s"}}
    script["subscriptions/listen"] = [(200, event(ended))]
    client.send({"id": "s", "method": "subscriptions/listen", "params": {"_meta": STATELESS}})
    assert client.read()["method"] == "notifications/cancelled"
    client.send({"id": "p", "method": "ping"})
    assert client.read()["id"] == "p"
    client.close()


def test_a_request_about_a_task_is_routed_by_its_id():
    request = {"method": "tasks/get", "params": {"taskId": "t1", "_meta": WITH_TASKS}}
    assert http.routing_headers(request, {})["mcp-name"] == "t1"


def tell(client, script, method, params, **reply):
    """The client asks, and its server answers so."""
    script[method] = [(200, event({"id": "asked"} | reply))]
    client.send({"id": "asked", "method": method, "params": params})
    return client.reply_to("asked")


ACKNOWLEDGED = {"result": {"resultType": "complete"}}
GONE = {"error": {"code": -32602, "message": "No such task."}}
# What the client is told after the handle, and how the step must then end.
OLDER_TASKS = {
    "fetched": ([("get", {"result": {"status": "completed"}}), ("result", {"result": DONE})], "ok"),
    "refused": ([("result", {"result": DONE | {"isError": True}})], "error"),
    "unfetched": ([("get", {"result": {"status": "completed"}})], "ok"),
    "failed": ([("get", {"result": {"status": "failed"}})], "error"),
    "cancelled": ([("cancel", ACKNOWLEDGED), ("get", {"result": {"status": "failed"}})], "in_doubt"),
    "forgotten": ([("result", GONE)], "in_doubt"),
    "left": ([("get", {"result": {"status": "working"}})], "in_doubt"),
}
NEWER_TASKS = {
    "done": ([("get", {"result": {"status": "completed", "result": DONE}})], "ok"),
    "broken": ([("get", {"result": {"status": "failed"} | GONE})], "error"),
    "too_late": (
        [("cancel", ACKNOWLEDGED), ("get", {"result": {"status": "completed", "result": DONE}})],
        "ok",
    ),
    "abandoned": ([], "in_doubt"),
}


def test_a_task_ends_as_its_client_was_told_and_else_in_doubt(bridged, shell):
    client, script = bridged
    for name, (told, _) in (OLDER_TASKS | NEWER_TASKS).items():
        state = {"taskId": name, "status": "working"}
        asks, handle = (
            ({"task": {}}, {"task": state})
            if name in OLDER_TASKS
            else ({"_meta": WITH_TASKS}, state | {"resultType": "task"})
        )
        assert tell(client, script, "tools/call", {"name": name} | asks, result=handle) == handle
        for method, reply in told:
            tell(client, script, f"tasks/{method}", {"taskId": name}, **reply)
    assert outline(shell.show(), "tool_call")[-1] == ("abandoned", "running")
    # Its success came after the cancellation, but the client has heard of it.
    assert client.call("too_late") == DONE
    client.close()
    ends = [(name, status) for name, (_, status) in (OLDER_TASKS | NEWER_TASKS).items()]
    assert outline(shell.show(), "tool_call") == [*ends, ("too_late", "ok")]
    assert '"text": "done"' in json.dumps(shell.json("show", "last:0"))


HANDLE = {"resultType": "task", "taskId": "t", "status": "working"}
REFUND = {"name": "refund", "_meta": WITH_TASKS}


def announce(client, script, *messages):
    """The server says these unasked."""
    script["ping"] = [(200, "".join(map(event, (*messages, {"id": "ping"} | ACKNOWLEDGED))))]
    client.send({"id": "ping", "method": "ping"})
    client.reply_to("ping")


def now(status, **more):
    return {"method": "notifications/tasks", "params": HANDLE | {"status": status} | more}


def test_a_notification_settles_a_task(bridged, shell):
    client, script = bridged
    tell(client, script, "tools/call", REFUND, result=HANDLE)
    announce(client, script, now("completed", result=DONE))
    client.close()
    assert outline(shell.show(), "tool_call") == [("refund", "ok")]


def test_a_success_that_the_client_had_stopped_asking_for_answers_its_repeat(bridged):
    client, script = bridged
    tell(client, script, "tools/call", REFUND, result=HANDLE)
    tell(client, script, "tasks/cancel", {"taskId": "t"}, **ACKNOWLEDGED)
    announce(client, script, now("completed", result=DONE))
    assert "not sent again" in text_of(client.call("refund"))
    client.close()


@pytest.mark.parametrize("answer", [(200, ""), (401, "")], ids=["lost", "turned_away"])
def test_a_task_whose_result_did_not_reach_the_client_holds_its_repeat(bridged, answer):
    client, script = bridged
    tell(client, script, "tools/call", {"name": "refund", "task": {}}, result={"task": {"taskId": "t"}})
    script["tasks/result"] = [answer]
    client.ask("tasks/result", {"taskId": "t"})
    assert client.call("refund")["_meta"]["counterfoil/code"] == "effect_in_doubt"
    assert client.ask("tasks/result", {"taskId": "t"}) == DONE
    assert client.call("refund") == DONE
    client.close()


def test_a_cancelled_call_stays_in_doubt_though_it_became_a_task_that_failed(bridged, shell):
    client, script = bridged
    # The stream ends with no reply, and is not to be taken up for some time.
    script["tools/call"] = [(200, "id: 7\nretry: 30000\n\n")]
    call = client.start_call("refund")
    client.send({"method": "notifications/cancelled", "params": {"requestId": call}})
    announce(client, script, {"id": call, "result": HANDLE}, now("failed"))
    client.close()
    assert outline(shell.show(), "tool_call") == [("refund", "in_doubt")]


@pytest.mark.parametrize("bridged", [("--ask", "refund")], indirect=True)
def test_a_handle_for_a_call_that_was_never_sent_starts_no_task(bridged, shell):
    client, script = bridged
    call = client.start_call("refund")
    announce(client, script, {"id": call, "result": HANDLE}, now("completed", result=DONE))
    client.close()
    assert outline(shell.show(), "tool_call") == [("refund", "interrupted")]


def test_a_call_that_asks_for_a_task_is_refused_with_an_error():
    refusal = messages.refusal({"id": 1, "method": "tools/call", "params": {"task": {}}}, "denied", "No.")
    assert refusal["error"] == {
        "code": -32603,
        "message": "Counterfoil: No.",
        "data": {"_meta": {"counterfoil/code": "denied"}},
    }
