"""Puts the proxy in front of the servers in a client's configuration, and takes it out again."""

import itertools
import json
import re
from collections.abc import Iterator, MutableMapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
import tomlkit.exceptions

from counterfoil.model.errors import BadInput

Server = MutableMapping[str, Any]

# Claude Code, Claude Desktop and Cursor; VS Code; Codex.
_TABLES = ("mcpServers", "servers", "mcp_servers")
_HTTP_TYPES = (None, "http", "streamable-http", "streamableHttp")
_HTTP_ONLY_FIELDS = (
    "oauth",
    "auth",
    "headersHelper",
    "http_headers",
    "env_http_headers",
    "bearer_token_env_var",
)
_HEADER_VARIABLE = "COUNTERFOIL_HEADER_"
# Keeps a client's own word for the transport, for unwrapping.
_TYPE_VARIABLE = "COUNTERFOIL_WRAPPED_TYPE"
_MODULE_CALL = ("-P", "-m", "counterfoil")


class Change(NamedTuple):
    server: str
    changed: bool
    # Why it was left as it is.
    reason: str | None = None


class Configuration:
    def __init__(self, path: Path, text: str) -> None:
        self._path, self._is_toml = path, path.suffix.lower() == ".toml"
        self._newline = "\r\n" if "\r\n" in text else "\n"
        text = text.replace("\r\n", "\n")
        indented = re.search(r"^[ \t]+(?=\")", text, re.MULTILINE)
        self._indent = indented[0] if indented else None
        self._ending = "\n" if text.endswith("\n") else ""
        self._document: Any = self._parse(text)
        if not any(self._servers()):
            raise BadInput(
                f"{path} lists no MCP server under {', '.join(_TABLES)}. Check that it is the right file."
            )

    def text(self) -> str:
        if self._is_toml:
            return tomlkit.dumps(self._document).replace("\n", self._newline)
        text = json.dumps(self._document, indent=self._indent, ensure_ascii=False) + self._ending
        return text.replace("\n", self._newline)

    def wrap(self, program: Sequence[str], only: Sequence[str]) -> list[Change]:
        return [self._wrap(name, server, program, named=bool(only)) for name, server in self._chosen(only)]

    def unwrap(self, only: Sequence[str]) -> list[Change]:
        return [_unwrap(name, server) for name, server in self._chosen(only)]

    def _wrap(self, name: str, server: Server, program: Sequence[str], *, named: bool) -> Change:
        if _proxy_arguments(server) is not None:
            return Change(name, False, "it is already wrapped")
        options = [*program[1:], "mcp", "--server", name]
        if isinstance(command := server.get("command"), str):
            if not _is_text_list(server.get("args", [])):
                raise BadInput(f"{self._path}: the args of {name} are not a list of strings. Correct them.")
            server["args"] = [*options, "--", str(command), *server.get("args", [])]
        elif reason := self._against_bridging(server, named):
            return Change(name, False, reason)
        else:
            server["args"] = [*options, *_bridge(server)]
        server["command"] = program[0]
        return Change(name, True)

    def _against_bridging(self, server: Server, named: bool) -> str | None:
        if not isinstance(server.get("url"), str):
            return "it has neither a command nor a url"
        if server.get("type") not in _HTTP_TYPES:
            return "the proxy speaks only stdio and streamable HTTP"
        if any(field in server for field in _HTTP_ONLY_FIELDS) or not isinstance(
            server.get("headers", {}), dict
        ):
            return "its client signs in to it, which the proxy cannot do"
        if not server.get("headers") and not named:
            return "its client may sign in to it with OAuth, which the proxy cannot do; if not, name it with --server"
        return None

    def _chosen(self, only: Sequence[str]) -> list[tuple[str, Server]]:
        servers = list(self._servers())
        if unknown := set(only).difference(name for name, _ in servers):
            listed = ", ".join(name for name, _ in servers)
            raise BadInput(f"{self._path} has no server called {min(unknown)}. It has: {listed}.")
        return [(name, server) for name, server in servers if not only or name in only]

    def _servers(self) -> Iterator[tuple[str, Server]]:
        # Claude Code keeps each project's own servers in the user's file.
        for holder in (self._document, *_table(_table(self._document).get("projects")).values()):
            for table in _TABLES:
                for name, server in _table(_table(holder).get(table)).items():
                    if isinstance(server, MutableMapping):
                        yield str(name), server

    def _parse(self, text: str) -> Any:
        try:
            return (
                tomlkit.parse(text)
                if self._is_toml
                else json.loads(text, object_pairs_hook=self._without_repeats)
            )
        except json.JSONDecodeError as cause:
            raise BadInput(
                f"{self._path}, line {cause.lineno}: this is not JSON ({cause.msg}). "
                "Correct it; comments and trailing commas must go, as they could not be kept."
            ) from cause
        except (tomlkit.exceptions.TOMLKitError, ValueError, RecursionError) as cause:
            raise BadInput(f"{self._path} cannot be read: {cause}. Correct it.") from cause

    @staticmethod
    def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
        seen: dict[str, Any] = {}
        for name, value in members:
            if name in seen:
                raise ValueError(f"the key {name!r} is there twice, and one would be lost")
            seen[name] = value
        return seen


def _bridge(server: Server) -> list[str]:
    """Turn an HTTP entry into a stdio one. A header's value goes in the environment, off the command line."""
    if "env" in server and not isinstance(server["env"], MutableMapping):
        del server["env"]
    options = ["--url", str(server.pop("url"))]
    for number, (header, value) in enumerate(server.pop("headers", {}).items(), 1):
        server.setdefault("env", {})[f"{_HEADER_VARIABLE}{number}"] = value
        options += ["--header-from", f"{header}={_HEADER_VARIABLE}{number}"]
    if "type" in server:
        if server["type"] != "http":
            server.setdefault("env", {})[_TYPE_VARIABLE] = server["type"]
        server["type"] = "stdio"
    return options


def _unwrap(name: str, server: Server) -> Change:
    if (arguments := _proxy_arguments(server)) is None:
        return Change(name, False, "it is not wrapped")
    if "--" in arguments[:-1]:
        server["command"], *rest = arguments[arguments.index("--") + 1 :]
        server["args"] = rest
        if not rest:
            del server["args"]
        return Change(name, True)
    options = list(itertools.pairwise(arguments))
    environment = _table(server.get("env"))
    sources = [value.partition("=") for option, value in options if option == "--header-from"]
    url = next((value for option, value in options if option == "--url"), None)
    if url is None or any(variable not in environment for _, _, variable in sources):
        return Change(name, False, "it was not wrapped by this command, so change it by hand")
    del server["command"], server["args"]
    server["url"] = url
    if sources:
        server["headers"] = {header: environment.pop(variable) for header, _, variable in sources}
    if "type" in server:
        server["type"] = environment.pop(_TYPE_VARIABLE, "http")
    if "env" in server and not environment:
        del server["env"]
    return Change(name, True)


def _proxy_arguments(server: Server) -> list[str] | None:
    """What follows `counterfoil mcp` in the server's command, if that is what it runs."""
    command, arguments = server.get("command"), server.get("args", [])
    if not isinstance(command, str) or not _is_text_list(arguments):
        return None
    words = [Path(command).stem, *map(str, arguments)]
    starts = (at for at in range(len(_MODULE_CALL) + 1) if words[at : at + 2] == ["counterfoil", "mcp"])
    return next((words[at + 2 :] for at in starts), None)


def _is_text_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _table(value: object) -> Server:
    return value if isinstance(value, MutableMapping) else {}
