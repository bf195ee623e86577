"""The operations that read one run, or compare two."""

import threading
from typing import Annotated

from msgspec import Meta

from counterfoil.jsonio import JsonObject
from counterfoil.model.access import Need
from counterfoil.model.errors import RunNotFound
from counterfoil.records import analysing, context_windows, explaining, grants
from counterfoil.records.kept_runs import KeptRuns, open_apart
from counterfoil.server.api.operations import Asked, Offset, Operation, next_of
from counterfoil.server.routes import Visit
from counterfoil.views.api import run_shapes, runs, step_shapes

PREVIEWS_MAX = 1000

_KEPT = KeptRuns()
# Each holds whole runs in memory, and a connection that the gate may be waiting for.
_ANALYSES = threading.BoundedSemaphore(4)
_Reference = Annotated[str, Meta(description="A run's id, the start of one, its name, or `last`.")]
_Quick = Annotated[
    bool, Meta(description="Accept an answer from the journal's start, which later entries may change.")
]


class OfRun(Asked, kw_only=True):
    run: _Reference


class OfStep(OfRun, kw_only=True):
    index: Offset


class StepAsked(OfStep, kw_only=True):
    quick: _Quick = False


class StepsAsked(OfRun, kw_only=True):
    start: Offset = 0
    limit: Annotated[int, Meta(ge=1, le=10_000, description=f"With previews, at most {PREVIEWS_MAX}.")] = 200
    preview: bool = True
    quick: _Quick = False


class ContentsAsked(OfRun, kw_only=True):
    start: Offset = 0
    limit: Annotated[int, Meta(ge=1, le=500)] = 100


class OfTwo(Asked, kw_only=True):
    a: _Reference
    b: _Reference


def get_head(visit: Visit, asked: OfRun) -> JsonObject:
    """A run's summary. It is cheap however long the run is, so poll it to follow a live one."""
    return runs.head(*_KEPT.head(visit.home, asked.run))


def get_run(visit: Visit, asked: OfRun) -> JsonObject:
    """All of a run but its steps."""
    with _KEPT.open(visit.home, asked.run) as (recorded, version, _):
        return runs.whole(recorded.run, version, recorded.content)


def list_steps(visit: Visit, asked: StepsAsked) -> JsonObject:
    """A run's steps, in the order in which they opened."""
    stop = asked.start + (min(asked.limit, PREVIEWS_MAX) if asked.preview else asked.limit)
    with _KEPT.open(visit.home, asked.run, first_steps=stop if asked.quick else None) as opened:
        run, read = opened.recorded.run, opened.recorded.content
        page = runs.steps(run, run.steps[asked.start : stop], read if asked.preview else None)
        return {
            "steps": page,
            "next": next_of(asked.start, len(page), len(run.steps)),
            "provisional": not opened.is_whole,
        }


def get_step(visit: Visit, asked: StepAsked) -> JsonObject:
    """One step, with its content, its receipt and its chain of authority."""
    first_steps = asked.index + 1 if asked.quick else None
    with _KEPT.open(visit.home, asked.run, first_steps=first_steps) as (recorded, _, _):
        step = recorded.run.step_at(asked.index, RunNotFound)
        receipt = None if step.receipt_seq is None else recorded.receipt(step.receipt_seq)
        authority = explaining.authority_of(recorded, step, lambda: grants.revoked_ids(visit.home))
        return runs.whole_step(recorded.run, step, recorded.content, receipt) | {"authority": authority}


def list_contents(visit: Visit, asked: ContentsAsked) -> JsonObject:
    """What a stretch of steps said. A page may be shorter than `limit`, if it is large."""
    with _KEPT.open(visit.home, asked.run) as (recorded, _, _):
        steps = recorded.run.steps
        page = runs.contents(steps[asked.start : asked.start + asked.limit], recorded.content)
        return {"contents": page, "next": next_of(asked.start, len(page), len(steps))}


def list_findings(visit: Visit, asked: OfRun) -> JsonObject:
    """What the run did wrong, such as a way round a denial. It reads all of the run's content."""
    with _ANALYSES, open_apart(visit.home, asked.run) as recorded:
        return {"findings": analysing.findings(recorded)}


def list_models(visit: Visit, asked: OfRun) -> JsonObject:
    """The first 100 models that the run called, with the context window that is listed for each today."""
    with _KEPT.open(visit.home, asked.run) as (recorded, _, _):
        return {"models": context_windows.of_models(visit.home, recorded.run)}


def get_diff(visit: Visit, asked: OfTwo) -> JsonObject:
    """Where two runs parted, and what came of it."""
    with _ANALYSES, open_apart(visit.home, asked.a) as a, open_apart(visit.home, asked.b) as b:
        return analysing.diff(a, b)


OPERATIONS = [
    Operation("GET", "/runs/{run}", Need.READ, get_run, run_shapes.Run),
    Operation("GET", "/runs/{run}/head", Need.READ, get_head, run_shapes.Head),
    Operation("GET", "/runs/{run}/steps", Need.READ, list_steps, step_shapes.Steps),
    Operation("GET", "/runs/{run}/steps/{index}", Need.READ, get_step, step_shapes.WholeStep),
    Operation("GET", "/runs/{run}/contents", Need.READ, list_contents, step_shapes.Contents),
    Operation("GET", "/runs/{run}/findings", Need.READ, list_findings, run_shapes.Findings),
    Operation("GET", "/runs/{run}/models", Need.READ, list_models, run_shapes.Models),
    Operation("GET", "/diff/{a}/{b}", Need.READ, get_diff, run_shapes.Diff),
]
