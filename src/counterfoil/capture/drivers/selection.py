"""Picks the driver for a command."""

import pkgutil
import re
from collections.abc import Sequence

from counterfoil.capture.drivers.claude_code.arguments import CLAUDE_CODE
from counterfoil.capture.drivers.codex.arguments import CODEX
from counterfoil.capture.drivers.driver import Driver, Invocation

# Only the one that is chosen is imported, since the agent waits meanwhile.
_DRIVERS = {
    "command": "driver:Driver",
    "scripted": "scripted.driver:ScriptedDriver",
    "acp": "acp.driver:AcpDriver",
    "claude-code": "claude_code.driver:ClaudeCodeDriver",
    "codex": "codex.driver:CodexDriver",
}
_RECOGNISED = {CLAUDE_CODE: "claude-code", CODEX: "codex"}
_HIDDEN_CODEX = re.compile(r"(?<![\w.-])codex[\"']?\s+(?:exec|review)\b")


def select_driver(invocation: Invocation, name: str | None) -> Driver:
    if name is not None:
        return _load(name)(invocation)
    return (recognise(invocation.argv) or _plain)(invocation)


def recognise(argv: Sequence[str]) -> type[Driver] | None:
    # The first to be named is the program, and a later one may be a word of its prompt.
    places = {program.find(argv): name for program, name in _RECOGNISED.items()}
    first = min((place for place in places if place is not None), default=None)
    return None if first is None else _load(places[first])


def _load(name: str) -> type[Driver]:
    driver: type[Driver] = pkgutil.resolve_name(f"{__package__}.{_DRIVERS[name]}")
    return driver


def _plain(invocation: Invocation) -> Driver:
    """Codex ignores OPENAI_BASE_URL, so behind `sh -c` and the like it would never meet the gateway."""
    driver = Driver(invocation)
    if invocation.gateway and _HIDDEN_CODEX.search(" ".join(invocation.argv)):
        driver.may_miss_gateway = (
            "This command seems to start Codex, whose model calls would miss the gateway. "
            "Start `codex` directly, or pass --driver codex if the command hands its arguments on."
        )
        driver.notices.append(driver.may_miss_gateway)
    return driver
