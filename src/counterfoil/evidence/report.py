"""What a verifier found. It states facts; `verdicts` weighs them against what the reader trusts."""

from collections.abc import Sequence
from enum import StrEnum

import msgspec

from counterfoil.evidence.authority.chains import Judged, weakest
from counterfoil.evidence.authority.logins import Identity
from counterfoil.evidence.log.notes import Cosignature, VerifierKey
from counterfoil.model.record import Record
from counterfoil.model.state import Run
from counterfoil.model.vocabulary import Kind, NoteCode, StepStatus

FINDINGS_MAX = 1000
NO_INDEX = -1


class Fault(StrEnum):
    CONTENT = "content"
    DROP = "drop"
    REORDER = "reorder"
    CHAIN = "chain"
    SIGNATURE = "signature"
    PAYLOAD = "payload"
    TRUNCATION = "truncation"
    HEAD = "head"
    DELEGATION = "delegation"
    DUPLICATE = "duplicate"
    SIGNER = "signer"


class Source(StrEnum):
    HOME = "home"
    BUNDLE = "bundle"
    PERIOD = "period"
    BEHALF = "behalf"


class Finding(Record, frozen=True):
    """`index` is an entry's number or a leaf's index, or -1 for the whole. behalf's files have no `run`."""

    fault: Fault
    run: str | None
    index: int
    detail: str
    step: int | None = None


class ChainSummary(Record, frozen=True):
    standing: str
    hops_checked: int
    hops_unsigned: int
    on_recorders_word: bool
    identity: Identity | None

    @classmethod
    def of(cls, chain: Sequence[Judged]) -> "ChainSummary":
        signed = sum(judged.hop.token is not None for judged in chain)
        root = (chain[0].on_recorders_word, chain[0].identity) if chain else (False, None)
        return cls(weakest(judged.standing for judged in chain).value, signed, len(chain) - signed, *root)


class AuthorityTally(msgspec.Struct):
    """Receipts, by how their chain of delegation stands."""

    verified: int = 0
    asserted: int = 0
    broken: int = 0
    without_grant: int = 0
    # The receipt or its grant is of a format that came after this release.
    of_later_format: int = 0
    over_limit: int = 0
    tool_not_granted: int = 0
    on_recorders_word: int = 0
    hops_checked: int = 0
    hops_unsigned: int = 0
    identities: set[Identity] = set()

    def add(self, chain: ChainSummary) -> None:
        setattr(self, chain.standing, getattr(self, chain.standing) + 1)
        self.hops_checked += chain.hops_checked
        self.hops_unsigned += chain.hops_unsigned
        self.on_recorders_word += chain.on_recorders_word
        if chain.identity is not None:
            self.identities.add(chain.identity)

    def merge(self, other: "AuthorityTally") -> None:
        for name in self.__struct_fields__:
            ours, theirs = getattr(self, name), getattr(other, name)
            setattr(self, name, ours | theirs if isinstance(ours, set) else ours + theirs)


class Coverage(msgspec.Struct):
    """What the record admits that it did not see."""

    in_doubt: int = 0
    ungated_calls: int = 0
    unmetered_routes: int = 0
    unfinished_runs: int = 0
    runs_without_model_calls: int = 0
    imported_runs: int = 0
    withheld_runs: int = 0

    def add(self, run: Run) -> None:
        self.in_doubt += sum(
            step.status == StepStatus.IN_DOUBT or (step.settled is None and step.opened.gated)
            for step in run.steps
        )
        self.unmetered_routes += sum(note.noted.code == NoteCode.ROUTE_UNMETERED for note in run.notes)
        self.unfinished_runs += run.open_attempt is not None
        self.imported_runs += run.imported is not None
        if run.attempts and run.imported is None:
            self.runs_without_model_calls += run.totals.model_requests == 0
            self.ungated_calls += sum(
                step.opened.kind == Kind.TOOL_CALL
                and not step.opened.gated
                and step.status != StepStatus.DENIED
                for step in run.steps
            )


class Report(msgspec.Struct):
    source: Source
    findings: list[Finding] = []
    # Findings that leave the record intact.
    warnings: list[Finding] = []
    runs: int = 0
    entries: int = 0
    checkpoints: int = 0
    receipts: int = 0
    payloads: int = 0
    erased_payloads: int = 0
    withheld_payloads: int = 0
    signers: set[str] = set()
    # The last link of a behalf file's chain.
    chain_head: str | None = None
    log: VerifierKey | None = None
    # The report of a diff holds two runs, which may be of two homes.
    earlier_logs: list[VerifierKey] = []
    # The cosignatures of a checkpoint that covers all that was checked.
    cosignatures: list[Cosignature] = []
    period: tuple[int, int] | None = None
    # For a period: each run's id, and whether it is included, withheld or erased.
    manifest: dict[str, str] = {}
    authority: AuthorityTally = msgspec.field(default_factory=AuthorityTally)
    coverage: Coverage = msgspec.field(default_factory=Coverage)
    counts: dict[Fault, int] = {}
    # The record was read out of an HTML report, whose own code nothing vouches for.
    in_page: bool = False

    def add(self, finding: Finding) -> None:
        # Capped class by class, so that a flood of one kind cannot hide another.
        self.counts[finding.fault] = self.counts.get(finding.fault, 0) + 1
        if self.counts[finding.fault] <= FINDINGS_MAX:
            self.findings.append(finding)
