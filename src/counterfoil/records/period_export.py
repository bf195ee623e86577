"""Exports a whole period: its stretch of the log, and a signed manifest of every run that the log has there."""

import bisect
import contextlib
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from counterfoil.ambient import SYSTEM
from counterfoil.evidence.bundle.format import PERIOD, PERIOD_FORMAT, PeriodHeaderLine, RunLine
from counterfoil.evidence.bundle.period import first_leaf_needed, runs_of_period
from counterfoil.home import Home
from counterfoil.journal import reading
from counterfoil.journal.store import Reader
from counterfoil.model.access import Need
from counterfoil.model.entries import HOME_STREAM, PeriodClosed, RunAnchored
from counterfoil.model.errors import BadInput, StoreError
from counterfoil.model.sealed import SealedEntry
from counterfoil.model.vocabulary import Origin
from counterfoil.records import audit, export, keyring, log, queries, witnessing
from counterfoil.records.export import ExportOptions
from counterfoil.records.remote.serving import served
from counterfoil.records.writing import open_for_writing


class Period(NamedTuple):
    since: int
    until: int | None
    withhold: Sequence[str] = ()


def export_period(home: Home, period: Period, options: ExportOptions) -> dict[str, str]:
    """Returns the manifest. A period ends no later than now, since the log can say nothing of the future."""
    export.check_writable(home, options.path)
    if home.server is not None:
        export.require_no_head_key(options)
        manifest, data = _exported(home, period, options.content)
        with export.output(options.path) as file:
            file.write(data)
        return manifest
    since, until = period.since, min(2**63 if period.until is None else period.until, SYSTEM.now_us())
    if since >= until:
        raise BadInput("The period is empty: --since must be before --until, and in the past.")
    with queries.open_store(home) as store:
        with store.read() as reader:
            audit.require_intact_home_stream(reader)
            withheld = {queries.find_run(reader, reference).id for reference in period.withhold}
        _close_period(home, until)
        with store.read() as reader:
            return _write(home, reader, since, until, withheld, options)


@served("period.export", Need.READ, home_wide=True)
def _exported(home: Home, period: Period, content: bool) -> tuple[dict[str, str], bytes]:
    with tempfile.TemporaryDirectory(prefix="counterfoil-") as folder:
        path = Path(folder, "period")
        return export_period(home, period, ExportOptions(path, content=content)), path.read_bytes()


def _close_period(home: Home, until: int) -> None:
    """Only a leaf after the period, cosigned, shows that no later run belongs in it. A read-only home does without."""
    with contextlib.suppress(StoreError):
        with open_for_writing(home) as opened:
            opened.attempts.recover_abandoned()
            with opened.store.read() as reader:
                row = reader.run(HOME_STREAM)
                last = next(reader.entries(HOME_STREAM, row.count - 1), None) if row else None
            if last is None or reading.decode_sealed(HOME_STREAM, last).envelope.time < until:
                opened.journal.append_home(PeriodClosed(), Origin.PERSON)
        witnessing.submit(home)


def _write(
    home: Home, reader: Reader, since: int, until: int, withheld: set[str], options: ExportOptions
) -> dict[str, str]:
    leaves = list(reader.entries(HOME_STREAM))
    entries = [reading.decode_sealed(HOME_STREAM, sealed) for sealed in leaves]
    if not entries:
        raise BadInput(queries.NO_RUNS)
    anchors: dict[str, list[SealedEntry]] = defaultdict(list)
    for sealed, entry in zip(leaves, entries, strict=True):
        if isinstance(entry.body, RunAnchored):
            anchors[entry.body.run].append(sealed)
    # It reaches one leaf beyond the end, which shows that nothing was left off there.
    start, end = (
        first_leaf_needed(entries, since),
        bisect.bisect_left(entries, until, key=lambda each: each.envelope.time) + 1,
    )
    stretch, run_ids = leaves[start:end], runs_of_period(entries[start:end], since, until)
    home_log, keys = (
        log.Log(reader, keyring.log_key(home)),
        list(reading.home_keys(reader)),
    )
    note = home_log.best_checkpoint(
        1 + max([stretch[-1].seq, *(anchors[run_id][-1].seq for run_id in run_ids)])
    )
    manifest: dict[str, str] = {}
    with export.output(options.path) as file:
        out = export.signed_lines(file, options.head_key or keyring.signing_key(home))
        out.write(PeriodHeaderLine(PERIOD_FORMAT, since, until, out.key_list(keys)))
        out.write(home_log.checkpoint_line(note))
        for leaf in stretch:
            out.write(home_log.leaf_line(leaf, note))
        for run_id in run_ids:
            run = None if run_id in withheld else audit.require_intact(reader, run_id, keys, anchors[run_id])
            out.write(
                listed := RunLine(
                    run_id, "withheld" if run is None else "erased" if run.is_erased else "included"
                )
            )
            manifest[run_id] = listed.state
            if run is not None:
                newest = home_log.leaf_line(anchors[run_id][-1], note)
                export.write_run(out.nested(), reader, run, keys, options.content, [newest])
        out.finish(PERIOD, len(manifest), stretch[-1].hash)
    return manifest
