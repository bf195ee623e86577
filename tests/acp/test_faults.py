import sys

import pytest

from counterfoil.capture.drivers import json_lines, open_requests
from counterfoil.capture.drivers.acp import updates
from counterfoil.capture.drivers.acp.driver import AcpDriver
from counterfoil.capture.drivers.conversation import TurnEnd
from counterfoil.capture.drivers.driver import Invocation, Wiring
from counterfoil.capture.recorder import Recorder
from counterfoil.model.errors import CannotSupervise, Error
from tests.acp.scripts import DONE, USUAL, call, chunk, error, permission, request, result, update
from tests.support.talks import LINE_BYTES_MAX, puppet

VIOLATION = "harness_protocol_violation"
LOGIN = result(protocolVersion=1, authMethods=[{"id": "key", "name": "An API key"}])


@pytest.mark.parametrize(
    ("script", "code", "words"),
    [
        (
            {"initialize": [{"exit": 2}]},
            VIOLATION,
            "exited before it answered initialize",
        ),
        ({"initialize": [result(protocolVersion=2)]}, VIOLATION, "version 2 of ACP"),
        (
            {"initialize": [LOGIN], "session/new": [error(-32000, "No")]},
            "agent_needs_login",
            "Log in.*An API key",
        ),
        ({"session/prompt": [error(-32000, "No")]}, "agent_needs_login", "Log in"),
        (
            {"session/new": [error(-32603, "Broken", data="disk")]},
            "agent_refused",
            "session/new.*Broken.*disk",
        ),
        ({"session/new": [{"id": "$id", "error": "Broken"}]}, "agent_refused", "well-formed"),
        ({"session/new": [result(sessionId=7)]}, VIOLATION, r"at \$\.sessionId"),
        ({"session/prompt": [LINE_BYTES_MAX + 1]}, VIOLATION, "line of more than 10,000 bytes"),
        ({"session/prompt": [chunk("x" * 60)] * 2}, VIOLATION, "message of more than 100 characters"),
        ({"session/prompt": [permission(name) for name in "abc"]}, VIOLATION, "more than 2 requests"),
    ],
)
def test_an_agent_that_cannot_go_on_gives_a_typed_error(talk, monkeypatch, script, code, words):
    monkeypatch.setattr(updates, "MESSAGE_CHARACTERS_MAX", 100)
    monkeypatch.setattr(open_requests, "OPEN_REQUESTS_MAX", 2)
    with pytest.raises(Error, match=words) as raised:
        talk(script).hold()
    assert raised.value.code == code


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ({"exit": 0}, "exited before it answered session/prompt"),
        (error(-32603, "Out of credit"), "Out of credit"),
        (result(stopReason="max_tokens"), "max_tokens"),
    ],
)
def test_a_turn_that_fails_keeps_what_was_said_and_done(talk, ending, words):
    held = talk({"session/prompt": [call("a", rawInput={}), chunk("Half a"), ending]})
    ended = held.hold()
    assert (ended.completed, words in ended.message) == (False, True)
    assert [(step.opened.name, step.status) for step in held.run.steps] == [
        ("execute", "in_doubt"),
        ("assistant", "ok"),
    ]


def test_stray_lines_are_diagnostics_up_to_a_limit(talk):
    strays = [
        "Starting up...",
        "[" * 5000,
        {"hello": 1},
        {"id": [], "result": {}},
        update("tool_call", toolCallId=None),
        request("r", "session/request_permission", options=3),
    ]
    held = talk({"session/prompt": strays, "answer:r": [*["{"] * 200, chunk("Done."), DONE]})
    assert held.hold() == TurnEnd(True, "Done.")
    told = held.diagnostics()
    assert [each["code"] for each in told[:7]] == [
        *["invalid_json"] * 2,
        *["invalid_message"] * 4,
        "invalid_json",
    ]
    assert (told[0]["message"].endswith("Starting up..."), len(told)) == (True, json_lines.STRAY_LINES_TOLD)


def test_under_a_budget_an_agent_that_goes_round_the_gateway_is_stopped(talk):
    script = {"session/prompt": [chunk("Hello."), call("a"), DONE]}
    loose, metered = talk(script), talk(script)
    for each in (loose, metered):
        recorder = Recorder(each.bench.registrar, each.lease, lambda notice: None)
        each.driver.launch(Wiring(recorder, None, "", {}, {}, each.folder, 0, must_be_metered=True))
    with pytest.raises(CannotSupervise, match="none of its model calls came through the gateway"):
        loose.hold()
    assert [step.opened.name for step in loose.run.steps] == ["assistant", "execute"]
    metered.driver.check_supervision({}, offers_tools=True)
    assert metered.hold().completed


def test_a_limit_of_tokens_needs_the_gateway_as_a_budget_does(shell):
    agent = puppet(shell.folder, USUAL | {"session/prompt": [call("a"), DONE]})
    result = shell("run", "--max-tokens", "5", "--driver", "acp", "--prompt", "Go.", "--", *agent, code=125)
    assert result.stderr.count("none of its model calls came through the gateway") == 1
    assert shell.show()["stop_reason"]["code"] == "cannot_supervise"


def test_it_needs_a_prompt_and_the_library(talk, monkeypatch, tmp_path):
    with pytest.raises(CannotSupervise, match=r"--prompt.*prp runner"):
        AcpDriver(Invocation(["agent"], {}, tmp_path))
    monkeypatch.setitem(sys.modules, "acp", None)
    with pytest.raises(CannotSupervise, match="pip install"):
        talk({})


def test_an_agent_that_never_answers_is_ended_without_noise(shell):
    silent = puppet(shell.folder, {})
    ended = shell("run", "--driver", "acp", "--prompt", "Go.", "--timeout", "2s", "--", *silent, code=124)
    assert [line for line in ended.stderr.splitlines() if not line.startswith("counterfoil: ")] == []
