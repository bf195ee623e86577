"""Reads the policy that a run's attempt is held to, and puts a call to it."""

from typing import TYPE_CHECKING

from counterfoil import jsonio
from counterfoil.evidence.authority.chains import Judged
from counterfoil.gate.requests import StepRequest
from counterfoil.journal.journal import Journal
from counterfoil.model.policy import Policy, decode_policy
from counterfoil.model.state import Run
from counterfoil.model.vocabulary import Kind

if TYPE_CHECKING:
    from counterfoil.gate.policy.evaluator import Evaluator


def read_policy(journal: Journal, run: Run) -> Policy | None:
    if run.policy is None:
        return None
    with journal.store.read() as reader:
        return decode_policy(journal.whole(reader, run, run.policy))


def load_evaluator(journal: Journal, run: Run) -> "Evaluator | None":
    if (policy := read_policy(journal, run)) is None:
        return None
    from counterfoil.gate.policy.evaluator import Evaluator

    if policy.webhook is not None:
        journal.masker.learn(policy.webhook, "webhook")
    return Evaluator(policy)


def subagent_of(run: Run, parent: int | None, otherwise: str | None) -> str:
    """The kind of subagent that a step is within."""
    while parent is not None:
        if (step := run.steps[parent]).opened.kind == Kind.AGENT:
            return step.opened.name
        parent = step.parent
    return otherwise or ""


def grant_of(chain: list[Judged]) -> jsonio.JsonObject:
    if not chain:
        return {}
    holder = jsonio.as_text(jsonio.as_object(chain[-1].hop.claims.get("credential")).get("id")).partition(
        ":"
    )[2]
    return {"id": chain[-1].id, "holder": holder, "depth": len(chain) - 1}


def arguments_of(request: StepRequest) -> object:
    try:
        return jsonio.loads(request.contents["input"].data) if "input" in request.contents else {}
    except ValueError:
        return {}
