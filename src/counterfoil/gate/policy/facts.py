"""A tool call as a policy sees it. It is judged once for each command in it, and for each path that it names."""

import contextlib
import itertools
import os
import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from counterfoil import jsonio, paths
from counterfoil.gate.policy.rules import as_hooks_spell
from counterfoil.jsonio import JsonObject
from counterfoil.model.policy import RISKS, RiskRule
from counterfoil.model.tools import BOOKKEEPING, READERS, WRITERS, leaves, paths_in, script_in
from counterfoil.shell import launchers
from counterfoil.shell.commands import READING_PROGRAMS, Command, Script, read_script
from counterfoil.shell.words import Word

# Every attribute of `context`, with its value where a call has no such thing.
OF_CALL: JsonObject = {
    **dict.fromkeys(("tool", "server", "full_name", "risk", "subagent", "script", "host"), ""),
    "args": {},
    "grant": {},
    "shell": False,
}
OF_COMMAND: JsonObject = {
    "program": "",
    "command": "",
    "typed": "",
    "words": [],
    "plain": False,
    "unreadable": False,
}
OF_PATH: JsonObject = {
    "path": "",
    "target": "",
    "access": "",
    "in_project": True,
    "value": "",
    "incidental": False,
}
ATTRIBUTES = OF_CALL | OF_COMMAND | OF_PATH

PARTS_MAX = 20_000
_TELLING_ARGUMENTS = ("url", "uri", "query", "subagent_type", "skill")
_FOLDERS_MAX = 8
_NESTING_MAX = 32
_DECIMAL_MAX = 9 * 10**14
_HOOKED_NAME = re.compile(r"mcp__(.+?)__(.+)")
_JOINED_OPTIONS = re.compile(r"-[A-Za-z]{2,8}")
_CEDAR_ESCAPES = ("__entity", "__extn", "__expr")


class ToolCall(NamedTuple):
    """`name` is as its path spells it. `folder` is where its relative paths start."""

    name: str
    arguments: Any
    folder: str
    server: str = ""
    subagent: str = ""
    # Whether it is known to change nothing, as by its server's word.
    read_only: bool = False
    grant: JsonObject = {}
    disk: paths.Disk | paths.Survey = paths.Disk()

    @property
    def names(self) -> tuple[str, str]:
        """Its server's name, and its own."""
        hooked = _HOOKED_NAME.fullmatch(self.name)
        return (hooked[1], hooked[2]) if hooked else (self.server, self.name)

    @property
    def full_name(self) -> str:
        server, tool = self.names
        return as_hooks_spell(f"mcp__{server}__{tool}") if server else tool

    def is_called(self, glob: str) -> bool:
        spellings = (self.names[1], self.full_name)
        return any(fnmatchcase(name, each) for name in spellings for each in (glob, as_hooks_spell(glob)))


class Facts:
    def __init__(self, call: ToolCall, risks: Sequence[RiskRule]) -> None:
        self._call = call
        self._arguments = call.arguments if isinstance(call.arguments, dict) else {"payload": call.arguments}
        self._script = script_in(self._arguments)
        # The class that it has, and any to which it was raised. It must pass as each.
        self.risks = _risks(call, self._script is not None, risks)

    @cached_property
    def script(self) -> Script:
        return Script([]) if self._script is None else read_script(self._script)

    def of_call(self, wanted: Collection[str]) -> JsonObject:
        call, (server, tool) = self._call, self._call.names
        script = self._script or ""
        facts = {
            "tool": tool,
            "server": server,
            "full_name": call.full_name,
            "subagent": call.subagent,
            "script": script if isinstance(script, str) else " ".join(script),
            "shell": self._script is not None,
            "grant": {"id": "", "holder": "", "depth": 0} | call.grant,
        }
        facts |= {"args": _for_cedar(self._arguments, 0)} if "args" in wanted else {}
        facts |= {"host": self._host()} if "host" in wanted else {}
        return {name: value for name, value in facts.items() if name in wanted}

    def parts(self, wanted: Collection[str], project: str) -> Iterator[JsonObject]:
        """The attributes that vary within the call. Those that no rule reads are not worked out."""
        wants_paths = not OF_PATH.keys().isdisjoint(wanted)
        named = list(self._named_paths(project)) if wants_paths else []
        if self._script is None:
            values = list(self._values(incidental=bool(named))) if "value" in wanted else []
            yield from named + values or [{}]
            return
        if not wants_paths and OF_COMMAND.keys().isdisjoint(wanted):
            yield {}
            return
        for command in self.script.commands:
            touched = list(self._touched_by(command, project)) if wants_paths else []
            touched, named = [*(touched or [{}]), *named], []
            for spelt in _spellings(command, self._call, wanted):
                for path in touched:
                    yield spelt | path
        if self.script.unreadable or not self.script.commands:
            yield from ({"unreadable": self.script.unreadable is not None} | path for path in [{}, *named])

    @cached_property
    def _folders(self) -> list[str]:
        """Each folder that the script may be in by the time that it uses a path."""
        start = self._arguments.get("cwd") or self._arguments.get("workdir")
        folders = [
            self._call.disk.spellings(start, self._call.folder)[1]
            if isinstance(start, str)
            else self._call.folder
        ]
        for command in self.script.commands:
            if command.program in ("cd", "pushd"):
                named = next((word.text for word in command.arguments if not word.text.startswith("-")), "~")
                reached = (self._call.disk.spellings(named, folder)[1] for folder in folders[::-1])
                folders = list(dict.fromkeys([*folders, *reached]))[:_FOLDERS_MAX]
        return folders

    def _touched_by(self, command: Command, project: str) -> Iterator[JsonObject]:
        named = "read" if command.program in READING_PROGRAMS else "argument"
        uses = [(word, "write") for word in command.simple.writes] + [
            (word, "read") for word in command.simple.reads
        ]
        uses += [(word, named) for word in command.arguments]
        uses += [(Word(each), "argument") for each in command.simple.assignments]
        for word, access in uses:
            for text in paths.in_word(
                f"./{word.text}" if access == "write" and word.text.startswith("-") else word.text
            ):
                for folder in self._folders[: 1 if text[0] in "/~" else None]:
                    for path in (text, *(self._call.disk.matches(text, folder) if word.is_glob else ())):
                        # Where a variable leads cannot be known, so it is not taken to stay in the project.
                        yield from _path_parts(
                            self._call, path, folder, access, project if word.known else "\0"
                        )

    def _named_paths(self, project: str) -> Iterator[JsonObject]:
        tool, folder, arguments = self._call.names[1], self._call.folder, self._arguments
        named = paths_in(arguments)
        if tool in ("Grep", "Glob"):
            start, glob = (
                next(iter(named), "."),
                jsonio.as_text(arguments.get("glob" if tool == "Grep" else "pattern")),
            )
            # Grep's wildcards match hidden files too, and a lone one at the front can match nothing.
            forms = dict.fromkeys((glob, glob.removeprefix("**/"), glob.removeprefix("**/").strip("*")))
            named = [start, *(os.path.join(start, each) for each in forms if each)]  # noqa: PTH118
        access = "read" if self._call.read_only or tool in READERS else "write"
        return (part for path in named for part in _path_parts(self._call, path, folder, access, project))

    def _values(self, *, incidental: bool) -> Iterator[JsonObject]:
        """Beside a path they are incidental: a deny rule sees them, and an allow rule is about the path."""
        if self._call.name in READERS + WRITERS:
            return
        telling = {name: self._arguments[name] for name in _TELLING_ARGUMENTS if name in self._arguments}
        yield from ({"value": text, "incidental": incidental} for _, text in leaves(telling))
        rest = leaves({name: value for name, value in self._arguments.items() if name not in telling})
        yield from ({"value": text, "incidental": incidental or bool(telling)} for _, text in rest)

    def _host(self) -> str:
        try:
            url = jsonio.as_text(self._arguments.get("url")).replace("\\", "/").strip()
            return (urlsplit(url if "//" in url else f"//{url}").hostname or "").rstrip(".")
        except ValueError:
            return ""


def survey(call: ToolCall) -> paths.Survey:
    """All that any rule could ask of this machine's disk about the call."""
    surveyor = paths.Surveyor()
    # Whoever judges it meets the same fault, or misses an answer, and denies it.
    with contextlib.suppress(Exception):
        parts = Facts(call._replace(disk=surveyor), ()).parts(ATTRIBUTES, call.folder)
        deque(itertools.islice(parts, PARTS_MAX + 1), maxlen=0)
    return surveyor.survey


def _risks(call: ToolCall, runs_commands: bool, rules: Sequence[RiskRule]) -> list[str]:
    risk = (
        "high"
        if runs_commands
        else "low"
        if call.read_only or call.name in READERS + BOOKKEEPING
        else "medium"
    )
    if not rules:
        return [risk]
    matching = [rule for rule in rules if call.is_called(rule.tool)]
    risk = max((rule.risk for rule in matching if not rule.only_raises), key=RISKS.index, default=risk)
    return list(dict.fromkeys((risk, max([risk, *(rule.risk for rule in matching)], key=RISKS.index))))


def _spellings(command: Command, call: ToolCall, wanted: Collection[str]) -> Iterator[JsonObject]:
    """The command as it was named, as the file that this name leads to, and less its leading options."""
    programs, texts = [command.program], [word.text for word in command.arguments]
    if command.program and "/" in (given := command.simple.words[0].text):
        programs.append(call.disk.spellings(given, call.folder)[1].rpartition("/")[2])
    typed = command.typed if "typed" in wanted or "plain" in wanted else ""
    words = texts + _single_options(texts) if "words" in wanted else []
    for program in dict.fromkeys(programs):
        bare = launchers.without_options(program, command.arguments)
        for arguments in [texts] if len(bare) == len(texts) else [texts, [word.text for word in bare]]:
            yield {
                "program": program,
                "command": " ".join((program, *arguments)).rstrip(),
                "typed": typed,
                "words": words,
                "plain": typed.partition(" ")[0] == program,
            }


def _single_options(texts: list[str]) -> list[str]:
    return [f"-{letter}" for text in texts if _JOINED_OPTIONS.fullmatch(text) for letter in text[1:]]


def _path_parts(call: ToolCall, path: str, folder: str, access: str, project: str) -> Iterator[JsonObject]:
    written, target = call.disk.spellings(path, folder)
    shared = {
        "target": target,
        "access": access,
        "in_project": paths.is_within(target, project),
        "value": path,
    }
    return (shared | {"path": each} for each in dict.fromkeys((written, target)))


def _for_cedar(value: Any, depth: int) -> Any:
    """Cedar has no null and no float. What it cannot hold exactly becomes text, on which a comparison is an error."""
    if isinstance(value, dict | list) and depth >= _NESTING_MAX:
        return "(nested too deeply)"
    if isinstance(value, dict):
        members = (
            (name + "_" * (name in _CEDAR_ESCAPES), each) for name, each in value.items() if each is not None
        )
        return {name: _for_cedar(each, depth + 1) for name, each in members}
    if isinstance(value, list):
        return [_for_cedar(each, depth + 1) for each in value if each is not None]
    if isinstance(value, bool | str):
        return value
    number = Decimal(repr(value))
    if number.is_finite() and abs(number) < 2**63 and number == int(number):
        return int(number)
    if number.is_finite() and abs(number) < _DECIMAL_MAX and number == round(number, 4):
        return {"__extn": {"fn": "decimal", "arg": format(number, "f")}}
    return str(value)
