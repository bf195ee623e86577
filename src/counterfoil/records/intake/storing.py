"""Stores the runs of one unit of logs."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from counterfoil.formats.logs import assembly, naming
from counterfoil.formats.logs.catalogue import reader_named
from counterfoil.formats.logs.earlier import Earlier
from counterfoil.formats.logs.happenings import Happening, Session
from counterfoil.formats.logs.sharing import Sharing, Supervised
from counterfoil.journal import leftovers, reading
from counterfoil.journal.bulk import BulkRun, Contested
from counterfoil.journal.outline import Outline
from counterfoil.journal.store import Store
from counterfoil.model.content import Draft
from counterfoil.model.entries import Noted
from counterfoil.model.errors import BadInput, LimitExceeded
from counterfoil.model.imports import Imported, Outcome, Skipped
from counterfoil.model.vocabulary import NoteCode
from counterfoil.model.words import counted
from counterfoil.records import log_reading
from counterfoil.records.intake import lineage, supervised, turns
from counterfoil.records.intake.lineage import Job
from counterfoil.records.writing import OpenHome


class Options(NamedTuple):
    live: Mapping[str, Supervised]
    lenient: bool


class Storer:
    def __init__(self, opened: OpenHome, options: Options, count_steps: Callable[[int], None]) -> None:
        self.opened, self.options, self._count_steps = opened, options, count_steps
        self._terms = log_reading.terms_of(opened.home, opened.journal.masker)
        self.turn = turns.turn_in(opened)
        self._published: set[str] = set()

    def store(self, job: Job, outcome: Outcome) -> None:
        """Raises Contested, after noting the runs that it did store."""
        unit, logs = job.unit, lineage.logs_of(job.unit, lenient=self.options.lenient)
        before = len(outcome.imported)
        try:
            with log_reading.within_depth(logs[0]):
                for session, chunks in assembly.sessions(reader_named(unit.format).read(logs)):
                    outcome.imported.append(self._store_run(job, session, chunks))
        except (BadInput, LimitExceeded) as problem:
            self._do_without(job, str(problem), outcome)
            return
        if len(outcome.imported) > before:
            last = outcome.imported[-1]
            for log in (log for log in logs if log.torn_line is not None):
                where = "" if log is logs[0] else f" of {log.path.name}"
                torn = f", without line {log.torn_line}{where}, which is cut short"
                outcome.imported[-1] = last = last._replace(contents=last.contents + torn, is_torn=True)
        elif unit.files[0].is_named:
            outcome.skipped.append(
                Skipped(unit.label, f"{unit.label} holds no run. Check that it is the right file.")
            )
        else:
            outcome.passed_over.extend(file.label for file in unit.files)

    def _do_without(self, job: Job, reason: str, outcome: Outcome) -> None:
        """One bad file of a family does not keep the others out."""
        unit = job.unit
        labels = [file.label for file in unit.files if file.label in reason]
        bad = max(labels, key=len, default=unit.label)
        outcome.skipped.append(Skipped(bad, reason if labels else f"{bad}: {reason}"))
        if labels and bad in unit.separable and (rest := [file for file in unit.files if file.label != bad]):
            self.store(lineage.job_of(unit._replace(files=rest)), outcome)

    def _store_run(self, job: Job, session: Session, chunks: Iterable[Sequence[Happening]]) -> Imported:
        opened, run_id = self.opened, naming.run_id_of(job.unit.format, session.key)
        bulk = BulkRun(opened.journal, Outline(run_id), self.turn, opened.home.path)
        earlier = None if bulk.is_new else earlier_of(opened.store, bulk)
        if earlier is not None and (parting := earlier.parting(session.act_keys)):
            return self._store_run(job, replace(session, key=f"{session.key} {parting}"), chunks)
        assembler = assembly.Assembler(job.unit.format, session, self._terms, earlier)
        sharing = Sharing(run_id, session, functools.partial(self._holders, run_id), self.options.live)
        stored = bulk.run.count
        try:
            for chunk in chunks:
                (own, claims), added = sharing.own(chunk), assembler.steps.added
                bulk.add(assembler.feed(own), claims)
                self._count_steps(assembler.steps.added - added)
            is_own = bool(assembler.steps.count or not sharing.held)
            if is_own:
                bulk.add(assembler.finish())
            if is_changed := bulk.run.count > stored:
                bulk.add(list(_notes(job, sharing, earlier or Earlier())))
                bulk.publish()
        except (BadInput, LimitExceeded, RecursionError, Contested):
            if bulk.has_begun:
                leftovers.discard(opened.store, self.turn, run_id)
            raise
        for holder, claims in sharing.their_claims.items():
            if holder in self.options.live:
                supervised.claim_for(holder, claims, self.turn)
        steps, unknown = assembler.steps.added, assembler.not_understood if is_own else 0
        said = counted(steps, "step") + (
            f", and {counted(unknown, 'record')} not understood" if unknown else ""
        )
        has_grown = is_changed and not bulk.is_new
        return Imported(
            job.unit.label,
            run_id if is_own else None,
            is_changed,
            said,
            has_grown,
            steps,
            unknown,
            tuple(sharing.held),
        )

    def _holders(self, run_id: str, claims: Sequence[int]) -> dict[int, str]:
        with self.opened.store.read() as reader:
            holders = reader.holders(claims)
            for holder in set(holders.values()) - self._published - {run_id}:
                # Its import may yet fail, and nobody would then hold the step.
                if (row := reader.run(holder)) is None or not row.count:
                    raise Contested
                self._published.add(holder)
        return holders


def earlier_of(store: Store, bulk: BulkRun) -> Earlier:
    earlier = Earlier()
    for entry in bulk.stored_entries():
        earlier.add(entry)
    if earlier.erased:
        for entry in bulk.stored_entries():
            earlier.note_erased(entry)
        return earlier
    with store.read() as reader:
        for ref in filter(None, (earlier.plan, earlier.claim[1] if earlier.claim else None)):
            earlier.content[ref.digest] = reading.read_payload(reader, bulk.run.id, ref.digest).content
    return earlier


def _notes(job: Job, sharing: Sharing, earlier: Earlier) -> Iterator[Draft]:
    for holder, steps in (sharing.held - earlier.held_elsewhere).items():
        yield Draft(Noted(NoteCode.HELD_ELSEWHERE, {"run": holder, "steps": steps}))
    yield Draft(
        Noted(NoteCode.IMPORT_ENDED, {"sha256": job.digest, "bytes": job.size, "files": len(job.unit.files)})
    )
