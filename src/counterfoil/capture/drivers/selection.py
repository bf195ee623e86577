"""Picks the driver for a command."""

from counterfoil.capture.drivers.claude_code.arguments import find_program
from counterfoil.capture.drivers.claude_code.driver import ClaudeCodeDriver
from counterfoil.capture.drivers.driver import Driver, Invocation

_DRIVERS: dict[str, type[Driver]] = {driver.name: driver for driver in (Driver, ClaudeCodeDriver)}


def select_driver(invocation: Invocation, name: str | None) -> Driver:
    if name is not None:
        return _DRIVERS[name](invocation)
    return Driver(invocation) if find_program(invocation.argv) is None else ClaudeCodeDriver(invocation)
