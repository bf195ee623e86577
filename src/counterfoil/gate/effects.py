"""Whether a tool call may be sent, given what was sent before. docs/effects.md lists the rules."""

from typing import NamedTuple

import msgspec

from counterfoil.evidence.salting import fingerprint
from counterfoil.gate import authority
from counterfoil.gate.budget import Objection
from counterfoil.gate.requests import CallAsk, Outcome, Reconcile
from counterfoil.gate.steps import StepWriter
from counterfoil.journal import reading
from counterfoil.journal.appending import Appender
from counterfoil.journal.journal import Journal
from counterfoil.journal.leases import Leases
from counterfoil.journal.store import Reader
from counterfoil.model import reducer
from counterfoil.model.entries import HOME_STREAM, Delivery, StepRef
from counterfoil.model.state import Run
from counterfoil.model.step import Step
from counterfoil.model.vocabulary import Origin, StepCode, StepStatus

IN_DOUBT = "effect_in_doubt"
CONFLICT = "idempotency_payload_conflict"
UNDER_WAY = "effect_under_way"
ALREADY_DONE = "effect_already_done"


class Sent(NamedTuple):
    """An earlier send of an effect, in this run or another, with the secret that its fingerprint is under."""

    run: Run
    step: Step
    secret: bytes

    @property
    def ref(self) -> StepRef:
        return StepRef(self.run.id, self.step.index)

    @property
    def label(self) -> str:
        return f"{self.run.id[:8]}:{self.step.index}"


# None lets the call go, and a Sent answers it in its place.
Verdict = Sent | Objection | Reconcile | None


class EffectJudge:
    def __init__(self, journal: Journal, leases: Leases) -> None:
        self._journal, self._leases, self._steps = journal, leases, StepWriter(journal)

    def settle_orphans(self, commit: Appender, living: str | None = None) -> None:
        """End the open calls of a proxy that has died while its run goes on."""
        for step in list(commit.run.open_steps.values()):
            sender = step.delivery and step.delivery.sender
            if sender and sender != living and not self._leases.is_held(sender, 0):
                self._steps.settle(commit, step, unanswered(step, "sender_died"), {}, Origin.RECOVERY)

    def judge(self, commit: Appender, ask: CallAsk, *, placed: bool) -> tuple[Delivery, Verdict]:
        """A `placed` call is known by its place in the code, and any other by its payload."""
        delivery = Delivery(
            target=self._journal.masker.identifier(ask.target),
            fingerprint=fingerprint(commit.secret, ask.payload),
            sender=ask.sender,
        )
        if not ask.effect:
            return delivery, None
        return _Case(self._journal, self._leases, commit, ask, delivery).decide(placed)


class _Case:
    def __init__(
        self, journal: Journal, leases: Leases, commit: Appender, ask: CallAsk, delivery: Delivery
    ) -> None:
        self._journal, self._leases, self._commit, self._ask = journal, leases, commit, ask
        self._run, self._effects, self._plain = commit.run, commit.run.effects, delivery
        self._like = (commit.run.turn, delivery.target, delivery.fingerprint)
        self._named_key = None if ask.key is None else self._digest_of(ask.key)

    def decide(self, placed: bool) -> tuple[Delivery, Verdict]:
        known = None if self._ask.repeats is None else self._run.steps[self._ask.repeats]
        if known is not None and any(
            step.may_have_happened for step in self._effects.by_key.get(_key_of(known), ())
        ):
            if _named_key_of(known) != self._named_key:
                return self._refuse(self._conflict(self._here(known), "another key"))
            return self._under_key(_key_of(known)) or self._afresh()
        if self._named_key is not None and (decided := self._under_key(self._named_key)):
            return decided
        if not placed and (done := self._effects.answer_to(self._like, len(self._run.attempts))):
            return self._replay(self._here(done))
        doubts = [step for step in self._effects.in_doubt.values() if self._has_our_target(step)]
        if doubts and not placed and self._named_key is None:
            equal = (step for step in doubts if self._is_equal(self._here(step)) and not _named_key_of(step))
            if (retried := next(equal, None)) and (decided := self._under_key(_key_of(retried))):
                return decided
        if doubts:
            return self._refuse(self._hold(self._here(doubts[-1])))
        if not placed and (unheard := self._unheard()):
            return self._delivery(repeats=unheard.ref), self._already_done(unheard)
        return self._afresh()

    def _under_key(self, key: str) -> tuple[Delivery, Verdict] | None:
        """None if nothing that was sent under this key can have happened."""
        sends = [sent for sent in self._sends(key) if sent.step.may_have_happened]
        if not sends:
            return None
        if differing := next((sent for sent in sends if not self._is_equal(sent)), None):
            return self._refuse(self._conflict(differing, "another payload"))
        if done := [sent for sent in sends if sent.step.status == StepStatus.OK]:
            return self._replay(max(done, key=_how_telling))
        if running := next((sent for sent in sends if sent.step.settled is None), None):
            message = (
                f"The same effect is being sent now, as step {running.label}. Try again once that has ended."
            )
            return self._refuse(Objection(UNDER_WAY, message))
        keyed_until = min(self._keyed_until(sent.step) for sent in sends)
        if self._commit.now < keyed_until:
            return self._delivery(key, keyed_until, sends[-1].ref), None
        if self._ask.can_reconcile:
            return self._plain, Reconcile(sends[-1].ref, self._ask.key or key)
        return self._refuse(self._hold(sends[-1], expired=keyed_until > 0))

    def _afresh(self) -> tuple[Delivery, Verdict]:
        # A call that goes on with the answer to a question must look the same to its server.
        asked = self._effects.awaiting_input.get(self._like)
        key = (
            self._named_key
            or (asked and not _named_key_of(asked) and _key_of(asked))
            or self._journal.ambient.new_id()
        )
        lifetime_ms = self._ask.key_lifetime_ms
        return self._delivery(
            key, None if lifetime_ms is None else self._commit.now + lifetime_ms * 1000
        ), None

    def _replay(self, source: Sent) -> tuple[Delivery, Verdict]:
        return self._delivery(
            self._named_key or _key_of(source.step),
            repeats=source.ref,
            named=self._named_key is not None or _named_key_of(source.step) is not None,
        ), source

    def _refuse(self, objection: Objection) -> tuple[Delivery, Verdict]:
        return self._delivery(), objection

    def _delivery(
        self,
        key: str | None = None,
        keyed_until: int | None = None,
        repeats: StepRef | None = None,
        named: bool = False,
    ) -> Delivery:
        named = named or (key is not None and key == self._named_key)
        return msgspec.structs.replace(
            self._plain,
            effect=True,
            key=key,
            named=named,
            shared=named and self._ask.shared,
            keyed_until=keyed_until,
            grant=authority.grant_id(self._commit),
            repeats=repeats,
        )

    def _digest_of(self, key: str) -> str:
        """A key may name a person or an order, and entries cannot be erased."""
        encoded = key.encode(errors="surrogatepass")
        if not self._ask.shared:
            return fingerprint(self._commit.secret, b"key\n%s\n%s" % (self._plain.target.encode(), encoded))
        return fingerprint(reading.require_row(self._commit.reader, HOME_STREAM).secret, b"key\n" + encoded)

    def _sends(self, key: str) -> list[Sent]:
        sends: list[Sent] = []
        if self._ask.shared and key == self._named_key:
            self._commit.lock_key(key)
            for run_id in self._commit.reader.runs_using(key, self._commit.run.project):
                if run_id != self._run.id:
                    run, secret = self._other_run(self._commit.reader, run_id)
                    sends += [Sent(run, step, secret) for step in run.effects.by_key.get(key, ())]
        return sends + [self._here(step) for step in self._effects.by_key.get(key, ())]

    def _other_run(self, reader: Reader, run_id: str) -> tuple[Run, bytes]:
        run, row = reading.unlocked_run(reader, run_id)
        if (attempt := run.open_attempt) is not None and not self._leases.is_held(run_id, attempt.number):
            # It may have ended in good order since.
            reading.follow(reader, run)
            if run.open_attempt is attempt:
                reducer.presume_dead(run)
        return run, row.secret

    def _here(self, step: Step) -> Sent:
        return Sent(self._run, step, self._commit.secret)

    def _has_our_target(self, step: Step) -> bool:
        return step.delivery is not None and step.delivery.target == self._plain.target

    def _is_equal(self, sent: Sent) -> bool:
        return sent.step.delivery is not None and sent.step.delivery.fingerprint == fingerprint(
            sent.secret, self._ask.payload
        )

    def _keyed_until(self, step: Step) -> int:
        """Both the send in doubt and this one must say that the sink deduplicates. Otherwise 0."""
        recorded, lifetime_ms = step.delivery and step.delivery.keyed_until, self._ask.key_lifetime_ms
        return min(recorded, step.started_at + lifetime_ms * 1000) if recorded and lifetime_ms else 0

    def _unheard(self) -> Sent | None:
        late = (step for step in self._effects.unheard.values() if step.code != StepCode.RESOLVED)
        return next(
            (self._here(step) for step in late if self._has_our_target(step)),
            None,
        )

    def _hold(self, doubt: Sent, *, expired: bool = False) -> Objection:
        earlier = f"An earlier call to {doubt.step.opened.name}" + (
            ", whose key has expired," if expired else ""
        )
        message = f"This call was not sent. {advice_on_doubt(earlier, doubt.label)}"
        if not expired and self._commit.now < self._keyed_until(doubt.step):
            message += " A repeat of exactly that call, with the same key, is safe and will be sent."
        return Objection(
            IN_DOUBT, message, aside=f" That call had {self._quote(doubt, 'input')}{self._quote_key(doubt)}."
        )

    def _conflict(self, earlier: Sent, difference: str) -> Objection:
        if earlier.run.erasures:
            difference = "a payload that can no longer be compared, as content of that run was erased"
        message = (
            f"This call was not sent. Step {earlier.label} ({earlier.step.opened.name}) is the same effect, with "
            f"{difference}. Send what was recorded, or make this an effect of its own, with its own key."
        )
        asked = reading.excerpt(self._journal.masker.mask(self._ask.payload)[0])
        return Objection(
            CONFLICT,
            message,
            aside=f" Recorded: {self._quote(earlier, 'input')}{self._quote_key(earlier)}. Asked: {asked}.",
        )

    def _already_done(self, done: Sent) -> Objection:
        message = (
            f"This call was not sent. An earlier call to {done.step.opened.name}, step {done.label}, whose answer "
            "never reached you, did happen. If you want this one as well, make it again."
        )
        return Objection(
            ALREADY_DONE,
            message,
            aside=f" That call had {self._quote(done, 'input')}, and gave {self._quote(done, 'output')}.",
        )

    def _quote(self, sent: Sent, role: str) -> str:
        return reading.quote(self._commit.reader, sent.run, sent.step.payloads.get(role))

    def _quote_key(self, sent: Sent) -> str:
        return f" under the key {self._quote(sent, 'key')}" if "key" in sent.step.payloads else ""


def advice_on_doubt(call: str, label: str) -> str:
    return (
        f"{call} may or may not have happened (step {label}). Do not try it another way. Find out whether it did, "
        f"and tell the user, who lifts the hold on that tool with `counterfoil resolve {label} --done` or `--not-done`."
    )


def unanswered(step: Step, code: str) -> Outcome:
    """How a call ends when its reply is lost. One that changes nothing leaves nothing to doubt."""
    return Outcome(status=StepStatus.IN_DOUBT if step.is_effect else StepStatus.INTERRUPTED, code=code)


def _key_of(step: Step) -> str:
    return (step.delivery and step.delivery.key) or ""


def _named_key_of(step: Step) -> str | None:
    return step.delivery.key if step.delivery and step.delivery.named else None


def _how_telling(sent: Sent) -> tuple[bool, bool]:
    return "output" in sent.step.payloads, sent.step.code not in (StepCode.REPLAYED, StepCode.SAME_EFFECT)
