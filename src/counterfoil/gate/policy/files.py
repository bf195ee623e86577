"""Finds the Cedar text that `--policy` names: a file, or a preset."""

import os
from pathlib import Path

from counterfoil import files
from counterfoil.model.errors import BadInput
from counterfoil.model.policy import Source

PRESETS = ("read-only", "careful-coding")


def preset_path(name: str) -> Path:
    return Path(__file__).with_name("presets") / f"{name}.cedar"


def read_source(named: str, folder: str) -> Source:
    """A preset's name always means the preset, so that no file can stand in for it."""
    path = preset_path(named) if named in PRESETS else Path(named)
    if not os.path.lexists(path):
        raise BadInput(
            f"There is no policy file {named}. Check the path, or name a preset: {', '.join(PRESETS)}."
        )
    return Source(
        named if named in PRESETS else path.name, files.read_text(path).replace("\r\n", "\n"), folder
    )
