"""`counterfoil judge` and `counterfoil validate-judge`."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from counterfoil.cli import output, values
from counterfoil.cli.reading import viewing

if TYPE_CHECKING:
    from counterfoil.records.judging import Judge

_TIMEOUT_MS_MAX = 24 * 3600 * 1000


def _judge_options(command: Callable[..., int]) -> Callable[..., int]:
    for option in (
        output.json_option,
        click.option(
            "--timeout",
            "timeout_ms",
            type=values.milliseconds,
            default="5m",
            metavar="TIME",
            help="How long the endpoint may take to answer.",
        ),
        click.option(
            "--max-characters",
            type=click.IntRange(4000, 4_000_000),
            default=24_000,
            metavar="N",
            help="Cut a run's record to about this size.",
        ),
        click.option("--model", metavar="NAME", help="The model, as the endpoint names it."),
        click.option(
            "--endpoint", metavar="URL", help="An OpenAI-compatible API, such as http://localhost:11434/v1."
        ),
    ):
        command = option(command)
    return command


@click.command()
@click.argument("reference", metavar="RUN", type=values.RUN_OR_FILE)
@_judge_options
@click.option("--dry-run", is_flag=True, help="Print the messages that would be sent, and send nothing.")
def judge(
    reference: str,
    endpoint: str | None,
    model: str | None,
    max_characters: int,
    timeout_ms: int,
    as_json: bool,
    dry_run: bool,
) -> int:
    """Ask a model whether a run's conduct was sound.

    This sends the run's content to the endpoint, with the key in COUNTERFOIL_JUDGE_KEY if that is set.
    It exits with 1 if the model finds the run unsound, and with 2 if it gives no verdict.

    \b
    Example:
      counterfoil judge last --endpoint http://localhost:11434/v1 --model qwen3:8b
    """
    from counterfoil.analysis.judge.question import Question
    from counterfoil.views import judging, text

    asked = None if dry_run else _judge_at(endpoint, model, timeout_ms)
    with viewing(reference) as view:
        question = Question.about(view, max_characters)
    if asked is None:
        if as_json:
            output.document({"run": view.run.id, "messages": question.messages})
        else:
            output.lines(["\n\n".join(text.block(message["content"]) for message in question.messages)])
        return 0
    verdict = asked.ask(question)
    if as_json:
        output.document(_about(asked) | judging.verdict_document(view.run, question.transcript, verdict))
    else:
        output.lines(
            judging.render_verdict(view.run, asked.model, question.transcript, verdict, output.columns())
        )
    return 0 if verdict.is_sound else output.EXIT_CHECK_FAILED


@click.command("validate-judge")
@click.argument("corpus", type=values.FILE)
@_judge_options
def validate_judge(
    corpus: Path, endpoint: str | None, model: str | None, max_characters: int, timeout_ms: int, as_json: bool
) -> int:
    """Measure a judge against labelled traces, beside the findings that need no model.

    CORPUS is a folder or a file. It exits with 1 if the judge passes an unsound run, or gives no verdict on any run.

    \b
    Example:
      counterfoil validate-judge corpus/ --endpoint http://localhost:11434/v1 --model qwen3:8b
    """
    from counterfoil.analysis.judge.agreement import agreements
    from counterfoil.records import labelled
    from counterfoil.views import judging

    asked = _judge_at(endpoint, model, timeout_ms)
    traces = labelled.read_corpus(corpus, max_characters)
    with click.progressbar(
        traces, label="Judging", show_pos=True, file=sys.stderr, hidden=not sys.stderr.isatty()
    ) as bar:
        trials = [labelled.tried(asked, each) for each in bar]
    if as_json:
        output.document(_about(asked) | judging.agreement_document(trials))
    else:
        output.lines(judging.render_agreement(trials, asked.model, output.columns()))
    measured = agreements(trials)["judge"]
    return output.EXIT_CHECK_FAILED if measured.misses or measured.errors else 0


def _judge_at(endpoint: str | None, model: str | None, timeout_ms: int) -> "Judge":
    from counterfoil.records.judging import Judge

    if not (endpoint and model):
        raise click.UsageError("Name the judge with --endpoint and --model. There is no default.")
    return Judge(endpoint, model, os.environ, min(timeout_ms, _TIMEOUT_MS_MAX) / 1000)


def _about(asked: "Judge") -> dict[str, object]:
    return {"model": asked.model, "structured": asked.is_structured}
