"""`counterfoil prp`: the Paperclip Runner Protocol."""

import sys
from pathlib import Path

import click

from counterfoil import collector
from counterfoil.cli import output, prp_runner, values
from counterfoil.model.words import counted


@click.group()
def prp() -> None:
    """Speak the Paperclip Runner Protocol, version 1.

    \b
    Example:
      counterfoil prp check events.jsonl && counterfoil prp replay events.jsonl --summary
    """


prp.add_command(prp_runner.runner)


@prp.command()
@click.argument("path", metavar="FILE", type=values.FILE)
@click.option("--summary", is_flag=True, help="Print the parity summary instead of the whole snapshot.")
@output.always_json_option
def replay(path: Path, summary: bool) -> None:
    """Reduce a fixture or a stream of events to PRP's snapshot.

    A stream is JSON lines or a JSON array, of bare events or of a runner's stdout. FILE may be
    gzipped, or - for stdin. A refusal names PRP's code and pointer, and exits with 2.

    \b
    Example:
      counterfoil prp replay happy-path.json --summary
    """
    from counterfoil.formats.prp.replay import Replay, write_golden
    from counterfoil.formats.prp.source import open_source

    # JSON has no cycles, and looking for them in a large fixture would take longer than reading it.
    with collector.paused(), open_source(path) as source:
        replayed = Replay(source)
        snapshot = replayed.snapshot()
        if replayed.torn_line is not None:
            output.notice(f"{source.name}, line {replayed.torn_line}, is cut short, and was left out.")
        if sys.stdout.isatty():
            output.document(snapshot.summary() if summary else snapshot.document())
        else:
            write_golden(snapshot.summary() if summary else snapshot.members(), sys.stdout.buffer.write)
            sys.stdout.buffer.flush()


@prp.command()
@click.argument("path", metavar="FILE", type=values.FILE)
@output.json_option
def check(path: Path, as_json: bool) -> int:
    """List the protocol violations in a stream or a fixture.

    It exits with 1 if there are any.

    \b
    Example:
      counterfoil prp check events.jsonl
    """
    from counterfoil.formats.prp import conformance
    from counterfoil.formats.prp.source import open_source
    from counterfoil.views import text

    with open_source(path) as source:
        report = conformance.check(source)
    total = report.counts.total()
    if as_json:
        listed = [{"line": line, **finding._asdict()} for line, finding in report.violations]
        output.document({"ok": not total, "events": report.events, "count": total, "violations": listed})
    else:
        output.lines(
            text.line(f"line {line}: {finding}" if line else str(finding))
            for line, finding in report.violations
        )
        verdict = counted(total, "violation") if total else "no violation"
        unlisted = total - len(report.violations)
        rest = f", {unlisted:,} of them not listed" if unlisted else ""
        mark = "✖" if total else "✔"
        output.lines(
            [text.line(f"{mark} {source.name}: {counted(report.events, 'event')}, {verdict}{rest}.")]
        )
    return output.EXIT_CHECK_FAILED if total else 0
