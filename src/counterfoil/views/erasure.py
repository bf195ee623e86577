"""What an erasure would remove, and what it cannot."""

from collections.abc import Iterator, Sequence

from counterfoil.jsonio import JsonObject
from counterfoil.model.entries import PayloadRef
from counterfoil.model.state import Run
from counterfoil.views import text

# The step, the role and the payload.
Uses = Sequence[tuple[int | None, str, PayloadRef]]

_USES_SHOWN = 12

STAYS = (
    "What stays, in signed fields: names of runs, tools and models, ids, times, sizes, costs, outcomes, grants, "
    "salted digests, and a hash of each call's argument names. Files that were already exported are not changed."
)
STAYS_IN_POSTGRESQL = (
    "PostgreSQL deletes the rows, but their bytes may stay in its files and its WAL "
    "until it writes over them."
)


def render(run: Run, uses: Uses, matching_entries: Sequence[int]) -> Iterator[str]:
    sizes = {ref.digest: ref.size for _, _, ref in uses}
    name = f" ({text.line(run.name)})" if run.name else ""
    amount = f"{text.counted(len(sizes), 'payload')}, {text.size(sum(sizes.values()))}"
    yield f"Run {run.id[: text.SHORT_ID]}{name}: {amount}"
    for index, role, ref in uses[:_USES_SHOWN]:
        place = "the run" if index is None else f"step {index} ({run.steps[index].opened.name})"
        yield "  " + text.line(f"{role} of {place}, {text.size(ref.size)}")
    if len(uses) > _USES_SHOWN:
        yield f"  …and {len(uses) - _USES_SHOWN:,} more. --json lists them."
    if matching_entries:
        listed = ", ".join(map(str, matching_entries[:_USES_SHOWN]))
        yield f"  The text also stands in signed fields, and will stay, in entries {listed}."


def outcome(erased: bool, count: int) -> str:
    if erased:
        return f"Erased {text.counted(count, 'payload')}."
    return "Nothing was erased. --yes and --reason do it."


def left_alone(live: Sequence[Run], resumable: Sequence[Run]) -> Iterator[str]:
    for runs, why in (
        (live, "is still running, so it was left alone. Run this again once it has ended."),
        (resumable, "can still resume, so it was left alone. Finish it, or cancel it."),
    ):
        yield from (text.line(f"Run {run.id[: text.SHORT_ID]} {why}") for run in runs)


def document(
    erased: bool,
    doomed: Sequence[tuple[Run, Uses, Sequence[int]]],
    live: Sequence[Run],
    resumable: Sequence[Run],
) -> JsonObject:
    runs = [
        {
            "run": run.id,
            "payloads": [{"step": index, "role": role, "digest": ref.digest} for index, role, ref in uses],
            "stays_in_entries": matching_entries,
        }
        for run, uses, matching_entries in doomed
    ]
    return {
        "erased": erased,
        "runs": runs,
        "still_running": [run.id for run in live],
        "resumable": [run.id for run in resumable],
        "stays": STAYS,
    }
