"""What `verify` found, in words."""

from collections.abc import Iterator

import click

from counterfoil.evidence.verifier import FINDINGS_MAX, NO_INDEX, Finding, Report
from counterfoil.views import text, wording

_FINDINGS_SHOWN = 20


def render(report: Report, *, is_file: bool) -> Iterator[str]:
    if report.findings:
        count = text.counted(len(report.findings), "finding") + " or more" * (
            len(report.findings) == FINDINGS_MAX
        )
        yield click.style("✖ Not intact", fg="red", bold=True) + f": {count}."
        for finding in report.findings[:_FINDINGS_SHOWN]:
            yield f"  {_place(finding)}: {text.line(finding.detail)}."
        if len(report.findings) > _FINDINGS_SHOWN:
            yield "  …and more. --json lists them."
        return
    if not report.entries:
        yield "There are no runs yet, so there is nothing to verify."
        return
    counts = (
        text.counted(report.runs, "run"),
        text.counted(report.entries, "entry", "entries"),
        text.counted(report.receipts, "receipt"),
        text.counted(report.payloads, "payload"),
    )
    yield click.style("✔ Intact", fg="green", bold=True) + f": {', '.join(counts)}."
    for key_id in sorted(report.signers):
        yield f"  Signed by key {key_id}"
    if report.unfinished:
        yield f"  No end is recorded for {text.counted(report.unfinished, 'run')}, so more may have followed."
    if is_file:
        yield text.dim("  The file carries its own keys. Compare them with `counterfoil key` at its source.")


def _place(finding: Finding) -> str:
    place = f"Run {text.line(finding.run[: wording.SHORT_ID])}"
    if finding.index != NO_INDEX:
        place += f", entry {finding.index}"
    return place if finding.step is None else f"{place} (step {finding.step})"


def machine_line(finding: Finding) -> str:
    step = "" if finding.step is None else f" step={finding.step}"
    return f"class={finding.fault} index={finding.index}{step} run={text.line(finding.run)}"
