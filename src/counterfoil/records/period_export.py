"""Exports a whole period: its stretch of the log, and a signed manifest of every run that the log has there."""

import bisect
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from counterfoil.ambient import SYSTEM
from counterfoil.evidence.bundle.format import PERIOD, PERIOD_FORMAT, PeriodHeaderLine, RunLine
from counterfoil.evidence.chain import SealedEntry
from counterfoil.home import Home
from counterfoil.journal import reading
from counterfoil.model.entries import HOME_STREAM, RunAnchored
from counterfoil.model.errors import BadInput
from counterfoil.records import audit, export, keyring, log, queries
from counterfoil.records.export import ExportOptions


class Period(NamedTuple):
    since: int
    until: int | None
    withhold: Sequence[str] = ()


def export_period(home: Home, period: Period, options: ExportOptions) -> dict[str, str]:
    """Returns the manifest. A period ends no later than now, since the log can say nothing of the future."""
    export.check_writable(home, options.path)
    signer, until = options.head_key or keyring.signing_key(home), min(period.until or 2**63, SYSTEM.now_us())
    if period.since >= until:
        raise BadInput("The period is empty: --since must be before --until, and in the past.")
    with queries.open_store(home) as store, store.read() as reader:
        audit.require_intact_home_stream(reader)
        withheld = {queries.find_run(reader, reference).id for reference in period.withhold}
        leaves = list(reader.entries(HOME_STREAM))
        entries = [reading.decode_sealed(HOME_STREAM, sealed) for sealed in leaves]
        if not entries:
            raise BadInput(queries.NO_RUNS)
        start, end = (
            bisect.bisect_left(entries, time, key=lambda entry: entry.envelope.time)
            for time in (period.since, until)
        )
        anchors: dict[str, list[SealedEntry]] = defaultdict(list)
        for sealed, entry in zip(leaves, entries, strict=True):
            if isinstance(entry.body, RunAnchored):
                anchors[entry.body.run].append(sealed)
        run_ids = dict.fromkeys(
            entry.body.run for entry in entries[start:end] if isinstance(entry.body, RunAnchored)
        )
        # One leaf beyond each end shows that nothing was left off there.
        stretch, keys = leaves[max(start - 1, 0) : end + 1], list(reading.home_keys(reader))
        home_log, manifest = log.Log(reader, keyring.own_key(home, home.log_key_file)), {}
        with export.output(options.path) as file:
            out = export.signed_lines(file, signer)
            out.write(PeriodHeaderLine(PERIOD_FORMAT, period.since, until, out.key_list(keys)))
            for line in home_log.evidence(stretch, stretch[-1].seq + 1):
                out.write(line)
            for run_id in run_ids:
                run = (
                    None
                    if run_id in withheld
                    else audit.require_intact(reader, run_id, keys, anchors[run_id])
                )
                state: Literal["included", "withheld", "erased"] = (
                    "withheld" if run is None else "erased" if run.is_erased else "included"
                )
                manifest[run_id] = str(state)
                out.write(RunLine(run_id, state))
                if run is not None:
                    export.write_run(out.nested(), reader, run, keys, options.content)
            out.finish(PERIOD, len(manifest), stretch[-1].hash)
    return manifest
