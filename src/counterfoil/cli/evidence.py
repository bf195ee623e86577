"""`counterfoil export`, `counterfoil verify` and `counterfoil key`."""

import shlex
import sys
from pathlib import Path

import click

from counterfoil.cli import output
from counterfoil.home import Home

EXIT_NOT_INTACT = 1


@click.command()
@click.argument("reference", metavar="RUN")
@click.option(
    "-o",
    "--output",
    "path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The file, or - for stdout.",
)
@click.option(
    "--format", type=click.Choice(["bundle"]), default="bundle", expose_value=False, help="The file's format."
)
@output.json_option
def export(reference: str, path: Path | None, as_json: bool) -> None:
    """Write a run to one file, which verifies without this machine.

    \b
    Example:
      counterfoil export last -o run.cf
    """
    from counterfoil.records.export import STANDARD_OUTPUT, export_run

    path = path or STANDARD_OUTPUT
    if path == STANDARD_OUTPUT and (as_json or sys.stdout.isatty()):
        raise click.UsageError("Name a file to write, as in -o run.cf.")
    run_id = export_run(Home.locate(), reference, path)
    if as_json:
        output.document({"run": run_id, "path": str(path), "format": "bundle"})
    elif path != STANDARD_OUTPUT:
        output.notice(
            f"Wrote run {run_id[:8]}, content included. Next: counterfoil verify {shlex.quote(str(path))}"
        )


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@output.json_option
def verify(file: Path | None, as_json: bool) -> int:
    """Check a bundle, or with no FILE every run in the home.

    It exits with 0 if all is intact, 1 if something was changed, and 2 if it cannot be read.

    \b
    Example:
      counterfoil verify run.cf
    """
    from counterfoil.views import documents, verdict

    if file is None:
        from counterfoil.records.audit import verify_home

        report = verify_home(Home.locate())
    else:
        from counterfoil.evidence.bundle_reader import check_bundle

        report = check_bundle(Path("/dev/stdin") if file == Path("-") else file).report
    if as_json:
        output.document(documents.report_document(report))
    else:
        output.lines(verdict.render(report, is_file=file is not None))
    for finding in report.findings:
        click.echo(verdict.machine_line(finding), err=True)
    return EXIT_NOT_INTACT if report.findings else 0


@click.command()
@output.json_option
def key(as_json: bool) -> None:
    """Print the id of the key that signs this home's runs.

    \b
    Example:
      counterfoil key
    """
    from counterfoil.records.writing import signing_key

    public = signing_key(Home.locate()).public
    if as_json:
        output.document({"id": public.id, "public_key": public.text})
    else:
        output.lines([public.id])
