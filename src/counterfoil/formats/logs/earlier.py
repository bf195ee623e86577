"""What a run holds from earlier imports of its log, in far less memory than the run's state would take."""

from collections import Counter
from collections.abc import Sequence

import msgspec
from msgspec.structs import astuple

from counterfoil.formats.logs.happenings import RECALLED_FACT, Recalled
from counterfoil.formats.logs.naming import request_of
from counterfoil.model.entries import (
    AttemptEnded,
    ContentErased,
    Entry,
    Noted,
    OutcomeStated,
    PayloadRef,
    PlanStated,
    StepOpened,
    StepSettled,
)
from counterfoil.model.vocabulary import NoteCode, StepCode
from counterfoil.spilling import SpillingMap

# In place of a size that masking has changed: no output is longer.
_MASKED = 2**32 - 1


class Settlement(msgspec.Struct, gc=False):
    """Enough of how a step settled to tell whether its log now says more."""

    outcome: int
    at: int
    output_tokens: int
    output_bytes: int

    @classmethod
    def of(cls, settled: StepSettled, output_bytes: int) -> "Settlement":
        usage = settled.charge.usage if settled.charge else None
        outcome = hash((settled.status, settled.code, settled.denied_by, usage, *settled.facts.items()))
        return cls(outcome, settled.at or 0, usage.output if usage else 0, output_bytes)

    def improves_on(self, stored: "Settlement") -> bool:
        if self.at < stored.at or self.output_tokens < stored.output_tokens:
            return False
        return (
            self.output_bytes > stored.output_bytes or self.at > stored.at or self.outcome != stored.outcome
        )


class Earlier:
    def __init__(self) -> None:
        self.steps = 0
        self.index_by_request: SpillingMap[str, int] = SpillingMap()
        self._settlements: SpillingMap[int, tuple[int, ...]] = SpillingMap()
        self.recalled: dict[int | None, Recalled] = {}
        # The kinds of the steps that an import opened, and was cut short before it could settle.
        self.unsettled: dict[int, str] = {}
        self.held_elsewhere: Counter[str] = Counter()
        self.plans = self.attempts = 0
        self.plan: PayloadRef | None = None
        self.claim: tuple[str, PayloadRef | None] | None = None
        self.end: AttemptEnded | None = None
        # That of the last plan and the last claim, by digest.
        self.content: dict[str, bytes] = {}
        self.erased: set[str] = set()
        self.erased_steps: set[int] = set()

    def add(self, entry: Entry) -> None:
        payloads = entry.envelope.payloads
        if isinstance(entry.body, StepOpened) and RECALLED_FACT in entry.body.facts:
            self.recalled[entry.envelope.step] = Recalled(entry.body)
        elif isinstance(entry.body, StepSettled) and entry.envelope.step in self.recalled:
            self.recalled[entry.envelope.step].settled = entry.body
        match entry.body:
            case StepOpened(request=request, kind=kind):
                self.unsettled[self.steps] = kind
                self.index_by_request.put(request, self.steps)
                self.steps += 1
            case StepSettled() as settled:
                index, output = entry.envelope.step or 0, payloads.get("output")
                size = 0 if output is None else _MASKED if output.masked else output.size
                if settled.code != StepCode.NOT_LOGGED:
                    self._settlements.put(index, astuple(Settlement.of(settled, size)))
                self.unsettled.pop(index, None)
            case Noted(code=NoteCode.HELD_ELSEWHERE, facts=facts):
                self.held_elsewhere[str(facts["run"])] += int(facts["steps"])
            case PlanStated():
                self.plans, self.plan = self.plans + 1, payloads.get("plan")
            case OutcomeStated(status=status):
                self.claim = status, payloads.get("summary")
            case AttemptEnded() as ended:
                self.attempts, self.end = self.attempts + 1, ended
            case ContentErased(digests=digests):
                self.erased.update(digests)

    def parting(self, act_keys: Sequence[str]) -> str | None:
        """The first of these acts that the run lacks, if it also holds one that is not among them."""
        lacking = [key for key in act_keys if self.index_by_request.get(request_of(key)) is None]
        return lacking[0] if lacking and len(act_keys) - len(lacking) < self.steps else None

    def settlement(self, index: int) -> Settlement | None:
        """None for a step whose log gave no result."""
        numbers = self._settlements.get(index)
        return None if numbers is None else Settlement(*numbers)

    def note_erased(self, entry: Entry) -> None:
        """For a second pass over a run with erasures, since each comes after what it erased."""
        for ref in entry.envelope.payloads.values():
            if ref.digest in self.erased and entry.envelope.step is not None:
                self.erased_steps.add(entry.envelope.step)
