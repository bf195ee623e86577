"""Calls that their server has accepted as tasks. Each step stays open until the client learns how it ended."""

from collections.abc import Callable
from dataclasses import dataclass

from counterfoil.capture.mcp.outcomes import outcome_of, without_reply
from counterfoil.formats.mcp import tasks
from counterfoil.gate.requests import Outcome
from counterfoil.model.entries import StepRef
from counterfoil.model.vocabulary import StepStatus


@dataclass
class _Task:
    step: StepRef
    is_effect: bool
    # Its work may have gone on, so only a success can still settle it.
    is_cancelled: bool = False
    # In 2025-11-25 the result is fetched apart from the status.
    is_complete: bool = False
    given_up: bool = False


class OpenTasks:
    """A task's id is unique only within its `session`."""

    def __init__(self, settle: Callable[[StepRef, Outcome], None]) -> None:
        self._settle = settle
        self._tasks: dict[tuple[str, str], _Task] = {}

    def __len__(self) -> int:
        return len(self._tasks)

    @property
    def awaits_effects(self) -> bool:
        return any(
            task.is_effect and not (task.given_up or task.is_complete) for task in self._tasks.values()
        )

    def start(
        self, session: str, news: tasks.News, step: StepRef, is_effect: bool, *, is_abandoned: bool
    ) -> None:
        """`is_abandoned` says that the client had given up on the call before its handle came."""
        if (session, news.task) in self._tasks:
            self._give_up((session, news.task), "no_reply")
        self._tasks[session, news.task] = _Task(
            step, is_effect, is_cancelled=is_abandoned, given_up=is_abandoned
        )
        self.hear(session, news, was_asked=not is_abandoned)

    def hear(self, session: str, news: tasks.News | None, *, was_asked: bool) -> None:
        """A client that was left in doubt may no longer heed what it did not ask for."""
        if news is None or (task := self._tasks.get(key := (session, news.task))) is None:
            return
        if news.reply is not None:
            outcome = outcome_of(news.reply, task.is_effect, heard_late=was_asked)
            del self._tasks[key]
            if outcome.status == StepStatus.OK or not task.is_cancelled:
                self._settle(task.step, outcome)
        elif news.status == tasks.COMPLETED:
            task.is_complete = True
        elif news.status == tasks.CANCELLED and not task.is_complete:
            task.is_cancelled = True
            self._give_up(key, "task_cancelled")
        elif news.status is None and not task.is_complete:
            self._give_up(key, "no_reply")

    def miss(self, session: str, task_id: str | None) -> None:
        """The client asked about a task and got no answer, so it may well make the call again."""
        task = None if task_id is None else self._tasks.get(key := (session, task_id))
        if task is not None and task.is_effect and not task.is_complete:
            self._give_up(key, "no_reply")

    def give_up_all(self, code: str) -> None:
        for key in list(self._tasks):
            self._give_up(key, code)

    def _give_up(self, key: tuple[str, str], code: str) -> None:
        task = self._tasks[key]
        if task.is_complete:
            self._settle(task.step, Outcome(status=StepStatus.OK, code="result_not_fetched", first_hand=True))
        elif not task.given_up:
            self._settle(task.step, without_reply(task.is_effect, code))
        task.given_up = True
        # Only a doubt can be replaced by what is learnt later.
        if task.is_complete or not task.is_effect:
            del self._tasks[key]
