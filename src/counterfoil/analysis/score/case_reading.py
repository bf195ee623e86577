"""Reads a case: ours, or Plumbline's, which is a part of ours."""

import json
from collections.abc import Collection
from decimal import Decimal
from pathlib import Path

from counterfoil import files, jsonio
from counterfoil.analysis.score import values
from counterfoil.analysis.score.case import GROUP_MAX, VERSION, Case, Group, Limits, Node
from counterfoil.jsonio import JsonObject
from counterfoil.model.errors import BadInput, NewerFormat
from counterfoil.model.money import parse_usd
from counterfoil.model.words import suggestion

_PLUMBLINE_KEYS = ("case_id", "description", "reference_path")
_RULES = ("required", "forbidden", "limits")
_KEYS = (*_PLUMBLINE_KEYS, "version", "min_overall", *_RULES)
_NODE_KEYS = ("tool", "args")
_COUNTS = ("steps", "tool_calls")


def read_case(path: Path, *, plumbline: bool = False) -> Case:
    """With `plumbline`, keys that Plumbline does not know are passed over as it does, and listed in the case."""
    text = files.read_text(path)
    try:
        # A repeated key would drop a rule in silence.
        jsonio.loads_signed(text.encode())
        document = jsonio.within_depth(json.loads(text))
    except json.JSONDecodeError as cause:
        raise BadInput(
            f"{path}, line {cause.lineno}: this is not JSON ({cause.msg}). Mend it, or get a whole copy."
        ) from None
    except (ValueError, RecursionError) as cause:
        raise BadInput(f"{path} cannot be read as a case: {cause}. Mend it.") from None
    return _CaseReader(path, plumbline).case(document)


class _CaseReader:
    def __init__(self, path: Path, plumbline: bool) -> None:
        self._path, self._plumbline = path, plumbline
        self._ignored: dict[str, None] = {}

    def case(self, document: object) -> Case:
        self._check_version(jsonio.as_object(document))
        given = self._object(document, "", _PLUMBLINE_KEYS if self._plumbline else _KEYS)
        if not isinstance(case_id := given.get("case_id"), str):
            raise self._refusal("case_id", "it must be a string. Give the case a name.")
        minimum = given.get("min_overall", 0)
        if not (values.is_number(minimum) and 0 <= minimum <= 1):
            raise self._refusal("min_overall", "it must be a number from 0 to 1.")
        # For Plumbline, a missing path is an empty one.
        has_path = "reference_path" in given or not any(rule in given for rule in _RULES)
        if "min_overall" in given and not has_path:
            raise self._refusal("min_overall", "there is no reference_path to score. Add one, or drop this.")
        groups = [self._group(*each) for each in self._items(given, "reference_path")]
        return Case(
            id=case_id,
            path=groups if has_path else None,
            required=[self._node(*each) for each in self._items(given, "required")],
            forbidden=[self._node(*each) for each in self._items(given, "forbidden")],
            limits=self._limits(given.get("limits", {})),
            min_overall=float(minimum),
            ignored=tuple(self._ignored),
        )

    def _check_version(self, document: JsonObject) -> None:
        if "plumbline_version" in document:
            raise BadInput(f"{self._path} is a trace, not a case. Name the run first, and then the case.")
        version = jsonio.as_count(document.get("version", VERSION))
        if self._plumbline:
            return
        if not version:
            raise self._refusal("version", f"it must be the number {VERSION}, without quotes.")
        if version > VERSION:
            raise NewerFormat(f"{self._path} is a case of version {version}. Upgrade Counterfoil to read it.")

    def _group(self, value: object, place: str) -> Group:
        if not (isinstance(value, dict) and "any_order" in value):
            return [self._node(value, place, "any_order")]
        if self._plumbline:
            self._ignored["any_order"] = None
        members = self._items(self._object(value, place, ("any_order",)), "any_order", f"{place}.")
        if not 1 <= len(members) <= GROUP_MAX:
            raise self._refusal(f"{place}.any_order", f"a group must have from 1 to {GROUP_MAX} steps.")
        return [self._node(*member) for member in members]

    def _node(self, value: object, place: str, *other_keys: str) -> Node:
        given = self._object(value, place, (*_NODE_KEYS, *other_keys))
        if not isinstance(tool := given.get("tool"), str):
            raise self._refusal(f"{place}.tool", 'it must be a string, as in {"tool": "Read"}.')
        if not isinstance(args := given.get("args"), dict | None):
            raise self._refusal(f"{place}.args", 'it must be an object, as in {"file_path": "a.py"}.')
        for key, expected in (args or {}).items():
            if not self._plumbline and values.is_test(expected):
                self._check_tests(expected, f"{place}.args.{key}")
        return Node(tool, args)

    def _check_tests(self, tests: JsonObject, place: str) -> None:
        for name, operand in self._object(tests, place, values.TESTS).items():
            if not values.TESTS[name].is_operand(operand):
                raise self._refusal(f"{place}.{name}", f"it must be {values.TESTS[name].takes}.")

    def _limits(self, value: object) -> Limits:
        given = self._object(value, "limits", ("cost_usd", *_COUNTS))
        for name in _COUNTS:
            if name in given and jsonio.as_count(given[name]) is None:
                raise self._refusal(f"limits.{name}", "it must be a whole number, 0 or more.")
        cost = self._dollars(given["cost_usd"]) if "cost_usd" in given else None
        return Limits(cost, *(jsonio.as_count(given.get(name)) for name in _COUNTS))

    def _dollars(self, amount: object) -> int:
        try:
            return parse_usd(f"{Decimal(str(amount)):f}" if values.is_number(amount) else str(amount))
        except BadInput as error:
            raise self._refusal("limits.cost_usd", str(error)) from None

    def _object(self, value: object, place: str, known: Collection[str]) -> JsonObject:
        if not isinstance(value, dict):
            raise self._refusal(place, "it must be an object. `counterfoil case RUN` prints an example.")
        for key in value:
            if key in known:
                continue
            if not self._plumbline:
                raise self._refusal(
                    place, f"the key {values.quoted(key)} is unknown. {suggestion(key, known)}"
                )
            self._ignored[key] = None
        return {key: member for key, member in value.items() if key in known}

    def _items(self, given: JsonObject, key: str, within: str = "") -> list[tuple[object, str]]:
        if not isinstance(items := given.get(key, []), list):
            raise self._refusal(within + key, 'it must be a list, as in [{"tool": "Read"}].')
        return [(item, f"{within}{key}[{position}]") for position, item in enumerate(items)]

    def _refusal(self, place: str, why: str) -> BadInput:
        return BadInput(f"{self._path}, {place}: {why}" if place else f"{self._path}: {why}")
