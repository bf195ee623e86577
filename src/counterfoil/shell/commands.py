"""Every command that a script would run, those within other commands included."""

from collections.abc import Sequence
from typing import NamedTuple

from counterfoil.shell import launchers
from counterfoil.shell.grammar import Unreadable
from counterfoil.shell.syntax import RESERVED, Simple, simple_commands
from counterfoil.shell.words import Word

COMMANDS_MAX = 2000
LAUNCHERS_DEEP_MAX = 16
# A word counts again in each command that it is passed on to.
WORDS_MAX = 100_000
_UNPARSED_MAX = 16
# These only read, unless the shell redirects their output.
READING_PROGRAMS = (
    *("cat", "head", "tail", "grep", "ls", "wc", "stat"),
    *("diff", "cmp", "du", "cd", "echo", "test"),
)


class Command(NamedTuple):
    """`program` has no folder, and is empty where the command only assigns or redirects."""

    program: str
    arguments: Sequence[Word]
    simple: Simple

    @property
    def typed(self) -> str:
        """As it was written, with its assignments and its program's folder, less its quoting."""
        return " ".join((*self.simple.assignments, *(word.text for word in self.simple.words))).rstrip()


class Script(NamedTuple):
    commands: list[Command]
    # Why there may be more than `commands`.
    unreadable: str | None = None


def read_script(script: str | Sequence[str]) -> Script:
    """A list is a program with its arguments, which no shell reads."""
    reader = _Reader()
    try:
        reader.follow(script if isinstance(script, str) else [Word(each) for each in script], 0)
    except _TooMuch as problem:
        return Script(reader.commands, str(problem))
    return Script(reader.commands, reader.unreadable)


class _TooMuch(Exception):
    """Unlike Unreadable, it ends the whole reading."""


class _Reader:
    def __init__(self) -> None:
        self.commands: list[Command] = []
        self.unreadable: str | None = None
        self._words = self._unparsed = 0

    def follow(self, launched: str | Sequence[Word], depth: int) -> None:
        try:
            for simple in self._parsed(launched) if isinstance(launched, str) else [Simple(tuple(launched))]:
                self._add(simple, depth)
        except Unreadable as problem:
            self.unreadable = self.unreadable or str(problem)

    def _parsed(self, script: str) -> list[Simple]:
        try:
            return simple_commands(script)
        except Unreadable:
            # A script that fails costs the most.
            self._unparsed += 1
            if self._unparsed > _UNPARSED_MAX:
                raise _TooMuch("has too many parts that cannot be parsed") from None
            raise

    def _add(self, simple: Simple, depth: int) -> None:
        self._words += len(simple.words)
        if self._words > WORDS_MAX:
            raise _TooMuch("has too many words")
        if depth > LAUNCHERS_DEEP_MAX or len(self.commands) >= COMMANDS_MAX:
            raise Unreadable(
                f"has more than {COMMANDS_MAX} commands, or has them more than {LAUNCHERS_DEEP_MAX} deep"
            )
        try:
            command = Command(_program(simple.words[0]) if simple.words else "", simple.words[1:], simple)
            self.commands.append(command)
            for launched in launchers.launched(command.program, command.arguments):
                self.follow(launched, depth + 1)
        except Unreadable as problem:
            self.unreadable = self.unreadable or str(problem)


def _program(word: Word) -> str:
    if word.splits or word.is_glob or not (word.known or "/" in word.certain_end):
        raise Unreadable("names a program that is known only when it runs")
    if word.text in RESERVED:
        raise Unreadable("cannot be parsed")
    return word.text.rpartition("/")[2]
