"""Imports the files that are checked whole before any of them is stored: bundles, behalf exports and PRP."""

from pathlib import Path

from counterfoil.evidence.behalf import format as behalf_format
from counterfoil.evidence.behalf.verifier import check_export
from counterfoil.evidence.checking import known_format
from counterfoil.evidence.lines import open_lines
from counterfoil.evidence.report import Fault
from counterfoil.formats import behalf
from counterfoil.formats.prp import source
from counterfoil.formats.prp.importing import ImportedRun
from counterfoil.journal.publishing import publish
from counterfoil.model.entries import StepOpened
from counterfoil.model.errors import BadInput
from counterfoil.model.imports import Imported
from counterfoil.model.words import counted
from counterfoil.records.intake.bundles import import_bundle
from counterfoil.records.intake.finding import Found
from counterfoil.records.intake.turns import turn_in
from counterfoil.records.writing import OpenHome


def import_prp(opened: OpenHome, found: Found) -> Imported:
    with source.open_source(found.path) as file:
        run = ImportedRun(file, opened.journal.masker)
        # Made first, so that nothing is written for a file that turns out to be unusable.
        drafts = list(run.drafts())
    with opened.leases.exclusive("import"):
        is_new = publish(opened.journal, run.id, drafts, turn_in(opened))
    steps = sum(isinstance(draft.body, StepOpened) for draft in drafts)
    torn = "" if run.torn_line is None else f", without line {run.torn_line}, which is cut short"
    return Imported(
        found.label,
        run.id,
        is_new,
        counted(len(run.applied), "event") + torn,
        steps=steps * is_new,
        is_torn=bool(torn),
    )


def import_export(opened: OpenHome, found: Found) -> Imported:
    with open_lines(found.path) as file:
        is_behalf = known_format(file) == behalf_format.FORMAT
    run_id, is_new, contents = (_import_behalf if is_behalf else import_bundle)(opened, found.path)
    steps = len(opened.journal.current(run_id).steps) if is_new else 0
    return Imported(found.label, run_id, is_new, contents, steps=steps)


def _import_behalf(opened: OpenHome, path: Path) -> tuple[str, bool, str]:
    with open_lines(path) as file:
        report = check_export(file)
        if report.chain_head is None:
            first = next(finding for finding in report.findings if finding.fault != Fault.DELEGATION)
            raise BadInput(
                f"{path} is not intact (class={first.fault} index={first.index}). Run `counterfoil verify` on it."
            )
        run_id = behalf.run_id_of(report.chain_head, file)
    with opened.leases.exclusive("import"), open_lines(path) as file:
        drafts = behalf.read_run(file, opened.journal.masker.identifier, report.chain_head)
        is_new = publish(opened.journal, run_id, drafts, turn_in(opened))
    broken = report.authority.broken
    flawed = f", {broken:,} with a broken chain of delegation" if broken else ""
    return run_id, is_new, counted(report.receipts, "receipt") + flawed
