"""One step of a trajectory as acts: a model call with its tool calls, or what the model was told."""

from collections.abc import Iterator

from counterfoil.formats.atif import words
from counterfoil.formats.atif.references import results_of
from counterfoil.formats.logs.happenings import Act, Result, Served
from counterfoil.formats.logs.step_details import restore
from counterfoil.formats.logs.values import nanodollars, text_or_parts, token_count
from counterfoil.jsonio import JsonObject, as_object, as_objects, as_text
from counterfoil.model.pricing import Usage
from counterfoil.model.vocabulary import Kind, StepStatus

_MODELLED = (
    "step_id",
    "timestamp",
    "source",
    "model_name",
    "message",
    "tool_calls",
    "observation",
    "metrics",
)
# They can be most of a file, and mean nothing without the tokenizer.
_DROPPED_METRICS = ("prompt_token_ids", "completion_token_ids", "logprobs")
_ERROR_FLAGS = ("is_error", "tool_result_is_error")


class ReadStep:
    def __init__(self, step: JsonObject, key: str, model: str) -> None:
        """`model` is the trajectory's, for a step that names none."""
        self._key, self._extra = key, as_object(step.get("extra"))
        self._main = self._main_act(step, model)
        self._is_script = self._main is not None and self._main.kind == Kind.SCRIPT
        self._calls = [
            self._call(number, call) for number, call in enumerate(as_objects(step.get("tool_calls")))
        ]
        self._observations: list[Act] = []
        # Each reference to a subagent, with the key of the act that started it.
        self.subagents: list[tuple[JsonObject, str | None]] = []
        self._answer(results_of(step))
        for act, call in zip(self._calls, as_objects(step.get("tool_calls")), strict=True):
            restore(act, as_object(call.get("extra")).get(words.OUR_STEP))

    def acts(self) -> Iterator[Act]:
        if self._main is not None:
            yield self._main
        yield from self._calls
        yield from self._observations

    def _main_act(self, step: JsonObject, model: str) -> Act | None:
        message, source = text_or_parts(step.get("message")) or None, as_text(step.get("source"))
        act = Act(key=self._key, kind=Kind.PROMPT, name=source or "unknown", input=message, kept=_kept(step))
        act.result = Result(status=StepStatus.OK)
        change = as_object(self._extra.get("context_management")).get("type")
        if change in ("compaction", "pruning"):
            act.kind, act.name = Kind.COMPACTION, change
        elif source == "agent" and token_count(step.get("llm_call_count")) == 0:
            act.kind, act.name = Kind.MESSAGE, "assistant"
        elif source == "agent":
            act.kind, act.name = Kind.LLM, as_text(step.get("model_name")) or model or "unknown"
            act.result.served = _served(as_object(step.get("metrics")))
        is_ours = restore(act, self._extra.get(words.OUR_STEP))
        if act.kind == Kind.LLM and act.result is not None:
            act.input, act.result.output = None, message
        elif message == words.label(act.kind, act.name):
            act.input = None
        is_empty = act.kind == Kind.MESSAGE and message is None and not is_ours
        return None if is_empty or self._extra.get(words.FILLER) else act

    def _call(self, number: int, call: JsonObject) -> Act:
        extra = {name: each for name, each in as_object(call.get("extra")).items() if name != words.OUR_STEP}
        return Act(
            key=f"{self._key}-{number}",
            kind=Kind.TOOL_CALL,
            name=as_text(call.get("function_name")) or "unknown",
            caused_by=self._main.key if self._main else None,
            parent=self._key if self._is_script else None,
            call_id=as_text(call.get("tool_call_id")) or None,
            input=call.get("arguments"),
            kept={"extra": extra} if extra else None,
        )

    def _answer(self, results: list[JsonObject]) -> None:
        by_id: dict[str | None, list[Act]] = {}
        for call in reversed(self._calls):
            by_id.setdefault(call.call_id, []).append(call)
        unnamed = []
        for result in results:
            if waiting := by_id.get(as_text(result.get("source_call_id"))):
                self._settle(waiting.pop(), result)
            elif (
                result.get("source_call_id") is None
                and result.get("content") is not None
                and not self._is_script
            ):
                unnamed.append(result)
            else:
                self._observe(result)
        calls = [call for call in self._calls if call.result is None]
        if len(unnamed) == 1:
            # A terminal gives one screen for all the commands of a step.
            for call in calls[:-1]:
                call.result = Result(status=StepStatus.OK)
            calls = calls[-1:]
        for call, result in zip(calls, unnamed, strict=False):
            self._settle(call, result)
        for result in unnamed[len(calls) :]:
            self._observe(result)

    def _settle(self, call: Act, result: JsonObject) -> None:
        failed = any(as_object(result.get("extra")).get(flag) is True for flag in _ERROR_FLAGS)
        status = StepStatus.ERROR if failed else StepStatus.OK
        call.result = Result(status=status, output=text_or_parts(result.get("content")))
        self._note_subagents(result, call)

    def _observe(self, result: JsonObject) -> None:
        """A result that answers no call."""
        content, main = text_or_parts(result.get("content")), self._main
        self._note_subagents(result, main)
        if content is None:
            return
        if main and main.kind not in (Kind.LLM, Kind.PROMPT) and main.result and main.result.output is None:
            main.result.output = content
            return
        key = f"{self._key}-observation-{len(self._observations)}"
        act = Act(
            key=key, kind=Kind.PROMPT, name="observation", caused_by=main.key if main else None, input=content
        )
        act.result = Result(status=StepStatus.OK)
        self._observations.append(act)

    def _note_subagents(self, result: JsonObject, by: Act | None) -> None:
        self.subagents += [
            (each, by.key if by else None) for each in as_objects(result.get("subagent_trajectory_ref"))
        ]


def _kept(step: JsonObject) -> JsonObject | None:
    kept = {name: each for name, each in step.items() if name not in _MODELLED and each is not None}
    if metrics := {
        name: each for name, each in as_object(step.get("metrics")).items() if name not in _DROPPED_METRICS
    }:
        kept["metrics"] = metrics
    return kept or None


def _served(metrics: JsonObject) -> Served:
    prompt, output = token_count(metrics.get("prompt_tokens")), token_count(metrics.get("completion_tokens"))
    served = Served(stated_cost=nanodollars(metrics.get("cost_usd")))
    if prompt is not None or output is not None:
        served.incomplete = prompt is None or output is None
        prompt, extra = prompt or 0, as_object(metrics.get("extra"))
        cache_read = token_count(metrics.get("cached_tokens")) or 0
        uncached = prompt - cache_read if prompt >= cache_read else prompt
        cache_write = token_count(extra.get("cache_creation_input_tokens")) or 0
        served.usage = Usage(
            input=uncached - cache_write if uncached >= cache_write else uncached,
            cache_read=cache_read,
            cache_write=cache_write,
            output=output or 0,
            reasoning=min(token_count(extra.get("reasoning_tokens")) or 0, output or 0),
        )
    return served
