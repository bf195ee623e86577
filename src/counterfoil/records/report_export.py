"""Writes the HTML report. All that it says comes from the bundles in it, so what they leave out stays out."""

import io
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from counterfoil import jsonio
from counterfoil.analysis.diff.noise import Noise
from counterfoil.evidence import verdicts
from counterfoil.evidence.bundle import format as bundle
from counterfoil.evidence.lines import LineFile, open_lines
from counterfoil.evidence.report import Report
from counterfoil.evidence.trust import Trust
from counterfoil.home import Home
from counterfoil.jsonio import JsonObject
from counterfoil.model.errors import BadInput, LimitExceeded
from counterfoil.model.state import Run
from counterfoil.records import analysing, context_windows, explaining, export, signed_files
from counterfoil.records.export import ExportOptions
from counterfoil.records.kept_runs import version_of
from counterfoil.records.recorded import Recorded, names_a_file
from counterfoil.views import report_page
from counterfoil.views.api import runs

# A browser must hold each as one string.
BUNDLE_BYTES_MAX = 256 * 2**20
# The page judges the other two itself.
_ASSERTED_VERDICTS = ("time", "authority", "coverage")
_ASSERTED_MEMBERS = ("why", "blocker", "contradictions")


class _Held(NamedTuple):
    bundle: bytes
    recorded: Recorded
    report: Report


def export_report(
    home: Home, references: Sequence[str], options: ExportOptions, noise: Noise | None = None
) -> Run:
    """With two references, it is the report of their diff. Returns the first run."""
    export.check_writable(home, options.path)
    held = [_held(home, reference, options) for reference in references]
    if len({each.recorded.run.id for each in held}) < len(held):
        raise BadInput("Both are the same run, and a report tells its two apart by their ids. Drop --html.")
    asserted: JsonObject = {"runs": [_asserted(home, each) for each in held]}
    if len(held) == 2:
        asserted["diff"] = analysing.diff(held[0].recorded, held[1].recorded, noise)
    with export.output(options.path) as file:
        file.writelines(report_page.render([each.bundle for each in held], asserted))
    return held[0].recorded.run


def _held(home: Home, reference: str, options: ExportOptions) -> _Held:
    if not names_a_file(home, reference):
        with tempfile.TemporaryDirectory(prefix="counterfoil-") as folder:
            path = Path(folder, "run.cf")
            export.export_run(home, reference, options._replace(path=path, format="bundle"))
            data = _bundle_in(path, reference)
    elif not options.content or options.head_key:
        raise BadInput(f"{reference} is already signed as it is. Drop --no-content and --head-key.")
    else:
        data = _bundle_in(Path(reference), reference)
    recorded, report = signed_files.read_bundle(LineFile(Path(reference), io.BytesIO(data)))
    if report.findings:
        raise BadInput(f"{reference} does not verify, so it is not exported. `counterfoil verify` says why.")
    return _Held(data, recorded, report)


def _bundle_in(path: Path, reference: str) -> bytes:
    with open_lines(path) as file:
        if file.format != bundle.FORMAT:
            raise BadInput(
                f"A report is made of a stored run or a bundle. Use `counterfoil import` on {reference} first."
            )
        data = bytearray(file.first.text + b"\n")
        for line in file.lines():
            data += line.text + b"\n"
            if len(data) > BUNDLE_BYTES_MAX:
                raise LimitExceeded(
                    f"The record of {reference} is larger than the {BUNDLE_BYTES_MAX >> 20} MiB that a report "
                    "can hold. Use --no-content, or export a bundle."
                )
        file.require_no_other_record()
    return bytes(data)


def _asserted(home: Home, held: _Held) -> JsonObject:
    recorded, run = held.recorded, held.recorded.run
    whole = runs.whole(run, version_of(run.head), recorded.content)
    # Most steps share one chain, so each that differs is given once.
    chains: dict[bytes, int] = {}
    chain_of_step = [
        chains.setdefault(jsonio.dumps(explaining.authority_of(recorded, step, set)), len(chains))
        for step in run.steps
    ]
    return {
        # It covers every line, so these notes fit no other export of the run.
        "signature": jsonio.loads(held.bundle[held.bundle.rindex(b"\n", 0, -1) :])["signature"],
        "verdicts": [
            each._asdict() for each in verdicts.weigh(held.report, Trust()) if each.name in _ASSERTED_VERDICTS
        ],
        "run": {name: whole[name] for name in _ASSERTED_MEMBERS} | {"findings": analysing.findings(recorded)},
        "models": context_windows.of_models(home, run),
        "whys": {step.index: why for step in run.steps if (why := runs.why(run, step))},
        "chains": list(map(jsonio.loads, chains)),
        "chain_of_step": chain_of_step,
    }
