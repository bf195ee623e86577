"""Files and commands for the targets, in a folder and a home of their own."""

import contextlib
import os
import tempfile
import zlib
from pathlib import Path
from unittest import mock

from counterfoil.home import Home
from counterfoil.records.writing import open_for_writing
from tests.support.prp_commands import invoke


@contextlib.contextmanager
def scratch():
    """It is the working folder, and the environment has nothing of the user's."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        mock.patch.dict(os.environ, {"HOME": folder, "COUNTERFOIL_HOME": f"{folder}/home"}, clear=True),
    ):
        yield


def saved(data: bytes, name: str = "input") -> Path:
    path = Path(name).absolute()
    # A file system may flush a file that is written over, and spare a new one.
    path.unlink(missing_ok=True)
    path.write_bytes(data)
    return path


def text_of(data: bytes) -> str:
    """As Python reads an argument."""
    return data.decode(errors="surrogateescape")


def one_of(choices, data: bytes):
    """Always the same for the same input."""
    return choices[zlib.crc32(data) % len(choices)]


@contextlib.contextmanager
def new_folder():
    """It is the home meanwhile."""
    with (
        tempfile.TemporaryDirectory(dir=Path.cwd()) as folder,
        mock.patch.dict(os.environ, COUNTERFOIL_HOME=folder),
    ):
        yield Path(folder)


@contextlib.contextmanager
def new_home():
    with new_folder() as folder, open_for_writing(Home(folder)) as opened:
        yield opened


def command(*arguments) -> None:
    with new_folder():
        invoke(*arguments)
