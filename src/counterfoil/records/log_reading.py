"""Reads another tool's log as runs, with no store."""

import itertools
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from counterfoil import jsonio
from counterfoil.evidence.bundle import page
from counterfoil.evidence.versions import FILES_WITH_PROOF
from counterfoil.formats.logs import assembly, byproducts, naming
from counterfoil.formats.logs.catalogue import reader_of
from counterfoil.formats.logs.charges import Pricer
from counterfoil.formats.logs.log_file import LogFile
from counterfoil.formats.logs.reader import LogReader
from counterfoil.home import Home
from counterfoil.masking import Masker
from counterfoil.model.content import Draft
from counterfoil.model.errors import BadInput, LimitExceeded
from counterfoil.prices.book import PriceBook

_EXPORT_FORMATS = tuple(each.removesuffix("v1") for each in FILES_WITH_PROOF)
_NAMED_AS_LINES = re.compile(r"\.(jsonl|ndjson)(\.gz|\.zstd?)?$", re.IGNORECASE)
_WORDS_OF_LOGS = re.compile(
    rb'"(?:plumbline_version|resource_?[sS]pans|schema_version|sessionId|session_meta|role)"\s*[:,]'
)
_RECORDS_TRIED = 32


def terms_of(home: Home | None, masker: Masker) -> assembly.Terms:
    """Teaches `masker` the secrets of our own environment, as capture does."""
    masker.learn_environment(os.environ)
    book = PriceBook([home.prices_file] if home is not None and home.prices_file.exists() else [])
    return assembly.Terms(masker, naming.Names(masker), Pricer(book, time.time_ns() // 1000))


def is_export(log: LogFile) -> bool:
    """Whether its first line is the header of a file with proof: a bundle, a report or a behalf export."""
    return page.is_page(log.head) or _is_export_header(
        jsonio.loads_object(log.head.lstrip().partition(b"\n")[0])
    )


def _is_export_header(record: object) -> bool:
    return jsonio.as_text(jsonio.as_object(record).get("format")).startswith(_EXPORT_FORMATS)


def as_log(path: Path) -> tuple[LogReader, LogFile] | None:
    log = LogFile(path)
    if not path.is_file() or is_export(log):
        return None
    if (reader := reader_of(log)) is None:
        require_harmless(log, is_named=True)
    return None if reader is None else (reader, log)


def require_harmless(log: LogFile, *, is_named: bool) -> None:
    """For a file that no reader knows. Raises if it was named, or if it looks like a log and is broken."""
    start = log.head.lstrip()[:1]
    if any(map(_is_export_header, log.first_lines[:1])):
        raise BadInput(
            f"{log.label} is an export that was reformatted, so it proves nothing. Get the original."
        )
    # Any two of these: a README may quote a log, and a settings file may have comments.
    signs = is_named + (start in (b"{", b"[")) + bool(_WORDS_OF_LOGS.search(log.head))
    if start and (signs >= 2 or _NAMED_AS_LINES.search(log.path.name)):
        for _ in itertools.islice(log.records(), _RECORDS_TRIED):
            pass
    if is_named:
        if explained := byproducts.explanation(log):
            raise BadInput(explained)
        what = "is in no format that can be imported" if start else "is empty"
        raise BadInput(f"{log.label} {what}. `counterfoil import --help` lists the formats.")


@contextmanager
def within_depth(log: LogFile) -> Iterator[None]:
    """A value may be just shallow enough to decode, and then too deep to encode."""
    try:
        yield
    except RecursionError:
        raise LimitExceeded(
            f"{log.label} holds JSON that is nested too deeply. Check that it is the right file."
        ) from None


def with_companions(reader: LogReader, log: LogFile) -> list[LogFile]:
    """Companions that are no plain files are left out, since reading one could hang."""
    paths: dict[Path, Path] = {path.resolve(): path for path in reader.companions(log) if path.is_file()}
    paths.pop(log.path.resolve(), None)
    return [log, *(LogFile(path, lenient=log.lenient) for path in paths.values())]


def runs_in(
    reader: LogReader, logs: Sequence[LogFile], terms: assembly.Terms
) -> Iterator[tuple[str, Iterator[Draft]]]:
    for session, chunks in assembly.sessions(reader.read(logs)):
        yield (
            naming.run_id_of(reader.format, session.key),
            assembly.whole_run(reader.format, session, chunks, terms),
        )
