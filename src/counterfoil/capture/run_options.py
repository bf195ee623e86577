"""What one attempt of a supervised run is asked to be."""

from pathlib import Path
from typing import NamedTuple

from counterfoil.capture.checks import Criteria
from counterfoil.capture.drivers.driver import Invocation
from counterfoil.evidence.authority.issuing import Grant
from counterfoil.gate import authority
from counterfoil.jsonio import JsonObject
from counterfoil.model.state import Run
from counterfoil.settings import Layers


class Limits(NamedTuple):
    budget: int | None = None
    timeout_ms: int | None = None


class Continuing(NamedTuple):
    """The run to go on with, and how many attempts it had when this one was worked out."""

    run: str
    attempts: int
    # Whether it keeps a budget, an account or a grant's cap from those.
    limits_spend: bool
    correction: str | None

    @classmethod
    def of(cls, run: Run, correction: str | None = None) -> "Continuing":
        return cls(run.id, len(run.attempts), authority.limits_spend(run), correction)


class RunOptions(NamedTuple):
    invocation: Invocation
    limits: Limits
    layers: Layers
    hold_key: bool = False
    name: str | None = None
    driver: str | None = None
    prices_file: Path | None = None
    export: Path | None = None
    grant: Grant | None = None
    retries: int = 0
    continuing: Continuing | None = None
    criteria: Criteria = Criteria()
    # Whether to start even though some rules could not hold.
    partial_rules: bool = False
    # For `run --prompt`.
    prompt: str | None = None
    # PRP's identity, for a run that a controller drives.
    identity: JsonObject | None = None
    # An unused run of the same controller's id, which this one takes the place of.
    supersedes: str | None = None
    line_bytes_max: int | None = None
    # For a submitted run: where this attempt takes place, and under which checks.
    worker: JsonObject | None = None
    # For a replay: the run whose rules it has.
    rules_of: str | None = None

    @property
    def limits_spend(self) -> bool:
        """Apart from any account, which only the run's terms can tell."""
        return (
            self.limits.budget is not None
            or (self.grant is not None and self.grant.caps_spend())
            or (self.continuing is not None and self.continuing.limits_spend)
        )
