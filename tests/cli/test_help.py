"""Every command side by side: its help, its examples, its flags and its page in the reference."""

import importlib
import pkgutil
import re
import shlex
from collections import defaultdict

import click
import pytest

import counterfoil.cli
from counterfoil.cli.main import commands
from tests.cli import reference
from tests.cli.reference import every_command, options_of

EVERY = {context.command_path: context for context in every_command()}
# Their stdout is an agent's, a protocol's or a file's, or they go on until they are stopped.
WITHOUT_JSON = {
    *("run", "resume", "replay", "mcp", "prp runner"),
    *("completion", "policy show", "log checkpoint"),
    *("demo", "ui", "serve", "worker", "witness"),
}


def examples_in(command):
    """The arguments of each use of `counterfoil`."""
    block = command.help.partition("Example:\n")[2].split("\n\n")[0].replace("\\\n", "")
    for line in re.sub(r'eval "\$\((.*)\)"', r"\1", block).splitlines():
        for piece in re.split(r" (?:&&|\||>) ", line):
            if (words := shlex.split(piece))[:1] == ["counterfoil"]:
                yield words[1:]


def parsed(words):
    """The command that these arguments reach. Nothing is run."""
    context = click.Context(commands, info_name="counterfoil")
    while words and isinstance(context.command, click.Group) and not words[0].startswith("-"):
        name, command, words = context.command.resolve_command(context, words)
        context = click.Context(command, context, name)
    return context.command.make_context(context.info_name, list(words), context.parent).command_path


@pytest.mark.parametrize("name", ["counterfoil", *EVERY])
def test_a_command_has_an_example_of_itself_and_each_example_parses(name):
    reached = [parsed(words) for words in examples_in(EVERY[name].command if name in EVERY else commands)]
    assert any(f"{each} ".startswith(f"{name} ") for each in reached)


@pytest.mark.parametrize("example", ["runs --nope", "run --budget two -- x", "budget raise last", "log nope"])
def test_a_wrong_example_would_not_parse(example):
    with pytest.raises(click.UsageError):
        parsed(example.split())


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text() == reference.page(), "Run `make reference`."


def test_no_command_is_left_out_of_the_contents():
    names = (each.name for each in pkgutil.iter_modules(counterfoil.cli.__path__, "counterfoil.cli."))
    members = (member for name in names for member in vars(importlib.import_module(name)).values())
    defined = {member for member in members if isinstance(member, click.Command)}
    assert defined == {commands, *(context.command for context in EVERY.values())}
    assert [name for name, context in EVERY.items() if context.command.name != context.info_name] == []


def test_the_help_begins_with_the_main_job_and_fits_a_terminal(shell):
    shown = shell("--help").stdout
    assert re.findall(r"^  ([a-z-]+)  ", shown, re.MULTILINE)[:4] == ["demo", "run", "runs", "show"]
    assert max(map(len, shown.splitlines())) <= 80


def test_every_option_is_explained_and_says_if_it_repeats():
    for name, context in EVERY.items():
        for option in options_of(context):
            assert option.help.endswith("."), (name, option.opts)
            assert option.help.endswith("Repeatable.") == option.multiple, (name, option.opts)


def test_a_flag_takes_one_kind_of_value_wherever_it_is():
    kinds = defaultdict(set)
    for context in EVERY.values():
        for option in options_of(context):
            kinds[option.opts[-1]].add("switch" if option.is_flag else option.metavar or "choice")
    # It says where to stop: at a time in a list of runs, and at a step in a replay.
    assert {flag for flag, found in kinds.items() if len(found) > 1} == {"--until"}


def test_whatever_has_a_result_takes_json():
    lacking = {
        name.removeprefix("counterfoil ")
        for name, context in EVERY.items()
        if getattr(context.command, "invoke_without_command", True)
        and not any("--json" in option.opts for option in options_of(context))
    }
    assert lacking == WITHOUT_JSON


def test_a_group_s_help_cuts_no_summary_short():
    for context in EVERY.values():
        context.terminal_width = 78
        assert "..." not in context.get_help().partition("Commands:")[2], context.command_path
