"""The state of a run that is being imported, from which its summary is made."""

from msgspec.structs import astuple

from counterfoil.model import metering, reducer
from counterfoil.model.entries import Body, Charge, Entry, Envelope, StepOpened, StepSettled
from counterfoil.model.pricing import Billing, Usage
from counterfoil.model.state import Run
from counterfoil.model.vocabulary import Kind
from counterfoil.spilling import SpillingMap

_TOOL_CALL, _SCRIPT = Kind.TOOL_CALL.value, Kind.SCRIPT.value
# What the totals take from a charge: cost, usage, estimate and whether it is incomplete.
_Tallied = tuple[int | None, tuple[int, ...] | None, str | None, bool]


class Fold:
    """The whole state, as the reducer gives it."""

    def __init__(self, run_id: str) -> None:
        self.run = Run(id=run_id)

    def apply(self, envelope: Envelope, body: Body | None, entry_hash: str) -> None:
        reducer.apply(self.run, Entry(envelope, body, entry_hash))


class Outline(Fold):
    """The state without its steps, which would not fit in memory for a log of a gigabyte.

    It is only for what is assembled from a log, whose model calls are all billed and whose steps are linked as they
    open. `verify` compares the summary that this gives with the reducer's own.
    """

    def __init__(self, run_id: str) -> None:
        super().__init__(run_id)
        # By step, since one that settles again takes its earlier charge back.
        self._charges: SpillingMap[int, _Tallied | None] = SpillingMap()
        self._scripts: SpillingMap[int | None, bool] = SpillingMap()

    def apply(self, envelope: Envelope, body: Body | None, entry_hash: str) -> None:
        run = self.run
        if type(body) is StepOpened:
            if body.kind == _TOOL_CALL:
                run.totals.tool_steps += 1
                run.totals.tool_calls += body.parent is None or not self._scripts.get(body.parent)
            elif body.kind == _SCRIPT:
                run.totals.tool_calls += 1
                self._scripts.put(envelope.step, True)
            run.totals.model_requests += body.model is not None
        elif type(body) is StepSettled and (index := envelope.step) is not None:
            self._charge(index, body.charge)
        else:
            super().apply(envelope, body, entry_hash)
            run.plans.clear()
            run.notes.clear()
            return
        run.count, run.head = run.count + 1, entry_hash

    def _charge(self, index: int, charge: Charge | None) -> None:
        totals = self.run.totals
        if (tallied := self._charges.get(index)) is not None:
            cost, counts, estimate, incomplete = tallied
            before = Charge(cost, Usage(*counts) if counts else None, estimate, incomplete=incomplete)
            metering.tally_charge(totals, Billing.BILLED, before, -1)
            self._charges.put(index, None)
        if charge is not None:
            metering.tally_charge(totals, Billing.BILLED, charge, 1)
            counts = astuple(charge.usage) if charge.usage else None
            self._charges.put(index, (charge.cost, counts, charge.estimate, charge.incomplete))
