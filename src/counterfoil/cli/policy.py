"""`counterfoil policy`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from counterfoil.cli import output, rules, values
from counterfoil.home import Home

if TYPE_CHECKING:
    from counterfoil.settings import Settings


@click.group()
def policy() -> None:
    """Check a policy, and try it on past runs.

    \b
    Example:
      counterfoil policy show careful-coding > agent.cedar
      counterfoil policy test agent.cedar last
    """


@policy.command()
@click.argument("file", metavar="FILE", type=values.POLICY)
@output.json_option
def check(file: str, as_json: bool) -> int:
    """Check a Cedar policy. It exits with 1 if there is an error.

    \b
    Example:
      counterfoil policy check agent.cedar
    """
    from counterfoil.gate.policy import cedar, files
    from counterfoil.views import policy as view

    try:
        parsed = cedar.parse(file, files.read_source(file, "").cedar)
        count, problems = len(parsed.rules), parsed.warnings
    except cedar.BadPolicy as bad:
        count, problems = None, bad.problems
    checked = view.check_document(count, problems)
    if as_json:
        output.document(checked)
    else:
        output.lines(view.render_check(file, checked, output.columns() if sys.stdout.isatty() else None))
    return output.EXIT_CHECK_FAILED if count is None else 0


@policy.command()
@click.argument("file", metavar="FILE", type=values.POLICY)
@click.argument("references", metavar="RUN...", type=values.RUN_OR_FILE, nargs=-1, required=True)
@rules.rule_options
@output.json_option
def test(file: str, references: tuple[str, ...], given: "Settings", as_json: bool) -> int:
    """Show what a policy would have denied or asked about in past runs. It exits with 1 if it would deny any call.

    FILE is Cedar, a preset, a counterfoil.toml, or - for the options alone.

    \b
    Example:
      counterfoil policy test careful-coding last
      counterfoil policy test - last --deny 'Bash(curl *)'
    """
    from counterfoil import settings
    from counterfoil.capture.terms import own_policy
    from counterfoil.gate.policy.evaluator import Evaluator
    from counterfoil.records.recorded import open_recorded
    from counterfoil.records.trying import try_policy
    from counterfoil.views import payloads
    from counterfoil.views import policy as view

    own = (
        settings.read_settings(Path(file), of_project=False)
        if file.endswith(".toml")
        else settings.Settings()
    )
    given = given if file == "-" or file.endswith(".toml") else given._replace(policy=(file,))
    calls, found = 0, []
    for reference in references:
        with open_recorded(Home.locate(), reference) as recorded:
            folder = str(payloads.command_of(recorded.run, recorded.content).get("folder") or Path.cwd())
            evaluator = Evaluator(own_policy(settings.Layers(own, settings.Settings(), given), Path(folder)))
            tried = list(try_policy(evaluator, recorded))
            calls += len(tried)
            found += [
                view.Refused(recorded.run.id, payloads.preview(each.step, recorded.content, folder), *each)
                for each in tried
                if each.verdict != "allow"
            ]
    if as_json:
        output.document(view.trial_document(calls, found))
    else:
        output.lines(view.render_trial(calls, found, output.columns()))
    return output.EXIT_CHECK_FAILED if any(each.verdict == "deny" for each in found) else 0


@policy.command()
@click.argument("preset", type=click.Choice(values.PRESETS))
def show(preset: str) -> None:
    """Print a preset, to start a policy of your own from.

    \b
    Example:
      counterfoil policy show read-only > agent.cedar
    """
    from counterfoil.gate.policy import files

    click.echo(files.read_source(preset, "").cedar, nl=False)
