"""Brings other tools' records into the home. A run appears whole or not at all."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from counterfoil.home import Home
from counterfoil.journal import leftovers
from counterfoil.journal.bulk import Contested
from counterfoil.model.errors import BadInput, LimitExceeded, NewerFormat
from counterfoil.model.imports import Outcome, Progress, Skipped
from counterfoil.records import witnessing
from counterfoil.records.intake import finding, lineage, supervised, surveying, tasks, turns
from counterfoil.records.intake.finding import Found
from counterfoil.records.intake.lineage import Job
from counterfoil.records.intake.storing import Options, Storer
from counterfoil.records.intake.surveying import EXPORT, PRP, Surveyed
from counterfoil.records.intake.tasks import Done
from counterfoil.records.writing import OpenHome, open_for_writing

# Starting workers takes longer than importing less than this.
_WORTH_SHARING_BYTES = 2**22
_MEMOS_PER_COMMIT = 200

Map = Callable[[Callable[[Storer, Any], Any], Sequence[Any]], Iterator[Any]]


def import_files(
    home: Home,
    paths: Sequence[Path],
    *,
    lenient: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Without `jobs`, it uses every core if there is enough to do."""
    outcome, progress = Outcome([], [], []), progress or Progress()
    with finding.files_in(paths, outcome) as files, open_for_writing(home) as opened:
        progress.files = len(files)
        with _storing(opened, lenient, min(jobs or _jobs_for(files), len(files)), progress) as (
            storer,
            each_of,
        ):
            surveyed: list[Surveyed] = list(each_of(tasks.survey, files))
            logs = [each for each in surveyed if each.format not in (None, EXPORT, PRP)]
            _store_logs(storer, each_of, logs, outcome, progress)
        companions = surveying.companions_of(logs)
        for each in surveyed:
            if each.format in (EXPORT, PRP):
                _store_whole(opened, each, outcome)
                progress.advance(files=1)
            elif each.format is None and each.file.path.resolve() not in companions:
                _leave_out(each.file, each.problem, outcome)
        witnessing.submit_in_background(opened.store)
    order = {file.label: position for position, file in enumerate(files)}
    outcome.imported.sort(key=lambda each: order.get(each.path, 0))
    named = {str(path): position for position, path in enumerate(paths)}
    outcome.skipped.sort(key=lambda each: (named.get(each.path, len(paths)), each.path))
    return outcome


def _jobs_for(files: Sequence[Found]) -> int:
    if len(files) == 1 or sum(file.size for file in files) < _WORTH_SHARING_BYTES:
        return 1
    from counterfoil.evidence.behalf.verifier import usable_cores

    return usable_cores()


@contextmanager
def _storing(opened: OpenHome, lenient: bool, jobs: int, progress: Progress) -> Iterator[tuple[Storer, Map]]:
    """One import at a time, so that whatever is unpublished at its start or its end is left over."""
    turn = turns.turn_in(opened)
    with opened.leases.exclusive("import"):
        leftovers.discard_all(opened.store, turn)
        storer = Storer(
            opened, Options(supervised.supervised_runs(opened, turn), lenient), progress.count_steps
        )
        try:
            if jobs <= 1:
                yield storer, lambda task, items: (task(storer, item) for item in items)
                return
            from counterfoil.records.intake.workers import Workers

            with closing(Workers(storer, jobs, progress.count_steps)) as workers:
                yield storer, workers.map
        except KeyboardInterrupt:
            leftovers.discard_all(opened.store, turn)
            raise


def _store_logs(
    storer: Storer, each_of: Map, logs: Sequence[Surveyed], outcome: Outcome, progress: Progress
) -> None:
    jobs = []
    for prepared in each_of(tasks.prepare, surveying.units_of(logs)):
        if isinstance(prepared, Job):
            jobs.append(prepared)
        else:
            outcome.extend(prepared.outcome)
            progress.advance(files=len(prepared.job.unit.files))
    memos: dict[str, bytes] = {}
    for done in _uncontested(storer, each_of(tasks.store, lineage.lineages(jobs))):
        outcome.extend(done.outcome)
        progress.advance(files=len(done.job.unit.files))
        if (memo := done.memo) is not None:
            memos[done.job.memo_key] = memo
        if len(memos) == _MEMOS_PER_COMMIT:
            _remember(storer, memos)
    _remember(storer, memos)


def _uncontested(storer: Storer, results: Iterable[list[Done]]) -> Iterator[Done]:
    """What workers could not do side by side is done here afterwards, one job at a time."""
    contested = []
    for done in (done for group in results for done in group):
        if done.is_contested:
            contested.append(done)
        else:
            yield done
    for first in contested:
        [done] = tasks.store(storer, [first.job])
        done.outcome.imported[: len(first.outcome.imported)] = first.outcome.imported
        if done.is_contested:
            done.outcome.skipped.append(_changed_meanwhile(done.job.unit.label))
        yield done


def _changed_meanwhile(label: str) -> Skipped:
    return Skipped(label, f"The run of {label} changed meanwhile. Import it again.")


def _remember(storer: Storer, memos: dict[str, bytes]) -> None:
    if memos:
        with storer.turn() as writer:
            while memos:
                writer.put_import_memo(*memos.popitem())


def _store_whole(opened: OpenHome, surveyed: Surveyed, outcome: Outcome) -> None:
    from counterfoil.records.intake import whole_files

    store = whole_files.import_prp if surveyed.format == PRP else whole_files.import_export
    try:
        outcome.imported.append(store(opened, surveyed.file))
    except (BadInput, LimitExceeded, NewerFormat) as problem:
        _leave_out(surveyed.file, str(problem), outcome)
    except Contested:
        outcome.skipped.append(_changed_meanwhile(surveyed.file.label))


def _leave_out(file: Found, problem: str | None, outcome: Outcome) -> None:
    if problem is None:
        outcome.passed_over.append(file.label)
    else:
        outcome.skipped.append(Skipped(file.label, problem.replace(str(file.path), file.label)))
