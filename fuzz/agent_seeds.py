"""Whole turns of each kind of agent, as `fuzz.agents` plays them."""

from fuzz.agents import THREAD, command
from fuzz.seeds import lines
from tests.support import prp_fixtures

_LS = {"command": "ls"}
_FORM = {
    "type": "object",
    "properties": {"size": {"type": "integer"}, "hue": {"type": "string", "enum": ["red", "blue"]}},
    "required": ["size"],
}


def _answer(response="accept"):
    return command("request.resolve", requestId="$request", response=response)


def _rpc(method: str, request_id=None, **params):
    return {"method": method, "params": params} | ({} if request_id is None else {"id": request_id})


def _result(**result):
    return {"id": "$id", "result": result}


def acp():
    def update(kind: str, /, **members):
        return _rpc("session/update", sessionId="s", update={"sessionUpdate": kind, **members})

    text = {"type": "text", "text": "Looking."}
    able = {"loadSession": True, "sessionCapabilities": {"resume": {}}}
    greeting = _result(protocolVersion=1, agentCapabilities=able, authMethods=[{"id": "a", "name": "Key"}])
    opening, end = [greeting, _result(sessionId="s")], _result(stopReason="end_turn")
    call = {"toolCallId": "c", "title": "List", "kind": "edit", "locations": [{"path": "a", "line": 1}]}
    shown = [{"type": "content", "content": text}, {"type": "diff", "path": "a", "newText": "b"}]
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
    work = [
        update("agent_thought_chunk", content=text),
        update("plan", entries=[{"content": "List", "priority": "high", "status": "pending"}]),
        update("tool_call", **call, rawInput=_LS),
        _rpc("session/request_permission", 1, sessionId="s", toolCall=call, options=options),
        _answer(),
        update("tool_call_update", toolCallId="c", status="completed", content=shown, rawOutput="a"),
        update("agent_message_chunk", content=text, messageId="m"),
    ]
    asking = [
        _rpc("elicitation/create", "e", sessionId="s", mode="form", message="Which?", requestedSchema=_FORM),
        _answer(3),
        _rpc("$/cancel_request", requestId="e"),
        command("turn.interrupt"),
        {"id": "$id", "error": {"code": -32603, "message": "No.", "data": {"why": "not"}}},
    ]
    return [lines(*opening, *work, end), lines(*opening, *asking)]


_CLAUDE_READY = {"type": "control_response", "response": {"subtype": "success", "request_id": "$id"}}


def claude_code_turns():
    def asks(tool: str, arguments):
        request = {"subtype": "can_use_tool", "tool_name": tool, "input": arguments, "tool_use_id": "c"}
        return {"type": "control_request", "request_id": tool, "request": request}

    said = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Looking."}]
    work = [
        {"type": "system", "subtype": "init", "session_id": "s"},
        {"type": "assistant", "message": {"content": said}, "parent_tool_use_id": None},
        asks("Bash", _LS),
        _answer(),
        {"type": "user", "message": {"content": [{"tool_use_id": "c", "content": "a", "is_error": False}]}},
        {"type": "result", "is_error": False, "result": lines(prp_fixtures.result()).decode()},
        {"type": "system", "subtype": "session_state_changed", "state": "idle"},
    ]
    asking = [
        asks("AskUserQuestion", {"questions": [{"question": "Which?", "options": [{"label": "a"}]}] * 2}),
        _answer({"text": "a"}),
        {"type": "control_cancel_request", "request_id": "AskUserQuestion"},
        {"type": "command_lifecycle", "command_uuid": "u"},
        {"type": "result", "is_error": True, "errors": ["No."], "subtype": "error_max_turns"},
    ]
    return [lines(_CLAUDE_READY, *each) for each in (work, asking)]


def _hook(name: str, **members):
    return {"hook_event_name": name, "session_id": THREAD, "cwd": "/srv/shop", **members}


def claude_code_hooks():
    def called(tool: str, arguments, response=None, end="PostToolUse", **more):
        call = {"tool_name": tool, "tool_input": arguments, "tool_use_id": tool, **more}
        return [_hook("PreToolUse", **call), _hook(end, **call, tool_response=response)]

    listed = [{"tool_use_id": "Bash", "tool_name": "Bash", "tool_input": _LS, "tool_response": "a"}]
    refusal = {"type": "tool_result", "tool_use_id": "Bash", "content": "The user doesn't want to proceed."}
    dispatch = called("Agent", {"subagent_type": "Explore"}, {"agentId": "a"})
    subagent = {"agent_id": "a", "agent_type": "Explore"}
    sessions = (
        [
            _hook("UserPromptSubmit", prompt="Go.", permission_mode="default"),
            *called("Bash", _LS, end="PostToolUseFailure", error="No.", permission_mode="plan"),
            _hook("PostToolBatch", tool_calls=listed),
            _hook("PreCompact", trigger="auto"),
            _hook("PostCompact", compact_summary="So far."),
        ],
        [
            dispatch[0],
            _hook("SubagentStart", **subagent),
            *called("Write", {"file_path": "/srv/shop/CLAUDE.md"}, **subagent),
            _hook("SubagentStop", **subagent, last_assistant_message="Done."),
            dispatch[1],
        ],
        [
            *called("TodoWrite", {"todos": [{"content": "List", "status": "pending"}]}),
            *called("TaskCreate", {"subject": "List"}, {"task": {"id": "1"}}),
            *called("TaskUpdate", {"taskId": "1", "status": "completed"}, {"success": True}),
            *called("ExitPlanMode", {"plan": "List."}),
        ],
        [
            *called("Edit", {"file_path": "a"}, end="PermissionDenied", reason="No."),
            *called("Bash", _LS, end="PermissionRequest"),
            {"timestamp": "", "toolDenialKind": "user-rejected", "message": {"content": [refusal]}},
            _hook("SessionEnd", reason="other"),
        ],
    )
    return [lines(_CLAUDE_READY, *each) for each in sessions]


_CODEX_OPENING = (_result(), _result(thread={"id": THREAD}), _result())


def _told(method: str, request_id=None, **params):
    return _rpc(method, request_id, threadId=THREAD, **params)


def codex_turns():
    run = {"type": "commandExecution", "id": "c", "command": "bash -lc ls"}
    change = {
        "type": "fileChange",
        "id": "f",
        "changes": [{"path": "a", "kind": {"type": "add"}, "diff": ""}],
    }
    send = {"type": "mcpToolCall", "id": "m", "server": "desk", "tool": "send", "arguments": {"to": "a"}}
    about = {"codex_approval_kind": "mcp_tool_call", "tool_name": "send", "tool_params": {"to": "a"}}
    question = {"id": "q", "question": "Which?", "options": [{"label": "a"}], "isSecret": False}
    turns = (
        [
            _told("item/started", item=run),
            _told("item/commandExecution/requestApproval", 1, itemId="c", command="ls", cwd="/srv"),
            _answer(),
            _told(
                "item/completed", item=run | {"exitCode": 0, "aggregatedOutput": "a", "status": "completed"}
            ),
            _told("turn/plan/updated", plan=[{"step": "List", "status": "inProgress"}]),
            _told("item/completed", item={"type": "reasoning", "summary": ["Hm."]}),
            _told("item/completed", item={"type": "agentMessage", "text": "Done."}),
            _told("turn/completed", turn={"status": "completed", "error": {"message": "{}"}}),
        ],
        [
            _told("item/started", item=change),
            _told("item/fileChange/requestApproval", 1, itemId="f"),
            _answer("decline"),
            _told("item/started", item=send),
            _told("mcpServer/elicitation/request", 2, serverName="desk", _meta=about),
            _told("serverRequest/resolved", requestId=2),
            _told("item/completed", item=send | {"result": {"content": []}}),
        ],
        [
            _told("item/permissions/requestApproval", 1, itemId="p", permissions={"network": True}),
            _answer(),
            _told("item/tool/requestUserInput", 2, questions=[question]),
            _answer("a"),
            _told("mcpServer/elicitation/request", 3, message="Which?", requestedSchema=_FORM),
            _answer("3"),
            command("turn.steer", text="Hurry."),
            _result(),
        ],
    )
    return [lines(*_CODEX_OPENING, _told("turn/started", turn={"id": "t"}), *each) for each in turns]


def codex_hooks():
    def logged(kind: str, **payload):
        return {"timestamp": "9999", "payload": {"type": kind, "thread_id": THREAD, **payload}}

    call = {"tool_name": "Bash", "tool_input": _LS, "tool_use_id": "c"}
    patch = {"tool_name": "apply_patch", "tool_input": {"command": "*** Add File: a\n+b"}, "tool_use_id": "p"}
    ended = {"type": "CommandExecution", "id": "c", "command": ["bash", "-lc", "ls"], "exit_code": 0}
    turns = (
        [
            logged("item_completed", item={"type": "UserMessage", "content": [{"text": "Go."}]}),
            logged("function_call", name="exec_command", call_id="c", arguments='{"cmd":"ls"}'),
            _hook("PreToolUse", **call),
            _hook("PostToolUse", **call, tool_response="a"),
            logged("item_completed", item=ended),
            logged("function_call_output", call_id="c", output="Exit code: 0\nOutput:\na"),
            logged("item_completed", item={"type": "ContextCompaction"}),
        ],
        [
            logged("custom_tool_call", name="exec", call_id="s", input="tools.run()"),
            _hook("PreToolUse", **patch, agent_id="a", agent_type="worker", parent_tool_use_id="o"),
            logged("item_completed", item={"type": "SubAgentActivity", "id": "s", "agent_thread_id": "a"}),
            logged("custom_tool_call_output", call_id="s", output="Script running with cell ID 1"),
            logged("function_call", name="wait", call_id="w", arguments='{"cell_id":1}'),
            logged("function_call_output", call_id="w", output=[{"text": "Script completed"}]),
            logged("task_complete", last_agent_message="Done."),
        ],
    )
    return [lines(*_CODEX_OPENING, _hook("SessionStart"), *each) for each in turns]


def _request(kind: str):
    named = {"schema": "paperclip.runtime_request.v1", "requestKind": "runtime", "requestId": kind}
    choices = [{"key": "a", "label": "A"}]
    return named | {"type": kind, "status": "pending", "prompt": "May I?", "choices": choices}


def _says(message_type: str, **payload):
    return {"type": message_type, "payload": payload}


def harness_turns():
    events = [
        _says("event", eventType=each["eventType"], itemId=each.get("itemId"), payload=each["payload"])
        for each in prp_fixtures.whole_run()
    ]
    asking = [
        *(_says("request", request=_request("permission")), _answer()),
        *(_says("request", request=_request("input")), _answer("a")),
        _says("log", text="Fine."),
        _says("diagnostic", code="odd", message="Odd."),
    ]
    ending = [_says("result", result=prp_fixtures.result("blocked")), _says("terminal", terminal={})]
    return [lines(_says("ready"), *each) for each in (events, asking, ending)]


def prp_commands():
    timely = {"deadlineAt": "2999-01-01T00:00:00Z", "precondition": {"runState": ["executing"]}}
    commands = (
        [
            _says("request", request=_request("permission")),
            command("session.snapshot") | timely,
            command(
                "request.resolve", requestId="$request", by="me", response={"key": "no", "reason": "No."}
            ),
        ],
        [command("session.budget.increase", budgetUsd="5.00"), command("turn.interrupt", turnId=None)],
        [command("turn.start", text="Again.", turnId="t"), command("runner.drain"), command("run.cancel")],
        [command("session.open"), command("turn.steer", text="Hurry."), command("runner.suspend")],
    )
    return [lines(_says("ready"), *each) for each in commands]


def scripts():
    steps = [
        {"kind": "delay", "milliseconds": 1},
        {"kind": "event", "event_type": "item.completed", "payload": {"text": "Done."}},
        {"kind": "request", "request": _request("input")},
        {"kind": "result", "payload": prp_fixtures.result()},
        {"kind": "exit", "code": 0},
    ]
    return [lines({"schema": "paperclip.fake_harness.script.v1", "steps": steps})]
