"""Verifies the export of a period: that its stretch of the log is whole, and every run in it accounted for."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from counterfoil.evidence.bundle.format import (
    PERIOD,
    CheckpointLine,
    HeadLine,
    LeafLine,
    PeriodHeaderLine,
    RunLine,
)
from counterfoil.evidence.bundle.framing import UNDECODABLE, Frame, damaged_header
from counterfoil.evidence.bundle.reader import BundleReader, Sinks
from counterfoil.evidence.lines import LineFile, NumberedLine
from counterfoil.evidence.log.notes import VerifierKey
from counterfoil.evidence.report import NO_INDEX, Fault, Finding, Report, Source
from counterfoil.model.entries import Entry, RunAnchored

_decode_line = msgspec.json.Decoder(CheckpointLine | LeafLine | RunLine | HeadLine).decode


def first_leaf_needed(leaves: Sequence[Entry], since: int) -> int:
    """The last anchor before the period, or the start of the oldest run that it says was still open."""
    for leaf in reversed(leaves):
        if leaf.envelope.time < since and isinstance(leaf.body, RunAnchored):
            return leaf.envelope.seq if leaf.body.open_since is None else leaf.body.open_since
    return 0


def runs_of_period(leaves: Sequence[Entry], since: int, until: int) -> dict[str, list[RunAnchored]]:
    """Each run that was open as the period began or is anchored within it, with its anchors up to its end."""
    due: dict[str, list[RunAnchored]] = {}
    for leaf in leaves:
        if isinstance(anchor := leaf.body, RunAnchored) and leaf.envelope.time < until:
            due.setdefault(anchor.run, []).append(anchor)
            if leaf.envelope.time < since and not anchor.open:
                del due[anchor.run]
    return due


def check_period(file: LineFile, witnesses: Iterable[VerifierKey]) -> Report:
    try:
        reader = _PeriodReader(file.first, witnesses)
    except UNDECODABLE as cause:
        raise damaged_header(file, cause) from cause
    return reader.read(file.lines())


class _PeriodReader:
    def __init__(self, first: NumberedLine, witnesses: Iterable[VerifierKey]) -> None:
        self._header = msgspec.json.decode(first.text, type=PeriodHeaderLine)
        self._report = Report(Source.PERIOD, period=(self._header.since, self._header.until))
        self._frame = Frame(PERIOD, first, self._header.keys, self._report, witnesses)
        self._leaves: list[Entry] = []
        self._anchors: dict[str, list[RunAnchored]] | None = None
        self._all_in_log = True

    def read(self, lines: Iterator[NumberedLine]) -> Report:
        frame, report = self._frame, self._report
        for line in lines:
            try:
                decoded = _decode_line(line.text) if frame.head is None else None
            except UNDECODABLE:
                decoded = None
            if isinstance(decoded, HeadLine):
                frame.read_head(decoded, line)
                continue
            frame.add(line)
            if isinstance(decoded, CheckpointLine):
                frame.read_checkpoint(decoded)
            elif isinstance(decoded, LeafLine) and self._anchors is None:
                if leaf := frame.read_leaf(decoded):
                    self._leaves.append(leaf)
            elif isinstance(decoded, RunLine):
                self._read_run(decoded, lines)
            elif line.terminated or frame.head is not None:
                frame.find(Fault.CONTENT, f"line {line.number} has no place in the export of a period")
        frame.check_end()
        self._check_stretch()
        for run_id in sorted(self._due().keys() - report.manifest.keys()):
            report.add(
                Finding(
                    Fault.DROP,
                    run_id,
                    NO_INDEX,
                    "the log has this run in the period, and the manifest does not",
                )
            )
        frame.check_lines()
        # An earlier cosignature could be on a log that did not yet hold the period's last runs.
        after = [each for each in frame.cosignatures if each.time_s >= self._header.until // 10**6]
        report.cosignatures = after if self._all_in_log else []
        return report

    def _due(self) -> dict[str, list[RunAnchored]]:
        """Once this has been asked, no further leaf is accepted."""
        if self._anchors is None:
            self._anchors = runs_of_period(self._leaves, self._header.since, self._header.until)
        return self._anchors

    def _read_run(self, listed: RunLine, lines: Iterator[NumberedLine]) -> None:
        report = self._report
        if listed.run not in self._due() or listed.run in report.manifest:
            report.add(
                Finding(
                    Fault.CHAIN,
                    listed.run,
                    NO_INDEX,
                    "it is listed twice, or the log does not have it in the period",
                )
            )
        report.manifest[listed.run] = listed.state
        if listed.state == "withheld":
            report.coverage.withheld_runs += 1
            return
        reader = None
        for line in lines:
            self._frame.add(line)
            if reader is not None:
                reader.read(line)
            elif (reader := self._open_bundle(line, listed.run)) is None:
                return
            if reader.frame.head is not None:
                break
        if reader is not None:
            for anchor in self._due().get(listed.run, ()):
                reader.hold_against(anchor)
            run = reader.finish()
            self._all_in_log &= reader.is_in_log
            if listed.state == "erased" and not run.is_erased:
                report.add(
                    Finding(
                        Fault.CONTENT, listed.run, NO_INDEX, "it is listed as erased, and no notice says so"
                    )
                )

    def _open_bundle(self, line: NumberedLine, run_id: str) -> BundleReader | None:
        try:
            if (reader := BundleReader(line, self._report, (), Sinks())).header.run == run_id:
                reader.frame.share_checkpoint(self._frame)
                return reader
        except UNDECODABLE:
            pass
        self._report.add(
            Finding(Fault.DROP, run_id, NO_INDEX, "it is listed as included, and its bundle does not follow")
        )
        return None

    def _check_stretch(self) -> None:
        """The leaves run without a gap from before the period, or the log's start, to after it, or the log's end."""
        note, leaves = self._frame.note, self._leaves
        if note is None or not leaves:
            self._frame.find(Fault.TRUNCATION, "the file shows no stretch of the log")
            return
        first, last = leaves[0].envelope, leaves[-1].envelope
        start = first_leaf_needed(leaves, self._header.since)
        if [leaf.envelope.seq for leaf in leaves] != list(range(first.seq, first.seq + len(leaves))):
            self._frame.find(Fault.DROP, "a leaf is missing from the period's stretch of the log")
        elif first.seq > start or (last.seq < note.size - 1 and last.time < self._header.until):
            self._frame.find(
                Fault.TRUNCATION, "the stretch of the log does not reach both ends of the period"
            )
