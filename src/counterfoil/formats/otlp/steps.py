"""The steps that a trace's spans stand for, in the order of time."""

from collections.abc import Iterator, Sequence

from counterfoil.formats.logs.happenings import RECALLED_FACT, Act, Result, Served
from counterfoil.formats.otlp import conventions
from counterfoil.formats.otlp.agents import Agents
from counterfoil.formats.otlp.conventions import ARGUMENTS, RESULT, Role, structured
from counterfoil.formats.otlp.messages import ToolRequest, prompt_of, reply_of
from counterfoil.formats.otlp.model_calls import ModelCall, model_calls
from counterfoil.formats.otlp.spans import Span
from counterfoil.formats.otlp.stored import AGENT_SUFFIX, SUM_FACT, Stored, facts_of
from counterfoil.formats.otlp.tool_calls import Asked, ToolCall, tool_calls
from counterfoil.formats.otlp.tree import Tree, in_time
from counterfoil.model.vocabulary import Kind, StepStatus

_MEMORY = {Role.MEMORY_READ: "read", Role.MEMORY_WRITE: "write"}


class Steps:
    def __init__(self, tree: Tree, agents: Agents, stored: Stored) -> None:
        self._tree, self._agents, self._stored = tree, agents, stored
        # Each act with the span that gives it its place, and the acts that others may lie beneath.
        self._placed: list[tuple[Span, Act]] = []
        self._holders: dict[Span, Act] = {}
        self._asked: dict[str, Asked] = {}
        self._kinds = {key: step.opened.kind for key, step in stored.steps.items()}
        # The spans that a step holds.
        self.used: set[Span] = set()
        # Whether it brings the usage of a call that is stored without any.
        self.amends = False

        for span in tree.spans:
            key = span.id + AGENT_SUFFIX
            if span.is_stand_in and key in stored.steps:
                self._holders[span] = stored.as_act(key)
            elif span in agents.subagents:
                self._holders[span] = self._add(key, Kind.AGENT, conventions.agent_of(span), [span])
            elif operation := _MEMORY.get(tree.roles[span]):
                self._add(f"{span.id}/memory", Kind.MEMORY, operation, [span])
        self._calls = sorted(model_calls(tree), key=lambda call: in_time(call.outer))
        self._add_model_calls()
        self._add_tool_calls()

    def acts(self) -> Iterator[Act]:
        yield from self._prompt()
        holder = self._tree.nearest_above(self._holders.__contains__)
        agent = self._tree.nearest_above(self._agents.subagents.__contains__)
        # A clock may be off, so no span is placed before its parent.
        parents, place = self._tree.nearest_above(lambda span: True), dict[Span | None, tuple[int, int]]()
        for number, span in enumerate(self._tree.spans):
            place[span] = max(span.start or 0, place.get(parents[span], (0, 0))[0]), number
        for span, act in sorted(self._placed, key=lambda placed: place[placed[0]]):
            above = span if self._holders.get(span, act) is not act else holder[span]
            act.parent = self._holders[above].key if above else None
            act.subagent = within.id if (within := agent[span]) else None
            yield act

    def _prompt(self) -> Iterator[Act]:
        if self._stored.prompt is not None:
            yield self._stored.as_act(self._stored.prompt)
            return
        for span in (*self._agents.main[:1], *(self._calls[0].spans if self._calls else ())):
            if text := prompt_of(span):
                key, result = f"{span.id}/prompt", Result(status=StepStatus.OK, at=span.start)
                yield Act(
                    key=key,
                    kind=Kind.PROMPT,
                    name="user",
                    at=span.start,
                    input=text,
                    facts={RECALLED_FACT: key},
                    result=result,
                )
                return

    def _add_model_calls(self) -> None:
        stored = self._stored
        reported = {span.id for call in self._calls for span in call.spans}
        # A sum that an earlier import counted, for want of the calls that have now come.
        summed = self._tree.nearest_above(lambda span: span.id in stored.metered and span.id not in reported)
        for call in self._calls:
            if not (spans := _real(call.spans)):
                continue
            key = stored.key_of(call.spans)
            if key not in stored.metered and (summed[call.outer] or stored.has_summed(call.outer)):
                call.usage = None
            act = self._add_model_call(key or call.inner.id, call, spans)
            if self._tree.roles[call.inner] is not Role.MODEL:
                act.facts[SUM_FACT] = True
            if key is None or act.result is None:
                continue
            if key not in stored.metered and call.usage is not None:
                self.amends = True
                act.result.at = max(span.end or 0 for span in call.spans) or None
            elif len(spans) < len(call.spans):
                # Another layer of a stored call may well know less of it.
                act.result = None

    def _add_model_call(self, key: str, call: ModelCall, spans: list[Span]) -> Act:
        act = self._add(key, Kind.LLM, call.model or "unknown", spans, has_content=False)
        key, reply = act.key, next(filter(None, map(reply_of, spans)), None)
        if act.result is not None:
            act.result.output = (reply and reply.text) or act.result.output
            if call.usage is not None:
                tier = spans[0].text("openai.response.service_tier", "gen_ai.openai.response.service_tier")
                act.result.served = Served(usage=call.usage, tier=tier, incomplete=call.is_incomplete)
        for number, request in enumerate(reply.requests if reply else ()):
            self._asked[f"{key}/{number}"] = Asked(f"{key}/{number}", request, key, call.outer.start or 0)
        return act

    def _add_tool_calls(self) -> None:
        for key, opened in self._stored.requests.items():
            request = ToolRequest(opened.call_id, opened.name, None)
            self._asked.setdefault(key, Asked(key, request, key.partition("/")[0], opened.at or 0))
        calls = tool_calls(self._tree, self._asked.values())
        for call in calls:
            if spans := _real(call.spans):
                self._add_tool_call(call, spans)
            elif stored_key := self._stored.key_of(call.spans):
                self._holders[call.spans[0]] = self._stored.as_act(stored_key)
        if calls:
            return
        # With no tool span at all, the requests are the only evidence, and their outcome is unknown.
        askers = {act.key: (span, act) for span, act in self._placed}
        for key, asked in self._asked.items():
            if asked.by in askers:
                span, asker = askers[asked.by]
                call_id, name, arguments = asked.request
                at = asker.result.at if asker.result else asker.at
                act = Act(
                    key=key,
                    kind=Kind.TOOL_CALL,
                    name=name,
                    at=at,
                    caused_by=asked.by,
                    call_id=call_id,
                    input=arguments,
                    facts={RECALLED_FACT: key},
                )
                self._placed.append((span, act))

    def _add_tool_call(self, call: ToolCall, spans: list[Span]) -> None:
        span, asked = spans[0], call.asked
        waiting = asked.key if asked and asked.key in self._stored.requests else None
        key = self._stored.key_of(call.spans) or waiting or span.id
        act = self._add(key, Kind.TOOL_CALL, conventions.tool_of(span), spans[::-1])
        self._holders[span], act.call_id = act, conventions.call_id_of(span)
        if asked is not None:
            act.caused_by, act.call_id = asked.by, act.call_id or asked.request.id
            act.input = asked.request.arguments if act.input is None else act.input
        if len(spans) < len(call.spans):
            act.result = None
        elif act.result is not None and "/" in key:
            act.result.facts = {RECALLED_FACT: span.id}

    def _add(self, key: str, kind: str, name: str, spans: list[Span], has_content: bool = True) -> Act:
        """`spans` are innermost first, and that one has the step's times."""
        # A tool's span may have usage too, and an exporter may give two spans one id.
        if self._kinds.setdefault(key, kind) != kind:
            key = f"{key}@{kind}"
        inner, outer = spans[0], spans[-1]
        given, got = (_first_value(spans, names) if has_content else None for names in (ARGUMENTS, RESULT))
        act = Act(
            key=key, kind=kind, name=name, at=inner.start, input=given, facts=facts_of(key, inner, outer)
        )
        act.kept = [span.as_json(ARGUMENTS + RESULT if has_content else ()) for span in spans]
        if (failure := conventions.failure_of(inner)) is not None:
            code = inner.text("error.type")
            act.result = Result(
                status=StepStatus.ERROR, code=code, at=inner.end, output=got or failure or None
            )
        elif inner.end is not None:
            act.result = Result(status=StepStatus.OK, at=inner.end, output=got)
        self._placed.append((outer, act))
        self.used.update(spans)
        return act


def _real(spans: list[Span]) -> list[Span]:
    return [span for span in spans if not span.is_stand_in]


def _first_value(spans: Sequence[Span], names: tuple[str, ...]) -> object:
    return structured(next((value for span in spans if (value := span.first(*names)) is not None), None))
