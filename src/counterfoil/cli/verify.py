"""`counterfoil verify`."""

import os
from pathlib import Path

import click

from counterfoil import collector
from counterfoil.cli import output, values
from counterfoil.home import Home
from counterfoil.model.errors import BadInput, Error


def _issuer_file(value: str) -> tuple[str, Path]:
    issuer, _, path = value.rpartition("=")
    if not issuer or not path:
        raise click.BadParameter("Write it like https://accounts.example.com=jwks.json.")
    return issuer, Path(path)


@click.command()
@click.argument("file", required=False, type=values.FILE)
@click.option(
    "--trust",
    multiple=True,
    type=values.FILE,
    metavar="KEYFILE",
    help="Accept only these signers and witnesses. Repeatable.",
)
@click.option(
    "--trust-issuer",
    multiple=True,
    type=_issuer_file,
    metavar="URL=FILE",
    help="An OIDC issuer's own keys. Repeatable.",
)
@click.option(
    "--checkpoint",
    multiple=True,
    type=values.FILE,
    metavar="FILE",
    help="A checkpoint that the home must hold. Repeatable.",
)
@click.option("--strict", is_flag=True, help="Also fail on any shortfall.")
@output.json_option
def verify(
    file: Path | None,
    trust: tuple[Path, ...],
    trust_issuer: tuple[tuple[str, Path], ...],
    checkpoint: tuple[Path, ...],
    strict: bool,
    as_json: bool,
) -> int:
    """Check an exported file, or the whole home.

    FILE is a bundle, a period, an HTML report or a behalf export. No other format carries proof.
    It judges integrity, signer, time, authority and coverage apart.
    It exits with 0 if nothing is wrong, 1 if something is, and 2 if the record cannot be read.

    \b
    Example:
      counterfoil verify run.cf
      counterfoil verify run.cf --trust operator.json --strict
    """
    with collector.importing():
        from counterfoil.evidence import verdicts
        from counterfoil.evidence.checking import check_file
        from counterfoil.evidence.trust import read_trust
        from counterfoil.views import verdict

    trusted = read_trust(trust, dict(trust_issuer))
    if file is None:
        from counterfoil.records.audit import verify_home

        report = verify_home(Home.locate(), trusted, checkpoint)
    elif checkpoint:
        raise click.UsageError("--checkpoint is for the home. Leave out FILE.")
    elif _may_name_a_run(file):
        raise BadInput(
            f"There is no file called {file}, and verify takes no run. `counterfoil verify` alone checks "
            "every stored run, and `counterfoil export RUN -o FILE` writes one to a file."
        )
    else:
        try:
            report = check_file(Path("/dev/stdin") if file == Path("-") else file, trusted)
        except Error:
            from counterfoil.records.recorded_files import is_unsigned

            unsigned = is_unsigned(file)
            why = "it is not signed" if unsigned else "it cannot be read"
            output.lines(
                [] if as_json else [click.style("✖ UNVERIFIABLE", fg="red", bold=True) + f": {why}."]
            )
            if unsigned:
                raise BadInput(
                    f"{file} is in a format that carries no proof. `counterfoil show` reads it. "
                    "For proof, ask for the run's bundle, from `counterfoil export RUN -o FILE`."
                ) from None
            raise
    weighed = verdicts.weigh(report, trusted)
    if as_json:
        from counterfoil.views.documents import report_document

        output.document(report_document(report, weighed))
    else:
        output.lines(verdict.render(report, weighed, output.columns()))
    for finding in (*report.findings, *report.warnings):
        click.echo(verdict.machine_line(finding), err=True)
    if report.in_page:
        remake = "export FILE --format html -o" if report.runs == 1 else "diff A.cf B.cf --html"
        output.notice("This checked the record in the report, and not what the page draws from it.")
        output.notice(f"For a page that you can rely on, make your own: counterfoil {remake} own.html")
    short = (
        [each.name for each in weighed if each.state == "shortfall"] if strict and not report.findings else []
    )
    if short:
        output.notice(f"--strict fails on: {', '.join(short)}.")
    return output.EXIT_CHECK_FAILED if report.findings or short else 0


def _may_name_a_run(file: Path) -> bool:
    return str(file) == file.stem != "-" and not os.path.lexists(file)
