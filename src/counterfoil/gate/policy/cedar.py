"""Cedar text, parsed once, with each rule's name and line, and what is wrong with it."""

import bisect
import difflib
import functools
import itertools
import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import cedarpy

from counterfoil import jsonio
from counterfoil.gate.policy.facts import ATTRIBUTES
from counterfoil.jsonio import JsonObject, as_object
from counterfoil.model.errors import BadInput
from counterfoil.model.words import suggestion

TEXT_BYTES_MAX = 2**20
# Cedar's parser recurses, and would overflow its stack far above this.
_TOKENS_PER_RULE_MAX = 2000
_BRACKETS_DEEP_MAX = 50
# Cedar repeats what stands before `is` or a dotted `has`, so its work multiplies with their nesting.
_COPIES_MAX = 1024
_PROBLEMS_MAX = 100
# Four control codes are white space to Python, and not to Cedar.
_TOKEN = re.compile(r'//[^\r\n]*|"(?:[^"\\]|\\.)*+"?|\w+|[\S\x1c-\x1f]', re.DOTALL)
_ANNOTATIONS = ("id", "ask", "reason")
_ENTITIES = {"principal": "Agent", "action": "Action", "resource": "Tool"}
ACTION = "call"


class Rule(NamedTuple):
    name: str
    line: int
    forbids: bool
    asks: bool
    reason: str | None


class Problem(NamedTuple):
    line: int
    text: str
    is_error: bool = True


class Parsed(NamedTuple):
    policies: cedarpy.PolicySet
    # By the id that Cedar gives each.
    rules: dict[str, Rule]
    # The attributes of `context` that any rule reads.
    attributes: frozenset[str]
    warnings: list[Problem]


class BadPolicy(BadInput):
    code = "bad_policy"

    def __init__(self, name: str, problems: list[Problem]) -> None:
        self.problems = problems
        first = next(problem for problem in problems if problem.is_error)
        super().__init__(f"{name}, line {first.line}: {first.text}")


@functools.lru_cache(maxsize=64)
def parse(name: str, text: str) -> Parsed:
    """Raises BadPolicy."""
    if len(text) > TEXT_BYTES_MAX:
        raise BadPolicy(
            name, [Problem(1, f"the policy is larger than {TEXT_BYTES_MAX >> 20} MiB. Split it.")]
        )
    rules: dict[str, Rule] = {}
    attributes: set[str] = set()
    problems: list[Problem] = []
    for line, statement in _statements(text, problems):
        if (tree := _tree_of(line, statement, problems)) is not None:
            notes = as_object(tree.get("annotations"))
            rule = Rule(
                notes.get("id") or f"{name}:{line}",
                line,
                tree["effect"] == "forbid",
                "ask" in notes,
                notes.get("reason") or notes.get("ask"),
            )
            rules[f"policy{len(rules)}"] = rule
            attributes |= (read := set(_attributes_read(tree["conditions"])))
            # Past the limit, only an error is still of interest.
            faults = _faults(rule, tree, read, statement)
            problems += (each for each in faults if each.is_error or len(problems) < _PROBLEMS_MAX)
        if len(problems) > _PROBLEMS_MAX:
            break
    if not problems and all(rule.forbids and not rule.asks for rule in rules.values()):
        problems.append(
            Problem(
                1,
                "no rule permits anything, so every call is denied. Add: permit(principal, action, resource);",
                False,
            )
        )
    if any(problem.is_error for problem in problems):
        raise BadPolicy(name, problems)
    return Parsed(cedarpy.PolicySet.from_str(text), rules, frozenset(attributes), problems)


def _statements(text: str, problems: list[Problem]) -> Iterator[tuple[int, str]]:
    """Cedar's errors name no place, so each rule is parsed by itself."""
    start, line, counted_to = None, 1, 0
    tokens: list[str] = []
    for match in _TOKEN.finditer(text + "\n\0"):
        token = match[0]
        if token.startswith("//") or (start is None and token == "\0" and match.end() > len(text)):
            continue
        if start is None:
            start, tokens = match.start(), []
            line, counted_to = line + text.count("\n", counted_to, start), start
        tokens.append(token)
        if token == ";" or match.end() > len(text):
            if _is_too_much(tokens):
                problems.append(Problem(line, "this rule is too long, or nested too deeply. Split it."))
            else:
                yield line, text[start : match.end()]
            start = None


def _is_too_much(tokens: list[str]) -> bool:
    if len(tokens) > _TOKENS_PER_RULE_MAX:
        return True
    depth, copies_by_depth = 0, dict[int, int]()
    for place, token in enumerate(tokens):
        if (depth := depth + (token in "([{") - (token in ")]}")) > _BRACKETS_DEEP_MAX:
            return True
        if token in ("is", "has"):
            dots = itertools.takewhile(".".__eq__, tokens[place + 2 :: 2])
            copies_by_depth[depth] = max(copies_by_depth.get(depth, 1), 1 + (token == "is") + len(list(dots)))
    return math.prod(copies_by_depth.values()) > _COPIES_MAX


def _tree_of(line: int, statement: str, problems: list[Problem]) -> JsonObject | None:
    try:
        cedarpy.PolicySet.from_str(statement)
        trees = as_object(jsonio.loads(cedarpy.policies_to_json_str(statement)))
    except ValueError as cause:
        lines = statement.rstrip().split("\n")
        offset = bisect.bisect(range(len(lines) - 1), False, key=functools.partial(_fails_as, cause, lines))
        if "end of input" in str(cause):
            offset = len(lines) - 1
        advice = "Check the syntax there, and that each rule ends with a semicolon."
        problems.append(Problem(line + offset, f"{' '.join(str(cause).split())[:300]}. {advice}"))
        return None
    if not trees["staticPolicies"]:
        problems.append(
            Problem(line, "a template applies to nothing here. Put a value in place of its ?slot.")
        )
        return None
    return as_object(next(iter(trees["staticPolicies"].values())))


def _fails_as(cause: ValueError, lines: list[str], last: int) -> bool:
    try:
        cedarpy.PolicySet.from_str("\n".join(lines[: last + 1]))
    except ValueError as other:
        return str(other) == str(cause)
    return False


def _attributes_read(tree: Any) -> Iterator[str]:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, dict) and node.get("left") == {"Var": "context"} and "attr" in node:
            yield node["attr"][0] if isinstance(node["attr"], list) else node["attr"]
        elif node == {"Var": "context"}:
            yield from ATTRIBUTES
        elif isinstance(node, dict | list):
            pending += node.values() if isinstance(node, dict) else node


def _faults(rule: Rule, tree: JsonObject, read: set[str], statement: str) -> Iterator[Problem]:
    """What Cedar accepts, and would make a rule never apply or always fail."""

    def at(word: str) -> int:
        return rule.line + statement.count("\n", 0, max(statement.find(word), 0))

    for attribute in sorted(read - ATTRIBUTES.keys()):
        yield Problem(
            at(f".{attribute}"),
            f"a call has no context.{attribute:.80}. {suggestion(attribute, ATTRIBUTES)}",
        )
    for note in as_object(tree.get("annotations")):
        if note not in _ANNOTATIONS and difflib.get_close_matches(note, _ANNOTATIONS):
            yield Problem(at(f"@{note}"), f"@{note} means nothing here. {suggestion(note, _ANNOTATIONS)}")
    if rule.asks and not rule.forbids:
        yield Problem(at("@ask"), "@ask goes on a forbid: the call is forbidden unless a person approves it.")
    for role, kind in _ENTITIES.items():
        scope = as_object(tree.get(role))
        for entity in [scope["entity"]] if "entity" in scope else scope.get("entities", ()):
            if entity["type"] != kind or (role == "action" and entity["id"] != ACTION):
                example = f'{kind}::"{ACTION if role == "action" else "NAME"}"'
                yield Problem(
                    at(f"{entity['type']}::"), f"this rule could never apply. The {role} is always {example}."
                )
    named = dict.fromkeys(re.findall(r"context\.args\.(\w+)", statement))
    for name in itertools.islice(named, _PROBLEMS_MAX):
        if (
            not re.search(rf"\bhas +(args\.)?\"?{name}\b", statement)
            and as_object(tree["resource"]).get("op") == "All"
            and not {"tool", "full_name"} & read
        ):
            text = (
                f"a call that lacks {name} is denied. Test `context.args has {name}` first, or name the tool."
            )
            yield Problem(at(f"args.{name}"), text, False)
