"""Brings a bundle into the home, once it verifies. A later bundle of the same run adds only its new entries."""

from pathlib import Path
from typing import NamedTuple

from counterfoil.evidence.bundle import format as bundle
from counterfoil.evidence.bundle.reader import Sinks, check_bundle
from counterfoil.evidence.checking import known_format
from counterfoil.evidence.lines import open_lines
from counterfoil.formats.bundle import FORMAT, Copier
from counterfoil.journal.publishing import publish
from counterfoil.model.entries import Entry
from counterfoil.model.errors import BadInput
from counterfoil.model.references import RUN_ID
from counterfoil.model.state import Run
from counterfoil.model.vocabulary import NoteCode, Origin
from counterfoil.model.words import counted
from counterfoil.records.intake.turns import turn_in
from counterfoil.records.writing import OpenHome


class Copied(NamedTuple):
    run: str
    is_new: bool
    contents: str


def import_bundle(opened: OpenHome, path: Path) -> Copied:
    entries: list[Entry] = []
    contents: dict[str, bytes] = {}
    with open_lines(path) as file:
        if known_format(file) != bundle.FORMAT:
            raise BadInput(f"{path} holds a whole period. Export the runs to import one at a time.")
        report, source = check_bundle(file, sinks=Sinks(entries.append, contents.__setitem__))
    if report.findings or not RUN_ID.fullmatch(source.id):
        found = (
            f" (class={report.findings[0].fault} index={report.findings[0].index})" if report.findings else ""
        )
        raise BadInput(f"{path} is not intact{found}. Run `counterfoil verify` on it.")
    with opened.leases.exclusive("import"):
        with opened.store.read() as reader:
            row = reader.run(source.id)
        if row is None or not row.count:
            drafts = Copier(source, contents.get, None).drafts(iter(entries))
            is_new = publish(opened.journal, source.id, drafts, turn_in(opened))
        else:
            is_new = _grow(opened, path, source, entries, contents)
    return Copied(source.id, is_new, counted(len(source.steps), "step"))


def _grow(
    opened: OpenHome, path: Path, source: Run, entries: list[Entry], contents: dict[str, bytes]
) -> bool:
    stored = opened.journal.current(source.id)
    if stored.imported != FORMAT:
        return False
    last = next(
        note.noted.facts for note in reversed(stored.notes) if note.noted.code == NoteCode.IMPORT_ENDED
    )
    if (count := int(last["entries"])) >= source.count:
        return False
    if entries[count - 1].hash != last["head"]:
        raise BadInput(
            f"{path} has another history than the run {source.id[:8]} that is here. Import it into another home."
        )
    drafts = list(Copier(source, contents.get, stored).drafts(iter(entries[count:])))
    packed = [opened.journal.pack(source.id, draft.contents) for draft in drafts]
    with opened.journal.append(source.id) as commit:
        for draft, payloads in zip(drafts, packed, strict=True):
            commit.add(draft.body, Origin.IMPORT, attempt=draft.attempt, step=draft.step, payloads=payloads)
    return True
