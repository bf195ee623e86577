"""The readers, each of which is loaded only once it is wanted."""

import importlib
from collections.abc import Iterator

from counterfoil.formats.logs.log_file import LogFile
from counterfoil.formats.logs.reader import LogReader

# In the order in which they are asked whether a file is theirs.
_READERS = {
    "codex.reader": "CodexReader",
    "claude_code.reader": "ClaudeCodeReader",
    "plumbline.reading": "PlumblineReader",
    "atif.reading": "AtifReader",
    "otlp.reader": "OtlpReader",
    "message_lists.reading": "MessageListReader",
}


def reader_of(log: LogFile) -> LogReader | None:
    return next((reader for reader in _readers() if reader.recognises(log)), None)


def reader_named(format: str) -> LogReader:
    return next(reader for reader in _readers() if reader.format == format)


def _readers() -> Iterator[LogReader]:
    for module, name in _READERS.items():
        yield getattr(importlib.import_module(f"counterfoil.formats.{module}"), name)()
