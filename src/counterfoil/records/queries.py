"""Finds runs and reads them. A run's status is what its entries say, plus whether its lease is held."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import cast

import msgspec

from counterfoil.home import DATABASE_VARIABLE, SERVER_VARIABLE, Home
from counterfoil.journal import opening
from counterfoil.journal.leases import Leases
from counterfoil.journal.scoped import scoped
from counterfoil.journal.store import Reader, RunRow, Store
from counterfoil.model.errors import BadInput, RunNotFound, StoreDamaged
from counterfoil.model.references import RUN_ID
from counterfoil.model.state import Run, Summary

NO_RUNS = "There are no runs yet. Record one with `counterfoil run -- COMMAND`, or see `counterfoil demo`."


@contextmanager
def open_store(home: Home) -> Iterator[Store]:
    """Reading never creates a home."""
    if not home.has_journal():
        raise RunNotFound(NO_RUNS)
    if home.server is not None:
        from counterfoil.records.remote.reading import RemoteStore

        yield cast(Store, RemoteStore(home))
        return
    with closing(opening.store_of(home)) as store:
        yield scoped(store, home.project)


def needs_the_journal() -> BadInput:
    return BadInput(
        f"This cannot be done through a server. Do it where the journal is, without {SERVER_VARIABLE}, "
        f"or with {DATABASE_VARIABLE} in its place."
    )


def leases_of(home: Home) -> Leases:
    if home.server is not None:
        from counterfoil.records.remote.reading import RemoteLeases

        return cast(Leases, RemoteLeases(home))
    return opening.leases_to_read(home)


def find_run(reader: Reader, reference: str) -> RunRow:
    """`reference` is `last`, a name (the newest run wins), an id or a unique prefix of one."""
    if reference == "last":
        found = reader.runs(limit=1)
    elif RUN_ID.fullmatch(reference) and (row := reader.run(reference)) and row.count:
        # Or an agent could hide a run, by taking its id as a name.
        found = [row]
    elif reference and reference.isprintable():
        found = reader.runs(name=reference, limit=1) or reader.runs(id_prefix=reference.lower(), limit=2)
    else:
        found = []
    if len(found) > 1:
        raise RunNotFound(f"More than one run's id starts with {reference}. Give more of it.")
    if found:
        return found[0]
    if reference == "last":
        raise RunNotFound(NO_RUNS)
    raise RunNotFound(f"No run or file is called {reference!r}. `counterfoil runs` lists the runs.")


def id_of(home: Home, reference: str) -> str:
    with open_store(home) as store, store.read() as reader:
        return find_run(reader, reference).id


def current_run(home: Home, reference: str) -> Run:
    with open_store(home) as store:
        return load_run(store, leases_of(home), reference)


def load_run(store: Store, leases: Leases, reference: str) -> Run:
    # Listing runs has no need of these.
    from counterfoil.journal import reading
    from counterfoil.model import reducer

    with store.read() as reader:
        row = find_run(reader, reference)
        run = Run(id=row.id)
        reading.catch_up(reader, run, row.count)
    attempt = run.open_attempt
    if attempt is None or leases.is_held(run.id, attempt.number):
        return run
    # The attempt may have ended in good order between our read and our look at its lease.
    with store.read() as reader:
        reading.catch_up(reader, run, (reader.run(run.id) or row).count)
    if run.open_attempt is attempt:
        reducer.presume_dead(run)
    return run


def unfinished(store: Store, leases: Leases, key_prefix: str) -> list[Summary]:
    """The runs under such a resume key that have work left and no live attempt, oldest first."""
    with store.read() as reader:
        summaries = [stored_summary(row) for key, row in reader.unfinished() if key.startswith(key_prefix)]
    current = (
        load_run(store, leases, summary.id) if is_abandoned(summary, leases) else summary
        for summary in summaries
    )
    left = (
        each.summary() if isinstance(each, Run) else each
        for each in current
        if not (isinstance(each, Run) and each.is_finished)
    )
    return [summary for summary in left if not summary.is_open]


def unfinished_children(store: Store, leases: Leases, run_id: str) -> list[Summary]:
    """The runs that `open_run` or a proxy began within this one, and that have work left."""
    with store.read() as reader:
        children = [
            each for _, row in reader.unfinished() if (each := stored_summary(row)).parent_run == run_id
        ]
    return [up_to_date(store, leases, each) for each in children]


def up_to_date(store: Store, leases: Leases, summary: Summary) -> Summary:
    return load_run(store, leases, summary.id).summary() if is_abandoned(summary, leases) else summary


def stored_summary(row: RunRow) -> Summary:
    try:
        return msgspec.json.decode(row.summary, type=Summary)
    except (msgspec.DecodeError, ValueError) as cause:
        raise StoreDamaged(f"The listing of run {row.id} is damaged. Run `counterfoil verify`.") from cause


def is_abandoned(summary: Summary, leases: Leases) -> bool:
    return summary.is_open and not leases.is_held(summary.id, summary.attempt)
