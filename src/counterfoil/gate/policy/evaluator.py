"""The one evaluator. A call must pass every source in each of its parts, and the strictest answer stands."""

import functools
import json
import operator
import re
from collections.abc import Iterator
from typing import NamedTuple

import cedarpy
import msgspec

from counterfoil import jsonio
from counterfoil.gate.policy import cedar
from counterfoil.gate.policy.cedar import Parsed
from counterfoil.gate.policy.facts import ATTRIBUTES, OF_CALL, PARTS_MAX, Facts, ToolCall
from counterfoil.jsonio import JsonObject
from counterfoil.model.entries import Ruling
from counterfoil.model.policy import Policy, Source, Verdict

# Each part is sent to Cedar with the whole call.
_CONTEXT_BYTES_MAX = 256 * 2**20
_PRECEDENCE = operator.attrgetter("asks", "line")


class Judgement(NamedTuple):
    ruling: Ruling
    # Why, as a sentence for the agent or the approver.
    why: str
    # Whether the same call, written more plainly, might pass.
    unreadable: bool


class _Answer(NamedTuple):
    verdict: Verdict
    rule: str
    why: str = ""
    unreadable: bool = False


_NO_RULES = _Answer(Verdict.ALLOW, "no rule against it")
_TOO_LARGE = _Answer(Verdict.DENY, "too large", "It has too many commands and paths to judge. Split it up.")


class Evaluator:
    def __init__(self, policy: Policy) -> None:
        """Raises BadPolicy."""
        self.policy, self._digest = policy, policy.digest()
        self._sources = [(source, cedar.parse(source.name, source.cedar)) for source in policy.sources]

    def judge(self, call: ToolCall) -> Judgement:
        facts = Facts(call, self.policy.risks)
        try:
            answer = self._strictest(call, facts)
        except Exception as bug:
            # The arguments are the agent's, and must be able neither to pass by a fault nor to end the run by one.
            answer = _Answer(
                Verdict.DENY, "cannot be judged", f"Counterfoil could not read it ({type(bug).__name__})."
            )
        return Judgement(
            Ruling(answer.verdict, self._digest, answer.rule[:200], facts.risks[-1]),
            answer.why,
            answer.unreadable,
        )

    def _strictest(self, call: ToolCall, facts: Facts) -> _Answer:
        strictest = _NO_RULES
        for source, parsed in self._sources:
            for answer in _answers(source, parsed, call, facts):
                if answer.verdict == Verdict.DENY:
                    return answer
                # Of the answers that allow it, one with a rule of its own says the most.
                if strictest.verdict == Verdict.ALLOW and (
                    answer.verdict == Verdict.ASK or strictest.rule == _NO_RULES.rule
                ):
                    strictest = answer
        return strictest


def _answers(source: Source, parsed: Parsed, call: ToolCall, facts: Facts) -> Iterator[_Answer]:
    wanted, unreadable = parsed.attributes, False
    shared = facts.of_call(wanted)
    varying = [name for name in wanted if name not in OF_CALL]
    risks = facts.risks if "risk" in wanted else ()
    parts: dict[bytes, JsonObject] = {}
    for count, part in enumerate(facts.parts(wanted, source.folder), 1):
        if count * len(facts.risks) > PARTS_MAX:
            yield _TOO_LARGE
            return
        unreadable = unreadable or part.get("unreadable", False)
        seen = {name: part.get(name, ATTRIBUTES[name]) for name in varying}
        for each in [seen | {"risk": risk} for risk in risks] if risks else (seen,):
            parts[jsonio.dumps(each)] = each
    if len(parts) > 1 and len(parts) * len(jsonio.dumps(shared)) > _CONTEXT_BYTES_MAX:
        yield _TOO_LARGE
        return
    scope = {
        "principal": {"type": "Agent", "id": _encodable(call.subagent or "main")},
        "action": {"type": "Action", "id": cedar.ACTION},
        "resource": {"type": "Tool", "id": _encodable(call.names[1])},
    }
    requests = [scope | {"context": _context_text(shared | part)} for part in parts.values()]
    results = cedarpy.is_authorized_batch(requests, parsed.policies, _no_entities())
    hidden = (
        f"The command {facts.script.unreadable}, so it cannot be checked. Write it out plainly."
        if unreadable
        else ""
    )
    for part, result in zip(parts.values(), results, strict=True):
        answer = _answer(source, parsed, result)
        yield (
            answer._replace(why=hidden, unreadable=True)
            if part.get("unreadable") and answer.verdict != Verdict.ALLOW
            else answer
        )
    if unreadable and not source.generated and "unreadable" not in wanted:
        yield _Answer(Verdict.DENY, f"{source.name}: unreadable command", hidden, unreadable=True)


def _answer(source: Source, parsed: Parsed, result: cedarpy.AuthzResult) -> _Answer:
    # Cedar skips a rule that fails, which would let through what a forbid was written to stop.
    diagnostics, decision = result.diagnostics, result.decision
    if (errors := diagnostics.errors) or decision == cedarpy.Decision.NoDecision:
        error = errors[0] if errors else "no decision"
        failed = re.match(r"error while evaluating policy `(\w+)`: ", error)
        rule = parsed.rules[failed[1]].name if failed else source.name
        return _Answer(
            Verdict.DENY,
            rule,
            f"That rule could not be applied to it ({error[failed.end() if failed else 0 :][:200]}).",
        )
    if not (reasons := diagnostics.reasons):
        return _Answer(Verdict.DENY, f"{source.name}: no rule allows it")
    first = min(map(parsed.rules.__getitem__, reasons), key=_PRECEDENCE)
    if decision == cedarpy.Decision.Allow:
        return _Answer(Verdict.ALLOW, first.name, first.reason or "")
    return _Answer(Verdict.ASK if first.asks else Verdict.DENY, first.name, first.reason or "")


def _context_text(context: JsonObject) -> str:
    try:
        return msgspec.json.encode(context).decode()
    except UnicodeEncodeError:
        return _encodable(json.dumps(context, ensure_ascii=False))


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


@functools.cache
def _no_entities() -> cedarpy.Entities:
    return cedarpy.Entities.from_json_str("[]")
