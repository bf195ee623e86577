"""`counterfoil erase` and `counterfoil retention`."""

import sys
import time
from typing import TYPE_CHECKING

import click

from counterfoil.cli import output, values
from counterfoil.home import Home
from counterfoil.model.words import counted

if TYPE_CHECKING:
    from counterfoil.records.erasure import Selection

_yes_option = click.option(
    "--yes", is_flag=True, help="Erase without asking. Otherwise a script gets only the preview."
)


@click.command()
@click.argument("reference", metavar="[RUN[:INDEX]]", type=values.RUN, required=False)
@click.option("--payload", "role", metavar="ROLE", help="Only this payload, such as input or output.")
@click.option("--matching", metavar="TEXT", help="Only payloads that hold this text, in any case.")
@click.option("--reason", metavar="TEXT", help="Why. It is signed, and kept for good.")
@_yes_option
@output.json_option
def erase(
    reference: str | None,
    role: str | None,
    matching: str | None,
    reason: str | None,
    yes: bool,
    as_json: bool,
) -> int:
    """Remove content for good, after a preview. The run still verifies.

    A step's content is often repeated in later model requests. --matching finds it everywhere.
    It exits with 1 if a run was left alone because it is still running.

    \b
    Example:
      counterfoil erase last:3 --payload output --reason "customer data"
      counterfoil erase --matching jo@example.com --reason "request 812" --yes
    """
    from counterfoil.records.erasure import Selection

    if reference is None and matching is None:
        raise click.UsageError("Name a RUN, a step, or text with --matching.")
    name, index = values.run_and_step(reference) if reference is not None else (None, None)
    return _erase(Selection(name, index, role, matching), reason, yes, as_json)


@click.command()
@click.argument("age", type=values.milliseconds)
@_yes_option
@output.json_option
def retention(age: int, yes: bool, as_json: bool) -> int:
    """Erase the content of every run that ended more than AGE ago. Run it on a schedule.

    \b
    Example:
      counterfoil retention 90d --yes
    """
    from counterfoil.records.erasure import Selection
    from counterfoil.views import text

    before = time.time_ns() // 1000 - age * 1000
    return _erase(
        Selection(ended_before=before), f"retention: ended before {text.iso_time(before)}", yes, as_json
    )


def _erase(selection: "Selection", reason: str | None, yes: bool, as_json: bool) -> int:
    from counterfoil.records import erasure
    from counterfoil.views import erasure as view
    from counterfoil.views import text

    home = Home.locate()
    if reason is not None:
        erasure.check_reason(reason, selection.text)
    elif yes:
        raise click.UsageError("Say why with --reason. It is signed into the run.")
    plan = erasure.plan_erasure(home, selection)
    count = sum(len(doomed.digests) for doomed in plan.doomed)
    if not as_json:
        output.lines(line for doomed in plan.doomed for line in view.render(*doomed))
        output.lines(text.wrapped(view.STAYS, output.columns()) if count else ["There is nothing to erase."])
    if count and not yes and not as_json and sys.stdin.isatty() and sys.stderr.isatty():
        yes = click.confirm(f"Erase {counted(count, 'payload')} for good?", err=True)
        reason = reason or (click.prompt("Why", err=True) if yes else None)
    if yes and reason is not None:
        erasure.erase(home, plan, reason, selection.text)
    if as_json:
        output.document(view.document(yes, plan.doomed, plan.live, plan.resumable))
    if count:
        output.notice(view.outcome(yes, count))
    if count and yes and home.database_url is not None:
        output.notice(view.STAYS_IN_POSTGRESQL)
    output.status_lines(view.left_alone(plan.live, plan.resumable))
    return output.EXIT_CHECK_FAILED if plan.live else 0
