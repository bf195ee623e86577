"""What our exports add to a format, in the place that it leaves free, so that importing one loses less."""

from typing import Any

import msgspec
from msgspec.structs import astuple

from counterfoil.formats.logs.happenings import Act, Result, Served
from counterfoil.jsonio import JsonObject, as_count
from counterfoil.model.entries import Charge
from counterfoil.model.money import as_nanos
from counterfoil.model.pricing import Estimate, Usage
from counterfoil.model.record import Facts, Record
from counterfoil.model.state import Run
from counterfoil.model.step import Step
from counterfoil.model.vocabulary import Kind, RunStatus, StepStatus

VERSION = 1
_KINDS, _STATUSES = frozenset(Kind), frozenset(StepStatus)
ENDS = (RunStatus.SUCCEEDED, RunStatus.FAILED, RunStatus.CANCELLED, RunStatus.INTERRUPTED)


class _Charged(Record, frozen=True):
    usage: Usage | None = None
    nanodollars: int | None = None
    incomplete: bool = False


class _Details(Record, frozen=True):
    version: int
    kind: str
    name: str
    status: str
    code: str | None = None
    denied_by: str | None = None
    facts: Facts = {}
    result_facts: Facts = {}
    charge: _Charged | None = None


def run_details(run: Run) -> JsonObject:
    return {"version": VERSION, "name": run.name, "status": run.status, "claimed": bool(run.outcomes)}


def stated_end(details: JsonObject) -> str | None:
    """How the run ended, if `run_details` wrote that it had."""
    return details["status"] if details.get("status") in ENDS else None


def is_counted_in_part(charge: Charge) -> bool:
    """Whether pricing its usage again would give less than the call may have cost."""
    return charge.incomplete or charge.estimate == Estimate.PARTIAL


def details_of(step: Step) -> Any:
    opened, settled, charge = step.opened, step.settled, step.charge
    details = _Details(
        version=VERSION,
        kind=opened.kind,
        name=opened.name,
        status=step.status,
        code=step.code,
        denied_by=settled.denied_by if settled else None,
        facts=opened.facts,
        result_facts=settled.facts if settled else {},
        charge=None if charge is None else _charged(charge),
    )
    return msgspec.to_builtins(details)


def restore(act: Act, written: object) -> bool:
    """Give `act` what `details_of` wrote. Anyone can have written it, so what does not fit is passed over."""
    try:
        details = msgspec.convert(written, _Details)
    except (msgspec.ValidationError, UnicodeError):
        return False
    if details.version != VERSION or details.kind not in _KINDS or details.status not in _STATUSES:
        return False
    before = act.result or Result(status=details.status)
    act.kind, act.name, act.facts = details.kind, details.name, details.facts
    act.result = None
    if details.status != StepStatus.RUNNING:
        act.result = Result(
            status=details.status,
            code=details.code,
            denied_by=details.denied_by,
            at=before.at,
            output=before.output,
            served=_served(details.charge) if details.charge and act.kind == Kind.LLM else None,
            facts=details.result_facts,
        )
    return True


def _charged(charge: Charge) -> _Charged:
    exact_cost = None if charge.incomplete or charge.estimate else charge.cost
    return _Charged(charge.usage, exact_cost, is_counted_in_part(charge))


def _served(charge: _Charged) -> Served:
    usage, cost = charge.usage, charge.nanodollars
    return Served(
        usage=usage if usage and all(as_count(count) is not None for count in astuple(usage)) else None,
        stated_cost=as_nanos(cost),
        incomplete=charge.incomplete,
    )
