"""Lists the calls that wait for a person, and records that person's answer."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from counterfoil.ambient import SYSTEM
from counterfoil.gate.approvals import Approvals, Approver
from counterfoil.home import Home
from counterfoil.journal.store import Reader
from counterfoil.model.access import Need
from counterfoil.model.errors import BadInput, NewerFormat
from counterfoil.model.policy import decode_policy
from counterfoil.model.state import Approval, Run
from counterfoil.model.vocabulary import IdentifiedBy, RunStatus
from counterfoil.records import grants, queries, witnessing
from counterfoil.records.recorded import stored_content
from counterfoil.records.remote.serving import Once, served
from counterfoil.records.writing import acting_user, open_for_writing

_ID_PREFIX = re.compile("[0-9a-f]{4,}")


class Waiting(NamedTuple):
    run: Run
    approval: Approval
    arguments: bytes
    masked: int
    folder: bytes | None
    why: str | None


def waiting(home: Home) -> list[Waiting]:
    if not home.has_journal():
        return []
    found: list[Waiting] = []
    with queries.open_store(home) as store:
        with store.read() as reader:
            run_ids = dict.fromkeys(run_id for _, run_id in reader.approvals(expiring_after=SYSTEM.now_us()))
        for run in (queries.load_run(store, queries.leases_of(home), run_id) for run_id in run_ids):
            # Unless it was interrupted, a controller's run that has ended has had its terminal.
            is_closed = run.is_controlled and run.end is not None and run.status != RunStatus.INTERRUPTED
            undecided = (
                []
                if run.is_finished or is_closed
                else [each for each in run.open_approvals.values() if each.decided is None]
            )
            with store.read() as reader:
                if live := [each for each in undecided if each.expires_at > SYSTEM.now_us()]:
                    reasons = _reasons_of_rules(reader, run)
                    found += [_described(reader, run, each, reasons) for each in live]
    return found


def _described(reader: Reader, run: Run, approval: Approval, reasons: Mapping[str, str | None]) -> Waiting:
    step = run.steps[approval.step]
    payloads = step.payloads
    arguments, folder = payloads.get("changed_input") or payloads["input"], payloads.get("folder")
    return Waiting(
        run,
        approval,
        stored_content(reader, run, arguments.digest),
        arguments.masked,
        stored_content(reader, run, folder.digest) if folder else None,
        reasons.get(step.ruling.rule) if step.ruling else None,
    )


def _reasons_of_rules(reader: Reader, run: Run) -> dict[str, str | None]:
    """An entry holds only the rule's name, so its words are looked up in the run's policy, as that is masked."""
    from counterfoil.gate.policy import cedar

    if run.policy is None:
        return {}
    try:
        sources = decode_policy(stored_content(reader, run, run.policy.digest)).sources
        rules = [rule for each in sources for rule in cedar.parse(each.name, each.cedar).rules.values()]
    except (NewerFormat, cedar.BadPolicy):
        # An erasure or a mask has made it unreadable, and the call must still be listed.
        return {}
    reasons: dict[str, set[str | None]] = {}
    for rule in rules:
        if rule.asks:
            reasons.setdefault(rule.name, set()).add(rule.reason)
    # Of several rules with one name, we cannot tell which it was.
    return {name: given.pop() for name, given in reasons.items() if len(given) == 1}


def decide(
    home: Home, reference: str, approved: bool, why: str | None, *, by: str | None = None
) -> tuple[Run, Approval]:
    """`reference` is an approval's id, or the start of one. `by` names a server's caller."""
    run_id, approval_id = _decide(home, reference, approved, why, by=by)
    run = queries.current_run(home, run_id)
    return run, run.approvals[approval_id]


@served("approval.decide", Need.DECIDE)
def _decide(
    home: Home, reference: str, approved: bool, why: str | None, *, by: str | None, once: Once | None = None
) -> tuple[str, str]:
    matches = []
    if home.has_journal() and _ID_PREFIX.fullmatch(reference):
        with queries.open_store(home) as store, store.read() as reader:
            matches = reader.approvals(id_prefix=reference)
    if len(matches) != 1:
        problem = "More than one approval's id starts with" if matches else "No approval has the id"
        raise BadInput(f"{problem} {reference!r:.40}. `counterfoil approvals` lists them.")
    approval_id, run_id = matches[0]
    if by is None:
        approver = Approver(grants.person_key(home), grants.saved_login(home), acting_user())
    else:
        # The home's login is its owner's, and must not vouch for anyone else.
        approver = Approver(grants.person_key(home), None, by, IdentifiedBy.SERVER)
    with open_for_writing(home) as opened:
        Approvals(opened.journal).decide(run_id, approval_id, approved, approver, why, once)
        witnessing.submit_in_background(opened.store)
    return run_id, approval_id
