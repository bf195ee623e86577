"""A run's effects, indexed so that judging a call costs the same however many came before."""

import msgspec

from counterfoil.model.step import Step
from counterfoil.model.vocabulary import Kind, Origin, StepCode, StepStatus

# Calls are equal if they have the same turn, target and fingerprint.
Likeness = tuple[str | None, str, str]
# The fact that marks a late outcome as one that reached its caller after all.
HEARD = "heard"


class Effects(msgspec.Struct):
    by_key: dict[str, list[Step]] = {}
    in_doubt: dict[int, Step] = {}
    # Effects that turned out to have happened only after their caller had been left in doubt.
    unheard: dict[int, Step] = {}
    # Calls that the server answered with a question, and that the client will send again.
    awaiting_input: dict[Likeness, Step] = {}
    done: dict[Likeness, list[Step]] = {}
    # How many of each list in `done` have answered a repeat in this attempt.
    repeated: dict[Likeness, int] = {}
    # Those of them that were called within a step which is still open.
    beneath: dict[int, list[Step]] = {}

    def start_attempt(self) -> None:
        self.repeated.clear()

    def opened(self, step: Step, repeats: Step | None) -> None:
        if (delivery := step.delivery) is None or not delivery.effect:
            return
        if delivery.key is not None:
            self.by_key.setdefault(delivery.key, []).append(step)
        self.awaiting_input.pop(likeness(step), None)
        if repeats is None or repeats.status != StepStatus.OK or step.opened.place is not None:
            return
        self.unheard.pop(repeats.index, None)
        if repeats.attempt != step.attempt and (like := likeness(step)) == likeness(repeats):
            self.repeated[like] = self.repeated.get(like, 0) + 1

    def settled(self, step: Step) -> None:
        if step.index in self.beneath:
            self._close_over(step, self.beneath.pop(step.index))
        if (delivery := step.delivery) is None or not delivery.effect:
            return
        status, like = step.status, likeness(step)
        if step.late:
            self.in_doubt.pop(step.index, None)
            self.unheard.pop(step.index, None)
            self.done[like] = [each for each in self.done.get(like, ()) if each is not step]
        if status == StepStatus.IN_DOUBT:
            self.in_doubt[step.index] = step
        elif step.code == StepCode.INPUT_REQUIRED:
            self.awaiting_input[like] = step
        elif status == StepStatus.OK and step.code not in (StepCode.REPLAYED, StepCode.SAME_EFFECT):
            if step.opened.place is None:
                self.done.setdefault(like, []).append(step)
            if step.opened.place is None and step.origin == Origin.API and step.parent is not None:
                self.beneath.setdefault(step.parent, []).append(step)
            heard = step.settled is not None and HEARD in step.settled.facts
            if step.late and step.opened.place is None and not heard:
                self.unheard[step.index] = step

    def _close_over(self, outer: Step, calls: list[Step]) -> None:
        """A step with a recorded result never runs again, so a later equal call is no repeat of one within it."""
        if outer.status == StepStatus.OK and outer.opened.kind == Kind.TOOL_CALL:
            gone = {call.index for call in calls}
            for like in {likeness(call) for call in calls}:
                self.done[like] = [each for each in self.done[like] if each.index not in gone]
        elif outer.parent is not None:
            self.beneath.setdefault(outer.parent, []).extend(calls)

    def answer_to(self, like: Likeness, attempt: int) -> Step | None:
        """The effect that an equal call now repeats. Each answers once in an attempt, and not in its own."""
        done, used = self.done.get(like, ()), self.repeated.get(like, 0)
        if used < len(done) and done[used].attempt != attempt:
            return done[used]
        return next((step for step in self.unheard.values() if likeness(step)[1:] == like[1:]), None)


def likeness(step: Step) -> Likeness:
    delivery = step.delivery
    return (step.turn, delivery.target, delivery.fingerprint) if delivery else (step.turn, "", "")
