"""What is learnt of a unit before it is read through: its digest, and which logs share its history."""

import contextlib
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from counterfoil.formats.logs import assembly
from counterfoil.formats.logs.catalogue import reader_named
from counterfoil.formats.logs.happenings import Act
from counterfoil.formats.logs.log_file import LogFile
from counterfoil.formats.logs.times import microseconds
from counterfoil.jsonio import as_objects
from counterfoil.model.errors import BadInput, LimitExceeded
from counterfoil.model.version import __version__
from counterfoil.records.intake.surveying import Unit


class Job(NamedTuple):
    unit: Unit
    # The SHA-256 of the file, or of the sorted digests of several.
    digest: str
    size: int
    # The id of its first step, which a fork has in common with its original.
    root: str | None = None
    began_at: int = 0

    @property
    def memo_key(self) -> str:
        # A later version may understand more of the same file.
        return f"source {__version__} {self.unit.format} {self.digest}"


def logs_of(unit: Unit, *, lenient: bool) -> list[LogFile]:
    return [LogFile(file.path, label=file.label, lenient=lenient) for file in unit.files]


def job_of(unit: Unit) -> Job:
    digests, size = [], 0
    for file in unit.files:
        # Reading it as a log will say what is wrong.
        with contextlib.suppress(OSError), file.path.open("rb") as opened:
            digests.append(hashlib.file_digest(opened, "sha256").hexdigest())
            size += opened.tell()
    whole = digests[0] if len(digests) == 1 else hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()
    return Job(unit, whole, size)


def with_root(job: Job, *, lenient: bool) -> Job:
    reader, logs = reader_named(job.unit.format), logs_of(job.unit, lenient=lenient)
    with contextlib.suppress(BadInput, LimitExceeded, RecursionError):
        for session, chunks in assembly.sessions(reader.read(logs)) if reader.copies_history else ():
            root = next((each.shared for each in next(chunks) if isinstance(each, Act) and each.shared), None)
            # A fork's copied steps keep their times, but a record before them may bear its own.
            times = (microseconds(record.get("timestamp")) for record in as_objects(logs[0].first_lines))
            return job._replace(root=root, began_at=next(filter(None, times), session.at or 0))
    return job


def lineages(jobs: Sequence[Job]) -> list[list[Job]]:
    """Logs that share history go to one worker, the earliest first. Of two that began alike, the shorter is."""
    by_root: dict[object, list[Job]] = defaultdict(list)
    for job in sorted(jobs, key=lambda job: (job.began_at, job.size if job.root else 0)):
        by_root[job.root or job.digest].append(job)
    return list(by_root.values())
