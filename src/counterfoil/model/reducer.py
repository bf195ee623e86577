"""The one fold from entries to state, shared by live runs, recovery, reports and the verifier.

It does no I/O and reads no clock. It updates the state in place, because a copy for each entry
would make a long run quadratic; it checks an entry before changing anything.
"""

from counterfoil.model.entries import (
    HOME_STREAM,
    AttemptEnded,
    AttemptStarted,
    AuthorityPresented,
    BudgetSet,
    ContentErased,
    Delivery,
    Entry,
    Envelope,
    Noted,
    OutcomeStated,
    PlanStated,
    RunCancelled,
    RunStarted,
    StepJoined,
    StepLinked,
    StepOpened,
    StepSettled,
    StopDecided,
)
from counterfoil.model.errors import IllegalEntry
from counterfoil.model.pricing import Billing
from counterfoil.model.state import (
    CANCELLED_BY_PERSON,
    Attempt,
    Authority,
    Balance,
    Erasure,
    Note,
    Plan,
    Run,
    Statement,
)
from counterfoil.model.step import Step
from counterfoil.model.vocabulary import (
    PROXY_AGENT,
    Disposition,
    Kind,
    NoteCode,
    RunStatus,
    StepStatus,
    StopKind,
)


def apply(run: Run, entry: Entry) -> None:
    """Advance `run` by one entry, or raise IllegalEntry."""
    envelope = entry.envelope
    _require(envelope.run == run.id, "it belongs to another run")
    _require(envelope.seq == run.count and envelope.prev == run.head, "it does not follow the entry before")
    if run.id != HOME_STREAM:
        _require((run.count == 0) == isinstance(entry.body, RunStarted), "only a first entry starts a run")
        _apply_body(run, entry)
    run.count += 1
    run.head = entry.hash
    run.last_entry_at = envelope.time


def lost_outcome(step: Step) -> StepSettled:
    """How a step ends when its attempt does: an action is in doubt, and a model call costs its worst."""
    if not step.opened.gated or (step.delivery is not None and not step.delivery.effect):
        return StepSettled(status=StepStatus.INTERRUPTED, code="attempt_ended")
    intent = step.opened.model
    charge = None if intent is None else intent.charge_without_usage()
    return StepSettled(status=StepStatus.IN_DOUBT, code="attempt_ended", charge=charge)


def death(run: Run) -> AttemptEnded:
    """The end of an attempt whose supervisor died."""
    return AttemptEnded(RunStatus.INTERRUPTED, Disposition.YIELDED, run.stop)


def presume_dead(run: Run) -> None:
    """Show an attempt that holds no lease as recovery will record it."""
    _end_attempt(run, death(run), run.last_entry_at)


def _apply_body(run: Run, entry: Entry) -> None:
    envelope = entry.envelope
    match entry.body:
        case StepOpened() as opened:
            _open_step(run, entry, opened)
        case StepSettled() as settled:
            step = _step_of(run, envelope)
            _require(step.can_settle, "its step is already settled")
            _settle_step(run, step, settled, envelope.time if run.imported is None else step.started_at)
            if step.late:
                step.replaced_payloads += (step.payloads,)
            step.payloads = step.payloads | envelope.payloads
            if envelope.receipt is not None:
                step.receipt_seq = envelope.seq
        case StepJoined(delivery=delivery):
            step = _step_of(run, envelope)
            _require(step.settled is None and step.delivery is None, "only an open call can be joined, once")
            _deliver(run, step, delivery)
            step.payloads = step.payloads | envelope.payloads
        case StepLinked(parent=parent, caused_by=caused_by):
            step = _step_of(run, envelope)
            _require_earlier(step.index, parent, caused_by)
            step.parent = step.parent if parent is None else parent
            step.caused_by = step.caused_by if caused_by is None else caused_by
        case RunStarted() as started:
            run.project, run.payloads, run.imported = envelope.project, envelope.payloads, started.imported
            run.started_at = envelope.time if started.at is None else started.at
            run.name, run.agent, run.parent_run = started.name, started.agent, started.parent_run
            run.resume_key = started.resume_key
        case AttemptStarted() as started:
            _require(run.open_attempt is None, "the attempt before has not ended")
            _require(envelope.attempt == len(run.attempts) + 1, "attempts count up from 1")
            _require(run.cancellation is None, "the run was cancelled")
            run.attempts.append(
                Attempt(
                    number=len(run.attempts) + 1,
                    started=started,
                    started_at=envelope.time,
                    payloads=envelope.payloads,
                )
            )
            run.effects.start_attempt()
            # A proxy's earlier session can never be opened again, as a program's earlier turn can.
            earlier = {} if run.agent == PROXY_AGENT else run.unfinished_turns
            run.unfinished_turns = earlier | {started.turn: None}
            run.budget = run.budget if started.budget is None else started.budget
            run.stop = None
        case AttemptEnded() as ended:
            _end_attempt(run, ended, envelope.time)
        case StopDecided(reason=reason):
            run.stop = reason
        case RunCancelled(by=by):
            run.cancellation = Statement(word=by, time=envelope.time, payloads=envelope.payloads)
            run.stop = CANCELLED_BY_PERSON
        case OutcomeStated(status=status):
            run.outcomes.append(Statement(word=status, time=envelope.time, payloads=envelope.payloads))
        case BudgetSet(limit=limit):
            run.budget = limit
            if run.stop is not None and run.stop.kind == StopKind.BUDGET:
                run.stop = None
        case AuthorityPresented() as presented:
            held = presented.tokens if run.authority is None else run.authority.presented.tokens
            _require(bool(held) and held == presented.tokens, "a run has one grant")
            run.authority = Authority(
                presented, run.authority.login if run.authority else envelope.payloads.get("login")
            )
        case ContentErased() as notice:
            run.erasures.append(Erasure(notice, envelope.time))
            run.erased.update(notice.digests)
        case PlanStated(source=source):
            run.plans.append(
                Plan(source=source, turn=run.turn, step=envelope.step, payloads=envelope.payloads)
            )
        case Noted() as noted:
            run.notes.append(
                Note(noted=noted, time=envelope.time, step=envelope.step, payloads=envelope.payloads)
            )
            run.totals.unpriced_calls += noted.code == NoteCode.ROUTE_UNMETERED
        case _:
            run.unknown_entries += 1


def _open_step(run: Run, entry: Entry, opened: StepOpened) -> None:
    envelope, index = entry.envelope, len(run.steps)
    _require(envelope.step == index, "steps count up from 0")
    _require_earlier(index, opened.parent, opened.caused_by)
    step = Step(
        index=index,
        opened=opened,
        origin=envelope.origin,
        attempt=envelope.attempt,
        intent_hash=entry.hash,
        started_at=envelope.time if opened.at is None else opened.at,
        turn=run.turn,
        parent=opened.parent,
        caused_by=opened.caused_by,
        payloads=envelope.payloads,
    )
    if opened.delivery is not None:
        _deliver(run, step, opened.delivery)
    run.steps.append(step)
    run.open_steps[index] = step
    run.step_by_request[opened.request] = index
    run.totals.tool_calls += opened.kind == Kind.TOOL_CALL
    run.totals.model_requests += opened.model is not None
    _tally(run, step, 1)


def _deliver(run: Run, step: Step, delivery: Delivery) -> None:
    repeats = delivery.repeats.step if delivery.repeats and delivery.repeats.run == run.id else None
    _require(repeats is None or 0 <= repeats < len(run.steps), "it repeats no step of the run")
    step.delivery = delivery
    run.effects.opened(step, None if repeats is None else run.steps[repeats])


def _settle_step(run: Run, step: Step, settled: StepSettled, time: int) -> None:
    _tally(run, step, -1)
    step.late = step.settled is not None
    step.settled, step.ended_at = settled, time
    if run.open_steps.pop(step.index, None) is not None:
        step.steps_at_end = len(run.steps)
    run.effects.settled(step)
    _tally(run, step, 1)


def _end_attempt(run: Run, ended: AttemptEnded, time: int) -> None:
    attempt = run.open_attempt
    if attempt is None:
        raise IllegalEntry("no attempt is open")
    for step in list(run.open_steps.values()):
        _settle_step(run, step, lost_outcome(step), time)
    attempt.ended, attempt.ended_at = ended, time
    if ended.disposition == Disposition.DONE:
        run.unfinished_turns.pop(attempt.started.turn, None)


def _tally(run: Run, step: Step, sign: int) -> None:
    """Add a model call's present share of the totals, or take it back before the step changes."""
    intent, charge = step.opened.model, step.charge
    if intent is None:
        return
    totals = run.totals
    reserved = sign * (intent.reserved or 0) if step.settled is None else 0
    totals.reserved += reserved
    for account in intent.accounts:
        before = run.accounts.get(account, Balance())
        spent = sign * (charge.cost or 0) if charge else 0
        run.accounts[account] = Balance(before.spent + spent, before.reserved + reserved)
    if charge is None:
        return
    totals.model_calls += sign
    if charge.cost is None:
        totals.unpriced_calls += sign
    elif intent.billing == Billing.SUBSCRIPTION:
        totals.subscription += sign * charge.cost
    else:
        totals.billed += sign * charge.cost
    totals.unpriced_calls += sign * (charge.incomplete and charge.cost is not None)
    totals.estimated_calls += sign * (charge.estimate is not None)
    if (usage := charge.usage) is not None:
        totals.input_tokens += sign * usage.input
        totals.cache_read_tokens += sign * usage.cache_read
        totals.cache_write_tokens += sign * usage.cache_write
        totals.output_tokens += sign * usage.output
        totals.reasoning_tokens += sign * usage.reasoning


def _step_of(run: Run, envelope: Envelope) -> Step:
    if envelope.step is None or not 0 <= envelope.step < len(run.steps):
        raise IllegalEntry("it names no step of the run")
    return run.steps[envelope.step]


def _require_earlier(index: int, *links: int | None) -> None:
    for link in links:
        _require(link is None or 0 <= link < index, "a step can link only to an earlier one")


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise IllegalEntry(otherwise)
