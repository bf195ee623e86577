"""Removes content and keeps the proof. Each erasure is a signed entry, so that the run still verifies."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from counterfoil.evidence import receipts
from counterfoil.home import Home
from counterfoil.journal import leftovers, reading
from counterfoil.journal.journal import SECRET_BYTES, Journal
from counterfoil.journal.leases import Leases
from counterfoil.journal.store import Store
from counterfoil.model.content import SOURCE_ROLE
from counterfoil.model.entries import ContentErased, PayloadRef, SignedReceipt
from counterfoil.model.errors import BadInput
from counterfoil.model.state import Run
from counterfoil.model.vocabulary import UNNAMED_PROXY_KEY, Origin, RunStatus
from counterfoil.records import catalogue, queries, witnessing
from counterfoil.records.writing import acting_user, open_for_writing

REASON_CHARACTERS_MAX = 500
MATCH_CHARACTERS_MIN = 3
_ESCAPE_DEPTH_MAX = 4
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')


class Selection(NamedTuple):
    """Each part that is given narrows it."""

    run: str | None = None
    step: int | None = None
    role: str | None = None
    text: str | None = None
    ended_before: int | None = None


class Doomed(NamedTuple):
    """What would go from one run. `matching_entries` have the text in signed fields, which stay."""

    run: Run
    uses: list[tuple[int | None, str, PayloadRef]]
    matching_entries: list[int]

    @property
    def digests(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(ref.digest for _, _, ref in self.uses))


class ErasurePlan(NamedTuple):
    doomed: list[Doomed]
    # They have content that would go, and are left alone, as they may still add it again.
    live: list[Run]
    # Retention leaves these alone until they are finished or cancelled.
    resumable: list[Run]


def plan_erasure(home: Home, selection: Selection) -> ErasurePlan:
    if selection.text is not None and len(selection.text.strip()) < MATCH_CHARACTERS_MIN:
        raise BadInput(
            f"Text of under {MATCH_CHARACTERS_MIN} characters would match almost everything. Give more."
        )
    plan = ErasurePlan([], [], [])
    with queries.open_store(home) as store:
        for run in _runs(store, queries.leases_of(home), selection):
            roles = {role for index, role, _ in run.payload_refs() if selection.step in (None, index)}
            if selection.run is not None and selection.role is not None and selection.role not in roles:
                raise BadInput(
                    f"There is no payload called {selection.role}. There are: {', '.join(sorted(roles))}."
                )
            doomed = _doomed(store, run, selection)
            if doomed.uses and run.open_attempt is not None:
                plan.live.append(run)
            elif doomed.uses and selection.ended_before is not None and _awaits_resume(run):
                plan.resumable.append(run)
            elif doomed.uses or doomed.matching_entries:
                plan.doomed.append(doomed)
    return plan


def erase(home: Home, plan: ErasurePlan, reason: str, text: str | None = None) -> None:
    """With nothing left to erase it still scrubs the files, so that a repeat finishes one that was cut short."""
    check_reason(reason, text)
    with open_for_writing(home) as opened:
        journal = opened.journal
        by, reason = (
            journal.masker.identifier(acting_user()),
            journal.masker.mask(reason.encode())[0].decode(errors="replace"),
        )
        for doomed in plan.doomed:
            if doomed.uses:
                opened.attempts.recover(doomed.run.id)
                _erase_from(journal, doomed.run.id, ContentErased(doomed.digests, by, reason))
        # An import that was cut short may have left the same content, in a run that no command shows.
        with opened.leases.exclusive("import"):
            leftovers.discard_all(journal.store, journal.store.write)
            journal.store.scrub()
        catalogue.remove_erased(home, journal.store)
        witnessing.submit_in_background(journal.store)


def check_reason(reason: str, text: str | None) -> None:
    if not reason.strip() or len(reason) > REASON_CHARACTERS_MAX or not reason.isprintable():
        raise BadInput(
            f"--reason must be 1 to {REASON_CHARACTERS_MAX} printable characters. It is kept for good."
        )
    if text is not None and text.casefold() in reason.casefold():
        raise BadInput("The reason holds the text to erase, and a reason is kept for good. Give another.")


def _erase_from(journal: Journal, run_id: str, notice: ContentErased) -> None:
    with journal.append(run_id) as commit:

        def receipt(position: int) -> SignedReceipt:
            issue = receipts.Issue(
                run_id, commit.now, position, journal.ambient.random(receipts.ID_RANDOM_BYTES)
            )
            return receipts.sign(journal.key, issue, receipts.facts_of_erasure(notice))

        commit.add(notice, Origin.PERSON, receipt=receipt)
        commit.erase(notice.digests, journal.ambient.random(SECRET_BYTES))


def _runs(store: Store, leases: Leases, selection: Selection) -> Iterator[Run]:
    with store.read() as reader:
        rows = reader.runs() if selection.run is None else [queries.find_run(reader, selection.run)]
    for row in rows:
        if selection.ended_before is not None and row.started_at >= selection.ended_before:
            continue
        run = queries.load_run(store, leases, row.id)
        if selection.step is not None:
            run.step_at(selection.step)
        ended_at = (run.attempts[-1].ended_at if run.attempts else None) or max(
            [run.started_at, *(step.started_at for step in run.steps)]
        )
        if selection.ended_before is None or (run.open_attempt is None and ended_at < selection.ended_before):
            yield run


def _awaits_resume(run: Run) -> bool:
    """Erasing such a run would leave its work half done, with no safe way to do the rest."""
    if run.status == RunStatus.QUEUED:
        return not run.erasures
    stop = run.stop_reason
    can_resume = (
        bool(run.attempts) and not run.is_finished and not run.erasures and (stop is None or stop.retryable)
    )
    if (run.resume_key or "").startswith(UNNAMED_PROXY_KEY):
        return can_resume and bool(run.effects.in_doubt)
    return can_resume and (run.resume_key is not None or bool(run.effects.by_key))


def _doomed(store: Store, run: Run, selection: Selection) -> Doomed:
    uses = [use for use in run.payload_refs() if use[2].digest not in run.erased]
    chosen = {
        ref.digest
        for index, role, ref in uses
        if selection.step in (None, index) and selection.role in (None, role)
    }
    matching_entries = []
    if selection.text is not None:
        with store.read() as reader:
            chosen = {
                digest
                for digest in chosen
                if _holds(reading.read_payload(reader, run.id, digest).content, selection.text)
            }
            matching_entries = [
                sealed.seq for sealed in reader.entries(run.id) if _holds(sealed.raw, selection.text)
            ]
    chosen = _with_copies(run, chosen)
    # Equal content is stored once, so it goes from every step that has it.
    return Doomed(run, [use for use in uses if use[2].digest in chosen], matching_entries)


def _with_copies(run: Run, chosen: set[str]) -> set[str]:
    """An imported receipt, record or source repeats a step's content, and a refusal may quote its arguments."""
    copies = {ref.digest for _, role, ref in run.payload_refs() if chosen and role == SOURCE_ROLE}
    for step in run.steps:
        going = {role for role, ref in step.payloads.items() if ref.digest in chosen}
        roles = (["leaf", "kept"] if going else []) + (["reason"] if "input" in going else [])
        copies |= {step.payloads[role].digest for role in roles if role in step.payloads}
    return chosen | copies


def _holds(data: bytes, text: str) -> bool:
    """Finds the text in any case, and however it is escaped in JSON, or in JSON within JSON."""
    content, wanted = data.decode(errors="replace"), text.casefold()
    for _ in range(_ESCAPE_DEPTH_MAX):
        if wanted in content.casefold() or "\\" not in content:
            break
        content = _ESCAPES.sub(lambda escapes: str(json.loads(f'"{escapes[0]}"')), content)
    return wanted in content.casefold()
