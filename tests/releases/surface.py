"""All that a user's program may rely on, a fact to a line. `python -m tests.releases.surface` saves it."""

import inspect
from pathlib import Path

import click

import counterfoil
from counterfoil.home import Home
from counterfoil.server import api
from counterfoil.server.api.description import describe
from counterfoil.server.fleet.options import Options
from counterfoil.server.fleet.serving import Service
from counterfoil.testing.agent_run import AgentRun
from counterfoil.testing.runner import Runner
from tests.cli.reference import every_command

SAVED = Path(__file__).with_name("surface.txt")
# Users are handed these, and never make one.
_HANDED_OUT = ("Run", "AsyncRun", "AgentRun", "UnfinishedRun")
_PROTOCOLS = ("__enter__", "__exit__", "__aenter__", "__aexit__", "__iter__")
# Only our own client and pages call these, and they have the server's version.
_OWN_ROUTES = ("/rpc/", "/assets/")


def facts():
    return sorted({*_python(), *_commands(), *_routes(), *_documents()})


def _python():
    named = {name: getattr(counterfoil, name) for name in counterfoil.__all__} | {"AgentRun": AgentRun}
    yield from _signature("counterfoil_run", Runner.__call__)
    for name, value in named.items():
        yield f"python {name}"
        if inspect.isfunction(value):
            yield from _signature(name, value)
        elif inspect.isclass(value):
            yield from _members(name, value)


def _members(name, kind):
    ours = [each for each in kind.__mro__ if each.__module__.startswith("counterfoil.")]
    for member in {member for each in ours for member in (*vars(each), *inspect.get_annotations(each))}:
        is_made = member == "__init__" and name not in _HANDED_OUT
        if is_made or member in _PROTOCOLS or not member.startswith("_"):
            yield f"python {name}.{member}"
            if inspect.isfunction(value := getattr(kind, member, None)) and member not in _PROTOCOLS:
                yield from _signature(f"{name}.{member}", value)


def _signature(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for position, each in enumerate(parameters):
        needed = "" if each.default is not each.empty else " required"
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"python {name}(#{position}){needed}"
        if each.kind in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD):
            yield f"python {name}({each.name}=){needed}"
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"python {name}({'*' if each.kind == each.VAR_POSITIONAL else '**'})"


def _commands():
    for context in every_command():
        command = context.command_path.replace("counterfoil", "command", 1)
        yield command
        arguments = [each for each in context.command.params if isinstance(each, click.Argument)]
        for each in context.command.params:
            if getattr(each, "hidden", False):
                continue
            names = [f"#{arguments.index(each)}"] if each in arguments else each.opts + each.secondary_opts
            takes = "" if each in arguments or each.is_flag else " VALUE"
            repeats = "…" if each.multiple or each.nargs < 0 else ""
            yield from (f"{command} {name}{takes}{repeats}{' required' * each.required}" for name in names)
            if isinstance(each.type, click.Choice):
                yield from (f"{command} {names[0]}={choice}" for choice in each.type.choices)


def _routes():
    router = Service(Home(Path("unused")), None, Options()).application.router
    routes = ((route.method, route.resource.canonical) for route in router.routes())
    return (f"route {method} {path}" for method, path in routes if not path.startswith(_OWN_ROUTES))


def _documents():
    description = describe(api.OPERATIONS)
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            for each in operation.get("parameters", ()):
                if each["in"] == "query":
                    yield f"route {method.upper()} {path}?{each['name']}{' required' * each['required']}"
    for name, schema in description["components"]["schemas"].items():
        yield from (f"member {name}.{member}" for member in schema.get("properties", ()))


if __name__ == "__main__":
    SAVED.write_text("".join(f"{fact}\n" for fact in facts()))
