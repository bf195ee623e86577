"""A call that waits for approval, and how one was decided."""

from collections.abc import Iterator

import click

from counterfoil.jsonio import JsonObject
from counterfoil.model.state import Approval, Run
from counterfoil.model.vocabulary import IdentifiedBy
from counterfoil.views import payloads, text

_LINES_SHOWN_MAX = 60
_IDENTIFIED: dict[str, str] = {
    IdentifiedBy.LOGIN: "logged in",
    IdentifiedBy.OS_USER: "OS user, asserted",
    IdentifiedBy.AGENT_PROMPT: "at the agent's prompt, asserted",
    IdentifiedBy.CONTROLLER: "through the run's controller, asserted",
    IdentifiedBy.SERVER: "signed in to the server, asserted",
}


def render(approval: Approval, call: JsonObject, columns: int) -> Iterator[str]:
    place = f"{call['run'][: text.SHORT_ID]}:{call['step']}"
    yield click.style(f"{text.line(call['id'])}  {text.line(call['name'])}", bold=True)
    yield text.field("Run", text.line(f"{call['run_name']}, step {place}"))
    yield from (
        text.field(name.capitalize(), text.line(call[name]))
        for name in ("server", "folder", "rule")
        if call[name]
    )
    if call["why"]:
        yield from text.paragraph("Why", text.line(call["why"]), columns)
    yield text.field("Expires", text.local_time(approval.expires_at))
    # Nothing is cut without a word, since the part that matters may come last.
    lines = "\n".join(payloads.outline(call["arguments"], "  ")).split("\n")
    yield text.dim("Arguments")
    yield from lines[:_LINES_SHOWN_MAX]
    if call["masked"]:
        yield click.style(
            "  What is masked looked like a secret. The call will be made with it, unseen.", fg="yellow"
        )
    if len(lines) > _LINES_SHOWN_MAX:
        yield click.style(
            f"  … and {len(lines) - _LINES_SHOWN_MAX} more lines: counterfoil show {place}", fg="yellow"
        )


def state_of(approval: Approval) -> str:
    if (decided := approval.decided) is None:
        if approval.requested.prompt_user is not None:
            return "left to the agent's own prompt"
        return f"approval {text.line(approval.requested.id)} was {'never given' if approval.closed else 'requested'}"
    how = _IDENTIFIED.get(decided.identified_by, decided.identified_by)
    return text.line(f"{'approved' if decided.approved else 'rejected'} by {decided.by} ({how})")


def document(approval: Approval) -> JsonObject:
    decided = approval.decided
    return {
        "id": approval.requested.id,
        "requested_at": text.iso_time(approval.requested_at),
        "expires_at": text.iso_time(approval.expires_at),
        "approved": decided and decided.approved,
        "by": decided and decided.by,
        "identified_by": decided and decided.identified_by,
    }


def placed(run: Run, approval: Approval) -> JsonObject:
    return document(approval) | {"run": run.id, "step": approval.step}


def waiting_call(
    run: Run, approval: Approval, arguments: bytes, masked: int, folder: bytes | None, why: str | None
) -> JsonObject:
    step = run.steps[approval.step]
    return placed(run, approval) | {
        "run_name": run.name or run.agent,
        "name": step.opened.name,
        "arguments": payloads.decoded(arguments),
        "masked": masked,
        "rule": step.ruling and step.ruling.rule,
        "why": why,
        "server": step.opened.facts.get("server"),
        "folder": None if folder is None else folder.decode(errors="replace"),
    }
