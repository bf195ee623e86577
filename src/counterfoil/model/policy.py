"""A run's policy, whole: all that the gate needs to judge its tool calls, in any process."""

import hashlib
from decimal import Decimal
from enum import StrEnum

import msgspec

from counterfoil.model.entries import encode
from counterfoil.model.errors import NewerFormat
from counterfoil.model.record import Record

FORMAT = "counterfoil/policy/v1"
RISKS = ("low", "medium", "high", "critical")
APPROVAL_TIMEOUT_MS = 10 * 60_000
# An amount that is paid out is an exact count of millionths of its argument's own unit.
PAYOUT_SCALE = 10**6
PAYOUT_MAX = 9 * 10**9


class Verdict(StrEnum):
    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


class Source(Record, frozen=True):
    """Cedar policies that are judged by themselves. A call must pass every source."""

    name: str
    cedar: str
    # What `context.in_project` is measured against.
    folder: str
    # Whether its rules say for themselves what becomes of a command that cannot be read.
    generated: bool = False


class Cap(Record, frozen=True):
    tool: str
    argument: str
    limit: int
    per: str
    # For a cap per run that a child run inherits: the run whose total it is.
    run: str | None = None

    @property
    def label(self) -> str:
        return f"{self.tool}:{self.argument}"


class RiskRule(Record, frozen=True):
    tool: str
    risk: str
    only_raises: bool = False


class Policy(Record, frozen=True, kw_only=True):
    format: str
    folder: str
    sources: tuple[Source, ...] = ()
    caps: tuple[Cap, ...] = ()
    risks: tuple[RiskRule, ...] = ()
    approval_timeout_ms: int = APPROVAL_TIMEOUT_MS
    webhook: str | None = None
    # Who is at the agent's own prompt, if it has one. It is asserted.
    user: str = "unknown"

    def digest(self) -> str:
        """Of what decides, so that it is the same wherever and by whomever the same rules are used."""
        rules = [source.cedar for source in self.sources], self.caps, self.risks
        return hashlib.sha256(FORMAT.encode() + b"\n" + encode(rules)).hexdigest()


def decode_policy(data: bytes) -> Policy:
    try:
        if (policy := msgspec.json.decode(data, type=Policy)).format == FORMAT:
            return policy
    except msgspec.DecodeError:
        pass
    raise NewerFormat("This run's policy was written by a newer Counterfoil. Upgrade Counterfoil.")


def payout_text(amount: int) -> str:
    return format(Decimal(amount).scaleb(-6).normalize(), "f")
