"""Scripts on the official SDKs are recorded and budgeted with no change to their code."""

import pytest

from tests.support.replies import Call, Turn
from tests.support.shell import counted, outline, python

ANTHROPIC = """
import anthropic
client, messages = anthropic.Anthropic(), [{"role": "user", "content": "Weather?"}]
while True:
    request = dict(model="claude-sonnet-4-5", max_tokens=1000, messages=messages)
    if len(messages) == 1:
        with client.messages.stream(**request) as stream:
            reply = stream.get_final_message()
    else:
        reply = client.messages.create(**request)
    calls = [block for block in reply.content if block.type == "tool_use"]
    if not calls:
        break
    results = [{"type": "tool_result", "tool_use_id": call.id, "content": call.input["city"]} for call in calls]
    messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
print(reply.content[0].text)
"""
CHAT = """
import openai
client, messages = openai.OpenAI(), [{"role": "user", "content": "Weather?"}]
while True:
    if len(messages) == 1:
        with client.chat.completions.stream(model="gpt-4o", messages=messages) as stream:
            reply = stream.get_final_completion().choices[0].message
    else:
        reply = client.chat.completions.create(model="gpt-4o", messages=messages).choices[0].message
    if not reply.tool_calls:
        break
    messages.append({"role": "assistant", "content": reply.content})
    messages += [{"role": "tool", "tool_call_id": call.id, "content": "sunny"} for call in reply.tool_calls]
print(reply.content)
"""
RESPONSES = """
import openai
client = openai.OpenAI()
reply = list(client.responses.create(model="gpt-4o", input="Weather?", stream=True))[-1].response
while calls := [item for item in reply.output if item.type == "function_call"]:
    results = [{"type": "function_call_output", "call_id": call.call_id, "output": "sunny"} for call in calls]
    reply = client.responses.create(model="gpt-4o", input=results, previous_response_id=reply.id)
print(reply.output_text)
"""
SCRIPTS = pytest.mark.parametrize(
    "script", [ANTHROPIC, CHAT, RESPONSES], ids=["anthropic", "chat", "responses"]
)


@SCRIPTS
def test_totals_equal_the_scripted_truth(shell, model, script):
    calls = [Call("weather", {"city": city}) for city in ("Oslo", "Lima")]
    model.script = [
        Turn("Checking.", calls, 40, cache_write=30, output=25),
        Turn("Sunny.", input=15, cache_read=30),
    ]
    assert shell("run", "--budget", "2.00", "--", *python(script)).stdout == "Sunny.\n"
    run = shell.show()
    assert counted(run["totals"]) == dict(model.truth)
    assert outline(run, "tool_call") == [("weather", "ok")] * 2
    step = shell.json("show", "last:2")
    assert (step["content"]["input"], step["gated"], step["receipt"]) == ({"city": "Lima"}, False, None)


@SCRIPTS
def test_a_budget_stop_is_not_retried(shell, model, script):
    model.script = lambda request: Turn(calls=[Call("weather", {"city": "Oslo"})], output=1000)
    quiet = "import sys; sys.excepthook = lambda kind, error, trace: print(error)\n"
    result = shell("run", "--budget", "0.03", "--", *python(quiet + script), code=124)
    assert "of the $0.03 budget is spent" in result.stdout
    assert [status for _, status in outline(shell.show(), "llm")] == ["ok"] * len(model.calls) + ["denied"]
