"""`counterfoil run` and `counterfoil resume`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from counterfoil.cli import output, rules, values
from counterfoil.home import Home
from counterfoil.model.errors import Error

if TYPE_CHECKING:
    from counterfoil.capture.run_options import RunOptions
    from counterfoil.settings import Settings

RETRIES_MAX = 1000

_timeout_option = click.option(
    "--timeout", type=values.milliseconds, metavar="TIME", help="End the agent after 90s, 30m, 2h…"
)
_retries_option = click.option(
    "--retries",
    type=click.IntRange(0, RETRIES_MAX),
    default=0,
    metavar="N",
    help="Resume a failed agent up to N times.",
)
_export_option = click.option(
    "--export", type=values.FILE, metavar="FILE", help="Write the run's bundle here, however it ends."
)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--budget", type=values.dollars, metavar="USD", help="The most that model calls may cost.")
@_timeout_option
@_retries_option
@rules.term_options
@click.option("--hold-key", is_flag=True, help="Keep the provider's key from the agent.")
@click.option("--allow-own-commands", is_flag=True, help="Let its tools use Counterfoil and its home.")
@click.option(
    "--grant", type=values.FILE, envvar="COUNTERFOIL_GRANT", metavar="FILE", help="Act under this grant."
)
@click.option("--name", metavar="NAME", help="A label to find the run by.")
@_export_option
@click.option("--prices", type=values.FILE, metavar="FILE", help="Your own model prices, as shown above.")
@click.option(
    "--driver", type=click.Choice(["claude-code", "command"]), help="For an agent behind a wrapper script."
)
@click.option("--no-gateway", is_flag=True, help="Leave model calls alone. Their cost is then unknown.")
@click.option("--no-hooks", is_flag=True, help="Add no hooks. Tool calls are recorded only after they ran.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(
    command: tuple[str, ...],
    budget: int | None,
    timeout: int | None,
    retries: int,
    given: "Settings",
    hold_key: bool,
    allow_own_commands: bool,
    grant: Path | None,
    name: str | None,
    export: Path | None,
    prices: Path | None,
    driver: str | None,
    no_gateway: bool,
    no_hooks: bool,
) -> int:
    """Run an agent under supervision, and record what it does.

    It exits with the agent's code; with 124 if a limit or a signal stopped the run, 125 if
    Counterfoil failed, and 126 or 127 if the command could not start.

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
    if no_gateway and budget is not None:
        raise click.UsageError(
            "--budget needs the gateway, which meters model calls. Drop --no-gateway or --budget."
        )
    from counterfoil.capture.drivers.driver import Invocation
    from counterfoil.capture.run_options import Limits, RunOptions
    from counterfoil.evidence.authority.issuing import read_grant
    from counterfoil.settings import read_layers

    def options(home: Home) -> RunOptions:
        authority = read_grant(grant) if grant else None
        asked = given._replace(
            budget=budget, timeout=timeout, hold_key=hold_key, protect=not allow_own_commands
        )
        layers = read_layers(home.path, Path.cwd(), asked)
        limits = Limits(layers.limit("budget"), layers.limit("timeout"))
        is_metered = limits.budget is not None or layers.account is not None
        invocation = Invocation(
            argv=command,
            environment=dict(os.environ) | ({"COUNTERFOIL_GRANT": str(grant.absolute())} if grant else {}),
            folder=Path.cwd(),
            has_budget=is_metered or (authority is not None and authority.caps_spend()),
            gateway=not no_gateway,
            hooks=not no_hooks,
            on_terminal=os.isatty(0) and os.isatty(1),
        )
        return RunOptions(
            invocation,
            limits,
            layers,
            any(layer.hold_key for layer in layers),
            name,
            driver,
            prices,
            export,
            authority,
            retries,
        )

    return _supervise(options, export)


@click.command()
@click.argument("reference", metavar="RUN")
@click.option(
    "--budget", type=values.dollars, metavar="USD", help="A new total, with what is spent counted in."
)
@click.option("--correction", metavar="TEXT", help="Tell the agent this, now and at each later resume.")
@_timeout_option
@_retries_option
@_export_option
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
    if export == Path("-"):
        raise click.UsageError("--export needs a file, because stdout is the agent's.")
    from counterfoil.capture.retrying import run_with_retries
    from counterfoil.capture.supervised_run import EXIT_OUR_FAILURE
    from counterfoil.views import farewell

    try:
        home = Home.locate()
        ending = run_with_retries(home, options(home), output.notice)
    except Error as error:
        output.problem(error)
        return EXIT_OUR_FAILURE
    for problem in ending.problems:
        output.problem(problem)
    if ending.run is not None:
        output.status_lines(farewell.render(ending.run, export if ending.exported else None, ending.children))
    return ending.exit_code
