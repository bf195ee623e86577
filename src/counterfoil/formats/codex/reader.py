"""Reads Codex's rollouts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from counterfoil.formats.codex import heading as headings
from counterfoil.formats.codex.heading import Heading, heading_of
from counterfoil.formats.codex.rollout import RolloutReading
from counterfoil.formats.logs.copies import longest_copies
from counterfoil.formats.logs.happenings import Happening, Session
from counterfoil.formats.logs.log_file import LogFile
from counterfoil.formats.logs.reader import LogReader
from counterfoil.formats.logs.unique_ids import is_unique
from counterfoil.jsonio import as_object, as_text
from counterfoil.spilling import SpillingMap

# Deeper subagents are read after the rest, and still placed beneath their calls.
_NESTING_MAX = 16


class CodexReader(LogReader):
    format = "codex"
    copies_history = True

    def recognises(self, log: LogFile) -> bool:
        return headings.is_rollout(log)

    def companions(self, log: LogFile) -> Iterable[Path]:
        heading = heading_of(log)
        return headings.subagent_files(heading, log.path.parent) if heading.parent is None else ()

    def family(self, log: LogFile) -> str | None:
        session = headings.session_of(heading_of(log), log.path.parent)
        return session if is_unique(session) else None

    def read(self, logs: Sequence[LogFile]) -> Iterator[Happening]:
        heading = {log: heading_of(log) for log in logs}
        # A thread may go on in a second file, which begins at another time.
        files = longest_copies(logs, lambda log: (heading[log].thread, heading[log].at)).values()
        ordered = sorted(files, key=lambda log: (heading[log].parent is not None, heading[log].at or 0))
        yield _session(heading[ordered[0]], ordered[0].path.parent)
        family = _Family([(heading[log], log) for log in ordered])
        while family.unread:
            yield from family.read(next(iter(family.unread)), 0)


class _Family:
    def __init__(self, files: list[tuple[Heading, LogFile]]) -> None:
        self.unread: dict[str, list[tuple[Heading, LogFile]]] = defaultdict(list)
        for heading, log in files:
            self.unread[heading.thread].append((heading, log))
        self._dispatched_by: dict[str, str] = {}
        self._seen: SpillingMap[str, bool] = SpillingMap()

    def read(self, thread: str, depth: int) -> Iterator[Happening]:
        """Each subagent's file is read at the call that started it."""
        for heading, log in self.unread.pop(thread):
            reading = RolloutReading(heading, self._dispatched_by.get(thread), self._seen)
            for found, started in reading.read(log):
                yield from found
                for subagent, call in started:
                    self._dispatched_by.setdefault(subagent, call)
                    if subagent in self.unread and depth < _NESTING_MAX:
                        yield from self.read(subagent, depth + 1)


def _session(heading: Heading, folder: Path) -> Session:
    session, meta = headings.session_of(heading, folder), heading.meta
    stated = {
        "id": session,
        "version": meta.get("cli_version"),
        "originator": meta.get("originator"),
        "branch": as_object(meta.get("git")).get("branch"),
        "forked_from_id": meta.get("forked_from_id") if heading.parent is None else None,
    }
    return Session(
        key=session if is_unique(session) else f"{session}@{heading.at}",
        agent="codex",
        at=heading.at,
        folder=as_text(meta.get("cwd")) or None,
        own_id=session,
        kept={name: value for name, value in stated.items() if as_text(value)},
    )
