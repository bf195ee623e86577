"""Takes the noise out of two runs' moves, and leaves out the steps that say nothing of their own."""

from collections import Counter, deque
from collections.abc import Hashable, Iterator, Set
from typing import Any

from counterfoil import jsonio
from counterfoil.analysis.diff import noise as rules
from counterfoil.analysis.diff.moves import Move, moves_of
from counterfoil.analysis.diff.noise import Noise
from counterfoil.formats.logs.run_view import RunView
from counterfoil.model.vocabulary import Kind, StepCode, StepStatus

# How many steps of its lane a retry may come after its failure.
_RETRY_REACH = 16
# A call in doubt may have happened, so sending it again is never noise.
_FAILED = (StepStatus.ERROR, StepStatus.INTERRUPTED)


def sift(a: RunView, b: RunView, noise: Noise, aside: Counter[str]) -> tuple[list[Move], list[Move]]:
    """Counts in `aside` the steps that it leaves out."""
    sides = _without_denying_hooks(moves_of(a), b), _without_denying_hooks(moves_of(b), a)
    lasting_ids = rules.ids_in(_texts(sides[0])) & rules.ids_in(_texts(sides[1]))
    keys: dict[Hashable, int] = {}
    sifted, wordings = [], []
    has_moved = a.folder != b.folder and all(len(view.folder or "") > 1 for view in (a, b))
    for view, moves in zip((a, b), sides, strict=True):
        folder = view.folder if has_moved else None
        for move in moves:
            _clean(move, noise, lasting_ids, folder)
            asked = jsonio.canonical([move.asked, move.asked_digests])
            move.call_key = keys.setdefault((move.step.opened.kind, move.name, asked), len(keys))
        kept = moves if rules.RETRIES in noise.keep else _without_retries(moves, view.run.id)
        aside[rules.RETRIES] += len(moves) - len(kept)
        wording: Counter[str] = Counter()
        if rules.WORDING not in noise.keep:
            kept = list(_without_narration(kept, {move.turn for move in moves}, wording))
        for move in kept:
            outcome = jsonio.canonical([move.step.status, move.result, move.result_digests])
            move.whole_key = keys.setdefault((move.call_key, outcome), len(keys))
        sifted.append(kept)
        wordings.append(wording)
    aside[rules.WORDING] += max((wordings[0] - wordings[1]).total(), (wordings[1] - wordings[0]).total())
    return sifted[0], sifted[1]


def _without_denying_hooks(moves: list[Move], other: RunView) -> list[Move]:
    """One source has a step for a denial, where another has only the call's status."""
    if any(step.opened.kind == Kind.HOOK for step in other.run.steps):
        return moves
    denied = {move.index for move in moves if move.step.status == StepStatus.DENIED}
    return [move for move in moves if move.step.opened.kind != Kind.HOOK or move.step.caused_by not in denied]


def _texts(moves: list[Move]) -> Iterator[str]:
    return (jsonio.dumps([move.asked, move.result]).decode() for move in moves)


def _clean(move: Move, noise: Noise, lasting_ids: Set[str], folder: str | None) -> None:
    def without(value: Any) -> Any:
        return value and noise.without(value, move.aside, lasting_ids, folder)

    move.asked, move.result = without(move.asked), without(move.result)
    move.asked_digests, move.result_digests = without(move.asked_digests), without(move.result_digests)


def _without_retries(moves: list[Move], run_id: str) -> list[Move]:
    """Of a call that failed and was made again, only the last try stays."""
    dropped: set[int] = set()
    recent: dict[int | None, deque[Move]] = {}
    for move in moves:
        step = move.step
        repeats = step.delivery.repeats if step.delivery else None
        if step.code == StepCode.REPLAYED and repeats is not None and repeats.run == run_id:
            dropped.add(move.index)
            continue
        lane = recent.setdefault(move.lane, deque(maxlen=_RETRY_REACH))
        failures = [each for each in reversed(lane) if each.step.status in _FAILED]
        move.follows_failure = any(each.call_key == move.call_key for each in failures)
        failed = next(
            (each for each in failures if each.index not in dropped and _is_retry(each, move, lane)), None
        )
        if failed is not None:
            dropped.add(failed.index)
            if move.step.opened.kind == Kind.LLM and not move.asked.get("prompt"):
                # A gateway stores a repeated request with none of its messages.
                move.asked, move.call_key = failed.asked, failed.call_key
        lane.append(move)
    for move in moves:
        if move.lane in dropped:
            dropped.add(move.index)
    return [move for move in moves if move.index not in dropped]


def _is_retry(failed: Move, move: Move, lane: deque[Move]) -> bool:
    if failed.step.opened.kind == move.step.opened.kind == Kind.LLM:
        return _setup(failed) == _setup(move)
    # After another turn's work, such as an edit between two test runs, the same call is a new one.
    return (
        failed.call_key == move.call_key
        and not move.is_hidden
        and all(each.turn in (None, failed.turn, move.turn) for each in lane if each.index > failed.index)
    )


def _setup(move: Move) -> object:
    return move.asked.get("model"), move.asked.get("settings")


def _without_narration(moves: list[Move], turns: Set[int | None], wording: Counter[str]) -> Iterator[Move]:
    """A model's choices are its calls. Such a turn stays only for what is new in its request."""
    setups: dict[int | None, object] = {}
    for move in moves:
        if move.step.opened.kind == Kind.LLM:
            setup = _setup(move)
            is_new, setups[move.lane] = setups.get(move.lane) != setup or move.asked.get("prompt"), setup
            if move.index in turns:
                if move.result:
                    wording[move.result] += 1
                move.result = None
                if not is_new:
                    continue
        yield move
