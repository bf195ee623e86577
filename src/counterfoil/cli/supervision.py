"""The options that say how an agent is supervised, which `run` and `prp runner` share."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from counterfoil.cli import rules, values
from counterfoil.home import Home

if TYPE_CHECKING:
    from counterfoil.capture.run_options import RunOptions
    from counterfoil.settings import Settings

CRITERIA_MAX = 100


def _export_file(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    if path == Path("-"):
        raise click.UsageError("--export needs a file, because stdout is the agent's.")
    return path


def _criteria(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    if len(given) > CRITERIA_MAX or not all(each.strip() for each in given):
        raise click.BadParameter(f"Give it at most {CRITERIA_MAX} times, and never empty.")
    return given


timeout_option = click.option(
    "--timeout",
    type=values.milliseconds,
    metavar="TIME",
    help="End the agent after this long, such as 90s, 30m or 1h30m.",
)
export_option = click.option(
    "--export",
    type=values.FILE,
    metavar="FILE",
    callback=_export_file,
    help="Write the run's bundle here, however it ends.",
)
budget_option = click.option(
    "--budget", type=values.dollars, metavar="USD", help="The most that model calls may cost."
)
check_option = click.option(
    "--check",
    "checks",
    multiple=True,
    metavar="COMMAND",
    callback=_criteria,
    help="A command that must pass afterwards. Repeatable.",
)
artifact_option = click.option(
    "--artifact",
    "artifacts",
    multiple=True,
    metavar="PATH",
    callback=_criteria,
    help="A file that must exist afterwards. Repeatable.",
)
grant_option = click.option(
    "--grant", type=values.FILE, envvar="COUNTERFOIL_GRANT", metavar="FILE", help="Act under this grant."
)
name_option = click.option("--name", metavar="NAME", help="A name to find the run by.")
driver_option = click.option(
    "--driver",
    type=click.Choice(["claude-code", "codex", "acp", "command"]),
    help="For an ACP agent, or an agent behind a wrapper script.",
)
trust_hooks_option = click.option(
    "--trust-hooks", is_flag=True, help="Gate Codex's tools. Codex then trusts every hook."
)
partial_rules_option = click.option(
    "--partial-rules", is_flag=True, help="Start even if some rules cannot hold for this agent."
)
_OPTIONS = (
    budget_option,
    timeout_option,
    rules.term_options,
    check_option,
    artifact_option,
    click.option("--hold-key", is_flag=True, help="Keep the provider's key from the agent."),
    click.option("--allow-own-commands", is_flag=True, help="Let its tools use Counterfoil and its home."),
    grant_option,
    name_option,
    export_option,
    click.option("--prices", type=values.FILE, metavar="FILE", help="Your own model prices, in TOML."),
    driver_option,
    click.option(
        "--no-gateway",
        is_flag=True,
        help="Leave model calls alone. Their cost is then unknown, and there can be no budget.",
    ),
    click.option(
        "--no-hooks", is_flag=True, help="Add no hooks. Tool calls are recorded only after they ran."
    ),
    trust_hooks_option,
    partial_rules_option,
)


class Asked(NamedTuple):
    given: "Settings"
    budget: int | None
    timeout: int | None
    checks: tuple[str, ...]
    artifacts: tuple[str, ...]
    hold_key: bool
    allow_own_commands: bool
    grant: Path | None
    name: str | None
    export: Path | None
    prices: Path | None
    driver: str | None
    no_gateway: bool
    no_hooks: bool
    trust_hooks: bool
    partial_rules: bool

    def to_run(self, home: Home, command: Sequence[str], *, conversing: bool) -> "RunOptions":
        from counterfoil.capture.checks import Criteria
        from counterfoil.capture.drivers.driver import Invocation
        from counterfoil.capture.run_options import Limits, RunOptions
        from counterfoil.evidence.authority.issuing import read_grant
        from counterfoil.settings import read_layers

        authority = read_grant(self.grant) if self.grant else None
        given = self.given._replace(
            budget=self.budget,
            timeout=self.timeout,
            hold_key=self.hold_key,
            protect=not self.allow_own_commands,
        )
        layers = read_layers(home.path, Path.cwd(), given)
        limits = Limits(layers.limit("budget"), layers.limit("timeout"))
        invocation = Invocation(
            argv=command,
            environment=dict(os.environ)
            | ({"COUNTERFOIL_GRANT": str(self.grant.absolute())} if self.grant else {}),
            folder=Path.cwd(),
            gateway=not self.no_gateway,
            hooks=not self.no_hooks,
            on_terminal=not conversing and os.isatty(0) and os.isatty(1),
            conversing=conversing,
            trust_hooks=self.trust_hooks,
        )
        return RunOptions(
            invocation,
            limits,
            layers,
            hold_key=layers.hold_key,
            name=self.name,
            driver=self.driver,
            prices_file=self.prices,
            export=self.export,
            grant=authority,
            criteria=Criteria(self.checks, self.artifacts),
            partial_rules=self.partial_rules,
        )


def options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command gets them all as one argument, `asked`."""

    @functools.wraps(command)
    def gather(**arguments: Any) -> Any:
        asked = Asked(*(arguments.pop(name) for name in Asked._fields))
        if asked.no_gateway and asked.budget is not None:
            raise click.UsageError(
                "--budget needs the gateway, which meters model calls. Drop --no-gateway or --budget."
            )
        if asked.no_hooks and asked.trust_hooks:
            raise click.UsageError("--trust-hooks and --no-hooks say opposite things. Drop one.")
        return command(asked=asked, **arguments)

    wrapped: Callable[..., Any] = gather
    for option in reversed(_OPTIONS):
        wrapped = option(wrapped)
    return wrapped
