"""Writes a run in a format that carries no proof, and so may be scrubbed, or made from a file."""

import copy
import importlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec.structs import replace

from counterfoil.formats.logs.run_view import RunView
from counterfoil.home import Home
from counterfoil.model.entries import encode
from counterfoil.model.errors import BadInput
from counterfoil.model.state import Run
from counterfoil.records.recorded import ERASED, NOT_IN_FILE, Recorded, open_recorded
from counterfoil.scrubbing import Scrubber

if TYPE_CHECKING:
    from counterfoil.records.export import ExportOptions

Writer = Callable[[RunView], Iterable[bytes]]
_Body = TypeVar("_Body")

# Each is loaded only when it is asked for.
WRITERS = {
    "plumbline": "counterfoil.analysis.inference.inferring:write_trace",
    "otlp": "counterfoil.formats.otlp.writing:write",
    "atif": "counterfoil.formats.atif.writing:write",
}


def export_foreign(home: Home, reference: str, options: "ExportOptions") -> Run:
    # It brings the whole gate, which `view_of` has no need of.
    from counterfoil.records import export

    export.check_writable(home, options.path)
    with opened_for_export(home, reference) as recorded, export.output(options.path) as file:
        file.writelines(_written(recorded, options))
        return recorded.run


@contextmanager
def opened_for_export(home: Home, reference: str) -> Iterator[Recorded]:
    with open_recorded(home, reference, verify=True) as recorded:
        if recorded.findings:
            raise BadInput(
                f"{reference} does not verify, so it is not exported. `counterfoil verify` says why."
            )
        yield recorded


def view_of(recorded: Recorded, *, content: bool = True, scrub: bool = False) -> RunView:
    scrubber = Scrubber(os.environ) if scrub else None

    def read(digest: str) -> bytes | None:
        if not content or (data := recorded.content(digest)) is ERASED or data is NOT_IN_FILE:
            return None
        return scrubber.scrub(data) if scrubber else data

    return RunView(_scrubbed(recorded.run, scrubber) if scrubber else recorded.run, read)


def _written(recorded: Recorded, options: "ExportOptions") -> Iterable[bytes]:
    module, _, name = WRITERS[options.format].partition(":")
    if options.format == "otlp" and options.path.suffix.lower() in (".pb", ".binpb"):
        name = "write_protobuf"
    write: Writer = getattr(importlib.import_module(module), name)
    return write(view_of(recorded, content=options.content, scrub=options.scrub))


def _scrubbed(run: Run, scrubber: Scrubber) -> Run:
    """Names and facts are plain words, but a path or an address is one too."""

    def clean(body: _Body) -> _Body:
        raw = encode(body)
        return (
            body
            if (scrubbed := scrubber.scrub(raw)) == raw
            else msgspec.json.decode(scrubbed, type=type(body))
        )

    run = copy.copy(run)
    run.name, run.agent, run.account = clean(run.name), clean(run.agent), clean(run.account)
    run.steps = [
        replace(step, opened=clean(step.opened), settled=clean(step.settled), ruling=clean(step.ruling))
        for step in run.steps
    ]
    run.notes = [replace(note, noted=clean(note.noted)) for note in run.notes]
    run.approvals = {key: replace(each, decided=clean(each.decided)) for key, each in run.approvals.items()}
    run.cancellation = run.cancellation and replace(run.cancellation, word=clean(run.cancellation.word))
    return run
