"""A run that is read from a file where it lies, in any format that can be imported."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from counterfoil.formats.logs.log_file import LogFile
from counterfoil.formats.logs.reader import LogReader
from counterfoil.formats.prp import source
from counterfoil.home import Home
from counterfoil.masking import Masker
from counterfoil.model.entries import (
    Noted,
)
from counterfoil.model.errors import BadInput, Error
from counterfoil.model.state import Note, Run
from counterfoil.model.vocabulary import NoteCode
from counterfoil.records import log_reading
from counterfoil.records.folding import fold
from counterfoil.records.recorded import Recorded


def read_file(home: Home, reference: str) -> Recorded:
    if source.is_prp(Path(reference)):
        return _from_prp(Path(reference))
    if (log := log_reading.as_log(Path(reference))) is not None:
        return _from_log(*log, home)
    # Each kind's reader is loaded only for a file of that kind.
    from counterfoil.records.signed_files import read_signed

    return read_signed(reference)


def is_unsigned(path: Path) -> bool:
    """Whether it holds a run in a format that has no signatures."""
    try:
        return source.is_prp(path) or log_reading.as_log(path) is not None
    except Error:
        return False


def _from_prp(path: Path) -> Recorded:
    from counterfoil.formats.prp.importing import ImportedRun

    with source.open_source(path) as opened:
        imported = ImportedRun(opened, Masker())
        run = Run(id=imported.id)
        contents = fold(run, imported.drafts())
    if imported.torn_line is not None:
        _note(run, NoteCode.LINE_CUT_SHORT, line=imported.torn_line)
    return Recorded(run, run.status, contents.__getitem__, lambda seq: None, [])


def runs_of_log(reader: LogReader, log: LogFile, home: Home | None = None) -> Iterator[Recorded]:
    """Each run as an import into an empty home would store it. `home` gives the user's prices."""
    return _runs_of(reader, log_reading.with_companions(reader, log), home)


def _runs_of(reader: LogReader, logs: Sequence[LogFile], home: Home | None) -> Iterator[Recorded]:
    masker = Masker()
    terms = log_reading.terms_of(home, masker)
    for run_id, drafts in log_reading.runs_in(reader, logs, terms):
        run = Run(id=run_id)
        with log_reading.within_depth(logs[0]):
            contents = fold(run, drafts, masker)
        yield Recorded(run, run.status, contents.__getitem__, lambda seq: None, [])


def _from_log(reader: LogReader, log: LogFile, home: Home) -> Recorded:
    logs = log_reading.with_companions(reader, log)
    runs = _runs_of(reader, logs, home)
    if (first := next(runs, None)) is None:
        raise BadInput(f"{log.label} holds no run. Check that it is the right file.")
    if others := sum(1 for _ in runs):
        _note(first.run, NoteCode.MORE_RUNS, runs=others)
    for line in filter(None, (each.torn_line for each in logs)):
        _note(first.run, NoteCode.LINE_CUT_SHORT, line=line)
    return first


def _note(run: Run, code: NoteCode, **facts: int) -> None:
    run.notes.append(Note(noted=Noted(code, {**facts}), time=run.started_at, step=None, payloads={}))
