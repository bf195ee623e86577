"""Reads the few of Claude Code's arguments that bear on supervision."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_PROGRAMS = ("claude", "claude.exe", "claude.cmd")
_PACKAGE = "@anthropic-ai/claude-code"
_PACKAGE_RUNNERS = ("npx", "bunx", "pnpx", "node", "bun")
# Their values are free text, which may look like a flag.
_TEXT_OPTIONS = ("--system-prompt", "--append-system-prompt", "--name", "-n")


class Arguments(NamedTuple):
    program: list[str]
    # Everything after the program, less each --settings, which we merge into our own.
    rest: list[str]
    flags: set[str]
    settings: str | None
    setting_sources: list[str] | None


def find_program(argv: Sequence[str]) -> int | None:
    """The place of the argument that names Claude Code, if the command starts it."""
    if Path(argv[0]).name in _PROGRAMS:
        return 0
    if Path(argv[0]).stem in _PACKAGE_RUNNERS:
        index = next((index for index, word in enumerate(argv) if index and not word.startswith("-")), 0)
        if _PACKAGE in argv[index] or Path(argv[index]).name in _PROGRAMS:
            return index
    return None


def read_arguments(argv: Sequence[str]) -> Arguments:
    start = (find_program(argv) or 0) + 1
    rest: list[str] = []
    flags: set[str] = set()
    values: dict[str, str] = {}
    words = iter(argv[start:])
    for word in words:
        if word == "--":
            rest += [word, *words]
            break
        name, joined, value = word.partition("=")
        taken = [word]
        if name in ("--settings", "--setting-sources", *_TEXT_OPTIONS):
            if not joined:
                taken += [following] if (following := next(words, None)) is not None else []
            values[name] = value if joined else "".join(taken[1:])
        elif word.startswith("--"):
            flags.add(name)
        elif word.startswith("-") and word[1:].isalpha():
            flags |= {f"-{letter}" for letter in word[1:]}
        if name != "--settings":
            rest += taken
    sources = values.get("--setting-sources")
    listed = None if sources is None else [source.strip() for source in sources.split(",")]
    return Arguments(list(argv[:start]), rest, flags, values.get("--settings"), listed)
