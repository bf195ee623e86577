"""The state of a run, as the reducer builds it from entries."""

from collections.abc import Iterator, MutableMapping, MutableSequence

import msgspec

from counterfoil.model.accounts import levels
from counterfoil.model.effects import Effects
from counterfoil.model.entries import (
    DEFAULT_PROJECT,
    ApprovalDecided,
    ApprovalRequested,
    AttemptEnded,
    AttemptStarted,
    AuthorityPresented,
    CommandAnswered,
    CommandReceived,
    ContentErased,
    Noted,
    PayloadRef,
    RunLimits,
    StopReason,
)
from counterfoil.model.errors import BadInput, Error
from counterfoil.model.step import Step
from counterfoil.model.vocabulary import CONTROLLED_KEY, RunStatus, StopKind

GENESIS = "0" * 64
CANCELLED_BY_PERSON = StopReason(StopKind.CANCEL, "run_cancelled", retryable=False)


class Attempt(msgspec.Struct, kw_only=True):
    number: int
    started: AttemptStarted
    started_at: int
    payloads: dict[str, PayloadRef]
    account: str | None
    request: str | None = None
    ended: AttemptEnded | None = None
    ended_at: int | None = None


class Note(msgspec.Struct, kw_only=True):
    noted: Noted
    time: int
    step: int | None
    payloads: dict[str, PayloadRef]


class Authority(msgspec.Struct, frozen=True):
    presented: AuthorityPresented
    login: PayloadRef | None


class Balance(msgspec.Struct, frozen=True):
    spent: int = 0
    reserved: int = 0


class Erasure(msgspec.Struct):
    notice: ContentErased
    time: int


class Statement(msgspec.Struct, kw_only=True):
    """A word, such as an outcome or a person's name, with the text that goes with it."""

    word: str
    time: int
    payloads: dict[str, PayloadRef]


class Approval(msgspec.Struct, kw_only=True):
    requested: ApprovalRequested
    requested_at: int
    # The newest step that has waited for it.
    step: int
    decided: ApprovalDecided | None = None
    decided_at: int | None = None
    payloads: dict[str, PayloadRef] = {}
    # Whether it has settled a call's fate, and whether that was by letting the call go.
    closed: bool = False
    used: bool = False

    @property
    def expires_at(self) -> int:
        return (self.decided or self.requested).expires_at


class Plan(msgspec.Struct, kw_only=True):
    source: str
    turn: str | None
    step: int | None
    payloads: dict[str, PayloadRef]
    time: int = 0
    steps_before: int = 0


class Commanded(msgspec.Struct, kw_only=True):
    received: CommandReceived
    payloads: dict[str, PayloadRef]
    answered: CommandAnswered | None = None


class Totals(msgspec.Struct, omit_defaults=True):
    """Subagents are included. Costs are nanodollars, and cover only calls that have one."""

    model_calls: int = 0
    # The calls that the model asked for, of which a script is one.
    tool_calls: int = 0
    # What limits count: each call of a tool, whether the model or a script made it.
    tool_steps: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    billed: int = 0
    subscription: int = 0
    reserved: int = 0
    estimated_calls: int = 0
    unpriced_calls: int = 0
    # Model requests that the gateway saw, refused ones included: the proof that it was in the path.
    model_requests: int = 0
    # The sum of each capped argument, in millionths. Calls in doubt count.
    paid_out: dict[str, int] = {}

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens + self.output_tokens

    @property
    def spent(self) -> int:
        """What counts against a budget."""
        return self.billed + self.subscription

    @property
    def cost_is_known(self) -> bool:
        return self.model_requests > 0 and self.unpriced_calls == 0


class Summary(msgspec.Struct, omit_defaults=True, kw_only=True):
    """What a list of runs shows. The store keeps it beside each run, and can rebuild it."""

    id: str
    status: str
    started_at: int
    totals: Totals
    name: str | None = None
    agent: str = ""
    attempt: int = 0
    ended_at: int | None = None
    stop_reason: StopReason | None = None
    parent_run: str | None = None
    unfinished_turns: tuple[str | None, ...] = ()
    effects_in_doubt: int = 0
    effects_unheard: int = 0
    imported: str | None = None
    account: str | None = None
    undated: bool = False

    @property
    def is_open(self) -> bool:
        return self.attempt > 0 and self.ended_at is None


class Run(msgspec.Struct, kw_only=True):
    id: str
    project: str = DEFAULT_PROJECT
    count: int = 0
    head: str = GENESIS
    name: str | None = None
    agent: str = ""
    parent_run: str | None = None
    started_at: int = 0
    last_entry_at: int = 0
    payloads: dict[str, PayloadRef] = {}
    budget: int | None = None
    stop: StopReason | None = None
    attempts: list[Attempt] = []
    # A supervisor keeps most of these three in a file: see `journal/shelf.py`.
    steps: MutableSequence[Step] = []
    step_by_request: MutableMapping[str, int] = {}
    # The other requests that it has answered, each with its step if it has one.
    answered: MutableMapping[str, int | None] = {}
    open_steps: dict[int, Step] = {}
    notes: list[Note] = []
    plans: list[Plan] = []
    totals: Totals = msgspec.field(default_factory=Totals)
    unknown_entries: int = 0
    imported: str | None = None
    # Its log has no times, so `started_at` is that of the import.
    undated: bool = False
    authority: Authority | None = None
    # This run's share of each account that it is charged to.
    accounts: dict[str, Balance] = {}
    erasures: list[Erasure] = []
    erased: set[str] = set()
    resume_key: str | None = None
    queue: str | None = None
    effects: Effects = msgspec.field(default_factory=Effects)
    outcomes: list[Statement] = []
    cancellation: Statement | None = None
    # In the order in which they began.
    unfinished_turns: dict[str | None, None] = {}
    policy: PayloadRef | None = None
    limits: RunLimits = RunLimits()
    account: str | None = None
    time_counted_to: int = 0
    # The balances whose threshold this run has been warned of.
    warned: set[str] = set()
    # For a tool and its arguments: the last result, and how often it has come. Kept only under a limit on that.
    repeats: dict[tuple[str, str], tuple[str, int]] = {}
    approvals: dict[str, Approval] = {}
    # Those that no call has yet used or been refused by, under their call's fingerprint.
    open_approvals: dict[str, Approval] = {}
    # A controller's commands by key, and the content of what was reported to it.
    commands: dict[str, Commanded] = {}
    reported: list[dict[str, PayloadRef]] = []

    def step_at(self, index: int, missing: type[Error] = BadInput) -> Step:
        if not 0 <= index < len(self.steps):
            has = f"Its steps are 0 to {len(self.steps) - 1}." if self.steps else "It has none."
            raise missing(f"Run {self.id[:8]} has no step {index}. {has}")
        return self.steps[index]

    def charged_levels(self, attempt: int | None) -> list[str]:
        if self.account is None or not attempt or attempt > len(self.attempts):
            return []
        held = self.attempts[attempt - 1]
        return levels(held.account)[held.started.levels_above :]

    @property
    def turn(self) -> str | None:
        return self.attempts[-1].started.turn if self.attempts else None

    @property
    def is_controlled(self) -> bool:
        """Whether a PRP controller drives it, through a runner."""
        return (self.resume_key or "").startswith(CONTROLLED_KEY)

    @property
    def is_finished(self) -> bool:
        """Whether nothing is left for a resume to do."""
        return self.cancellation is not None or (bool(self.attempts) and not self.unfinished_turns)

    @property
    def open_attempt(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and self.attempts[-1].ended is None else None

    @property
    def end(self) -> AttemptEnded | None:
        return self.attempts[-1].ended if self.attempts else None

    @property
    def status(self) -> str:
        """What the entries alone say. Whether an open attempt still lives is the lease's to tell."""
        if self.end is not None:
            return RunStatus.CANCELLED if self.cancellation else self.end.status
        if self.open_approvals and any(step.waiting for step in self.open_steps.values()):
            return RunStatus.WAITING
        if self.queue is not None and not self.attempts:
            return RunStatus.CANCELLED if self.cancellation else RunStatus.QUEUED
        return RunStatus.RUNNING if self.attempts else RunStatus.UNKNOWN

    @property
    def stop_reason(self) -> StopReason | None:
        if self.cancellation is not None:
            return CANCELLED_BY_PERSON
        return self.end.stop_reason if self.end else self.stop

    @property
    def is_erased(self) -> bool:
        return bool(self.erased) and all(ref.digest in self.erased for _, _, ref in self.payload_refs())

    def payload_refs(self) -> Iterator[tuple[int | None, str, PayloadRef]]:
        """Each use of a payload: its step if it has one, its role, and the reference."""
        holders: list[tuple[int | None, dict[str, PayloadRef]]] = [(None, self.payloads)]
        holders += [(step.index, step.payloads) for step in self.steps]
        holders += [(step.index, replaced) for step in self.steps for replaced in step.replaced_payloads]
        holders += [(approval.step, approval.payloads) for approval in self.approvals.values()]
        holders += [(None, attempt.payloads) for attempt in self.attempts]
        holders += [(None, stated.payloads) for stated in (*self.outcomes, self.cancellation) if stated]
        holders += [(holder.step, holder.payloads) for holder in self.plans]
        holders += [(holder.step, holder.payloads) for holder in self.notes]
        holders += [(None, command.payloads) for command in self.commands.values()]
        holders += [(None, payloads) for payloads in self.reported]
        if self.authority is not None and self.authority.login is not None:
            holders.append((None, {"login": self.authority.login}))
        return ((index, role, ref) for index, payloads in holders for role, ref in payloads.items())

    def summary(self) -> Summary:
        return Summary(
            id=self.id,
            status=self.status,
            started_at=self.started_at,
            totals=self.totals,
            name=self.name,
            agent=self.agent,
            attempt=len(self.attempts),
            ended_at=self.attempts[-1].ended_at if self.attempts else None,
            stop_reason=self.stop_reason,
            parent_run=self.parent_run,
            account=self.account,
            imported=self.imported,
            undated=self.undated,
            unfinished_turns=tuple(self.unfinished_turns),
            effects_unheard=len(self.effects.unheard),
            effects_in_doubt=len(self.effects.in_doubt),
        )
