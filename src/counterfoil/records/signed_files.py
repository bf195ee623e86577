"""A run that is read from a file with proof, which is verified on the way."""

from pathlib import Path

from counterfoil.evidence.behalf.verifier import check_export
from counterfoil.evidence.bundle import format as bundle
from counterfoil.evidence.bundle.reader import Sinks, check_bundle
from counterfoil.evidence.checking import known_format
from counterfoil.evidence.lines import LineFile, open_lines
from counterfoil.evidence.report import Report
from counterfoil.formats import behalf
from counterfoil.masking import Masker
from counterfoil.model.entries import Entry
from counterfoil.model.errors import BadInput
from counterfoil.model.state import Run
from counterfoil.model.vocabulary import RunStatus
from counterfoil.records.folding import fold
from counterfoil.records.recorded import ERASED, NOT_IN_FILE, Recorded


def read_signed(reference: str) -> Recorded:
    with open_lines(Path(reference)) as file:
        if not file.format:
            raise BadInput(
                f"{reference} is in no format that can be read. `counterfoil import --help` lists them."
            )
        if known_format(file) == bundle.PERIOD_FORMAT:
            raise BadInput(f"{reference} holds a whole period. `counterfoil verify` lists its runs.")
        return read_bundle(file)[0] if file.format == bundle.FORMAT else _from_behalf(file)


def read_bundle(file: LineFile) -> tuple[Recorded, Report]:
    contents: dict[str, bytes] = {}
    entries: dict[int, Entry] = {}
    sinks = Sinks(lambda entry: entries.setdefault(entry.envelope.seq, entry), contents.__setitem__)
    report, run = check_bundle(file, sinks=sinks)
    if run.count == 0:
        raise BadInput(f"{file.path} holds no readable entry. Run `counterfoil verify` on it.")
    # A file cannot say whether an attempt that has no end still lives.
    status = RunStatus.UNKNOWN if run.end is None else run.status

    def content(digest: str) -> bytes:
        return contents.get(digest, ERASED if digest in run.erased else NOT_IN_FILE)

    return Recorded(run, status, content, entries.get, report.findings), report


def _from_behalf(file: LineFile) -> Recorded:
    report = check_export(file)
    with open_lines(file.path) as again:
        run = Run(id=behalf.run_id_of(report.chain_head or "", again))
        contents = fold(run, behalf.read_run(again, Masker().identifier, report.chain_head))
    return Recorded(run, run.status, contents.__getitem__, lambda seq: None, report.findings)
