"""Verifies an export as it streams past, on every core. The steps are numbered as in docs/behalf.md."""

import itertools
import os
from collections.abc import Iterator

from counterfoil.evidence.behalf.blocks import BlockChecker, Checked
from counterfoil.evidence.behalf.format import HEAD_TYPE, Head, Header, chain_next, chain_start, parse_header
from counterfoil.evidence.behalf.repeats import Repeats
from counterfoil.evidence.keys import PublicKey
from counterfoil.evidence.lines import LineFile, Stretch
from counterfoil.evidence.receipts import pae
from counterfoil.evidence.report import FINDINGS_MAX, NO_INDEX, Fault, Finding, Report, Source
from counterfoil.model.errors import BadInput

RECEIPT_BYTES_MAX = 16 * 2**20
# A file of no more blocks is done before other processes would have started.
_BLOCKS_FOR_ONE_CORE = 2


def read_header(file: LineFile) -> Header:
    try:
        if file.first.number != 1:
            raise ValueError("it is blank, which the format forbids")
        return parse_header(file.first.text)
    except ValueError as cause:
        raise _unreadable(file, 1, str(cause)) from cause


def check_export(file: LineFile) -> Report:
    """Raises BadInput if any line cannot be read (1). Otherwise the first step to find something ends the check."""
    header = read_header(file)
    tally = _Tally(header)
    line = 2
    for checked in _check_blocks(header, file.blocks(RECEIPT_BYTES_MAX)):
        if tally.head is not None:
            raise _unreadable(file, line, "it comes after the head")
        if checked.unreadable is not None:
            raise _unreadable(file, line + checked.unreadable[0], checked.unreadable[1])
        line += checked.lines
        tally.add(checked)
    for fault, index, detail in itertools.islice(tally.findings(), FINDINGS_MAX):
        tally.report.add(Finding(fault, None, index, detail))
    for index in tally.repeats.first(FINDINGS_MAX):
        tally.report.warnings.append(
            Finding(Fault.DUPLICATE, None, index, "an earlier receipt has the same id")
        )
    return tally.report


class _Tally:
    def __init__(self, header: Header) -> None:
        self.report = Report(Source.BEHALF, runs=1)
        self.head: Head | None = None
        self.repeats = Repeats()
        self._header = header
        self._chain = chain_start(header.origin)
        self._first_bad: tuple[int, str] | None = None
        self._last_index = -1
        self._absent: list[int] = []
        self._rising = True
        self._first_misplaced: int | None = None
        self._delegation: list[tuple[int, str]] = []

    def add(self, checked: Checked) -> None:
        report = self.report
        for index, leaf_hash in zip(checked.indexes, checked.hashes, strict=True):
            if index != report.receipts or index != self._last_index + 1:
                self._note_misplaced(index)
            self._chain, self._last_index = chain_next(self._chain, leaf_hash), index
            report.receipts += 1
        self.repeats.add(checked.marks)
        self.head, self._first_bad = checked.head, self._first_bad or checked.first_bad
        self._delegation += checked.delegation[: FINDINGS_MAX - len(self._delegation)]
        report.signers |= checked.signers
        report.coverage.in_doubt += checked.in_doubt
        report.authority.merge(checked.authority)

    def _note_misplaced(self, index: int) -> None:
        if self._first_misplaced is None:
            self._first_misplaced = self.report.receipts
        self._rising = self._rising and index > self._last_index
        # An edited index may be huge, so only so many of the absent ones are kept.
        self._absent += itertools.islice(range(self._last_index + 1, index), FINDINGS_MAX - len(self._absent))

    def findings(self) -> Iterator[tuple[Fault, int, str]]:
        head, present = self.head, self.report.receipts
        if self._first_bad is not None:  # 2
            yield Fault.CONTENT, *self._first_bad
        elif self._first_misplaced is not None and self._rising:  # 3
            yield from ((Fault.DROP, index, "the receipt is missing") for index in self._absent)
        elif self._first_misplaced is not None:
            yield Fault.REORDER, self._first_misplaced, "another receipt stands in this place"
        elif head is None:  # 4
            yield Fault.TRUNCATION, NO_INDEX, "the file has no head, as when a copy is cut short"
        elif present < head.receipts:  # 5
            yield (
                Fault.TRUNCATION,
                present,
                f"the head counts {head.receipts} receipts, and {present} are here",
            )
        elif head.chain.lower() != self._chain.hex():  # 6
            yield Fault.CHAIN, NO_INDEX, "the receipts do not lead to the head's chain value"
        elif not self._is_signed(head):  # 7
            yield Fault.HEAD, NO_INDEX, "the head's key is not in the header, or its signature is wrong"
        else:  # 8
            self.report.chain_head = self._chain.hex()
            self.report.signers.add(head.key_id)
            yield from ((Fault.DELEGATION, index, detail) for index, detail in self._delegation)

    def _is_signed(self, head: Head) -> bool:
        key = self._header.keys.get(head.key_id)
        return key is not None and PublicKey.parse(key).signed(pae(HEAD_TYPE, head.span), head.signature)


def _check_blocks(header: Header, blocks: Iterator[bytes | Stretch]) -> Iterator[Checked]:
    first = list(itertools.islice(blocks, _BLOCKS_FOR_ONE_CORE + 1))
    cores = usable_cores()
    if len(first) <= _BLOCKS_FOR_ONE_CORE or cores == 1:
        yield from map(BlockChecker(header).check, itertools.chain(first, blocks))
        return
    from counterfoil.evidence.behalf.pool import check_apart

    yield from check_apart(header, itertools.chain(first, blocks), cores)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _unreadable(file: LineFile, line: int, cause: str) -> BadInput:
    return BadInput(
        f"{file.path}, line {line}, cannot be read as a behalf export: {cause}. Get the file as it was written."
    )
