"""A run as one trace in the GenAI conventions. What they have no word for is under `counterfoil.`."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator

from counterfoil import jsonio
from counterfoil.formats.logs.run_view import RunView
from counterfoil.formats.logs.step_details import is_counted_in_part
from counterfoil.formats.otlp.requests import attributes, requests_of
from counterfoil.formats.otlp.spans import STATUS_ERROR
from counterfoil.jsonio import JsonObject, encodable
from counterfoil.model.pricing import Usage
from counterfoil.model.step import Step
from counterfoil.model.vocabulary import Kind, RunStatus, StepStatus

# A longer run takes several lines, each a request, so that it can be imported again.
FILE_REQUEST_BYTES_MAX = 64 * 2**20
_INTERNAL, _CLIENT = 1, 3
_TRACE_ID = re.compile(r"(?!0+$)[0-9a-f]{32}")
_PROVIDERS = {
    "claude": "anthropic",
    "gpt": "openai",
    "o1": "openai",
    "o3": "openai",
    "o4": "openai",
    "gemini": "gcp.gen_ai",
}


def write(view: RunView) -> Iterator[bytes]:
    for request in requests_of(view.run.agent, spans_of(view), FILE_REQUEST_BYTES_MAX):
        yield jsonio.dumps(request) + b"\n"


def write_protobuf(view: RunView) -> Iterator[bytes]:
    """Requests that follow one another are, in protobuf, one request."""
    from counterfoil.formats.otlp.protobuf_form import encoded

    return map(encoded, requests_of(view.run.agent, spans_of(view), FILE_REQUEST_BYTES_MAX))


def trace_id(run_id: str) -> str:
    return run_id if _TRACE_ID.fullmatch(run_id) else hashlib.sha256(run_id.encode()).hexdigest()[:32]


def spans_of(view: RunView) -> Iterator[JsonObject]:
    """The run's own span, and then one for each step."""
    trace = _Trace(view)
    yield trace.root()
    yield from map(trace.step, view.run.steps)


class _Trace:
    def __init__(self, view: RunView) -> None:
        self._view, self._run, self._id = view, view.run, trace_id(view.run.id)
        self._asked_for: dict[int | None, list[Step]] = defaultdict(list)
        for step in self._run.steps:
            if step.opened.kind == Kind.TOOL_CALL:
                self._asked_for[step.caused_by].append(step)
        self._last_seen = max((step.ended_at or step.started_at for step in self._run.steps), default=0)

    def root(self) -> JsonObject:
        run, view = self._run, self._view
        prompt = next((step for step in run.steps if step.opened.kind == Kind.PROMPT), None)
        asked = view.text(prompt.payloads.get("input")) if prompt else None
        plan, outcome = run.plans[-1] if run.plans else None, run.outcomes[-1] if run.outcomes else None
        stop = run.stop_reason.code if run.stop_reason else None
        # It holds no usage, since a backend would add that to its model calls'.
        values = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": run.agent,
            "gen_ai.input.messages": [{"role": "user", "parts": [_text_part(asked)]}] if asked else None,
            "error.type": (stop or run.status) if run.status == RunStatus.FAILED else None,
            "process.working_directory": view.folder,
            "counterfoil.run.id": run.id,
            "counterfoil.run.name": run.name,
            "counterfoil.run.status": run.status,
            "counterfoil.run.stop_reason": stop,
            "counterfoil.run.imported": run.imported,
            "counterfoil.plan": plan and view.value(plan.payloads.get("plan")),
            "counterfoil.plan_source": plan and plan.source,
            "counterfoil.outcome.status": outcome and outcome.word,
            "counterfoil.outcome.summary": outcome and view.text(outcome.payloads.get("summary")),
        }
        ended_at = run.attempts[-1].ended_at if run.attempts else None
        end = max(ended_at or 0, self._last_seen)
        return self._span(None, f"invoke_agent {run.agent}", run.started_at, end, values)

    def step(self, step: Step) -> JsonObject:
        opened, settled = step.opened, step.settled
        failed = step.status in (StepStatus.ERROR, StepStatus.DENIED)
        values = self._by_kind(step) | {
            "error.type": (step.code or step.status) if failed else None,
            "counterfoil.step.index": step.index,
            "counterfoil.step.kind": opened.kind,
            "counterfoil.step.name": opened.name,
            "counterfoil.step.status": step.status,
            "counterfoil.step.code": step.code,
            "counterfoil.step.denied_by": settled and settled.denied_by,
            "counterfoil.step.subagent": opened.subagent,
            "counterfoil.step.facts": opened.facts or None,
            "counterfoil.step.result_facts": (settled and settled.facts) or None,
        }
        name = f"{values.get('gen_ai.operation.name', opened.kind)} {opened.name}"
        span = self._span(step.index, name, step.started_at, step.ended_at or self._last_seen, values)
        span["parentSpanId"] = self._span_id(step.parent)
        if opened.kind == Kind.LLM:
            span["kind"] = _CLIENT
        if step.caused_by is not None:
            span["links"] = [{"traceId": self._id, "spanId": self._span_id(step.caused_by)}]
            span["attributes"] += attributes({"counterfoil.step.caused_by": self._span_id(step.caused_by)})
        return span

    def _by_kind(self, step: Step) -> JsonObject:
        opened = step.opened
        if opened.kind == Kind.LLM:
            return self._model_call(step)
        given, got = (self._view.value(step.payloads.get(role)) for role in ("input", "output"))
        if opened.kind == Kind.TOOL_CALL:
            return {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": opened.name,
                "gen_ai.tool.call.id": opened.call_id,
                "gen_ai.tool.call.arguments": given,
                "gen_ai.tool.call.result": got,
            }
        agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": opened.name}
        content = {"counterfoil.step.input": given, "counterfoil.step.output": got}
        return agent | content if opened.kind == Kind.AGENT else content

    def _model_call(self, step: Step) -> JsonObject:
        parts = [_text_part(said)] if (said := self._view.reply_text(step)) else []
        for call in self._asked_for.get(step.index, ()):
            if (arguments := self._view.value(call.payloads.get("input"))) is not None:
                named = {"type": "tool_call", "id": call.opened.call_id, "name": call.opened.name}
                parts.append(named | {"arguments": arguments})
        values: JsonObject = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": _provider(step),
            "gen_ai.request.model": step.opened.name,
            "gen_ai.output.messages": [{"role": "assistant", "parts": parts}] if parts else None,
        }
        if (charge := step.charge) is None:
            return values
        cost = {
            "counterfoil.cost.known": charge.cost is not None and not charge.incomplete,
            "counterfoil.cost.nanodollars": charge.cost,
            "counterfoil.cost.estimate": charge.estimate,
            "counterfoil.usage.incomplete": is_counted_in_part(charge) or None,
        }
        return values | (_usage(charge.usage) if charge.usage else {}) | cost

    def _span(self, index: int | None, name: str, start: int, end: int, values: JsonObject) -> JsonObject:
        return {
            "traceId": self._id,
            "spanId": self._span_id(index),
            "name": encodable(name),
            "kind": _INTERNAL,
            "startTimeUnixNano": str(start * 1000),
            "endTimeUnixNano": str(max(start, end) * 1000),
            "attributes": attributes(values),
            "status": {"code": STATUS_ERROR} if values["error.type"] else {},
        }

    def _span_id(self, index: int | None) -> str:
        return hashlib.sha256(f"{self._id}:{'run' if index is None else index}".encode()).hexdigest()[:16]


def _text_part(text: str) -> JsonObject:
    return {"type": "text", "content": text}


def _provider(step: Step) -> str:
    """By the API that was spoken, or else by the model's family."""
    provider, dot, _ = (step.opened.model.api if step.opened.model else "").partition(".")
    return provider if dot else _PROVIDERS.get(step.opened.name.partition("-")[0], "unknown")


def _usage(usage: Usage) -> JsonObject:
    return {
        "gen_ai.usage.input_tokens": usage.context,
        "gen_ai.usage.output_tokens": usage.output,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read or None,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write or None,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning or None,
        "counterfoil.usage.cache_write_long": usage.cache_write_long or None,
        "counterfoil.usage.web_searches": usage.web_searches or None,
    }
