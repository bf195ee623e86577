"""One agent's part of a transcript: the main agent's, or a subagent's."""

from dataclasses import dataclass, field

from counterfoil.formats.claude_code.plans import Plans
from counterfoil.formats.logs.happenings import Act, Happening, Result
from counterfoil.formats.logs.unique_ids import is_unique
from counterfoil.jsonio import JsonObject, as_text
from counterfoil.model.record import Facts
from counterfoil.model.vocabulary import StepStatus
from counterfoil.spilling import SpillingMap


@dataclass(slots=True)
class Call:
    key: str
    name: str
    arguments: object
    at: int | None
    is_shared: bool
    # Whether a hook's denial of it is a step already.
    blocked: bool = False

    def shared(self, what: str) -> str | None:
        """For a step that follows from this call, and that a fork would copy with it."""
        return f"{what}:{self.key}" if self.is_shared else None


@dataclass(slots=True)
class Reply:
    """One response, which the client writes as a line for each block."""

    key: str
    identity: object
    message: JsonObject
    stated_usd: object = None
    at: int | None = None
    texts: list[str] = field(default_factory=list)
    calls: int = 0


@dataclass(slots=True)
class Thread:
    # Shared by a session's threads, and emptied by whoever reads them.
    found: list[Happening]
    subagent: str | None = None
    # The key of a subagent's own step.
    parent: str | None = None
    # The count of its lines so far, and the time of the latest.
    lines: int = 0
    at: int | None = None
    # When the model was last given something to answer.
    asked_at: int | None = None
    reply: Reply | None = None
    # The reply that came last, unless something has since been asked of the model.
    answer: Reply | None = None
    has_replied: bool = False
    interrupted: bool = False
    mode: str = ""
    # A subagent's to-do list is of its own errand, so each thread has its own.
    plans: Plans = field(default_factory=Plans)
    calls: dict[str, Call] = field(default_factory=dict)
    # The ids of the calls that a hook denied.
    denied: SpillingMap[str, bool] = field(default_factory=SpillingMap)
    # Steps that a later line may explain or undo.
    started: dict[str, Act] = field(default_factory=dict)
    command: Act | None = None
    compaction: Act | None = None

    def place(self) -> str:
        """A key for what has no id of its own. A transcript only grows, so a line keeps its place."""
        return f"{self.subagent or ''}#{self.lines}"

    def step(
        self, line: JsonObject, kind: str, name: str, *, given: object = None, facts: Facts | None = None
    ) -> Act:
        """What one line tells of whole."""
        uuid = as_text(line.get("uuid"))
        shared = f"line:{uuid}" if is_unique(uuid) else None
        return Act(
            key=shared or f"line:{self.place()}",
            kind=kind,
            name=name,
            at=self.at,
            parent=self.parent,
            subagent=self.subagent,
            input=given,
            facts=facts or {},
            shared=shared,
            result=Result(status=StepStatus.OK, at=self.at),
        )
