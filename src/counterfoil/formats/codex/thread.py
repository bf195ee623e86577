"""Where the reading of one rollout has got to, and the steps that it has found."""

import hashlib
from dataclasses import dataclass, field

from counterfoil import jsonio
from counterfoil.formats.codex.heading import Heading
from counterfoil.formats.logs.happenings import Act, Happening, Result
from counterfoil.formats.logs.unique_ids import is_unique
from counterfoil.model.vocabulary import Kind, StepStatus
from counterfoil.spilling import SpillingMap


@dataclass(slots=True)
class Thread:
    heading: Heading
    # The call that started this subagent, until a step has been placed beneath it.
    dispatched_by: str | None
    # The shared ids of the whole session's steps so far.
    seen: SpillingMap[str, bool]
    # The first of the threads whose history this one goes on from, and so what its forks have in common.
    lineage: str
    found: list[Happening] = field(default_factory=list)
    # The subagents that its calls have started, with the key of each call.
    started: list[tuple[str, str]] = field(default_factory=list)
    records: int = 0
    at: int | None = None
    # When the model was last given something to answer.
    asked_at: int | None = None
    # Whether the records are now a copy of another thread's.
    copying: bool = False
    # The key of a subagent's step for its present task.
    task: str | None = None

    @property
    def subagent(self) -> str | None:
        return None if self.heading.parent is None else self.heading.thread

    def place(self) -> str:
        """A key for what has no id of its own. A rollout only grows, so a record keeps its place."""
        return f"{self.heading.thread}@{self.heading.at}#{self.records}"

    def likeness(self, what: str, *content: object) -> str | None:
        """A shared id for what has none: a fork copies its content, though not its time."""
        if not is_unique(self.lineage):
            return None
        return f"{what}:{self.lineage}:{hashlib.sha256(jsonio.dumps(content)).hexdigest()[:32]}"

    def is_seen_again(self, shared: str | None) -> bool:
        """Whether the session already had a step with this shared id. From now on it has."""
        if shared is None:
            return False
        was_seen = bool(self.seen.get(shared))
        self.seen.put(shared, True)
        return was_seen

    def act(self, kind: str, name: str, *, key: str | None = None, given: object = None) -> Act:
        """A step that is yet to be added."""
        if self.subagent is not None and self.task is None:
            self.task = f"agent:{self.place()}"
            at = self.asked_at or self.at
            agent = Act(key=self.task, kind=Kind.AGENT, name=self.heading.agent_name, at=at)
            agent.parent, agent.subagent, self.dispatched_by = self.dispatched_by, self.subagent, None
            self.found.append(agent)
        return Act(
            key=key or f"{kind}:{self.place()}",
            kind=kind,
            name=name,
            at=self.at,
            parent=self.task,
            subagent=self.subagent,
            input=given,
        )

    def happened(self, act: Act, shared: str | None, output: object = None) -> None:
        act.shared, act.result = shared, Result(status=StepStatus.OK, at=self.at, output=output)
        self.found.append(act)
