"""Every command, where it lives, and its line in `counterfoil --help`, which so needs to import none of them."""

import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import click

from counterfoil import collector

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


class Listed(NamedTuple):
    # A module of this package, and a name in it.
    place: str
    summary: str


SECTIONS: Mapping[str, Mapping[str, Listed]] = {
    "Start here": {
        "demo": Listed("demo.demo", "Take a tour with a scripted agent, offline"),
        "run": Listed("run.run", "Run an agent under a budget and rules, and record it"),
        "runs": Listed("runs.runs", "List runs"),
        "show": Listed("runs.show", "Show a run as a timeline, or one step in full"),
        "ui": Listed("ui.ui", "Look at runs in a browser"),
        "doctor": Listed("doctor.doctor", "Check the set-up, and say how to mend it"),
    },
    "Step in": {
        "approvals": Listed("approvals.approvals", "List the calls that wait for approval"),
        "approve": Listed("approvals.approve", "Let a waiting call go"),
        "reject": Listed("approvals.reject", "Refuse a waiting call"),
        "resume": Listed("run.resume", "Go on with a run that crashed, failed or reached a limit"),
        "resolve": Listed("interventions.resolve", "Say whether a call in doubt happened"),
        "cancel": Listed("interventions.cancel", "Stop a run for good"),
    },
    "Find and share": {
        "import": Listed("importing.import_", "Bring in other tools' logs and traces"),
        "search": Listed("search.search", "Find text in prompts, commands and results"),
        "cost": Listed("cost.cost", "Sum what model calls cost"),
        "export": Listed("export.export", "Write a run, or a period, to one file"),
        "verify": Listed("verify.verify", "Check an exported file, or the whole home"),
    },
    "Compare and test": {
        "diff": Listed("diff.diff", "Find the step where two runs parted"),
        "replay": Listed("replay.replay", "Run an agent again from its record"),
        "score": Listed("score.score", "Look for misconduct, and score a run against a case"),
        "case": Listed("score.case", "Turn a good run into a case"),
        "judge": Listed("judge.judge", "Ask a model whether a run was sound"),
        "validate-judge": Listed("judge.validate_judge", "Measure that model against labelled traces"),
    },
    "Set up": {
        "init": Listed("init.init", "Write a counterfoil.toml"),
        "budget": Listed("budget.budget", "Show and change shared budgets"),
        "policy": Listed("policy.policy", "Check a policy, and try it on past runs"),
        "mcp": Listed("mcp.mcp", "Stand in front of an MCP server"),
        "wrap": Listed("mcp.wrap", "Put that proxy into a client's configuration"),
        "completion": Listed("completion.completion", "Print the script for Tab completion"),
    },
    "Grant authority": {
        "grant": Listed("grants.grant", "Grant an agent a scope"),
        "delegate": Listed("grants.delegate", "Pass on a narrower grant"),
        "inspect": Listed("grants.inspect", "Show a grant's chain"),
        "revoke": Listed("grants.revoke", "Revoke a grant, and all beneath it"),
        "why": Listed("grants.why", "Show who allowed one action"),
        "login": Listed("login.login", "Bind your key to your OIDC identity"),
        "logout": Listed("login.logout", "Forget your login"),
    },
    "Keep the record": {
        "key": Listed("keys.key", "Show, export and rotate the signing key"),
        "log": Listed("log.log", "Show the Merkle log, and choose its witnesses"),
        "witness": Listed("witness.witness", "Serve as a witness of other homes' logs"),
        "erase": Listed("erase.erase", "Remove content for good"),
        "retention": Listed("erase.retention", "Erase the content of old runs"),
        "backup": Listed("backups.backup", "Copy the journal into a folder"),
        "restore": Listed("backups.restore", "Put a backup into an empty home or database"),
    },
    "Run a fleet": {
        "serve": Listed("serve.serve", "Serve the gate, the API and the viewer to a team"),
        "token": Listed("tokens.token", "Make, list and revoke a server's tokens"),
        "submit": Listed("fleet.submit", "Queue a run for a worker"),
        "worker": Listed("fleet.worker", "Supervise the runs of a queue"),
        "copy-to-postgres": Listed("backups.copy_to_postgres", "Copy this home's journal to PostgreSQL"),
    },
    "Protocols and drills": {
        "prp": Listed("prp.prp", "Speak the Paperclip Runner Protocol"),
        "vectors": Listed("vectors.vectors", "Write test vectors in behalf's format"),
        "drill": Listed("drill.drill", "Try a failure for real, and see what survives"),
    },
}
LISTED = {name: listed for section in SECTIONS.values() for name, listed in section.items()}


class Contents(click.Group):
    """Imports a command only when it is used."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(LISTED)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in LISTED:
            return None
        module, _, name = LISTED[cmd_name].place.partition(".")
        with collector.importing():
            command: click.Command = getattr(importlib.import_module(f"counterfoil.cli.{module}"), name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in LISTED and not args[0].startswith("-") and not ctx.resilient_parsing:
            import difflib

            close = " or ".join(difflib.get_close_matches(args[0], LISTED, n=2))
            ctx.fail(f"There is no command {args[0]!r}." + (f" Did you mean {close}?" if close else ""))
        return super().resolve_command(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, LISTED))
        for heading, section in SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), each.summary) for name, each in section.items()])
        click.Command.format_options(self, ctx, formatter)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        names = (name for name in LISTED if name.startswith(incomplete))
        commands = [CompletionItem(name, help=LISTED[name].summary) for name in names]
        return commands + click.Command.shell_complete(self, ctx, incomplete)
