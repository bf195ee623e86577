"""`counterfoil grant`, `delegate`, `inspect`, `revoke` and `why`."""

import re
import shlex
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from counterfoil.cli import output, values
from counterfoil.home import Home

if TYPE_CHECKING:
    from counterfoil.evidence.authority.issuing import Grant, Terms

_DEFAULT_LIFE_MS = 8 * 3_600_000
_TOOL = re.compile(r"[^\s*(),]{0,160}\*?")
_LIMIT = re.compile(r"([^\s*]*\*?):([\w.-]+) *(<=|>=|=) *(\S.*)")
_NUMBER = re.compile(r"-?\d{1,18}(\.\d{1,18})?", re.ASCII)
_LABEL_CHARACTERS_MAX = 200

Limit = tuple[str, str, dict[str, Any]]


def _tool(value: str) -> str:
    if not value or not value.isprintable() or not _TOOL.fullmatch(value):
        raise click.BadParameter(f"{value!r} is not one tool's name, or the start of one followed by *.")
    return value


def _limit(value: str) -> Limit:
    match = _LIMIT.fullmatch(value.strip()) if value.isprintable() else None
    if match is None or not match[1] or (match[3] != "=" and not _NUMBER.fullmatch(match[4])):
        raise click.BadParameter(
            f"{value!r} is no limit. Write it like 'refund:amount<=100' or 'refund:currency=USD,EUR'."
        )
    if match[3] == "=":
        words = [word.strip() for word in match[4].split(",")]
        typed = [int(word) for word in words if re.fullmatch(r"-?\d{1,18}", word, re.ASCII)]
        flags = [word == "true" for word in words if word in ("true", "false")]
        return match[1], match[2], {"constraint_type": "one_of", "values": [*words, *typed, *flags]}
    return match[1], match[2], {"constraint_type": "range", "max" if match[3] == "<=" else "min": match[4]}


def _label(value: str) -> str:
    if not value.strip() or len(value) > _LABEL_CHARACTERS_MAX or not value.isprintable():
        raise click.BadParameter(f"It must be 1 to {_LABEL_CHARACTERS_MAX} printable characters.")
    return value


def _terms_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        output.json_option,
        click.option(
            "-o", "--output", "path", required=True, type=values.FILE, metavar="FILE", help="The grant file."
        ),
        click.option(
            "--delegations",
            type=click.IntRange(0, 30),
            metavar="N",
            help="How much further it may be passed on.",
        ),
        click.option(
            "--intent", type=_label, metavar="TEXT", help="What it is for. Every receipt repeats this."
        ),
        click.option(
            "--expires",
            type=values.milliseconds,
            metavar="TIME",
            help="How long it lasts, such as 30m or 8h.",
        ),
        click.option(
            "--budget",
            "spend",
            type=values.dollars,
            metavar="USD",
            help="The most that all runs under it may spend.",
        ),
        click.option(
            "--argument",
            "limits",
            multiple=True,
            type=_limit,
            metavar="TOOL:ARG<=N",
            help="Limit it in each call. Also >=N, or =A,B. Repeatable.",
        ),
        click.option(
            "--tool",
            "tools",
            multiple=True,
            type=_tool,
            metavar="NAME",
            help="A tool, or a prefix and *. Repeatable.",
        ),
        click.option(
            "--to", "holder", default="agent", type=_label, metavar="NAME", help="A label for its holder."
        ),
    ):
        command = option(command)
    return command


def _terms(holder: str, limits: tuple[Limit, ...], expires: int | None, **rest: Any) -> "Terms":
    from counterfoil.evidence.authority.issuing import Terms
    from counterfoil.evidence.authority.scopes import ArgumentLimit

    expires_s = None if expires is None else int(time.time() + expires / 1000)
    return Terms(holder, expires_s, limits=tuple(ArgumentLimit(*limit) for limit in limits), **rest)


def _save(made: "Grant", path: Path, as_json: bool) -> None:
    from counterfoil.evidence.authority.issuing import write_grant

    Home.locate().require_outside(path)
    write_grant(path, made)
    _show(made, as_json)
    output.notice(f"Keep the file private. Next: counterfoil run --grant {shlex.quote(str(path))} -- COMMAND")


def _show(shown: "Grant", as_json: bool) -> bool:
    """Returns whether the grant can be used now."""
    from counterfoil.evidence.authority import chains
    from counterfoil.evidence.authority.explanation import Explanation
    from counterfoil.records.grants import revoked_ids
    from counterfoil.views import chain

    judged, revoked = chains.at_time(shown.judged(), int(time.time())), revoked_ids(Home.locate())
    explanation = Explanation(judged, [[] for _ in judged])
    hops = chain.hop_documents(explanation, revoked)
    if as_json:
        output.document({"id": hops[-1]["id"], "verification": explanation.standing, "chain": hops})
    else:
        output.lines(chain.render_chain(explanation, revoked, output.columns()))
    return explanation.standing != chains.Standing.BROKEN and not any(hop["revoked"] for hop in hops)


@click.command()
@_terms_options
def grant(path: Path, as_json: bool, **asked: Any) -> None:
    """Grant an agent a scope, in your own name.

    It allows any tool, and lasts 8 hours, unless you say otherwise.

    \b
    Example:
      counterfoil grant --tool Read --tool 'mcp__desk__*' --budget 5 \\
          --argument 'mcp__desk__refund:amount<=100' -o agent.grant
    """
    from counterfoil.records.grants import make_grant

    asked["expires"] = asked["expires"] or _DEFAULT_LIFE_MS
    _save(make_grant(Home.locate(), _terms(**asked)), path, as_json)


@click.command()
@click.argument("parent", metavar="[GRANT]", type=values.FILE, envvar="COUNTERFOIL_GRANT")
@_terms_options
def delegate(parent: Path, path: Path, as_json: bool, **asked: Any) -> None:
    """Pass on a narrower grant, offline.

    What you leave out stays as it is. Within a run, GRANT is that run's own.

    \b
    Example:
      counterfoil delegate agent.grant --to reader --tool Read --expires 10m -o reader.grant
    """
    from counterfoil.records.grants import delegate_from

    _save(delegate_from(Home.locate(), parent, _terms(**asked)), path, as_json)


@click.command()
@click.argument("path", metavar="GRANT", type=values.FILE)
@output.json_option
def inspect(path: Path, as_json: bool) -> int:
    """Show a grant's chain. It exits with 1 if the grant is broken, expired or revoked.

    \b
    Example:
      counterfoil inspect agent.grant
    """
    from counterfoil.evidence.authority.issuing import read_grant

    return 0 if _show(read_grant(path), as_json) else output.EXIT_CHECK_FAILED


@click.command()
@click.argument("reference", metavar="GRANT|ID", type=values.WORD_OR_FILE)
@output.json_option
def revoke(reference: str, as_json: bool) -> None:
    """Revoke a grant, and all that was delegated from it.

    It holds from the next action of any run in this home.

    \b
    Example:
      counterfoil revoke agent.grant
    """
    from counterfoil.records import grants
    from counterfoil.views import text

    grant_id = grants.revoke(Home.locate(), reference)
    if as_json:
        output.document({"revoked": grant_id})
    else:
        output.lines([text.line(f"Revoked {grant_id}, and every grant beneath it.")])
    if grant_id == reference:
        output.notice(
            "A home keeps no list of grants, so a mistyped id revokes nothing. `counterfoil inspect` tells."
        )


@click.command()
@click.argument("reference", metavar="RUN:INDEX", type=values.RUN_OR_FILE)
@output.json_option
def why(reference: str, as_json: bool) -> int:
    """Show who allowed one action.

    It draws the chain from the person down, and any way in which the action went beyond its grant.
    It exits with 1 if the chain is broken.

    \b
    Example:
      counterfoil why last:3
    """
    from counterfoil.evidence.authority.chains import Standing
    from counterfoil.records import explaining, grants
    from counterfoil.records.recorded import open_recorded
    from counterfoil.views import chain, payloads

    name, index = values.run_and_step(reference)
    if index is None:
        raise click.UsageError(f"Name a step, as in {name}:0. `counterfoil show` lists them.")
    with open_recorded(Home.locate(), name, verify=True) as recorded:
        run, step = recorded.run, recorded.run.step_at(index)
        explanation, revoked = explaining.explain(recorded, step), grants.revoked_ids(Home.locate())
        if as_json:
            subject = {"run": run.id, "index": index, "name": step.opened.name, "status": step.status}
            verdict = {"verification": explanation.standing, "exceeded": any(explanation.excesses)}
            output.document(subject | verdict | {"chain": chain.hop_documents(explanation, revoked)})
        else:
            about = payloads.preview(step, recorded.content, "")
            output.lines(chain.render_why(run, step, about, explanation, revoked, output.columns()))
    return output.EXIT_CHECK_FAILED if explanation.standing == Standing.BROKEN else 0
