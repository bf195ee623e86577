"""Verifies a whole home: each stream, the anchors between them, and the log against what witnesses have seen."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from counterfoil import files
from counterfoil.evidence import verdicts
from counterfoil.evidence.authority import logins
from counterfoil.evidence.authority.logins import Login
from counterfoil.evidence.keys import PublicKey, SigningKey
from counterfoil.evidence.log.notes import VerifierKey, parse_note
from counterfoil.evidence.report import NO_INDEX, Fault, Finding, Report, Source
from counterfoil.evidence.trust import Trust
from counterfoil.evidence.verifier import RunChecker
from counterfoil.home import Home
from counterfoil.journal import blobs, reading
from counterfoil.journal.store import Reader
from counterfoil.model.access import Need
from counterfoil.model.entries import HOME_STREAM, RunAnchored
from counterfoil.model.errors import BadInput, StoreDamaged
from counterfoil.model.sealed import SealedEntry
from counterfoil.model.state import Run
from counterfoil.records import log, queries
from counterfoil.records.remote.serving import served
from counterfoil.records.witnessing import REFUSALS

Anchors = dict[int, str]
Keys = Mapping[str, PublicKey]


def verify_home(home: Home, trust: Trust, checkpoint_files: Sequence[Path] = ()) -> Report:
    """`checkpoint_files` hold checkpoints that were kept elsewhere, which the log must still hold."""
    report = _verify_home(home, [_read_checkpoint(path) for path in checkpoint_files], trust.witnesses)
    if home.has_journal():
        verdicts.apply_trust(report, trust)
    return report


@served("home.verify", Need.READ)
def _verify_home(home: Home, kept: list[str], witnesses: set[VerifierKey]) -> Report:
    if not home.has_journal():
        report = Report(Source.HOME)
        if kept:
            report.add(
                Finding(
                    Fault.TRUNCATION,
                    HOME_STREAM,
                    NO_INDEX,
                    "a checkpoint shows a log, and this home has none",
                )
            )
        return report
    with queries.open_store(home._replace(project=None)) as store:
        store.check_structure()
        with store.read() as reader:
            report = verify_store(reader, home.project)
            _verify_log(reader, log.key_if_any(home), kept, witnesses, report)
    return report


def verify_store(reader: Reader, project: str | None = None) -> Report:
    """With `project`, it passes over the runs that are listed as another's."""
    report = Report(Source.HOME)
    keys = {key.id: key for key in reading.home_keys(reader)}
    anchors = _verify_home_stream(reader, keys, report)
    home_is_sound = not report.findings
    for run_id in sorted(
        {*reader.stream_ids(), *anchors, *(row.id for row in reader.runs())} - {HOME_STREAM}
    ):
        if project is not None and (row := reader.run(run_id)) is not None and row.project != project:
            continue
        if run_id not in anchors and (row := reader.run(run_id)) is not None and row.count == 0:
            # An import that is under way, or was cut short. No command shows it.
            continue
        if home_is_sound and run_id not in anchors:
            report.add(Finding(Fault.HEAD, run_id, NO_INDEX, "the home stream has no record of this run"))
        _verify_run(reader, run_id, keys, anchors[run_id], report)
    return report


def require_intact(
    reader: Reader, run_id: str, keys: Iterable[PublicKey], anchors: Iterable[SealedEntry]
) -> Run:
    """The run, checked against these entries of the home stream. A grant that does not hold is no damage."""
    run, report = _check_one(reader, run_id, keys, anchors)
    _require_sound(report, f"Run {run_id[:8]}")
    return run


@served("run.verify", Need.READ)
def findings_on(home: Home, run_id: str) -> list[Finding]:
    with queries.open_store(home) as store, store.read() as reader:
        if home.project is not None:
            reading.require_row(reader, run_id)
        _, report = _check_one(reader, run_id, reading.home_keys(reader), reading.anchors_of(reader, run_id))
    return report.findings


def _check_one(
    reader: Reader, run_id: str, keys: Iterable[PublicKey], anchors: Iterable[SealedEntry]
) -> tuple[Run, Report]:
    report, bodies = (
        Report(Source.HOME),
        (reading.decode_sealed(HOME_STREAM, sealed).body for sealed in anchors),
    )
    heads = {body.seq: body.head for body in bodies if isinstance(body, RunAnchored)}
    return _verify_run(reader, run_id, {key.id: key for key in keys}, heads, report), report


def require_intact_home_stream(reader: Reader) -> None:
    report = Report(Source.HOME)
    _verify_home_stream(reader, {key.id: key for key in reading.home_keys(reader)}, report)
    _require_sound(report, "The home stream")


def _require_sound(report: Report, what: str) -> None:
    if any(finding.fault != Fault.DELEGATION for finding in report.findings):
        raise StoreDamaged(f"{what} is not intact. Run `counterfoil verify` to see what changed.")


def _verify_home_stream(reader: Reader, keys: Keys, report: Report) -> dict[str, Anchors]:
    anchors: dict[str, Anchors] = defaultdict(dict)
    checker = RunChecker(HOME_STREAM, keys, _StoredPayloads(reader, HOME_STREAM), report)
    for sealed in reader.entries(HOME_STREAM):
        if (entry := checker.feed(sealed)) and isinstance(entry.body, RunAnchored):
            anchors[entry.body.run][entry.body.seq] = entry.body.head
    row = reader.run(HOME_STREAM)
    checker.finish(row.count if row else 0, row.head if row else checker.run.head)
    return anchors


def _verify_run(reader: Reader, run_id: str, keys: Keys, anchors: Anchors, report: Report) -> Run:
    report.runs += 1
    findings_before = len(report.findings)
    checker = RunChecker(run_id, keys, _StoredPayloads(reader, run_id), report)
    for sealed in reader.entries(run_id):
        if (entry := checker.feed(sealed)) and anchors.get(entry.envelope.seq, entry.hash) != entry.hash:
            report.add(
                Finding(Fault.CHAIN, run_id, sealed.seq, "the home stream anchored another entry here")
            )
    row, anchored = reader.run(run_id), max(anchors, default=-1)
    if row is None or anchored >= row.count:
        checker.finish(anchored + 1, anchors.get(anchored))
    else:
        checker.finish(row.count, row.head)
    if (
        len(report.findings) == findings_before
        and not checker.run.unknown_entries
        and not _row_agrees(reader, checker.run)
    ):
        report.add(
            Finding(Fault.HEAD, run_id, NO_INDEX, "the run's listing is missing, or differs from its entries")
        )
    return checker.run


def _row_agrees(reader: Reader, run: Run) -> bool:
    """`runs` shows the row without reading the entries, so the row must say what they say."""
    row, summary = reader.run(run.id), run.summary()
    try:
        listed = row and (queries.stored_summary(row), row.name, row.started_at, row.count, row.head)
    except StoreDamaged:
        return False
    return listed == (summary, summary.name, summary.started_at, run.count, run.head)


def _verify_log(
    reader: Reader, key: SigningKey | None, kept: list[str], trusted: set[VerifierKey], report: Report
) -> None:
    def find(fault: Fault, detail: str) -> None:
        if not any((found.fault, found.detail) == (fault, detail) for found in report.findings):
            report.add(Finding(fault, HOME_STREAM, NO_INDEX, detail))

    for row in reader.witnesses():
        if row.refusal in REFUSALS:
            find(
                REFUSALS[row.refusal][0],
                f"the witness {row.key.partition('+')[0]} {REFUSALS[row.refusal][1]}",
            )
    if key is None:
        if kept or any(reader.cosigned(0)):
            find(Fault.HEAD, "the log's key is gone, so its checkpoints cannot be checked")
        return
    home_log, witnesses = log.Log(reader, key), trusted | set(log.witness_keys(reader))
    report.log = home_log.key
    for text in (*reader.cosigned(0), *kept):
        try:
            note = parse_note(text)
            if not note.is_signed_by(home_log.key):
                raise ValueError("it is not signed by this home's log")
            cosignatures = note.cosignatures(witnesses)
        except ValueError as cause:
            find(Fault.HEAD, f"a checkpoint does not hold: {cause}")
            continue
        if note.size > home_log.tree.size:
            find(
                Fault.TRUNCATION,
                "a checkpoint shows a longer log than this one, as after a restore from a backup",
            )
        elif not home_log.holds(note):
            find(Fault.CHAIN, "a checkpoint shows another history than this one")
        elif note.size == home_log.tree.size and not report.coverage.unfinished_runs:
            report.cosignatures += cosignatures


def _read_checkpoint(path: Path) -> str:
    text = files.read_text(path).replace("\r\n", "\n").strip("\n") + "\n"
    try:
        return str(parse_note(text))
    except ValueError as cause:
        raise BadInput(f"{path}: {cause}. Save one with `counterfoil log checkpoint`.") from cause


class _StoredPayloads:
    def __init__(self, reader: Reader, run_id: str) -> None:
        self._reader, self._run_id = reader, run_id

    def is_sound(self, digest: str) -> bool | None:
        blob = self._reader.payload(self._run_id, digest)
        return None if blob is None else blobs.unpack(blob, digest) is not None

    def login(self, digest: str) -> Login | None:
        salted = blobs.unpack(self._reader.payload(self._run_id, digest) or b"", digest)
        return logins.read_login(salted.content) if salted else None
