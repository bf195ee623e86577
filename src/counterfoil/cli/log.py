"""`counterfoil log`."""

import click

from counterfoil.cli import output
from counterfoil.home import Home
from counterfoil.model.errors import BadInput


@click.group(invoke_without_command=True)
@output.json_option
@click.pass_context
def log(context: click.Context, as_json: bool) -> None:
    """Show the home's Merkle log and its witnesses.

    \b
    Example:
      counterfoil log
    """
    if context.invoked_subcommand is not None:
        return
    from counterfoil.records import witnessing
    from counterfoil.views import log as view

    key, note, rows = witnessing.describe_log(Home.locate())
    witnesses = [(row.key, row.url, row.size, row.refusal) for row in rows]
    described = view.document(str(key), note.size, note.root, witnesses)
    if as_json:
        output.document(described)
    else:
        output.lines(view.render(described))


@log.command("add-witness")
@click.argument("url")
@click.argument("key")
@output.json_option
def add_witness(url: str, key: str, as_json: bool) -> None:
    """Add a C2SP witness. The log is submitted to it in the background, after each run.

    \b
    Example:
      counterfoil log add-witness https://witness.example.com example.com/w1+1f2e3d4c+BA...
    """
    from counterfoil.records import witnessing

    added = witnessing.add_witness(Home.locate(), url, key)
    output.outcome(as_json, {"added": added.name}, f"Added the witness {added.name}.")
    output.notice("Next: counterfoil log submit")


@log.command("remove-witness")
@click.argument("name")
@output.json_option
def remove_witness(name: str, as_json: bool) -> None:
    """Stop submitting to a witness.

    \b
    Example:
      counterfoil log remove-witness example.com/w1
    """
    from counterfoil.records import witnessing

    witnessing.remove_witness(Home.locate(), name)
    output.outcome(as_json, {"removed": name}, f"Removed the witness {name}.")


@log.command()
def checkpoint() -> None:
    """Print a signed checkpoint. Keep it elsewhere, for `verify --checkpoint`.

    \b
    Example:
      counterfoil log checkpoint > today.checkpoint
    """
    from counterfoil.records import witnessing

    click.echo(str(witnessing.describe_log(Home.locate())[1]).encode(), nl=False)


@log.command()
@output.json_option
def submit(as_json: bool) -> int:
    """Submit the log to its witnesses now.

    It exits with 1 if one refuses, which means that the history was rolled back or forked, and with
    2 if one cannot be reached.

    \b
    Example:
      counterfoil log submit
    """
    from counterfoil.records import witnessing
    from counterfoil.views import log as view

    results = witnessing.submit(Home.locate())
    if not results:
        raise BadInput("There is no witness to submit to. Add one with `counterfoil log add-witness`.")
    if as_json:
        output.document([result._asdict() | {"witness": result.witness.name} for result in results])
    for result in results:
        why = None
        if result.refusal is not None:
            fault, why = witnessing.REFUSALS[result.refusal]
            click.echo(f"class={fault} index=-1", err=True)
        if not as_json:
            output.lines([view.submission(result.witness.name, result.size, why, result.problem)])
    if any(result.refusal for result in results):
        return output.EXIT_CHECK_FAILED
    return output.EXIT_UNUSABLE if any(result.problem for result in results) else 0
