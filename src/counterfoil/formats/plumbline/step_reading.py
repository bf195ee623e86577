"""A trace's steps as acts, in the order of the array, whatever their ids and links say."""

from collections import Counter

from counterfoil.formats.logs.documents import digest
from counterfoil.formats.logs.happenings import Act, Result, Served
from counterfoil.formats.logs.step_details import restore
from counterfoil.formats.logs.times import microseconds
from counterfoil.formats.logs.values import token_count
from counterfoil.formats.plumbline import words
from counterfoil.jsonio import JsonObject, as_object, as_text
from counterfoil.model.pricing import Usage
from counterfoil.model.record import Facts
from counterfoil.model.vocabulary import INFERRED_FACT, DeniedBy, Kind, StepStatus

_NAMES: dict[str, str] = {
    Kind.LLM: "gen_ai.request.model",
    Kind.TOOL_CALL: "gen_ai.tool.name",
    Kind.AGENT: "agent.type",
    Kind.DECISION: "agent.decision.kind",
    Kind.HOOK: "harness.hook.name",
    Kind.MEMORY: "harness.memory.op",
    Kind.COMPACTION: "harness.compaction.reason",
    Kind.MODE_CHANGE: "harness.mode.to",
}
_INPUTS = (words.OUR_INPUT, "tool.arguments", "agent.decision.rationale", "harness.memory.key", "agent.name")
_OUTPUTS = (words.OUR_OUTPUT, "harness.hook.reason")
_FACTS: dict[str, dict[str, str]] = {
    Kind.HOOK: {"verdict": "harness.hook.verdict", "event": "harness.hook.event"},
    Kind.MODE_CHANGE: {"from": "harness.mode.from", "to": "harness.mode.to"},
    Kind.COMPACTION: {
        "tokens_before": "harness.compaction.tokens_before",
        "tokens_after": "harness.compaction.tokens_after",
    },
}
# The kind of a step that a later version of the format added.
OTHER = "other"


class StepReader:
    def __init__(self, model: str) -> None:
        """`model` is the run's, for a model call that names none."""
        self.acts: list[Act] = []
        self._model = model
        self._latest: dict[str, Act] = {}
        self._dispatches: dict[str, Act] = {}
        self._seen: Counter[str] = Counter()
        # Steps that we wrote, whose status needs no working out.
        self._restored: set[str] = set()
        self._early_denials: list[tuple[str, Act]] = []

    def add(self, step: JsonObject) -> Act:
        attributes, step_id = as_object(step.get("attributes")), as_text(step.get("step_id"))
        act = self._act(step, attributes)
        if restore(act, attributes.get(words.OUR_STEP)):
            self._restored.add(act.key)
        self._link(act, step, attributes)
        self.acts.append(act)
        if step.get("kind") == Kind.AGENT:
            self._dispatch(act, attributes)
        if step_id:
            self._latest[step_id] = act
        return act

    def finish(self) -> None:
        for target, hook in self._early_denials:
            self._deny(self._latest.get(target), hook)

    def _act(self, step: JsonObject, attributes: JsonObject) -> Act:
        kind = step["kind"] if step.get("kind") in words.KINDS else OTHER
        name = as_text(step.get("kind") if kind == OTHER else attributes.get(_NAMES[kind]))
        # Content is a payload of its own, and is not stored twice. The writer puts it back.
        moved = {
            role: held
            for role, places in (("input", _INPUTS), ("output", _OUTPUTS))
            if (held := next((place for place in places if attributes.get(place)), None))
        }
        rest = {key: value for key, value in attributes.items() if key not in moved.values()}
        given, output = (attributes[moved[role]] if role in moved else None for role in ("input", "output"))
        at = microseconds(step.get("started_at"))
        identity = digest(step.get("step_id"), at, kind, name, given)
        self._seen[identity] += 1
        return Act(
            key=f"{identity}-{self._seen[identity]}",
            kind=kind,
            name=name or (self._model if kind == Kind.LLM else "") or "unknown",
            at=at,
            subagent=_context(step.get("subagent_id")),
            call_id=as_text(attributes.get("gen_ai.tool.call.id")) or None,
            input=given,
            facts=_facts(kind, attributes),
            kept={"step": step | {"attributes": rest} if moved else step, "moved": moved},
            result=_result(kind, step, attributes, output),
        )

    def _link(self, act: Act, step: JsonObject, attributes: JsonObject) -> None:
        parent = self._latest.get(as_text(step.get("parent_step_id")))
        if act.subagent in self._dispatches and (parent is None or parent.subagent != act.subagent):
            parent = self._dispatches[act.subagent]
        target = as_text(attributes.get("harness.hook.target_step_id")) if act.kind == Kind.HOOK else ""
        target = target or as_text(step.get("caused_by"))
        cause = self._latest.get(target)
        act.parent, act.caused_by = (linked.key if linked else None for linked in (parent, cause))
        if act.kind == Kind.HOOK and act.facts.get("verdict") == "deny":
            if cause is None:
                self._early_denials.append((target, act))
            self._deny(cause, act)

    def _deny(self, call: Act | None, hook: Act) -> None:
        """A call that the trace says went well did run, and so did one whose hook came after it."""
        if call is None or call.kind != Kind.TOOL_CALL or call.key in self._restored:
            return
        ended = call.result or Result(status=StepStatus.INTERRUPTED, at=hook.at)
        if ended.status != StepStatus.OK and not str(hook.facts.get("event")).startswith("Post"):
            ended.status, ended.code, ended.denied_by = StepStatus.DENIED, "hook_denied", DeniedBy.HOOK
            call.result = ended

    def _dispatch(self, act: Act, attributes: JsonObject) -> None:
        if act.kind == Kind.TOOL_CALL:
            ended = Result(status=StepStatus.OK, at=act.result.at if act.result else None)
            act = Act(
                key=f"{act.key}-agent", kind=Kind.AGENT, name="", at=act.at, parent=act.key, result=ended
            )
            if not restore(act, attributes.get(words.OUR_SUBAGENT)):
                return
            self.acts.append(act)
        if (spawned := _context(attributes.get("agent.spawns_subagent_id"))) is not None:
            act.subagent, self._dispatches[spawned] = spawned, act


def _context(subagent_id: object) -> str | None:
    """Only null is the main agent."""
    return None if subagent_id is None else as_text(subagent_id) or f"unnamed-{digest(subagent_id)[:6]}"


def _facts(kind: str, attributes: JsonObject) -> Facts:
    if kind == Kind.DECISION and attributes.get(words.INFERRED) is True:
        return {INFERRED_FACT: True}
    read = token_count if kind == Kind.COMPACTION else lambda value: as_text(value) or None
    found = {fact: read(attributes.get(name)) for fact, name in _FACTS.get(kind, {}).items()}
    return {fact: value for fact, value in found.items() if value is not None}


def _result(kind: str, step: JsonObject, attributes: JsonObject, output: object) -> Result | None:
    status, ended_at = step.get("status"), microseconds(step.get("ended_at"))
    if status not in words.STATUSES:
        if kind in (Kind.TOOL_CALL, Kind.AGENT):
            return None
        status = StepStatus.OK
    result = Result(status=status, at=ended_at, output=output)
    if kind == Kind.LLM:
        served, reasons = _served(attributes), attributes.get("gen_ai.response.finish_reasons")
        result.served = served if served.usage or status == StepStatus.OK else None
        if isinstance(reasons, list) and reasons and (stop := as_text(reasons[0])):
            result.facts = {"stop": stop}
    return result


def _served(attributes: JsonObject) -> Served:
    given, output, cache_read, cache_write = (
        token_count(attributes.get(f"gen_ai.usage.{name}_tokens"))
        for name in ("input", "output", "cache_read.input", "cache_creation.input")
    )
    if given is None and output is None:
        return Served()
    incomplete = given is None or output is None
    given, cached = given or 0, (cache_read or 0) + (cache_write or 0)
    # The conventions count the cache as input. A smaller figure cannot have done so.
    uncached = given - cached if given >= cached else given
    usage = Usage(
        input=uncached, cache_read=cache_read or 0, cache_write=cache_write or 0, output=output or 0
    )
    return Served(usage=usage, incomplete=incomplete)
