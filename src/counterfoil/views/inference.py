"""What was inferred of a run, as remarks and as JSON."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from counterfoil.jsonio import JsonObject
from counterfoil.views import text

if TYPE_CHECKING:
    from counterfoil.analysis.inference.inferring import Inference


def document(inference: "Inference") -> JsonObject:
    outcome = inference.outcome
    return {
        "inferred_decisions": [each._asdict() | {"steps": list(each.steps)} for each in inference.decisions],
        "inferred_outcome": outcome and outcome._asdict() | {"steps": list(outcome.steps)},
        "gaps": [each._asdict() | {"steps": list(each.steps)} for each in inference.gaps],
    }


def sections(inference: "Inference") -> Iterator[tuple[str, list[str]]]:
    yield "Decisions (inferred, not recorded)", [text.remark(*each) for each in inference.decisions]
    yield "Outcome (inferred, not recorded)", [text.remark(*inference.outcome)] if inference.outcome else []
    yield (
        "Gaps in the record",
        [
            text.remark(each.code, each.steps, f"{each.missing} {each.prevents} {each.remedy}")
            for each in inference.gaps
        ],
    )
