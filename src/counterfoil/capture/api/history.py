"""What earlier attempts at a turn recorded, and how far the code has now retraced it."""

import sys
from collections import defaultdict, deque
from collections.abc import Iterator

from counterfoil.model.effects import Likeness, likeness
from counterfoil.model.entries import CodePlace
from counterfoil.model.state import Run
from counterfoil.model.step import Step
from counterfoil.model.vocabulary import Kind, Origin, StepCode, StepStatus

# The fact that marks a failure as a refusal of ours, which is decided afresh and never replayed.
REFUSAL = "refusal"
TOPIC = "topic"
_PATH_KINDS = (Kind.TOOL_CALL, Kind.AGENT)


class History:
    """Its caller keeps other threads away."""

    def __init__(self, run: Run, turn: str | None) -> None:
        # The newest step at each slot, refusals aside.
        self.steps: dict[str, Step] = {}
        self.memories: dict[str, Step] = {}
        self._run = run
        self._ended_attempts = {
            index for attempt in run.attempts if attempt.ended for index in attempt.ended.raised
        }
        self._positions: dict[str, int] = {}
        self._slots_in: dict[str, list[str]] = defaultdict(list)
        # For a scope and an attempt: its last effect, and the last that was ever in doubt.
        self._last_effect_in: dict[tuple[str, int | None], int] = {}
        self._last_doubt_in: dict[tuple[str, int | None], int] = {}
        self._last_sent: dict[tuple[int | None, str, str, str], Step] = {}
        self._first_raised: dict[str, int] = {}
        self._retried_from = sys.maxsize
        self._last_attempt = max(
            (each.number for each in run.attempts if each.started.turn == turn), default=0
        )
        # Each slot's newest refusal.
        self.refusals: dict[str, Step] = {}
        self._effects_due: dict[str, Step] = {}
        self._effects_within: dict[str, list[str]] = defaultdict(list)
        self._tool_calls: dict[Likeness, deque[Step]] = defaultdict(deque)
        self._next_in: dict[str, int] = {}
        self._index(turn)

    def visit(self, place: CodePlace) -> Step | None:
        if (position := self._positions.get(place.slot)) is not None:
            self._next_in[place.scope] = max(self._next_in.get(place.scope, 0), position + 1)
            self._effects_due.pop(place.slot, None)
        return self.steps.get(place.slot)

    def pass_over(self, place: CodePlace) -> None:
        """A step that is answered from the record takes with it all that its function did."""
        for slot in self._effects_within.pop(place.slot, ()):
            self._effects_due.pop(slot, None)

    def effect_due(self, place: CodePlace) -> Step | None:
        """A recorded effect that the code should have come to before it asks for a new one here."""
        return next(iter(self._effects_due.values())) if place.in_order and self._effects_due else None

    def failure_stands(self, step: Step) -> bool:
        """Whether the code caught this step's exception and went on to an effect, so that it must go that way again."""
        place = step.opened.place
        if "raised" not in step.payloads or place is None or _is_refusal(step):
            return False
        following = step.steps_at_end or 0
        if step.index in self._ended_attempts:
            # What followed was its way out, unless that may have been a second try at the same thing.
            return self._last_doubt_in.get((place.scope, step.attempt), -1) >= following
        return self._last_effect_in.get((place.scope, step.attempt), -1) >= following

    def was_retried(self, refused: Step) -> bool:
        """Whether the code asked again after this refusal, and was let through. It must then do so again."""
        if (place := refused.opened.place) is None:
            return False
        later = self._last_sent.get((refused.attempt, place.scope, refused.opened.name, place.fingerprint))
        return later is not None and later.index > refused.index

    def was_final(self, refused: Step) -> bool:
        """Whether the turn's last attempt met this refusal. An earlier hold may have been lifted since."""
        return refused.attempt == self._last_attempt

    def note_retry(self, place: CodePlace) -> None:
        """A step that once raised may give a result this time, and the code after it other arguments."""
        if (index := self._first_raised.get(place.slot)) is not None:
            self._retried_from = min(self._retried_from, index)

    def may_differ(self, step: Step) -> bool:
        return not step.is_effect and step.index > self._retried_from

    def recalled(self, scope: str, topic: str) -> Step | None:
        """The write that the scope's next recorded step had read, or else the newest."""
        slots, position = self._slots_in.get(scope, ()), self._next_in.get(scope, 0)
        following = self.steps.get(slots[position]) if position < len(slots) else None
        if following is not None and following.opened.place is not None and self._binds(following):
            written_by = following.opened.place.recalled.get(topic)
            if written_by is not None and written_by < len(self._run.steps):
                return None if written_by < 0 else self._run.steps[written_by]
        return self.memories.get(topic)

    def next_equal_call(self, like: Likeness) -> Step | None:
        calls = self._tool_calls.get(like)
        return calls.popleft() if calls else None

    def ahead(self, step: Step) -> Iterator[Step]:
        return (self._run.steps[index] for index in range(step.index, len(self._run.steps)))

    def _binds(self, step: Step) -> bool:
        return step.may_have_happened or self.failure_stands(step)

    def _index(self, turn: str | None) -> None:
        # What follows a refusal or a fatal exception is the code's way out, which a retry need not take again.
        ways_out: set[int | None] = set()
        for step in list(self._run.steps):
            place = step.opened.place
            if step.opened.kind == Kind.MEMORY and place is not None:
                self.memories[str(step.opened.facts.get(TOPIC))] = step
            if step.turn != turn or step.origin != Origin.API:
                continue
            if place is None:
                if step.status == StepStatus.OK and step.code != StepCode.REPLAYED:
                    self._tool_calls[likeness(step)].append(step)
                continue
            (self.refusals if _was_turned_away(step) else self.steps)[place.slot] = step
            if "raised" in step.payloads:
                self._first_raised.setdefault(place.slot, step.index)
            if step.opened.kind in _PATH_KINDS:
                self._follow_path(step, place, step.attempt in ways_out)
            if _is_refusal(step) or step.index in self._ended_attempts:
                ways_out.add(step.attempt)

    def _follow_path(self, step: Step, place: CodePlace, is_way_out: bool) -> None:
        if place.slot not in self._positions:
            self._positions[place.slot] = len(self._slots_in[place.scope])
            self._slots_in[place.scope].append(place.slot)
        if not step.is_effect or not step.may_have_happened:
            return
        self._last_sent[step.attempt, place.scope, step.opened.name, place.fingerprint] = step
        is_due = place.in_order and not is_way_out and step.code != StepCode.REPLAYED
        if is_due:
            self._effects_due[place.slot] = step
        for around in self._places_around(step):
            self._last_effect_in[around.scope, step.attempt] = step.index
            if step.late or step.status == StepStatus.IN_DOUBT:
                self._last_doubt_in[around.scope, step.attempt] = step.index
            if is_due and around is not place:
                self._effects_within[around.slot].append(place.slot)

    def _places_around(self, step: Step) -> Iterator[CodePlace]:
        """Its own, and then that of each step that it is within."""
        while (place := step.opened.place) is not None:
            yield place
            if step.parent is None:
                return
            step = self._run.steps[step.parent]


def _was_turned_away(step: Step) -> bool:
    return step.status == StepStatus.DENIED or step.code == StepCode.APPROVAL_PENDING


def _is_refusal(step: Step) -> bool:
    return _was_turned_away(step) or (step.settled is not None and REFUSAL in step.settled.facts)
