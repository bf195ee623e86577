"""Which steps a trace's spans become."""

import json

import pytest

from counterfoil.model.pricing import Usage
from counterfoil.records.foreign_export import view_of
from tests.support.otlp import MODEL, agent, chat, counts, layered_trace, pairs, span, tool, used


def outline(run):
    return [(step.opened.kind, step.opened.name, step.parent, step.caused_by) for step in run.steps]


def content(recorded, index, role):
    return view_of(recorded).value(recorded.run.steps[index].payloads.get(role))


def test_a_call_that_many_spans_report_is_one_step(run_of):
    recorded = run_of(*layered_trace())

    assert (recorded.run.agent, counts(recorded.run)) == ("desk", (3, 2, 700, 70))
    assert outline(recorded.run) == [
        ("prompt", "user", None, None),
        ("llm", MODEL, None, None),
        ("tool_call", "look_up", None, 1),
        ("llm", f"{MODEL}-2024-08-06", None, None),
        ("tool_call", "ask", None, 3),
        ("agent", "clerk", 4, None),
        ("llm", MODEL, 5, None),
    ]
    assert [step.opened.subagent is not None for step in recorded.run.steps] == [False] * 6 + [True]
    assert (content(recorded, 0, "input"), content(recorded, 4, "input")) == ("Refund it", {"n": 1})


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        pytest.param(
            [span(1, 9, 0, 9, chat(5, 1)), span(2, 9, 1, 8, chat(5, 1))], (2, 0, 10, 2), id="side by side"
        ),
        pytest.param(
            [span(1, 9, 0, 9, chat(5, 1)), span(2, 9, 1, 8, chat(6, 1), scope="b")],
            (2, 0, 11, 2),
            id="other usage",
        ),
        pytest.param(
            [span(1, 9, 0, 9, chat()), span(2, 9, 1, 8, chat(model="gpt-4o-mini"), scope="b")],
            (2, 0, 0, 0),
            id="other model",
        ),
        pytest.param(
            [span(n, 9, n, 99 - n, chat(5, 1), scope="ab"[n % 2]) for n in range(1, 5)],
            (2, 0, 10, 2),
            id="two twins",
        ),
        pytest.param(
            [span(1, None, 0, 9, chat(11, 3)), span(2, 1, 1, 4, chat(5, 1)), span(3, 1, 5, 8, chat(6, 2))],
            (2, 0, 11, 3),
            id="sum on a model span",
        ),
        pytest.param(
            [
                span(1, None, 0, 9, chat(5, 1)),
                span(2, 1, 1, 4, chat(), status={"code": 2}),
                span(3, 1, 5, 8, chat()),
            ],
            (1, 0, 5, 1),
            id="retried",
        ),
        pytest.param(
            [span(1, None, 0, 4, chat(5, 1)), span(2, 1, 5, 9, chat(6, 2))], (2, 0, 11, 3), id="leaked parent"
        ),
        pytest.param(
            [span(1, None, 0, 9, chat(5, 1)), span(2, 1, 4, 8, tool("t")), span(3, 2, 5, 7, chat(6, 2))],
            (2, 1, 11, 3),
            id="a tool's own call",
        ),
        pytest.param(
            [span(1, None, 0, 9), span(2, 1, 1, 8, agent("a") | used(5, 1)), span(3, 1, 2, 7, chat(5, 1))],
            (1, 0, 5, 1),
            id="sum beside its call",
        ),
        pytest.param(
            [span(1, None, 0, 9), span(2, 1, 1, 8, agent("a") | used(6, 2)), span(3, 1, 2, 7, chat(5, 1))],
            (2, 0, 11, 3),
            id="remote agent beside a call",
        ),
        pytest.param(
            [span(1, None, 0, 9, agent("a") | used(5, 1)), span(2, 1, 1, 8, agent("a") | used(5, 1))],
            (1, 0, 5, 1),
            id="only agents tell usage",
        ),
        pytest.param(
            [span(1, 9, 0, 9, tool("t", "c")), span(2, 1, 1, 8, tool("t", "c"))],
            (0, 1, 0, 0),
            id="client and server",
        ),
        pytest.param(
            [span(1, 9, 0, 4, tool("t", "c")), span(2, 9, 5, 8, tool("t", "c"))],
            (0, 2, 0, 0),
            id="call id repeats",
        ),
        pytest.param(
            [span(1, 9, 0, 4, tool("t")), span(1, 9, 5, 8, tool("u"))], (0, 2, 0, 0), id="span id repeats"
        ),
        pytest.param(
            [span(1, 1, 0, 4, tool("t")), span(2, 3, 0, 4, tool("u")), span(3, 2, 0, 4, tool("v"))],
            (0, 3, 0, 0),
            id="cycles",
        ),
    ],
)
def test_what_is_counted(run_of, spans, expected):
    assert counts(run_of(*spans).run) == counts(run_of(*reversed(spans)).run) == expected


def test_a_cycle_deeper_than_any_stack_loses_no_step(run_of):
    run = run_of(*(span(n, n - 1 or 1500, n, 9000, tool("t")) for n in range(1, 1501))).run

    assert [step.parent for step in run.steps] == [None, *range(1499)]


@pytest.mark.parametrize(
    "attributes",
    [
        used(100, 9)
        | {"gen_ai.usage.cache_read.input_tokens": 60, "gen_ai.usage.cache_write.input_tokens": 30},
        used(10, 9)
        | {"gen_ai.usage.cache_read_input_tokens": 60, "gen_ai.usage.cache_creation_input_tokens": 30},
        {
            "gen_ai.usage.prompt_tokens": "100",
            "gen_ai.usage.completion_tokens": 9,
            "gen_ai.usage.cache_read.input_tokens": 60,
            "gen_ai.usage.cache_creation.input_tokens": 30,
        },
        {
            "llm.token_count.prompt": 100,
            "llm.token_count.completion": 9,
            "llm.token_count.prompt_details.cache_read": 60,
            "llm.token_count.prompt_details.cache_write": 30,
        },
    ],
)
def test_input_is_uncached_input(run_of, attributes):
    (step,) = run_of(span(1, None, 0, 1, chat() | attributes)).run.steps

    assert step.charge.usage == Usage(input=10, cache_read=60, cache_write=30, output=9)


@pytest.mark.parametrize(
    ("layers", "unpriced"),
    [
        ([used(100, 0)], 0),
        ([{"gen_ai.usage.input_tokens": 100}], 1),
        ([{"gen_ai.usage.output_tokens": 9}], 1),
        ([{"gen_ai.usage.input_tokens": 100, "gen_ai.operation.name": "embeddings"}], 0),
        ([used(100, 9), {"gen_ai.usage.input_tokens": 100}], 0),
    ],
)
def test_a_call_that_lacks_one_of_its_counts_has_no_known_cost(run_of, layers, unpriced):
    spans = (span(depth + 1, depth or None, 0, 1, chat() | each) for depth, each in enumerate(layers))
    totals = run_of(*spans).run.totals

    assert (totals.model_calls, totals.unpriced_calls) == (1, unpriced)


OPENAI_REPLY = {
    "content": "On it",
    "tool_calls": [{"id": "c", "function": {"name": "t", "arguments": '{"n": 1}'}}],
}
CALL = "llm.output_messages.0.message.tool_calls.0.tool_call"


@pytest.mark.parametrize(
    ("attributes", "events"),
    [
        (
            {
                "llm.input_messages.10.message.role": "user",
                "llm.input_messages.10.message.contents.0.message_content.text": "Go",
                "llm.input_messages.2.message.role": "user",
                "llm.input_messages.2.message.content": "History",
                "llm.output_messages.0.message.content": "On it",
                f"{CALL}.id": "c",
                f"{CALL}.function.name": "t",
                f"{CALL}.function.arguments": "{'n': 1}",
            },
            {},
        ),
        (
            {
                "gen_ai.prompt.0.role": "user",
                "gen_ai.prompt.0.content": "Go",
                "gen_ai.completion.0.content": "On it",
                "gen_ai.completion.0.tool_calls.0.id": "c",
                "gen_ai.completion.0.tool_calls.0.name": "t",
                "gen_ai.completion.0.tool_calls.0.arguments": '{"n": 1}',
            },
            {},
        ),
        (
            {},
            {
                "gen_ai.user.message": {"content": "Go"},
                "gen_ai.choice": {"message": json.dumps(OPENAI_REPLY)},
            },
        ),
        (
            {},
            {
                "gen_ai.content.prompt": {"gen_ai.prompt": "Go"},
                "gen_ai.content.completion": {"gen_ai.completion": json.dumps([OPENAI_REPLY])},
            },
        ),
    ],
)
def test_a_request_with_no_tool_span_is_a_call_in_doubt(run_of, attributes, events):
    listed = [{"name": name, "attributes": pairs(values)} for name, values in events.items()]
    recorded = run_of(span(1, None, 0, 1, {"gen_ai.request.model": MODEL} | attributes, events=listed))

    call = recorded.run.steps[2]
    assert (call.opened.name, call.opened.call_id, call.status, call.caused_by) == ("t", "c", "in_doubt", 1)
    said = content(recorded, 0, "input"), content(recorded, 1, "output"), content(recorded, 2, "input")
    assert said == ("Go", "On it", {"n": 1})


def test_openinference_kinds_and_arguments(run_of):
    def kind(name, value=None):
        return {"openinference.span.kind": name, "input.value": value}

    recorded = run_of(
        span(1, None, 0, 9, kind("AGENT"), name="executor", status={"code": "STATUS_CODE_ERROR"}),
        span(2, 1, 1, 2, kind("AGENT"), name="AgentOutputParser"),
        span(3, 1, 2, 3, kind("TOOL", "{'on': True, 'at': (1, None)}"), name="repr"),
        span(4, 1, 3, 4, kind("TOOL", '{"cut": "sho'), name="cut", endTimeUnixNano="0"),
        span(5, 1, 4, 5, kind("TOOL", "[print('ran')]"), name="code"),
        span(6, 1, 5, 6, kind("RETRIEVER", "refunds")),
    )

    run = recorded.run
    assert (run.agent, run.status) == ("executor", "failed")
    assert [
        (step.opened.name, step.status, content(recorded, step.index, "input")) for step in run.steps
    ] == [
        ("repr", "ok", {"on": True, "at": [1, None]}),
        ("cut", "in_doubt", '{"cut": "sho'),
        ("code", "ok", "[print('ran')]"),
        ("read", "ok", "refunds"),
    ]


def test_a_status_that_nobody_set_is_no_success(run_of):
    assert run_of(span(1, None, 0, 9, agent("desk"))).run.status == "unknown"
