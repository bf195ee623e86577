import json
import signal
import subprocess
import sys

import pytest

from tests.support.replies import Call, Turn
from tests.support.requirements import PROJECT

REFUND = {"order_id": "ord_17", "cents": 400}


def forgetful_model(request):
    """It asks for the refund in each new conversation, and then repeats what the tool said."""
    last = request.body["messages"][-1]["content"]
    if "tool_result" in json.dumps(last):
        return Turn(text=json.dumps(last))
    offered = [tool["name"] for tool in request.body["tools"]]
    return Turn(
        calls=[Call("refund", REFUND)]
        + [Call("find_order", {"order_id": "ord_17"})] * ("find_order" in offered)
    )


@pytest.mark.parametrize("example", ["plain_loop", "langgraph_agent", "pydantic_ai_agent"])
def test_an_example_that_is_killed_after_its_refund_pays_once(example, model, shell):
    def run(ticket, **environment):
        command = [sys.executable, "-B", PROJECT / f"examples/{example}.py", ticket]
        ran = subprocess.run(
            command, env=shell.environment | environment, capture_output=True, text=True, check=False
        )
        assert "Traceback" not in ran.stderr, ran.stderr
        return ran

    model.script = forgetful_model
    assert run("ticket", CRASH="1").returncode == -signal.SIGKILL
    held = run("ticket")
    assert "may or may not have happened" in held.stdout + held.stderr
    doubt = next(
        step["index"] for step in shell.show()["steps"] if step["status"] == "in_doubt" and step["effect"]
    )
    shell("resolve", f"ticket:{doubt}", "--done", "--result", '"It went through."')
    assert "It went through." in run("ticket").stdout
    calls = len(model.calls)
    assert (run("ticket").returncode, len(model.calls)) == (0, calls)
    record = shell.show()
    assert ((shell.folder / "refunds.txt").read_text(), record["status"]) == ("ord_17 400\n", "succeeded")
    assert record["totals"]["model_calls"] == calls
    assert all(step["gated"] for step in record["steps"] if step["kind"] == "tool_call")
