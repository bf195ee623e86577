"""The state of one step, as the reducer builds it from entries."""

import msgspec

from counterfoil.model.entries import Charge, Delivery, PayloadRef, Payout, Ruling, StepOpened, StepSettled
from counterfoil.model.vocabulary import StepCode, StepStatus


class Step(msgspec.Struct, kw_only=True, gc=False):
    index: int
    opened: StepOpened
    origin: str
    attempt: int | None
    turn: str | None
    intent_hash: str
    started_at: int
    parent: int | None
    caused_by: int | None
    payloads: dict[str, PayloadRef]
    delivery: Delivery | None = None
    ruling: Ruling | None = None
    payouts: tuple[Payout, ...] = ()
    # The approval that it waits for, or that decided it.
    approval: str | None = None
    waiting: bool = False
    settled: StepSettled | None = None
    ended_at: int | None = None
    # How many steps the run had when this one first settled.
    steps_at_end: int | None = None
    # The entry that holds the step's latest receipt.
    receipt_seq: int | None = None
    late: bool = False
    # What late outcomes took the place of.
    replaced_payloads: tuple[dict[str, PayloadRef], ...] = ()

    @property
    def status(self) -> str:
        return self.settled.status if self.settled else StepStatus.RUNNING

    @property
    def code(self) -> str | None:
        return self.settled.code if self.settled else None

    @property
    def charge(self) -> Charge | None:
        return self.settled.charge if self.settled else None

    @property
    def is_effect(self) -> bool:
        return self.delivery is not None and self.delivery.effect

    @property
    def may_have_happened(self) -> bool:
        return self.status in (StepStatus.RUNNING, StepStatus.IN_DOUBT, StepStatus.OK)

    @property
    def can_settle(self) -> bool:
        """A person's word on a call gives way to the call's own reply."""
        return self.status in (StepStatus.RUNNING, StepStatus.IN_DOUBT) or self.code == StepCode.RESOLVED
