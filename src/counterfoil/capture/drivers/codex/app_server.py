"""Turns the user's command into `codex app-server`, which takes most options as settings of a thread."""

from pathlib import Path
from typing import NamedTuple

from counterfoil.capture.drivers.codex.arguments import BYPASS_HOOK_TRUST, Arguments, Mode, Option
from counterfoil.jsonio import JsonObject
from counterfoil.model.errors import CannotSupervise

_OF_SERVER = ("--enable", "--disable", "--strict-config", "--analytics-default-enabled")
_OF_THREAD = {"--model": "model", "--sandbox": "sandbox", "--ask-for-approval": "approvalPolicy"}
_FLAGS_OF_THREAD: dict[str, JsonObject] = {
    "--dangerously-bypass-approvals-and-sandbox": {
        "approvalPolicy": "never",
        "sandbox": "danger-full-access",
    },
    "--ephemeral": {"ephemeral": True},
}
_NEEDLESS = ("--stdio", "--json", "--color", "--skip-git-repo-check", "--no-daemon", "--no-alt-screen")


class ThreadStart(NamedTuple):
    settings: JsonObject
    resumed_thread: str | None
    # The server reads no key from its environment.
    key: str | None


def server_arguments(arguments: Arguments) -> Arguments:
    kept = [option for option in arguments.all_options if option.name in _OF_SERVER]
    return arguments._replace(mode=Mode.APP_SERVER, outer=[], options=kept)


def thread_settings(arguments: Arguments, folder: Path, *, hooked: bool) -> JsonObject:
    """Raises CannotSupervise for whatever a conversation could not honour."""
    if arguments.operands or arguments.thread_command:
        raise CannotSupervise(
            "Counterfoil gives Codex its prompt and its thread here. Name only `codex` and its options."
        )
    settings: JsonObject = {"cwd": str(folder / (arguments.value("--cd") or ""))}
    if hooked or arguments.has(BYPASS_HOOK_TRUST):
        settings["config"] = {"bypass_hook_trust": True}
    for option in arguments.all_options:
        if option.name in _OF_THREAD:
            settings[_OF_THREAD[option.name]] = option.value
        elif option.name in _FLAGS_OF_THREAD:
            settings |= _FLAGS_OF_THREAD[option.name]
        elif option.name not in (*_OF_SERVER, *_NEEDLESS, "--cd", BYPASS_HOOK_TRUST) and option != Option(
            "--listen", "stdio://"
        ):
            raise CannotSupervise(
                f"`codex app-server`, which Counterfoil talks with, has nothing like {option.name}. "
                "Drop it, or give the setting with -c."
            )
    return settings
