"""Keeps the catalogue level with the journal. No commit to the journal waits for it: it catches up when it is read."""

import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from typing import NamedTuple, TypeVar

from counterfoil.home import Home
from counterfoil.journal import catalogue_file, opening
from counterfoil.journal.catalogue import Card, Catalogue, CatalogueDamaged, CatalogueUnusable
from counterfoil.journal.leases import Leases
from counterfoil.journal.sqlite_catalogue import SqliteCatalogue
from counterfoil.journal.store import RunRow, Store
from counterfoil.model.entries import ContentErased, Entry
from counterfoil.model.errors import StoreError
from counterfoil.records import queries

_Found = TypeVar("_Found")
# Called with the work done, and all that there is to do.
Progress = Callable[[int, int], None]

_TURN_S = 0.5
# For more runs than this, it is quicker to read every card.
_CARDS_LOOKED_UP_MAX = 1000


class Watcher(NamedTuple):
    progress: Progress = lambda done, total: None
    # Called with the id of a run whose entries could not all be read.
    unreadable: Callable[[str], None] = lambda run_id: None


class Desk(NamedTuple):
    """A journal with its catalogue."""

    store: Store
    catalogue: Catalogue
    leases: Leases
    watcher: Watcher
    # The store and the catalogue hold every project's runs, and `rows` gives only this one's.
    project: str | None = None

    def rows(self, limit: int | None = None) -> list[RunRow]:
        with self.store.read() as reader:
            return reader.runs(project=self.project, limit=limit)

    def keys(self, chosen: Collection[int], rows: Sequence[RunRow]) -> Collection[int] | None:
        """The runs to ask the catalogue about, out of all the `rows`. None stands for all that it has."""
        return None if self.project is None and len(chosen) == len(rows) else chosen

    def cards(self, rows: Sequence[RunRow], *, words: bool = False, whole: bool = False) -> dict[str, Card]:
        """Catches up on these runs, and with `words` indexes them too. `whole` says that there are no others."""
        whole = whole and self.project is None
        cards = self._stored(rows, whole)
        # Oldest first, since the index grows fastest at its end.
        behind = {row.id: lag for row in reversed(rows) if (lag := _lag(cards.get(row.id), row, words))}
        gone = dict.fromkeys(cards.keys() - {row.id for row in rows} if whole else (), 1)
        if not behind and not gone:
            return cards
        self._work_off(gone | behind, words)
        return self._stored(rows, whole)

    def _stored(self, rows: Sequence[RunRow], whole: bool) -> dict[str, Card]:
        if whole or len(rows) > _CARDS_LOOKED_UP_MAX:
            return {card.id: card for card in self.catalogue.cards()}
        return {row.id: card for row in rows if (card := self.catalogue.card(row.id))}

    def _work_off(self, lags: dict[str, int], words: bool) -> None:
        total, done = sum(lags.values()), 0
        # Every card comes before any words, since a card can show that words already indexed must go.
        for pass_words in (False, True) if words else (False,):
            pending = deque(lags if not pass_words else self._unindexed())
            while pending:
                # The journal is read under the catalogue's lock, so that an erasure cannot slip in between.
                with self.catalogue.write():
                    deadline = time.monotonic() + _TURN_S
                    while pending:
                        noted, more = self._advance(pending[0], pass_words)
                        done += noted
                        if not more:
                            pending.popleft()
                        if time.monotonic() >= deadline:
                            break
                self.watcher.progress(min(done, total - 1), total)
        self.watcher.progress(total, total)

    def _unindexed(self) -> list[str]:
        cards = sorted(self.catalogue.cards(), key=lambda card: card.key)
        return [card.id for card in cards if card.indexed < card.count]

    def _advance(self, run_id: str, words: bool) -> tuple[int, bool]:
        """Notes one batch. Returns how many entries that was, and whether there are more."""
        # A catalogue that is level has no need of these.
        from counterfoil.records.finding import batches, noting

        card = self.catalogue.card(run_id)
        with self.store.read() as reader:
            row = reader.run(run_id)
            if row is None or row.count == 0:
                if card is not None:
                    self.catalogue.forget(card)
                return 0, False
            card = card or self.catalogue.new_card(run_id, row.started_at, row.count)
            # Entries past the row's count are those of an import that is not yet published.
            start, stop = (card.indexed, card.count) if words else (card.count, row.count)
            entries = list(batches.batch(reader, run_id, start, stop))
            if not words and _is_outdated(card, row, entries):
                self.catalogue.forget(card)
                return 0, True
            (noting.note_words if words else noting.note_facts)(self.catalogue, reader, card, entries)
        self.catalogue.put_card(card)
        if start < stop and not entries:
            self.watcher.unreadable(run_id)
        return len(entries), bool(entries) and start + len(entries) < stop


def consult(home: Home, watcher: Watcher, work: Callable[[Desk], _Found]) -> _Found:
    """`work` is begun again on a new catalogue if this one is damaged, and on a copy if it cannot be written."""
    with queries.open_store(home._replace(project=None)) as store:
        if home.database_url is not None:
            shared = opening.postgres_catalogue(home.database_url)
            desk = Desk(store, shared, queries.leases_of(home), watcher, home.project)
            try:
                return work(desk)
            except CatalogueDamaged:
                shared.rebuild()
                return work(desk)

        def attempt(scratch: bool) -> _Found:
            with closing(SqliteCatalogue(home.catalogue, scratch=scratch)) as catalogue:
                return work(Desk(store, catalogue, queries.leases_of(home), watcher, home.project))

        try:
            try:
                return attempt(False)
            except CatalogueDamaged:
                catalogue_file.discard(home.catalogue)
                return attempt(False)
        except (CatalogueDamaged, CatalogueUnusable):
            return attempt(True)


def remove_erased(home: Home, store: Store) -> None:
    """Call it after an erasure is in the journal. It also finishes for any earlier one that was cut short."""
    if home.database_url is not None:
        consult(home, Watcher(), lambda desk: _forget_erased(store, desk.catalogue, desk.leases))
        return
    try:
        try:
            if home.catalogue.exists():
                with closing(SqliteCatalogue(home.catalogue)) as catalogue:
                    _forget_erased(store, catalogue, queries.leases_of(home))
                return
        except CatalogueDamaged:
            pass
        # Its WAL may have outlived it.
        catalogue_file.discard(home.catalogue)
    except CatalogueUnusable as cause:
        raise StoreError(
            f"{cause} Erased words may remain in it until you run this command again."
        ) from cause


def _forget_erased(store: Store, catalogue: Catalogue, leases: Leases) -> None:
    unreadable: set[str] = set()
    desk = Desk(store, catalogue, leases, Watcher(unreadable=unreadable.add))
    # Under the lock, to see what a command that read the content just in time has made of it.
    with catalogue.write():
        known = {card.id for card in catalogue.cards()}
    desk.cards([row for row in desk.rows() if row.id in known], whole=True)
    with catalogue.write():
        for card in filter(None, map(catalogue.card, unreadable)):
            catalogue.forget(card)
    catalogue.scrub()


def _lag(card: Card | None, row: RunRow, words: bool) -> int:
    """About how many entries there are to note."""
    if card is None:
        return row.count * (1 + words)
    behind = 0 if card.head == row.head else max(row.count - card.count, 1)
    return behind + (max(row.count - card.indexed, 0) if words else 0)


def _is_outdated(card: Card, row: RunRow, entries: Sequence[Entry]) -> bool:
    """Whether content was erased, or the journal is another one, as after a restore from a backup."""
    if card.count >= row.count:
        return card.count > row.count or card.head != row.head
    if entries and card.count >= card.made_at and entries[0].envelope.prev != card.head:
        return True
    return any(
        isinstance(entry.body, ContentErased) and entry.envelope.seq >= card.made_at for entry in entries
    )
