"""Makes model calls of the model's items and the token counts, which each client writes in its own order."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from counterfoil.formats.codex.items import output_text
from counterfoil.formats.codex.thread import Thread
from counterfoil.formats.logs.happenings import Act, Result, Served
from counterfoil.formats.logs.unique_ids import is_unique
from counterfoil.formats.logs.values import token_count
from counterfoil.formats.model_apis import openai_shared
from counterfoil.jsonio import JsonObject, as_object, as_text
from counterfoil.model.pricing import Usage
from counterfoil.model.vocabulary import Kind, StepStatus

_COUNTS = (
    *("input_tokens", "cached_input_tokens", "cache_write_input_tokens"),
    *("output_tokens", "reasoning_output_tokens"),
)
_Counts = tuple[int, ...]


@dataclass(slots=True)
class _Reply:
    act: Act
    # Its place among what has been found.
    index: int
    at: int | None
    is_copy: bool
    usage: Usage | None = None
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    searches: int = 0
    first_call: str = ""
    is_answered: bool = False


class Replies:
    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        self.model, self.tier = "unknown", ""
        self.last_text = ""
        self._open: _Reply | None = None
        self._total: _Counts = (0,) * len(_COUNTS)
        # The latest record of usage, which a token count is about to repeat.
        self._recorded: _Counts | None = None

    @property
    def is_open(self) -> bool:
        """Its step is not complete until its usage has come, so nothing after it may be passed on."""
        return self._open is not None

    def item(self, item: JsonObject) -> str:
        """Takes what the model gave, and returns the key of the model call."""
        if (reply := self._open) is not None and reply.is_answered and reply.usage is None:
            self.close()
        reply = self._open or self._begin()
        kind, reply.at = item.get("type"), self._thread.at
        if kind == "message":
            self.last_text = output_text(item.get("content"))
            reply.texts.append(self.last_text)
        elif kind == "reasoning":
            reply.thoughts.append(output_text(item.get("summary")))
        else:
            reply.searches += kind == "web_search_call"
            reply.first_call, self.last_text = reply.first_call or as_text(item.get("call_id")), ""
        return reply.act.key

    def given_output(self) -> None:
        self._thread.asked_at = self._thread.at
        if self._open is not None:
            self._open.is_answered = True

    def asked_anew(self) -> None:
        self.close()
        self._thread.asked_at = self._thread.at

    def usage_record(self, record: JsonObject) -> None:
        self._recorded, response = _counts(record.get("usage")), as_text(record.get("response_id"))
        if self._recorded is not None:
            shared = f"reply:{response}" if is_unique(response) else None
            self._served(self._recorded, shared, as_text(record.get("model")))

    def token_count(self, info: JsonObject, *, counts: bool) -> None:
        """Events repeat and the running total can restart, so a call is a change of the total."""
        before, total = self._total, _counts(info.get("total_token_usage"))
        if total is None or total == before:
            return
        last = _counts(info.get("last_token_usage"))
        if last is None:
            rise = tuple(now - then for now, then in zip(total, before, strict=True))
            last = total if min(rise) < 0 else rise
        self._total, recorded, self._recorded = total, self._recorded, None
        if counts and any(last) and last != recorded:
            self._served(last, None, "")

    def close(self) -> None:
        if (reply := self._open) is None:
            return
        self._open, thread, act, text = None, self._thread, reply.act, "".join(reply.texts)
        act.shared = act.shared or thread.likeness("reply", self._total, reply.first_call, text)
        may_repeat = thread.subagent is not None and thread.heading.is_fork
        # The original of a copy has the usage that the copy lacks.
        if (reply.is_copy and reply.usage is None) or (thread.is_seen_again(act.shared) and may_repeat):
            del thread.found[reply.index]
            return
        if thinking := "\n".join(filter(None, reply.thoughts)):
            act.kept = {"thinking": thinking}
        usage = reply.usage and replace(reply.usage, web_searches=reply.searches)
        served = Served(usage=usage, tier=None if self.tier in ("", "auto", "default") else self.tier)
        act.result = Result(status=StepStatus.OK, at=reply.at, output=text or None, served=served)

    def _served(self, counts: _Counts, shared: str | None, model: str) -> None:
        if self._open is not None and self._open.usage is not None:
            self.close()
        # Some clients write the count before the items, so a call that has none yet stays open.
        has_items = self._open is not None
        reply = self._open or self._begin()
        reply.usage, reply.act.shared, reply.act.name = _usage(counts), shared, model or reply.act.name
        if has_items:
            self.close()

    def _begin(self) -> _Reply:
        thread = self._thread
        act = thread.act(Kind.LLM, self.model)
        act.at, thread.asked_at = thread.asked_at or thread.at, None
        self._open = _Reply(act, len(thread.found), thread.at, thread.copying)
        thread.found.append(act)
        return self._open


def _counts(usage: object) -> _Counts | None:
    counts = [_count(as_object(usage).get(name)) for name in _COUNTS]
    return None if counts[0] is None else tuple(count or 0 for count in counts)


def _count(value: object) -> int | None:
    """A running total can be far larger than any one call's count."""
    return value if type(value) is int and 0 <= value < 2**53 else token_count(value)


def _usage(counts: _Counts) -> Usage | None:
    whole_input, cache_read, cache_write, output, reasoning = counts
    as_served = {
        "input_tokens": whole_input,
        "input_tokens_details": {"cached_tokens": cache_read, "cache_write_tokens": cache_write},
        "output_tokens": output,
        "output_tokens_details": {"reasoning_tokens": reasoning},
    }
    return openai_shared.read_usage(as_served, "input", "output")
