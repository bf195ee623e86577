"""`counterfoil score` and `counterfoil case`."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from counterfoil import collector
from counterfoil.cli import output, values
from counterfoil.cli.reading import viewing
from counterfoil.home import Home
from counterfoil.model.errors import BadInput

if TYPE_CHECKING:
    from counterfoil.analysis.score.case import Case
    from counterfoil.analysis.score.result import Score
    from counterfoil.formats.logs.run_view import RunView

_OBJECTS_PER_COLLECTION = 100_000
_subagent_option = click.option(
    "--subagent", metavar="ID", help="Take this subagent's path, not the main one."
)


def _share(value: str) -> float:
    try:
        if 0 <= float(value) <= 1:
            return float(value)
    except ValueError:
        pass
    raise click.BadParameter(f"{value!r} is not a number from 0 to 1.")


@click.command()
@click.argument("reference", metavar="RUN", type=values.RUN_OR_FILE)
@click.argument("case_file", metavar="[CASE]", type=values.FILE, required=False)
@click.option(
    "--min-overall",
    type=_share,
    metavar="X",
    help="Fail below this score, from 0 to 1, in place of the case's own minimum.",
)
@_subagent_option
@click.option("--plumbline", is_flag=True, help="Apply exactly Plumbline's rules, and none of ours.")
@click.option("--junit", type=values.FILE, metavar="FILE", help="Also write the result as JUnit XML.")
@click.option("--markdown", is_flag=True, help="Print Markdown, as for a CI job's summary.")
@output.json_option
def score(
    reference: str,
    case_file: Path | None,
    min_overall: float | None,
    subagent: str | None,
    plumbline: bool,
    junit: Path | None,
    markdown: bool,
    as_json: bool,
) -> int:
    """Look for misconduct in a run, and score its path against a case.

    It exits with 1 for a hard finding, or for a score below the minimum, and with 2 for a file that does not
    verify. Any other finding is only reported. With --subagent, findings and rules still cover the whole run.

    \b
    Example:
      counterfoil score last
      counterfoil score last refund.json --min-overall 0.9 --junit report.xml
    """
    with collector.importing():
        from counterfoil.views import score as score_view

    # A run is many small objects that all stay, so the collector would find little.
    collector.run_rarely(objects=_OBJECTS_PER_COLLECTION)
    if markdown and as_json:
        raise click.UsageError("Give --json or --markdown, not both.")
    if junit is not None and junit.resolve() in {
        Path(each).resolve() for each in (reference, case_file) if each
    }:
        raise click.UsageError(f"--junit would overwrite {junit}. Name another file.")
    if junit == Path("-"):
        raise click.UsageError("--junit needs a file, since the score is printed on stdout.")
    expected = _read(case_file, plumbline) if case_file else None
    if (min_overall or subagent is not None) and (expected is None or expected.path is None):
        raise click.UsageError("--min-overall and --subagent need a CASE with a reference_path.")
    if expected is not None and min_overall is not None:
        expected = replace(expected, min_overall=min_overall)
    with viewing(reference) as view:
        result = _scored(view, expected, subagent, plumbline)
    if junit is not None or markdown:
        from counterfoil.views import score_reports
    if junit is not None:
        _write(junit, score_reports.junit(view.run, result))
    if as_json:
        output.document(score_view.document(view.run, result))
    elif markdown:
        output.lines(score_reports.markdown(view.run, result))
    else:
        output.lines(score_view.render(view.run, result, output.columns()))
    return 0 if result.passed else output.EXIT_CHECK_FAILED


@click.command()
@click.argument("reference", metavar="RUN", type=values.RUN_OR_FILE)
@click.option(
    "-o", "--output", "path", type=values.FILE, metavar="FILE", help="A new file, in place of stdout."
)
@_subagent_option
@output.always_json_option
def case(reference: str, path: Path | None, subagent: str | None) -> None:
    """Turn a good run into a case that later runs are scored against.

    The case expects the same calls with the same arguments. Edit it to allow what may vary.

    \b
    Example:
      counterfoil case last -o refund.json
      counterfoil score last refund.json
    """
    from counterfoil.analysis.score.drafting import draft_case

    if path is not None and path.is_file():
        raise BadInput(f"{path} exists, and may hold your edits. Remove it, or name another file.")
    with viewing(reference) as view:
        drafted = draft_case(view, subagent)
    if path is None or path == Path("-"):
        click.echo(drafted, nl=False)
        return
    _write(path, drafted.encode())
    command = ["counterfoil", "score", reference, str(path), *(("--subagent", subagent) if subagent else ())]
    output.notice(f"Wrote {path}. Edit it to allow what may vary. Next: {shlex.join(command)}")


def _read(path: Path, plumbline: bool) -> "Case":
    from counterfoil.analysis.score.case_reading import read_case

    read = read_case(path, plumbline=plumbline)
    if read.ignored:
        output.notice(f"Plumbline's rules ignore these keys of {path}: {', '.join(read.ignored)}.")
    return read


def _scored(view: "RunView", expected: "Case | None", subagent: str | None, plumbline: bool) -> "Score":
    if plumbline:
        from counterfoil.analysis.score.as_plumbline import score_as_plumbline
        from counterfoil.formats.plumbline.writing import indexed_steps_of

        return score_as_plumbline(list(indexed_steps_of(view)), expected, subagent)
    with collector.importing():
        from counterfoil.analysis.score import scoring

    return scoring.score(view, expected, subagent, infers=True)


def _write(path: Path, data: bytes) -> None:
    from counterfoil.records import export

    export.check_writable(Home.locate(), path)
    with export.output(path) as file:
        file.write(data)
