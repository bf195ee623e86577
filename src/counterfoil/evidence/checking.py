"""Verifies a file of any format that carries proof."""

from pathlib import Path

from counterfoil.evidence import verdicts
from counterfoil.evidence.behalf.verifier import check_export
from counterfoil.evidence.bundle import format as bundle
from counterfoil.evidence.bundle.period import check_period
from counterfoil.evidence.bundle.reader import check_bundles
from counterfoil.evidence.lines import LineFile, open_lines
from counterfoil.evidence.report import Report
from counterfoil.evidence.trust import Trust
from counterfoil.evidence.versions import FILES_WITH_PROOF, refuse_later
from counterfoil.model.errors import BadInput


def check_file(path: Path, trust: Trust) -> Report:
    """Raises BadInput if the file cannot be read as any of them."""
    with open_lines(path) as file:
        match known_format(file):
            case bundle.FORMAT:
                report = check_bundles(file, trust.witnesses)
            case bundle.PERIOD_FORMAT:
                report = check_period(file, trust.witnesses)
            case _:
                report = check_export(file)
        report.in_page = file.is_page
    verdicts.apply_trust(report, trust)
    return report


def known_format(file: LineFile) -> str:
    for known in (bundle.FORMAT,) if file.is_page else FILES_WITH_PROOF:
        if file.format == known:
            return known
        refuse_later(file.path, file.format, known)
    raise BadInput(
        f"{file.path}, line {file.first.number}: this is not the header of a Counterfoil or behalf export. Such a file "
        "is made by `counterfoil export RUN -o FILE`, has one JSON object a line, and must not be reformatted."
    )
