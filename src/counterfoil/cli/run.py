"""`counterfoil run` and `counterfoil resume`."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from counterfoil import collector
from counterfoil.cli import output, parameters, rules, supervision, values
from counterfoil.home import Home
from counterfoil.model.errors import Error

if TYPE_CHECKING:
    from counterfoil.capture.run_options import RunOptions
    from counterfoil.capture.supervised_run import Ending
    from counterfoil.settings import Settings

RETRIES_MAX = 1000
_LOG_LINES_SHOWN = 20


def _task(context: click.Context, option: click.Parameter, prompt: str | None) -> str | None:
    if prompt is not None and not prompt.strip():
        raise click.UsageError("--prompt is empty. Say what the agent is to do.")
    return prompt


prompt_option = functools.partial(click.option, "--prompt", metavar="TEXT", callback=_task)
retries_option = click.option(
    "--retries",
    type=click.IntRange(0, RETRIES_MAX),
    default=0,
    metavar="N",
    help="Resume a failed agent up to N times.",
)


@click.command(context_settings={"allow_interspersed_args": False})
@supervision.options
@retries_option
@prompt_option(help="Give the agent this task over its protocol, and print its answer.")
@parameters.command_argument(metavar="-- COMMAND...", required=True)
def run(command: tuple[str, ...], asked: supervision.Asked, retries: int, prompt: str | None) -> int:
    """Run an agent under supervision, and record what it does.

    Stdin and stdout are the agent's. It exits with the agent's code; with 1 if a check failed, 124 if
    a limit or a signal stopped the run, 125 if Counterfoil failed, and 126 or 127 if the command cannot start.

    \b
    Example:
      counterfoil run --budget 2.00 --deny 'Bash(curl *)' -- claude -p "fix the failing test"
      counterfoil run --timeout 30m --export run.cf -- python agent.py

    \b
    A prices file is TOML, in dollars per million tokens:
      [models."my-model"]
      input = 3.00
      output = 15.00
    """

    def options(home: Home) -> "RunOptions":
        return asked.to_run(home, command, conversing=prompt is not None)._replace(
            retries=retries, prompt=prompt
        )

    return _supervise(options, asked.export)


@click.command()
@click.argument("reference", metavar="RUN", type=values.RUN)
@click.option(
    "--budget", type=values.dollars, metavar="USD", help="A new total, with what is spent counted in."
)
@click.option("--correction", metavar="TEXT", help="Tell the agent this, now and at each later resume.")
@supervision.timeout_option
@retries_option
@supervision.export_option
@rules.term_options
def resume(
    reference: str,
    budget: int | None,
    correction: str | None,
    timeout: int | None,
    retries: int,
    export: Path | None,
    given: "Settings",
) -> int:
    """Go on with a run that was interrupted, failed or reached a limit.

    The agent goes on in its own session, and is told which calls are in doubt. It keeps its
    rules, and any given here are added. It exits as `run` does.

    \b
    Example:
      counterfoil resume last
      counterfoil resume last --budget 5.00 --correction "refund 4.00, not 3.25"
    """
    from counterfoil.capture.resuming import Changes, options_to_resume
    from counterfoil.capture.run_options import Limits

    changes = Changes(Limits(budget, timeout), correction, export, retries, given)
    return _supervise(lambda home: options_to_resume(home, reference, changes), export)


def _supervise(options: Callable[[Home], "RunOptions"], export: Path | None) -> int:
    with collector.importing():
        from counterfoil.capture.retrying import run_with_retries
        from counterfoil.capture.supervised_run import EXIT_OUR_FAILURE

    try:
        home = Home.locate()
        ending = run_with_retries(home, options(home), output.notice)
    except Error as error:
        output.problem(error)
        return EXIT_OUR_FAILURE
    return tell_ending(ending, export)


def tell_ending(ending: "Ending", export: Path | None) -> int:
    from counterfoil.capture.supervised_run import EXIT_STOPPED
    from counterfoil.views import farewell, text

    if ending.answer:
        output.lines([text.block(ending.answer)])
    if ending.log.strip() and ending.exit_code not in (0, EXIT_STOPPED):
        said = text.block(ending.log.rstrip()).splitlines()[-_LOG_LINES_SHOWN:]
        output.status_lines(["The agent's stderr ended with:", *(f"  {line}" for line in said)])
    for problem in ending.problems:
        output.problem(problem)
    if ending.run is not None:
        output.status_lines(farewell.render(ending.run, export if ending.exported else None, ending.children))
    return ending.exit_code
