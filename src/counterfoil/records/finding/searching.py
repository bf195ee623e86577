"""Finds text. The index names the entries that may have it, and the journal's own content decides."""

import itertools
from collections.abc import Iterator

from counterfoil.home import Home
from counterfoil.journal.catalogue import Card
from counterfoil.journal.store import RunRow
from counterfoil.model.access import Need
from counterfoil.model.finding import Filters, FoundRun, Hit, Snippet
from counterfoil.records import queries
from counterfoil.records.catalogue import Desk, Watcher, consult
from counterfoil.records.finding import choosing, texts, words
from counterfoil.records.finding.batches import readable
from counterfoil.records.finding.words import Query
from counterfoil.records.remote.serving import served

_WORD_DROPPED_MAX = 15
_CONTEXT_CHARACTERS = 120


@served("runs.search", Need.READ)
def search(home: Home, text: str, filters: Filters, limit: int, watcher: Watcher) -> list[Hit]:
    """One hit for a step, the best first: whole words, then newer runs. The period is that in which the step began."""
    exact, loose = words.as_written(text), words.in_any_order(text)

    def work(desk: Desk) -> list[Hit]:
        finder = _Finder(desk, filters)
        hits: dict[tuple[str, object], Hit] = {}
        for query in (*exact, *loose):
            if hits and query in loose:
                break
            for hit in finder.hits(query, query in exact):
                _add(hits, hit)
                if len(hits) == limit:
                    return list(hits.values())
        return list(hits.values())

    return consult(home, watcher, work) if home.has_journal() else []


def _add(hits: dict[tuple[str, object], Hit], hit: Hit) -> None:
    """A hit outside any step gives way to a step that says the same, as a run's summary does to its last reply."""
    run_id = hit.run.summary.id
    if hit.step is None:
        of_run = itertools.takewhile(lambda each: each.run is hit.run, reversed(hits.values()))
        if all(each.snippet != hit.snippet for each in of_run):
            hits[run_id, hit.snippet] = hit
    else:
        hits.pop((run_id, hit.snippet), None)
        hits.setdefault((run_id, hit.step), hit)


class _Finder:
    def __init__(self, desk: Desk, filters: Filters) -> None:
        self._desk, self._filters = desk, filters
        rows = desk.rows()
        cards = desk.cards(rows, words=True, whole=True)
        chosen = choosing.by_card(choosing.by_summary(desk, rows, filters), cards, filters)
        self._runs: dict[int, tuple[RunRow, Card]] = {
            card.key: (row, card)
            for row in chosen
            if max((card := cards[row.id]).latest_step_at, row.started_at) >= (filters.since or 0)
        }
        self._keys = desk.keys(self._runs.keys(), rows)
        self._found: dict[int, FoundRun] = {}

    def hits(self, query: Query, exact: bool) -> Iterator[Hit]:
        for key, seq in self._desk.catalogue.matches(query.phrases, self._keys):
            if key in self._runs and (hit := self._hit(key, seq, query, exact)) is not None:
                yield hit

    def _hit(self, key: int, seq: int, query: Query, exact: bool) -> Hit | None:
        row, card = self._runs[key]
        with self._desk.store.read() as reader:
            if (entry := readable(row.id, seq, reader.entry(row.id, seq))) is None:
                self._desk.watcher.unreadable(row.id)
                return None
            envelope = entry.envelope
            step = None if envelope.step is None else self._desk.catalogue.step(key, envelope.step)
            time: int | None = step.at if step else row.started_at if card.imported else envelope.time
            if time == row.started_at and queries.stored_summary(row).undated:
                time = None
            if not self._filters.covers(time):
                return None
            passages = list(texts.passages(reader, envelope, step.kind if step else None))
        for passage in passages:
            if (snippet := _snippet(words.tidy("\n".join(map(str, passage.pieces))), query)) is not None:
                if key not in self._found:
                    self._found[key] = choosing.found_run(self._desk, row, card)
                kind, name = (step.kind, step.name) if step else (None, None)
                return Hit(
                    self._found[key], seq, envelope.step, kind, name, passage.role, time, snippet, exact
                )
        return None


def _snippet(text: str, query: Query) -> Snippet | None:
    if not (spans := query.spans(text)):
        return None
    start, end = max(spans, key=lambda span: span[1] - span[0])
    first, last = max(start - _CONTEXT_CHARACTERS, 0), end + _CONTEXT_CHARACTERS
    before, after = text[first:start], text[end:last]
    # A short word is left out rather than cut. A long one, such as a path, may be what tells hits apart.
    if first > 0:
        space = text.find(" ", first - 1, first + _WORD_DROPPED_MAX)
        before = "…" + (text[space + 1 : start] if space >= 0 else before)
    if last < len(text):
        space = text.rfind(" ", last - _WORD_DROPPED_MAX, last + 1)
        after = (text[end:space] if space >= 0 else after) + "…"
    return Snippet(before, text[start:end], after)


def in_order(hits: list[Hit]) -> list[Hit]:
    return sorted(hits, key=lambda hit: (-hit.run.summary.started_at, hit.run.summary.id, hit.seq))
