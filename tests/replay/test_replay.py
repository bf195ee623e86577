"""What a replay answers, what it refuses, and where it stops."""

import re
import threading
import uuid

import pytest

from tests.replay.programs import EMBEDS, HASTY, RACE, TASKS, TICKET
from tests.support.replies import Call, Turn
from tests.support.shell import COUNTERFOIL, finish, outline, python, wait_until


def desk_script():
    return [
        Turn(calls=[Call("lookup", {"order": 17}), Call("lookup", {"order": 18})]),
        Turn(calls=[Call("refund", {"cents": 400})]),
        Turn("Refunded."),
    ]


def test_a_proxied_effect_is_not_sent_again_and_a_difference_stops_the_replay(
    shell, model, desk_agent, ledger
):
    model.script = desk_script()
    shell("run", "--name", "live", "--export", "live.cf", "--", *desk_agent)

    def replay(code, *options, **changed):
        shell.environment |= changed
        ran = shell("replay", *options, code=code)
        shell.environment = {name: value for name, value in shell.environment.items() if name not in changed}
        return ran

    # The server is not there to start, and the proxy is not told which run it is in.
    no_server = [*desk_agent[: desk_agent.index("--") + 1], "no-such-server"]
    same = replay(0, "live.cf", "--", *no_server, REVERSED="1", PASSED="COUNTERFOIL_HOME")
    run, origin = shell.show(), shell.show("live")
    assert (same.stdout, "matched, with 6 steps answered" in same.stderr) == ("Refunded.\n", True)
    assert [(step["name"], step["code"]) for step in run["steps"]] == [
        (step["name"], "replayed") for step in origin["steps"]
    ]
    assert float(run["totals"]["cost_usd"]) == 0
    assert f"a replay of run {origin['id'][:8]}" in shell("show", "last").stdout
    assert "is a replay" in shell("resume", "last", code=125).stderr

    said = replay(1, "live", FACTOR="100").stderr
    assert re.search(r"differs at step 4, refund.*\n.*input.cents\n.*A  400\n.*B  40000\n", said)
    stopped = shell.show()
    assert (stopped["stop_reason"]["code"], outline(stopped, "tool_call")[-1]) == (
        "replay_differs",
        ("refund", "denied"),
    )
    assert len(ledger.requests) == 1
    assert f"Replay its origin, {origin['id'][:8]}." in replay(2, "last").stderr

    listening = *COUNTERFOIL, "mcp", "--server", "desk", "--url", model.address, "--listen", "0"
    hasty = replay(1, "live", "--", *python(HASTY, *listening))
    assert "differs at step 1, lookup: the agent asked for refund first." in hasty.stderr
    assert ('"serverInfo"' in hasty.stdout, model.others) == (True, [])
    assert len(model.calls) == 3
    shell("verify")


def test_other_requests_fewer_requests_and_another_exit_code_differ(shell, model, desk_agent):
    model.script = [Turn(status=529), Turn(calls=[Call("note", {"text": "x"})]), Turn()]
    shell("run", "--name", "live", "--", *desk_agent[:3])
    notes, usual = shell.folder / "notes.txt", shell.environment

    assert "note (step 2). To let it, pass --allow-tool note." in shell("replay", "live", code=2).stderr
    assert notes.read_text() == "x"
    for changed, options, expected in (
        (
            {"TASK": "Refund order 18."},
            ("--keep", "ids"),
            r'(?s)step 1, claude.*system\n.*17."\n.*18."',
        ),
        ({"TURNS": "1"}, (), "step 3, .*: the agent ended without asking for it"),
        (
            {"EXIT": "3", "TASK": "Refund order 18."},
            ("--ignore-text", r"order \d+"),
            "exited with 3, and with 0 when",
        ),
    ):
        shell.environment = usual | changed
        assert re.search(expected, shell("replay", "live", "--allow-tool", "n*", *options, code=1).stderr)
    assert len(model.calls) == 3


def test_until_goes_live_under_the_rules_and_limits_of_its_origin(shell, model, desk_agent, ledger):
    model.script = desk_script()
    shell(
        "run",
        "--name",
        "live",
        "--budget",
        "0.50",
        "--max-tool-calls",
        "5",
        "--deny",
        "mail",
        "--",
        *desk_agent,
    )
    model.script = [
        Turn(calls=[Call("mail", {}), Call("refund", {"cents": 5})]),
        Turn(calls=[Call("lookup", {})]),
    ]

    shell("replay", "live", "--until", "5", code=124)

    run, origin = shell.show(), shell.show("live")
    assert (run["stop_reason"]["code"], len(ledger.requests)) == ("tool_call_limit", 2)
    assert [step["code"] for step in run["steps"][:9]] == ["replayed"] * 5 + [
        None,
        "policy_denied",
        None,
        None,
    ]
    assert run["budget_usd"] == origin["budget_usd"] is not None
    assert run["totals"]["model_calls"] == len(model.calls) - 3
    assert {"run": origin["id"], "until": 5} in [note["facts"] for note in run["notes"]]

    shell.environment["FACTOR"] = "2"
    assert "differs at step 4, refund" in shell("replay", "live", "--until", "5", code=1).stderr
    assert len(ledger.requests) == 2
    said = shell("replay", "live", "--until", "5", "--", *python(EMBEDS), code=1).stderr
    assert "POST /v1/embeddings, which may be billed" in said
    assert not [each for each in model.others if "embeddings" in each.path]


def test_a_program_on_the_python_api_runs_no_step_and_sends_no_effect(shell, model, model_off):
    model.script = [Turn("ord_17"), Turn("Done.")]
    recorded = shell("run", "--name", "live", "--export", "live.cf", "--", *python(TICKET, 400)).stdout
    model_off()

    assert shell("replay", "live").stdout == recorded == "ticket {'refund': 're_1'} Done.\n"
    other = shell("replay", "live.cf", "--", *python(TICKET, 400), code=1).stderr
    assert "The record has no run of the Python API" in other
    assert "cannot take a program" in shell("replay", "live", "--until", "1", code=2).stderr
    assert "has no command on record" in shell("replay", "ticket", code=2).stderr
    assert (shell.folder / "sent").read_text() == "sent\n"


def test_a_task_that_is_ahead_of_its_turn_waits_for_the_other(shell):
    shell("run", "--name", "live", "--", *python(TASKS, "in turn"))
    assert shell("replay", "live", "--", *python(TASKS, "side by side")).stdout == "[1, 2]\n"


def test_parallel_replies_keep_their_order_and_an_id_from_the_record_is_no_noise(shell, model):
    ids, next_is_asked = {name: str(uuid.uuid4()) for name in ("slow", "quick")}, threading.Event()

    def script(request):
        asked = request.body["messages"][0]["content"]
        return Turn(ids.get(asked, asked), hold=next_is_asked if asked == "slow" else None)

    model.script = script
    recording = shell.start("run", "--name", "live", "--", *python(RACE, 0))
    wait_until(
        lambda: len(model.calls) == 3 and outline(shell.show(), "llm").count(("gpt-4o", "ok")) == 2, "two end"
    )
    next_is_asked.set()
    finish(recording)

    nested = shell("replay", "live", "--", *COUNTERFOIL, "run", "--", *python(RACE, 0))
    assert (nested.stdout, "Cost: $0.00." in nested.stderr) == (f"Take {ids['quick']}\n", True), nested.stderr
    other = shell("replay", "live", "--", *python(RACE, 1), code=1).stderr
    assert f'B  "Take {ids["slow"]}"' in other


@pytest.fixture
def recorded(shell, model, desk_agent):
    model.script = [Turn("Its password = 'hunter2222'.", [Call("note", {"text": ""})]), Turn()]
    shell("run", "--name", "live", "--export", "live.cf", "--", *desk_agent[:3])


def test_what_cannot_be_replayed_is_refused_before_anything_starts(shell, recorded, desk_agent, tmp_path):
    def refusal(*arguments):
        return shell("replay", *arguments, code=2).stderr

    assert "would act on the mask. Replay --until 0." in refusal("live", "--allow-tool", "note")
    runs = len(shell.json("runs"))
    assert "so it is never run" in refusal("live.cf")
    assert "--until needs a stored run" in refusal("live.cf", "--until", "0", "--", "true")
    assert "has no step 7" in refusal("live", "--until", "7")
    assert "no regular expression" in refusal("live", "--ignore-text", "(", "--until", "0")
    shell("export", "live", "--no-content", "-o", "bare.cf")
    assert "was left out of the file" in refusal("bare.cf", "--", "true")
    shell("export", "live", "--format", "plumbline", "-o", "trace.json")
    assert "is an imported record" in refusal("trace.json", "--", "true")
    bundle = shell.folder / "live.cf"
    bundle.write_text(bundle.read_text().replace("Refund order 17", "Refund order 18"))
    assert "does not verify" in refusal("live.cf", "--", "true")
    shell("erase", "live", "--reason", "asked", "--yes")
    assert "was erased" in refusal("live")
    assert len(shell.json("runs")) == runs
