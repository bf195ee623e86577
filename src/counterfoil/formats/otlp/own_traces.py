"""Reads a trace that Counterfoil wrote, each of whose spans says just what its step was."""

from collections.abc import Iterator

from counterfoil.formats.logs.happenings import Act, Claimed, Finished, Happening, Planned, Result, Served
from counterfoil.formats.logs.step_details import ENDS
from counterfoil.formats.otlp.conventions import call_id_of, usage_of
from counterfoil.formats.otlp.messages import reply_of
from counterfoil.formats.otlp.spans import Span
from counterfoil.jsonio import as_count, as_object
from counterfoil.model.money import as_nanos
from counterfoil.model.record import Facts
from counterfoil.model.vocabulary import Kind, StepStatus

RUN_ID = "counterfoil.run.id"
_SETTLED = frozenset(StepStatus) - {StepStatus.RUNNING}
_CLAIMS = ("completed", "failed", "aborted", "unknown")


def is_step(span: Span) -> bool:
    return span.text("counterfoil.step.kind") is not None


def acts(spans: list[Span]) -> Iterator[Act]:
    for span in sorted(spans, key=lambda span: as_count(span.first("counterfoil.step.index")) or 0):
        yield Act(
            key=span.id,
            kind=span.text("counterfoil.step.kind") or "",
            name=span.text("counterfoil.step.name") or "unknown",
            at=span.start,
            parent=span.parent,
            caused_by=span.text("counterfoil.step.caused_by"),
            subagent=span.text("counterfoil.step.subagent"),
            call_id=call_id_of(span),
            input=span.first("gen_ai.tool.call.arguments", "counterfoil.step.input"),
            facts=_facts(span.first("counterfoil.step.facts")),
            result=_result(span),
        )


def statements(root: Span) -> Iterator[Happening]:
    if plan := as_object(root.first("counterfoil.plan")):
        yield Planned(root.text("counterfoil.plan_source") or "unknown", plan)
    if claim := root.text("counterfoil.outcome.status"):
        yield Claimed(claim if claim in _CLAIMS else "unknown", root.text("counterfoil.outcome.summary"))
    if (status := root.text("counterfoil.run.status") or "") in ENDS:
        yield Finished(status, root.end)


def _result(span: Span) -> Result | None:
    if (status := span.text("counterfoil.step.status") or "") not in _SETTLED:
        return None
    result = Result(
        key=span.id,
        status=status,
        code=span.text("counterfoil.step.code"),
        denied_by=span.text("counterfoil.step.denied_by"),
        at=span.end,
        output=span.first("gen_ai.tool.call.result", "counterfoil.step.output"),
        facts=_facts(span.first("counterfoil.step.result_facts")),
    )
    if span.text("counterfoil.step.kind") == Kind.LLM:
        result.output = (reply.text or None) if (reply := reply_of(span)) else None
        if "counterfoil.cost.known" in span.attributes:
            result.served = _served(span)
    return result


def _served(span: Span) -> Served:
    """An estimate does not come back as a cost."""
    is_exact = span.first("counterfoil.cost.known") is True and not span.text("counterfoil.cost.estimate")
    return Served(
        usage=usage_of(span),
        stated_cost=as_nanos(span.first("counterfoil.cost.nanodollars")) if is_exact else None,
        incomplete=span.first("counterfoil.usage.incomplete") is True,
    )


def _facts(value: object) -> Facts:
    return {name: fact for name, fact in as_object(value).items() if isinstance(fact, str | int)}
