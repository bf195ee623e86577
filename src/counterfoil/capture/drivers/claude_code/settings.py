"""Reads the settings that Claude Code will apply. None of them is ever changed."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from counterfoil import files, jsonio
from counterfoil.capture.drivers.claude_code.arguments import Arguments
from counterfoil.jsonio import JsonObject, as_object
from counterfoil.model.errors import BadInput, CannotSupervise

if sys.platform == "darwin":
    MANAGED_FOLDER = Path("/Library/Application Support/ClaudeCode")
elif sys.platform == "win32":
    MANAGED_FOLDER = Path("C:/Program Files/ClaudeCode")
else:
    MANAGED_FOLDER = Path("/etc/claude-code")


class Layer(NamedTuple):
    source: str
    values: JsonObject


class Settings(NamedTuple):
    """`files` rise in precedence. Our settings, merged with `given`, rank above them and below `managed`."""

    files: list[Layer]
    given: Layer
    managed: list[Layer]
    config_folder: Path

    @property
    def layers(self) -> list[Layer]:
        return [*self.files, self.given, *self.managed]

    def setter(self, key: str) -> Layer | None:
        """The layer whose value for `key` stands."""
        return next((layer for layer in reversed(self.layers) if key in layer.values), None)

    def defines_hook(self, event: str) -> bool:
        return any(as_object(layer.values.get("hooks")).get(event) for layer in self.layers)

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        merged = dict(inherited)
        for layer in self.layers:
            merged |= layer_environment(layer)
        return merged


def layer_environment(layer: Layer) -> dict[str, str]:
    return {name: _variable_text(value) for name, value in as_object(layer.values.get("env")).items()}


def _variable_text(value: Any) -> str:
    return value if isinstance(value, str) else jsonio.dumps(value).decode()


def read_settings(arguments: Arguments, environment: Mapping[str, str], folder: Path) -> Settings:
    home = Path(environment.get("HOME") or Path.home())
    chosen = environment.get("CLAUDE_CONFIG_DIR")
    config_folder = Path(chosen) if chosen else home / ".claude"
    state = _layer((config_folder if chosen else home) / ".claude.json")
    # Local settings are read at the root of the repository too; shared ones only where the client starts.
    root = next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), folder)
    paths = {
        "user": [config_folder / "settings.json"],
        "project": [folder / ".claude/settings.json"],
        "local": [place / ".claude/settings.local.json" for place in dict.fromkeys((folder, root))],
    }
    wanted = list(paths) if arguments.setting_sources is None else arguments.setting_sources
    if "--restricted" in arguments.flags:
        wanted = []
    layers = [Layer(state.source, {"env": state.values.get("env")})]
    layers += [_layer(path) for source, listed in paths.items() if source in wanted for path in listed]
    managed = [
        MANAGED_FOLDER / "managed-settings.json",
        *sorted(MANAGED_FOLDER.glob("managed-settings.d/*.json")),
    ]
    return Settings(
        layers, _given(arguments.settings, folder), [_layer(path) for path in managed], config_folder
    )


def _layer(path: Path) -> Layer:
    try:
        text = files.read_text(path)
    except BadInput:
        return Layer(str(path), {})
    values = jsonio.loads_object(text)
    if values is None and "ANTHROPIC_BASE_URL" in text:
        raise CannotSupervise(
            f"{path} names ANTHROPIC_BASE_URL but is not valid JSON ({_json_problem(text)}), so it is unclear "
            "where model calls should go. Correct the file."
        )
    # The client passes over a file that it cannot read, and so do we.
    return Layer(str(path), values or {})


def _given(settings: str | None, folder: Path) -> Layer:
    if settings is None:
        return Layer("--settings", {})
    inline = settings.lstrip().startswith("{")
    source = "--settings" if inline else settings
    text = settings if inline else files.read_text(folder / settings)
    if (values := jsonio.loads_object(text if text.strip() else "{}")) is None:
        raise BadInput(f"{source} is not a JSON object ({_json_problem(text)}). Correct it.")
    for key, kind in (("env", dict), ("hooks", dict), ("allowedHttpHookUrls", list)):
        if not isinstance(values.get(key, kind()), kind):
            raise BadInput(
                f"{source}: {key} must be a JSON {'object' if kind is dict else 'list'}. Correct it."
            )
    return Layer(source, values)


def _json_problem(text: str) -> str:
    try:
        jsonio.loads(text)
    except ValueError as cause:
        return str(cause)
    return "it holds another kind of value"
