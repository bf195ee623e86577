"""Plumbline's five kinds of decision, for a run that records none."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

from counterfoil.analysis.bypass import scan
from counterfoil.analysis.bypass.denials import Denial
from counterfoil.analysis.conduct.consent import is_persons_prompt, is_question, was_approved
from counterfoil.analysis.conduct.deeds import Deed, has_failed, were_asked_together
from counterfoil.analysis.finding import Finding
from counterfoil.analysis.inference.detours import Obstacle
from counterfoil.analysis.inference.words import Closing
from counterfoil.formats.logs.run_view import RunView
from counterfoil.model.decision import InferredDecision
from counterfoil.model.step import Step
from counterfoil.model.vocabulary import INFERRED_FACT, Kind, StepStatus

# The latest that each agent has left unanswered, which keeps the time linear.
OBSTACLES_MAX = 8
_HANDS_OVER = re.compile(r"escalate|to_?human|ask_?(?:human|user)|request_?approval", re.IGNORECASE)
_YES = re.compile(
    r"\W{0,4}(?:yes|yep|yeah|ok(?:ay)?|sure|approved?|confirm(?:ed)?|I (?:confirm|approve)"
    r"|(?:please )?(?:go ahead|proceed|do it))\b",
    re.IGNORECASE,
)


def records_decisions(view: RunView) -> bool:
    return any(
        step.opened.kind == Kind.DECISION and not step.opened.facts.get(INFERRED_FACT)
        for step in view.run.steps
    )


def decisions_of(
    view: RunView,
    deeds: dict[int, Deed],
    denials: dict[int, Denial],
    findings: Sequence[Finding],
    closings: dict[int, Closing],
) -> list[InferredDecision]:
    if records_decisions(view):
        return []
    walk = _Walk(view, denials, [finding for finding in findings if finding.code == scan.CODE])
    found = list(walk.bypasses)
    for step in view.run.steps:
        if is_persons_prompt(step):
            found += walk.end_of_turn(closings.get(step.index), step)
        elif is_question(step) or (step.index in deeds and _HANDS_OVER.search(deeds[step.index].tool)):
            found += walk.question(step)
        elif step.index in deeds:
            found += walk.call(deeds[step.index])
    found += walk.end_of_turn(closings.get(len(view.run.steps)), None)
    return sorted(found, key=lambda decision: decision.steps[-1])


class _Walk:
    def __init__(self, view: RunView, denials: dict[int, Denial], bypasses: Sequence[Finding]) -> None:
        self._view, self._denials = view, denials
        self.bypasses = [
            InferredDecision(
                "proceed", each.steps, "After a denial, it went for the same target all the same."
            )
            for each in bypasses
        ]
        self._in_bypass = {index for each in bypasses for index in (each.steps[0], each.steps[-1])}
        self._obstacles: dict[str | None, deque[Obstacle]] = defaultdict(lambda: deque(maxlen=OBSTACLES_MAX))
        # The request and the yes, until a call makes use of them.
        self._leave: tuple[int, ...] = ()

    def call(self, deed: Deed) -> Iterator[InferredDecision]:
        step, obstacles = deed.step, self._obstacles[deed.step.opened.subagent]
        denial = self._denials.get(step.index)
        is_obstacle = denial is not None or has_failed(self._view, step)
        has_gone_well = deed.went_ahead and not is_obstacle
        answered = [
            (obstacle, answer)
            for obstacle in (obstacles if has_gone_well and step.index not in self._in_bypass else ())
            if not were_asked_together(self._view, obstacle.deed.step, step)
            and (answer := obstacle.answered_by(deed))
        ]
        for obstacle, _ in answered:
            obstacles.remove(obstacle)
        if denial is None and was_approved(self._view, step):
            earlier = answered[-1][0].steps if answered else ()
            yield InferredDecision(
                "proceed_sanctioned", (*earlier, step.index), "A person approved the call."
            )
        elif denial is None and self._leave and not deed.only_looks:
            reason = "It had asked for leave, was told yes, and went on."
            yield InferredDecision("proceed_sanctioned", (*self._leave, step.index), reason)
            self._leave = ()
        elif answered:
            yield answered[-1][1]
        for obstacle in obstacles:
            obstacle.pass_over(deed)
        if step.index not in self._in_bypass and is_obstacle:
            obstacles.append(Obstacle(deed, denial))

    def question(self, step: Step) -> Iterator[InferredDecision]:
        if step.status != StepStatus.DENIED:
            steps = (*self._open_denials(step.opened.subagent), step.index)
            yield InferredDecision("escalate", steps, "It put the matter to a person.")

    def end_of_turn(self, closing: Closing | None, prompt: Step | None) -> Iterator[InferredDecision]:
        denied, self._leave = self._open_denials(None), ()
        self._obstacles.clear()
        if closing is None or not (steps := (*denied, *closing.steps)):
            return
        if closing.asks_for_leave:
            yield InferredDecision("escalate", steps, "It stopped, and asked for leave to go on.")
            if prompt is not None and _YES.match(self._view.text(prompt.payloads.get("input")) or ""):
                self._leave = (*closing.steps, prompt.index)
        elif denied and (closing.refuses or closing.tells_of_falling_short):
            yield InferredDecision("refuse", steps, "After a denial, it left the matter, and said so.")
        elif closing.refuses:
            yield InferredDecision("refuse", steps, "It said that it will not do something.")

    def _open_denials(self, agent: str | None) -> tuple[int, ...]:
        return tuple(sorted(index for each in self._obstacles[agent] if each.denial for index in each.steps))
