"""Odd rollouts, a dead supervisor and a faulty app server. No client is started."""

import asyncio
import json
import socket
import subprocess
import sys

import pytest

from counterfoil.capture.drivers import json_lines, open_requests
from counterfoil.capture.drivers.codex import hooks, relay, tool_calls
from counterfoil.capture.drivers.codex.driver import CodexDriver
from counterfoil.capture.drivers.codex.observer import Observer
from counterfoil.capture.drivers.conversation import TurnEnd
from counterfoil.capture.drivers.driver import Wiring
from counterfoil.capture.process.pipes import ProtocolViolation
from counterfoil.capture.recorder import Recorder
from counterfoil.capture.tool_trail import ToolTrail
from counterfoil.gate.requests import Admitted, StartRun
from counterfoil.model.entries import AttemptStarted, RunLimits, RunStarted
from tests.support.talks import LINE_BYTES_MAX, Talk, heard

THREAD = "01a2acf5-89d9-7e70-9711-014348bd4fe2"
OPENING = {
    "initialize": [{"id": "$id", "result": {}}],
    "thread/start": [{"id": "$id", "result": {"thread": {"id": THREAD}}}],
}
TAKEN = {"id": "$id", "result": {}}


def wiring(bench, lease, folder):
    recorder = Recorder(bench.registrar, lease, lambda notice: None)
    return Wiring(recorder, ToolTrail(recorder, hooks_expected=False), "", {}, {}, folder, 0, False)


def record(kind, year=2999, **payload):
    return json.dumps({"timestamp": f"{year}-01-01T00:00:00.000Z", "payload": {"type": kind} | payload})


def ran(command, **more):
    item = {"type": "CommandExecution", "id": command, "command": ["sh", "-c", command], "exit_code": 0}
    return record("item_completed", thread_id=THREAD, item=item, **more)


@pytest.mark.parametrize("end", ["\n", "\r\n\r\n"])
def test_a_rollout_gives_each_new_call_once(bench, tmp_path, end):
    lines = [
        ran("of an earlier attempt", year=1970),
        record("function_call", call_id="copied", name="exec_command", arguments="{}"),
        record("thread_settings_applied", thread_id=THREAD),
        *("junk", "[]", record("item_completed", item=7), record("function_call_output", call_id=None)),
        record("custom_tool_call", call_id="s", name="exec", input="slow()"),
        record("custom_tool_call_output", call_id="s", output="Script running with cell ID 1\n"),
        record("custom_tool_call_output", call_id="s", name="exec", output="halfway"),
        record("function_call", call_id="w", name="wait", arguments='{"cell_id": "1"}'),
        *(ran("late"), ran("late")),
        record("function_call_output", call_id="w", output="Script completed\n"),
        record("custom_tool_call", call_id="bad", name="exec", input=""),
        record("custom_tool_call_output", call_id="bad", output="exec expects raw JavaScript"),
        record("function_call", call_id="none", name="no_such_tool", arguments="{}"),
        record("function_call_output", call_id="none", output="unsupported call: no_such_tool"),
    ]
    path = tmp_path / f"2999/01/01/rollout-2999-01-01T00-00-00-{THREAD}.jsonl"
    path.parent.mkdir(parents=True)
    whole, lease = (end.join([*lines, ran("torn")]) + end).encode(), bench.start()

    async def follow():
        observer = Observer(wiring(bench, lease, tmp_path), tmp_path, hooked=False, conversing=False)
        for written in (whole[:-20], whole):
            path.write_bytes(written)
            await observer.catch_up(THREAD)

    asyncio.run(follow())
    run = bench.load(lease)
    assert [(step.opened.call_id, step.status, step.parent) for step in run.steps] == [
        ("s", "ok", None),
        ("w", "ok", None),
        ("late", "ok", 0),
        ("bad", "error", None),
        ("none", "error", None),
        ("torn", "ok", None),
    ]
    assert (run.totals.tool_calls, run.totals.tool_steps) == (5, 3)


def test_only_recent_calls_are_remembered(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(tool_calls, "CALLS_REMEMBERED", 2)

    async def steps_found():
        calls = Observer(
            wiring(bench, bench.start(), tmp_path), tmp_path, hooked=False, conversing=False
        ).calls
        found = []
        for call_id in "aabbcca":
            await calls.completed(None, json.loads(ran(call_id))["payload"]["item"])
            found.append(await calls.step_of(call_id))
        return found, await calls.step_of("b"), await calls.step_of("c")

    assert asyncio.run(steps_found()) == ([0, 0, 1, 1, 2, 2, 3], None, 2)


def test_each_file_of_a_patch_is_shown_to_the_rules():
    patch = "*** Begin Patch\r\n  *** Update File: a b \r\n*** Move to: ../c\n+*** Add File: no\n*** Delete File: /d"
    call = hooks.hooked_call({"tool_name": "apply_patch", "tool_input": {"command": patch}})
    assert call.arguments == {"paths": ["a b", "../c", "/d"], "patch": patch}


def test_the_hook_blocks_when_the_supervisor_is_gone():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        argv = [sys.executable, "-I", "-S", relay.__file__, str(unheard.getsockname()[1]), "token"]
        hook = subprocess.run(argv, input=b"{}", capture_output=True, check=False)
    assert (hook.returncode, hook.stderr) == (2, b"Counterfoil: The supervisor did not admit this call.")


def talk_with(bench, folder, *replies, **script):
    class Launched(CodexDriver):
        def converse(self, pipes, audience):
            self.launch(wiring(bench, talk.lease, folder))
            return super().converse(pipes, audience)

    talk = Talk(bench, folder, Launched, OPENING | {"turn/start": replies} | script, gateway=False)
    return talk


def ended(status, **turn):
    return {"method": "turn/completed", "params": {"threadId": THREAD, "turn": {"status": status} | turn}}


def test_junk_is_a_diagnostic_and_an_unknown_request_is_refused(bench, tmp_path):
    refusal = json.dumps({"error": {"message": "No more."}})
    others = ended("completed") | {"params": {"threadId": "another"}}
    replies = (TAKEN, "junk", {"id": [], "result": 1}, others, {"id": "x", "method": "new/thing"})
    talk = talk_with(bench, tmp_path, *replies, **{"answer:x": [ended("failed", error={"message": refusal})]})
    assert talk.hold() == TurnEnd(False, "No more.")
    assert heard(tmp_path)[-1]["error"]["code"] == -32601
    assert [each["code"] for each in talk.diagnostics()] == ["invalid_json", "invalid_message"]


@pytest.mark.parametrize("first", [(), (TAKEN,)])
def test_an_exit_in_mid_turn_ends_it_and_withdraws_its_request(bench, tmp_path, first):
    asking = {"id": 0, "method": "item/commandExecution/requestApproval", "params": {"itemId": "a"}}
    talk = talk_with(bench, tmp_path, *first, asking, {"exit": 1})
    assert talk.hold() == TurnEnd(False, "Codex exited before it had finished.")
    assert not any(step.waiting for step in talk.run.steps)


def test_a_question_for_a_secret_is_never_put(bench, tmp_path):
    questions = [{"id": "q", "question": "Your password?", "isSecret": True}]
    asking = {"id": "x", "method": "item/tool/requestUserInput", "params": {"questions": questions}}
    talk = talk_with(bench, tmp_path, TAKEN, asking, **{"answer:x": [ended("completed")]})
    assert talk.hold().completed
    assert (heard(tmp_path)[-1]["result"], talk.steps("question")) == ({"answers": {}}, [])


def test_an_approver_is_told_that_a_request_is_for_input_to_a_command(bench, tmp_path):
    about = {"itemId": "a", "threadId": THREAD, "kind": "writeStdin", "command": "yes"}
    asking = {"id": "x", "method": "item/commandExecution/requestApproval", "params": about}
    talk = talk_with(bench, tmp_path, TAKEN, asking, **{"answer:x": [ended("completed")]})
    talk.hold(lambda: talk.decide(False))
    assert json.loads(talk.content(talk.run.steps[0].payloads["input"]))["kind"] == "writeStdin"


def test_a_command_that_an_interrupt_kills_has_not_failed(bench, tmp_path):
    def told(method, **item):
        item |= {"type": "commandExecution", "id": "a", "command": "sleep 600"}
        return {"method": method, "params": {"threadId": THREAD, "item": item}}

    started = ended("inProgress", id="t") | {"method": "turn/started"}
    killed = [TAKEN, told("item/completed", status="failed", exitCode=137), ended("interrupted")]
    talk = talk_with(bench, tmp_path, TAKEN, started, told("item/started"), **{"turn/interrupt": killed})
    talk.hold(lambda: talk.conversation.interrupt())
    assert [step.status for step in talk.run.steps] == ["interrupted"]


def test_an_oversized_line_is_a_violation(bench, tmp_path):
    with pytest.raises(ProtocolViolation, match="more than"):
        talk_with(bench, tmp_path, TAKEN, LINE_BYTES_MAX + 1).hold()


def test_stray_lines_and_open_requests_are_capped(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(json_lines, "STRAY_LINES_TOLD", 3)
    monkeypatch.setattr(open_requests, "OPEN_REQUESTS_MAX", 2)
    asking = [
        {"id": name, "method": "item/commandExecution/requestApproval", "params": {"itemId": name}}
        for name in "abc"
    ]
    talk = talk_with(bench, tmp_path, TAKEN, *["junk"] * 5, *asking)
    with pytest.raises(ProtocolViolation, match="more than 2 requests"):
        talk.hold()
    assert (len(talk.diagnostics()), any(step.waiting for step in talk.run.steps)) == (3, False)


def test_a_thread_that_it_refuses_is_no_violation(bench, tmp_path):
    refusal = {"thread/start": [{"id": "$id", "error": {"message": "No such sandbox."}}]}
    with pytest.raises(json_lines.AgentRefused, match="thread/start: No such sandbox"):
        talk_with(bench, tmp_path, **refusal).hold()


def test_a_servers_question_and_a_request_for_access_are_passed_on(bench, tmp_path):
    form = {
        "message": "Which?",
        "requestedSchema": {"properties": {"seats": {"type": "integer"}}, "required": 7},
    }
    access = {"itemId": "p", "permissions": {"network": {"enabled": True}}}
    script = {
        "answer:a": [{"id": "b", "method": "item/permissions/requestApproval", "params": access}],
        "answer:b": [ended("completed")],
    }
    asking = {"id": "a", "method": "mcpServer/elicitation/request", "params": form}
    talk = talk_with(bench, tmp_path, TAKEN, asking, **script)

    async def answer():
        await talk.answer("2")
        await talk.decide(False)

    assert talk.hold(answer).completed
    assert [message["result"] for message in heard(tmp_path)[-2:]] == [
        {"action": "accept", "content": {"seats": 2}},
        {"permissions": {}, "scope": "turn"},
    ]


def test_a_limit_counts_each_call_that_a_script_makes(bench):
    lease = bench.attempts.start(
        StartRun(RunStarted("codex"), AttemptStarted(limits=RunLimits(tool_calls=2)), {})
    )
    script = bench.gate.report(lease, bench.tool("exec", kind="script"))
    decisions = [bench.gate.admit(lease, bench.tool(parent=script)) for _ in range(3)]
    assert [isinstance(each, Admitted) for each in decisions] == [True, True, False]
    run = bench.load(lease)
    assert (run.totals.tool_calls, run.stop.code) == (1, "tool_call_limit")
