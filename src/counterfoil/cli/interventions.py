"""`counterfoil cancel` and `counterfoil resolve`."""

import click

from counterfoil.cli import output, parameters, values
from counterfoil.home import Home
from counterfoil.model.errors import BadInput


@click.command()
@click.argument("reference", metavar="RUN", type=values.RUN)
@parameters.reason_option
@output.json_option
def cancel(reference: str, reason: str | None, as_json: bool) -> None:
    """Cancel a run for good, whether it is going on or has crashed. It undoes nothing.

    \b
    Example:
      counterfoil cancel ticket-4821 --reason "the customer withdrew the claim"
    """
    from counterfoil.records import interventions
    from counterfoil.views import documents, wording

    run = interventions.cancel(Home.locate(), reference, reason)
    if as_json:
        output.document(documents.summary(run.summary()))
        return
    lines = [f"Run {run.id[:8]} is cancelled. Nothing more of it will be admitted."]
    if run.open_attempt is not None:
        lines.append("What is already under way may still happen.")
    output.lines([*lines, *wording.how_to_resolve(run)])


@click.command()
@click.argument("reference", metavar="RUN:INDEX", type=values.RUN)
@click.option("--done", is_flag=True, help="It happened. A repeat is answered, and not sent.")
@click.option("--not-done", is_flag=True, help="It did not. A repeat is sent.")
@click.option("--result", metavar="JSON", help="With --done: the result to give the agent.")
@parameters.reason_option
@output.json_option
def resolve(
    reference: str, done: bool, not_done: bool, result: str | None, reason: str | None, as_json: bool
) -> None:
    """Say whether a call in doubt happened, once you have checked. That lifts the hold on its tool.

    \b
    Example:
      counterfoil resolve ticket-4821:3 --done --reason "it is on the bank statement"
    """
    name, index = values.run_and_step(reference)
    if index is None:
        raise click.UsageError("Name the step, as in RUN:3. `counterfoil show RUN` lists those in doubt.")
    if done == not_done:
        raise click.UsageError("Give one of --done and --not-done.")
    if result is not None and not done:
        raise click.UsageError("--result goes with --done.")
    from counterfoil.records import interventions
    from counterfoil.views import documents, text, wording

    run = interventions.resolve(
        Home.locate(), name, index, done, reason, None if result is None else _json(result)
    )
    step = run.steps[index]
    if as_json:
        output.document(documents.resolved(run, index))
        return
    said = f"Step {index} of run {run.id[:8]} ({text.line(step.opened.name)}) is {wording.why_settled(step)}."
    output.lines([said, *wording.how_to_resolve(run)])


def _json(given: str) -> bytes:
    from counterfoil import jsonio

    try:
        return jsonio.dumps(jsonio.loads_strict(given.encode(errors="surrogateescape")))
    except ValueError as cause:
        raise BadInput(
            f"""--result is not JSON: {cause}. Write it like '{{"id": "rf_1"}}' or '"text"'."""
        ) from None
