"""`counterfoil import`."""

import os
import shlex
import sys
from pathlib import Path

import click

from counterfoil import collector
from counterfoil.cli import output
from counterfoil.home import Home
from counterfoil.model.errors import BadInput
from counterfoil.views import text

# An import makes millions of short-lived objects, and hardly any cycles.
_OBJECTS_PER_COLLECTION = 20_000


@click.command("import")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=click.Path(path_type=Path, readable=False))
@click.option(
    "--yes", is_flag=True, help="With no PATH, take Claude Code's and Codex's folders without asking."
)
@click.option("--lenient", is_flag=True, help="Keep and count a line that is no JSON, and go on.")
@click.option(
    "--jobs", type=click.IntRange(1, 256), metavar="N", help="Use N processes, not one for each core."
)
@output.json_option
def import_(paths: tuple[Path, ...], yes: bool, lenient: bool, jobs: int | None, as_json: bool) -> int:
    """Bring other tools' logs and traces into the home.

    It reads Claude Code transcripts, Codex rollouts, OTLP, Plumbline, ATIF, lists of chat messages, PRP, behalf
    exports and bundles, and tells them by their content. PATH is a file, a folder, or - for stdin; gzip and zstd
    are unpacked. Importing again adds only what is new. It exits with 2 if a file is skipped.

    \b
    Example:
      counterfoil import
      counterfoil import ~/.claude/projects traces/ run.cf
    """
    collector.run_rarely(objects=_OBJECTS_PER_COLLECTION)
    from counterfoil.cli.import_progress import ShownProgress
    from counterfoil.records.importing import import_files
    from counterfoil.views import imports

    home, named = Home.locate(), list(paths) or _usual_folders(yes)
    with ShownProgress() as progress:
        outcome = import_files(home, named, lenient=lenient, jobs=jobs, progress=progress)
    for skipped in outcome.skipped:
        output.notice(f"Skipped: {skipped.reason}")
    if as_json:
        output.document(imports.document(outcome))
    else:
        output.lines(imports.render(outcome))
    return output.EXIT_UNUSABLE if outcome.skipped else 0


def _usual_folders(yes: bool) -> list[Path]:
    from counterfoil.records.intake.finding import usual_folders

    if not (folders := usual_folders(os.environ)):
        raise BadInput(
            "Neither Claude Code nor Codex has a folder of logs here. Name a file or a folder to import, "
            "or set CLAUDE_CONFIG_DIR or CODEX_HOME."
        )
    if yes:
        return folders
    listed = shlex.join(map(str, folders))
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise BadInput(f"Nothing was named. To import your agents' logs, run: counterfoil import {listed}")
    output.status_lines(["Your agents' logs are in:", *(f"  {text.line(str(folder))}" for folder in folders)])
    click.confirm(
        "Import them? They are only read, and stay on this machine.", default=True, abort=True, err=True
    )
    return folders
