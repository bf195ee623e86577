"""`counterfoil approvals`, `approve` and `reject`."""

import click

from counterfoil.cli import output, parameters
from counterfoil.home import Home


@click.command()
@output.json_option
def approvals(as_json: bool) -> None:
    """List the calls that wait for approval, with their arguments.

    \b
    Example:
      counterfoil approvals
    """
    from counterfoil.records.approvals import waiting
    from counterfoil.views import approvals as view

    documents = []
    for each in waiting(Home.locate()):
        documents.append(call := view.waiting_call(*each))
        output.lines([] if as_json else [*view.render(each.approval, call, output.columns()), ""])
    if as_json:
        output.document(documents)
    else:
        output.notice(
            "Answer with `counterfoil approve ID` or `counterfoil reject ID`."
            if documents
            else "No call is waiting."
        )


@click.command()
@click.argument("reference", metavar="ID")
@parameters.reason_option
@output.json_option
def approve(reference: str, reason: str | None, as_json: bool) -> None:
    """Let a waiting call go, once, with exactly the arguments that `approvals` shows.

    \b
    Example:
      counterfoil approve 3f9c2a
    """
    _decide(reference, True, reason, as_json)


@click.command()
@click.argument("reference", metavar="ID")
@parameters.reason_option
@output.json_option
def reject(reference: str, reason: str | None, as_json: bool) -> None:
    """Refuse a waiting call. The agent is told your reason.

    \b
    Example:
      counterfoil reject 3f9c2a --reason "that order was already refunded"
    """
    _decide(reference, False, reason, as_json)


def _decide(reference: str, approved: bool, reason: str | None, as_json: bool) -> None:
    from counterfoil.records.approvals import decide
    from counterfoil.views import approvals as view
    from counterfoil.views import text

    run, approval = decide(Home.locate(), reference, approved, reason)
    step = run.steps[approval.step]
    if as_json:
        output.document(view.placed(run, approval))
        return
    output.lines(
        [f"{text.line(step.opened.name)}, step {run.id[:8]}:{step.index}, is {view.state_of(approval)}."]
    )
    if not step.waiting:
        output.notice(
            f"Nothing waits for it now. It holds for the same call until {text.local_time(approval.expires_at)}."
        )
