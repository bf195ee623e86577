"""Verifies a whole home: each stream, and that the home stream's anchors agree with the runs."""

from collections import defaultdict
from collections.abc import Mapping

from counterfoil.evidence.keys import PublicKey
from counterfoil.evidence.verifier import NO_INDEX, Fault, Finding, Report, RunChecker
from counterfoil.home import Home
from counterfoil.journal import blobs, reading
from counterfoil.journal.store import Reader
from counterfoil.model.entries import HOME_STREAM, RunAnchored
from counterfoil.model.errors import StoreDamaged
from counterfoil.records import queries

Anchors = dict[int, str]


def verify_home(home: Home) -> Report:
    if not home.has_journal():
        return Report()
    with queries.open_store(home) as store:
        store.check_structure()
        with store.read() as reader:
            return verify_store(reader)


def verify_store(reader: Reader) -> Report:
    report = Report()
    keys = {key.id: key for key in reading.home_keys(reader)}
    anchors: dict[str, Anchors] = defaultdict(dict)
    checker = _checker(reader, HOME_STREAM, keys, report)
    for sealed in reader.entries(HOME_STREAM):
        if (entry := checker.feed(sealed)) and isinstance(entry.body, RunAnchored):
            anchors[entry.body.run][entry.body.seq] = entry.body.head
    row = reader.run(HOME_STREAM)
    checker.finish(row.count if row else 0, row.head if row else checker.run.head)

    run_ids = {*reader.stream_ids(), *anchors, *(row.id for row in reader.runs())} - {HOME_STREAM}
    home_is_sound = not report.findings
    for run_id in sorted(run_ids):
        if home_is_sound and run_id not in anchors:
            report.add(Finding(Fault.HEAD, run_id, NO_INDEX, "the home stream has no record of this run"))
        _verify_run(reader, run_id, keys, anchors[run_id], report)
    return report


def verify_run(reader: Reader, run_id: str) -> Report:
    """One run, against the home stream's keys and anchors. The home stream itself is taken on trust."""
    report = Report()
    keys = {key.id: key for key in reading.home_keys(reader)}
    anchors = {
        body.seq: body.head
        for body in reading.home_entries_naming(reader, run_id)
        if isinstance(body, RunAnchored) and body.run == run_id
    }
    _verify_run(reader, run_id, keys, anchors, report)
    return report


def _verify_run(
    reader: Reader, run_id: str, keys: Mapping[str, PublicKey], anchors: Anchors, report: Report
) -> None:
    report.runs += 1
    findings_before = len(report.findings)
    checker = _checker(reader, run_id, keys, report)
    for sealed in reader.entries(run_id):
        if (entry := checker.feed(sealed)) and anchors.get(sealed.seq, entry.hash) != entry.hash:
            report.add(
                Finding(Fault.CHAIN, run_id, sealed.seq, "the home stream anchored another entry here")
            )
    row, anchored = reader.run(run_id), max(anchors, default=-1)
    if row is None or anchored >= row.count:
        checker.finish(anchored + 1, anchors.get(anchored))
    else:
        checker.finish(row.count, row.head)
    if len(report.findings) > findings_before:
        return
    # `runs` shows the row without reading the entries, so the row must say what they say.
    try:
        summary = checker.run.summary()
        listed = row and (queries.stored_summary(row), row.name, row.started_at, row.count, row.head)
        agrees = listed == (summary, summary.name, summary.started_at, checker.run.count, checker.run.head)
    except StoreDamaged:
        agrees = False
    if not agrees and not checker.run.unknown_entries:
        report.add(
            Finding(Fault.HEAD, run_id, NO_INDEX, "the run's listing is missing, or differs from its entries")
        )


def _checker(reader: Reader, run_id: str, keys: Mapping[str, PublicKey], report: Report) -> RunChecker:
    def payload_problem(digest: str) -> str | None:
        if (blob := reader.payload(run_id, digest)) is None:
            return "is missing"
        return "was changed" if blobs.unpack(blob, digest) is None else None

    return RunChecker(run_id, keys, payload_problem, report)
