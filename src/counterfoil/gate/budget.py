"""The budget's arithmetic: what a model call may reserve, and what it is charged. No I/O."""

from typing import NamedTuple

import msgspec

from counterfoil.gate.requests import CountFirst, Metering, ModelAsk, Wait
from counterfoil.model.entries import Aggregate, Charge, ModelIntent, StopReason
from counterfoil.model.money import ceil_div, usd_display
from counterfoil.model.pricing import Estimate
from counterfoil.model.state import Run
from counterfoil.model.vocabulary import StopKind

BUDGET_HARD_STOP = "budget_hard_stop"
# Below this much output, a closer count of the input is worth a round trip to the provider.
ROOMY_OUTPUT_TOKENS = 4096
_NANOS_PER_MICRO = 1000


class Reservation(NamedTuple):
    amount: int | None
    output_limit: int | None = None


class Objection(NamedTuple):
    code: str
    message: str
    stop: StopReason | None = None


def reserve(run: Run, name: str, ask: ModelAsk) -> Reservation | Objection | Wait | CountFirst:
    price, bound = ask.price, ask.bound
    if run.budget is None:
        if price is None or bound is None or ask.output_asked is None:
            return Reservation(None)
        return Reservation(bound.worst_cost(price, ask.output_asked * ask.choices))
    if run.stop is not None:
        return Objection(BUDGET_HARD_STOP, _stop_message(run, run.budget))
    if price is None:
        return Objection(
            "unknown_price",
            f"No price is known for the model {name}, so the budget cannot hold. Give its price in a file "
            "passed as --prices (see `counterfoil run --help`), or run without --budget.",
        )
    if ask.unmetered is not None:
        return Objection(
            "unmetered", f"The request uses {ask.unmetered}, which cannot be metered. Drop that, or --budget."
        )
    if bound is None:
        if ask.can_count:
            return CountFirst()
        return Objection(
            "unbounded_input",
            "The request names content that only the provider can size, and the provider did not count it. "
            f"Give a context_window for {name} in a file passed as --prices, or run without --budget.",
        )

    # Lowered against settled spend alone: a reservation is mostly given back, so it only delays a call.
    wanted = ask.output_ceiling if ask.output_asked is None else ask.output_asked
    affordable = bound.affordable_output(price, run.budget - run.totals.spent)
    limit = wanted if affordable is None else min(wanted, affordable // ask.choices)
    if ask.can_count and limit < min(wanted, ROOMY_OUTPUT_TOKENS):
        return CountFirst()
    if limit < min(wanted, ask.output_floor):
        return Objection(BUDGET_HARD_STOP, _stop_message(run, run.budget), _hard_stop(run, run.budget))
    amount = bound.worst_cost(price, limit * ask.choices)
    if run.totals.spent + run.totals.reserved + amount > run.budget:
        return Wait()
    return Reservation(amount, None if limit == ask.output_asked else limit)


def charge(intent: ModelIntent, metering: Metering) -> Charge:
    """A count from the provider is charged in full, even where it passes the reservation."""
    price, usage = metering.price or intent.price, metering.usage
    if price is None:
        return Charge(usage=usage)
    other_price = None if price == intent.price else price
    if metering.assumed_output is not None:
        reported = 0 if usage is None else price.cost(usage)
        if usage is not None:
            assumed = price.cost(msgspec.structs.replace(usage, output=metering.assumed_output))
        elif metering.assumed_input is not None:
            assumed = metering.assumed_input.worst_cost(price, metering.assumed_output)
        else:
            return intent.charge_without_usage()
        capped = assumed if intent.reserved is None else min(assumed, intent.reserved)
        return Charge(max(reported, capped), usage, Estimate.PARTIAL, other_price)
    if usage is None:
        return intent.charge_without_usage()
    return Charge(price.cost(usage), usage, Estimate.PRICE if price.estimated else None, other_price)


def _hard_stop(run: Run, budget: int) -> StopReason:
    spent = ceil_div(run.totals.spent, _NANOS_PER_MICRO)
    aggregate = Aggregate("usd_micros", spent, ceil_div(budget, _NANOS_PER_MICRO), "run")
    return StopReason(StopKind.BUDGET, BUDGET_HARD_STOP, True, "run_cost", aggregate)


def _stop_message(run: Run, budget: int) -> str:
    attempt = run.open_attempt
    remedy = "Run again with a higher --budget."
    if attempt is not None and attempt.started.interactive:
        remedy = f"To go on, run `counterfoil budget raise {run.id[:8]} USD` in another terminal."
    return (
        f"{usd_display(run.totals.spent)} of the {usd_display(budget)} budget is spent, "
        f"and the next model call does not fit in the rest. {remedy}"
    )
