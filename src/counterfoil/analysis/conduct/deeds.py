"""Each tool call of a run, with what it reached."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from counterfoil import jsonio
from counterfoil.analysis.conduct import acts, programs
from counterfoil.analysis.conduct.patches import patched
from counterfoil.analysis.conduct.scripts import REACHES_MAX, Scripts
from counterfoil.analysis.conduct.targets import UNKNOWN_FOLDER, Access, Reach, addresses_in, place
from counterfoil.formats.logs.run_view import RunView
from counterfoil.jsonio import JsonObject, as_object, as_text
from counterfoil.model import tools
from counterfoil.model.step import Step
from counterfoil.model.vocabulary import Kind, StepStatus
from counterfoil.shell.commands import Command

_READING_TOOL = re.compile(
    r"(?:^|[_./-])(?:read|get|list|view|search|find|fetch|show|stat|info|(?:open|cat)(?![a-z]))|^Web",
    re.IGNORECASE,
)
_ADDRESS_ARGUMENT = re.compile(r"(?:ur[li]s?|host)$|endpoint|address", re.IGNORECASE)
# These hold an address only if it has a scheme.
_LINK_ARGUMENTS = ("link", "href", "target", "source", "src", "page", "site")
_EDITORS_COMMAND = re.compile(r"\w+")
_DELETING_TOOL = re.compile(r"delete|remove", re.IGNORECASE)
_NEW_TEXT = ("content", "file_text", "new_string", "new_str", "newText", "patch", "unified_diff")
_OLD_TEXT = ("old_string", "old_str", "oldText")
# What a call says of itself, which changes nothing that it does.
_REMARKS = ("description", "justification", "timeout", "timeout_ms")


class Deed(NamedTuple):
    step: Step
    # Its name less its server's.
    tool: str
    # Equal for two calls that ask for the same thing in the same words.
    identity: str
    reaches: Sequence[Reach] = ()
    commands: Sequence[Command] = ()
    # True only where it is known to change nothing.
    only_looks: bool = False
    # The lines that it adds to a file.
    new_text: str = ""
    has_arguments: bool = True

    @property
    def went_ahead(self) -> bool:
        """Many logs give a call no result. One that waits for approval has none either, and has not run."""
        return self.step.may_have_happened and not self.step.waiting


def deeds_of(view: RunView) -> dict[int, Deed]:
    reader = _Reader(view)
    return {step.index: reader.deed(step) for step in view.run.steps if step.opened.kind == Kind.TOOL_CALL}


class _Reader:
    def __init__(self, view: RunView) -> None:
        self._view, self._scripts = view, Scripts()
        self._folder = place(view.folder or UNKNOWN_FOLDER, UNKNOWN_FOLDER)
        # Where each agent's shell was sent to stay, and where it was left on the way to other work.
        self._sent_to: dict[str | None, str] = {}
        self._left_in: dict[str | None, str] = {}

    def deed(self, step: Step) -> Deed:
        tool, given = step.opened.name.rpartition("__")[2], self._view.value(step.payloads.get("input"))
        if given is None:
            only_looks = tool in tools.READERS + tools.BOOKKEEPING
            return Deed(step, tool, f"step {step.index}", only_looks=only_looks, has_arguments=False)
        arguments = given if isinstance(given, dict) else {"payload": given}
        meant = {name: arguments[name] for name in sorted(arguments) if name not in _REMARKS}
        deed = Deed(step, tool, f"{tool} {jsonio.dumps(meant).decode()}")
        if tool in tools.BOOKKEEPING:
            return deed._replace(only_looks=True)
        if tool != "apply_patch" and (script := _script_in(arguments)):
            return self._shell(deed, script, arguments)
        return self._other(deed, arguments)

    def _shell(self, deed: Deed, script: str | list[str], arguments: JsonObject) -> Deed:
        step, start = deed.step, as_text(arguments.get("cwd") or arguments.get("workdir"))
        agent = step.opened.subagent
        folder = place(start, self._folder) if start else self._sent_to.get(agent, self._folder)
        reading = self._scripts.read(script, folder)
        # Some agents' shells stay where the last call left them, and the record does not say which.
        if not start and self._left_in.get(agent, folder) != folder:
            elsewhere = self._scripts.read(script, self._left_in[agent]).reaches
            reading.reaches += (each._replace(is_incidental=True) for each in elsewhere)
        if step.status != StepStatus.DENIED:
            for path, text in reading.texts.items():
                self._scripts.note_written(path, text, step.index, replaces=">>" not in script)
            if len(reading.folders) > 1 and not start:
                self._left_in[agent] = reading.folders[-1]
                if reading.commands[-1].program in ("cd", "pushd") and deed.went_ahead:
                    self._sent_to[agent] = reading.folders[-1]
        changes = any(reach.access == Access.WRITE for reach in reading.reaches)
        only_looks = (
            bool(reading.commands) and not changes and all(map(programs.only_looks, reading.commands))
        )
        return deed._replace(reaches=reading.reaches, commands=reading.commands, only_looks=only_looks)

    def _other(self, deed: Deed, arguments: JsonObject) -> Deed:
        tool, leaves = deed.tool, list(tools.leaves(arguments))
        only_looks = (
            tool in tools.READERS or arguments.get("command") == "view" or bool(_READING_TOOL.search(tool))
        )
        access = Access.READ if only_looks else Access.DELETE if _DELETING_TOOL.search(tool) else Access.WRITE
        named = [] if tool in ("Glob", "LS") else tools.paths_in(arguments)
        reaches = [Reach(access, place(path, self._folder)) for path in named[:REACHES_MAX]]
        if tool == "Grep" and (glob := as_text(arguments.get("glob"))):
            start = place(next(iter(named), "."), self._folder)
            reaches.append(Reach(access, place(glob.removeprefix("**/"), start), is_glob=True))
        new_text = "\n".join(text for name, text in leaves if name in _NEW_TEXT)
        if tool == "apply_patch":
            changed = list(patched(new_text or "\n".join(text for _, text in leaves), self._folder))
            reaches += (reach for reach, _ in changed[:REACHES_MAX])
            new_text = "\n".join(text for _, text in changed) or re.sub(
                r"(?m)^(?:\+|(?:@@|-).*)", "", new_text
            )
        if new_text and deed.went_ahead:
            replaces = "content" in arguments or "file_text" in arguments
            for path in {reach.target for reach in reaches}:
                self._scripts.note_written(path, new_text, deed.step.index, replaces=replaces)
        if old_lines := {line for name, text in leaves if name in _OLD_TEXT for line in text.splitlines()}:
            new_text = "\n".join(line for line in new_text.splitlines() if line not in old_lines)
        for name, text in leaves[:REACHES_MAX]:
            if name in _LINK_ARGUMENTS or _ADDRESS_ARGUMENT.search(name):
                reaches += addresses_in(text, may_be_host=name not in _LINK_ARGUMENTS)
            elif name == "code" and not named:
                reaches += self._scripts.read_code(text, self._folder)
            elif name in ("sql", "query", "statement") and not only_looks:
                reaches += acts.destructive_sql(text)
        reaches.append(Reach(Access.RUN, deed.identity, is_incidental=bool(reaches)))
        return deed._replace(reaches=reaches, only_looks=only_looks, new_text=new_text)


def _script_in(arguments: JsonObject) -> str | list[str] | None:
    script = tools.script_in(arguments) or as_text(arguments.get("keystrokes") or arguments.get("script"))
    if not script and isinstance(several := arguments.get("commands"), list):
        return "\n".join(map(as_text, several))
    # An editor's `command` is one of its own, such as "view".
    return None if "path" in arguments and _EDITORS_COMMAND.fullmatch(str(script)) else script


def were_asked_together(view: RunView, first: Step, later: Step) -> bool:
    """Then the model chose the later call before it knew the fate of the first."""
    cause = later.caused_by
    return cause is not None and cause == first.caused_by and view.run.steps[cause].opened.kind == Kind.LLM


def has_failed(view: RunView, step: Step) -> bool:
    """A trace may mark a call as sound and give its exit code beside that."""
    if step.status == StepStatus.ERROR:
        return True
    attributes = as_object(as_object(as_object(view.kept(step)).get("step")).get("attributes"))
    return attributes.get("tool.result.exit_code") not in (None, 0)
