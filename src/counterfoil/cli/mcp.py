"""`counterfoil mcp` and `counterfoil wrap`."""

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from counterfoil.cli import output, parameters, rules, values
from counterfoil.model.errors import BadInput

if TYPE_CHECKING:
    from counterfoil.settings import Settings

_HEADER_NAME = re.compile(r"[A-Za-z0-9_-]+")


def _pair(value: str) -> tuple[str, str]:
    left, _, right = value.partition("=")
    if not left or not right:
        raise click.BadParameter(f"{value!r} must be two names with = between them.")
    return left, right


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--run", metavar="NAME", help="Record into this run. The same name after a crash resumes it.")
@click.option("--keep-open", is_flag=True, help="Go on with that run even after a clean end.")
@click.option("--server", "name", metavar="NAME", help="The server's name, where a run has several.")
@click.option(
    "--read-only", multiple=True, metavar="TOOL", help="These tools change nothing. A glob. Repeatable."
)
@click.option(
    "--effect", multiple=True, metavar="TOOL", help="These do, whatever the server says. A glob. Repeatable."
)
@click.option(
    "--key",
    multiple=True,
    type=_pair,
    metavar="TOOL=ARGUMENT",
    help="The server deduplicates by this argument. Repeatable.",
)
@click.option(
    "--key-lifetime",
    type=values.milliseconds,
    default="23h",
    metavar="TIME",
    help="How long it keeps a key.",
)
@click.option("--grant", type=values.FILE, metavar="FILE", help="Act under this grant.")
@rules.term_options
@click.option("--url", metavar="URL", help="A server on streamable HTTP, in place of a command.")
@click.option(
    "--header-from",
    multiple=True,
    type=_pair,
    metavar="HEADER=VARIABLE",
    help="Send it a header from the environment. Repeatable.",
)
@click.option(
    "--listen",
    type=values.port,
    metavar="PORT",
    help="With --url: serve HTTP on loopback, not stdio.",
)
@parameters.command_argument(metavar="[-- SERVER...]")
def mcp(
    command: tuple[str, ...],
    run: str | None,
    keep_open: bool,
    name: str | None,
    read_only: tuple[str, ...],
    effect: tuple[str, ...],
    key: tuple[tuple[str, str], ...],
    key_lifetime: int,
    grant: Path | None,
    given: "Settings",
    url: str | None,
    header_from: tuple[tuple[str, str], ...],
    listen: int | None,
) -> int:
    """Stand in front of an MCP server: record each call, and let no effect happen twice.

    \b
    Example:
      counterfoil mcp --run ticket-4821 --key refund=request_id -- python desk.py
      counterfoil mcp --url https://example.com/mcp --header-from Authorization=DESK_AUTH
    """
    if bool(command) == (url is not None):
        raise click.UsageError("Give either the server's command after --, or its --url.")
    if url is None and (header_from or listen is not None):
        raise click.UsageError("--header-from and --listen need --url.")
    if keep_open and run is None:
        raise click.UsageError("--keep-open needs --run.")
    if header_from and listen is not None:
        raise click.UsageError("With --listen, each client sends its own headers. Drop --header-from.")
    from counterfoil import web_client
    from counterfoil.capture.mcp.catalogue import ToolRules
    from counterfoil.capture.mcp.membership import Identity
    from counterfoil.capture.mcp.proxy import Remote, run_proxy
    from counterfoil.capture.process.agent_process import CannotStart
    from counterfoil.home import Home

    remote = None
    if url is not None:
        web_client.require_address(url, secure=False)
        remote = Remote(
            url, {header: _header_value(header, variable) for header, variable in header_from}, listen
        )
    identity = Identity(list(command) or [url or ""], run, name, grant, keep_open, given)
    try:
        return run_proxy(
            Home.locate(), identity, ToolRules(read_only, effect, key, key_lifetime), remote, output.notice
        )
    except CannotStart as problem:
        output.problem(problem)
        return problem.exit_code


def _header_value(header: str, variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not _HEADER_NAME.fullmatch(header) or not value or not value.isprintable():
        # What was given for the variable may be the secret itself, so it is not shown.
        raise BadInput(
            f"--header-from {header:.40} needs the name of a variable that holds one line. Set it."
        )
    return value


@click.command()
@click.argument("path", metavar="FILE", type=values.FILE)
@click.option("--undo", is_flag=True, help="Take the proxy out again.")
@click.option("--server", multiple=True, metavar="NAME", help="Only this server. Repeatable.")
@output.json_option
def wrap(path: Path, undo: bool, server: tuple[str, ...], as_json: bool) -> None:
    """Put `counterfoil mcp` in front of each server in a client's MCP configuration.

    \b
    Example:
      counterfoil wrap .mcp.json
      counterfoil wrap --undo ~/.codex/config.toml
    """
    from counterfoil import files
    from counterfoil.formats.mcp.configuration import Configuration
    from counterfoil.views import text

    configuration = Configuration(path, files.read_text(path))
    changes = configuration.unwrap(server) if undo else configuration.wrap(_own_command(), server)
    if any(change.changed for change in changes):
        files.rewrite(path, configuration.text().encode(errors="backslashreplace"))
    if as_json:
        output.document({"file": str(path), "servers": [change._asdict() for change in changes]})
        return
    done = "unwrapped" if undo else "wrapped"
    output.lines(
        text.line(f"{change.server}: {done if change.changed else f'left alone, as {change.reason}'}")
        for change in changes
    )
    if any(change.changed for change in changes):
        output.notice("Restart the client for this to take effect.")


def _own_command() -> list[str]:
    # In full, since a client that is started from a desktop does not have the shell's PATH.
    program = Path(sys.executable).with_name("counterfoil")
    return [str(program)] if os.access(program, os.X_OK) else [sys.executable, "-P", "-m", "counterfoil"]
