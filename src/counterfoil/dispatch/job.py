"""What a submitter asks for. It is the `command` payload of its run, and never goes to Temporal."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec

from counterfoil import jsonio
from counterfoil.evidence.authority.issuing import Grant
from counterfoil.gate.policy import files
from counterfoil.jsonio import JsonObject
from counterfoil.model import accounts
from counterfoil.model.errors import BadInput, NewerFormat
from counterfoil.model.record import Record
from counterfoil.settings import Layers, Settings

VERSION = 1
_LIMITS = ("budget", "timeout", "approval_timeout", "max_tokens", "max_tool_calls", "max_repeats")
_RULES = ("deny", "ask", "allow", "caps")
_Argument = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*\Z")]
_Positive = Annotated[int, msgspec.Meta(gt=0)]


class PolicyFile(Record, frozen=True):
    """A preset has no text."""

    name: Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*$", max_length=100)]
    cedar: str | None = None


class Job(Record, frozen=True, forbid_unknown_fields=True):
    """A field that this version does not know may be a limit, so it is refused and not dropped."""

    version: int
    argv: Annotated[tuple[_Argument, ...], msgspec.Meta(min_length=1)]
    prompt: str | None = None
    retries: int = 0
    budget: Annotated[int, msgspec.Meta(ge=0)] | None = None
    timeout: _Positive | None = None
    approval_timeout: _Positive | None = None
    max_tokens: _Positive | None = None
    max_tool_calls: _Positive | None = None
    max_repeats: _Positive | None = None
    account: str | None = None
    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    caps: tuple[str, ...] = ()
    policy: tuple[PolicyFile, ...] = ()
    # With its key, for the runs that the agent opens. That is masked in the record, like any secret.
    grant: Grant | None = None


def job_of(argv: Sequence[str], given: Settings, prompt: str | None, retries: int) -> Job:
    """Policy files are read now, since the worker does not have them."""
    policy = tuple(
        PolicyFile(named)
        if named in files.PRESETS
        else PolicyFile(
            re.sub(r"^\W|[^\w.-]", "_", Path(named).name[-100:]), files.read_source(named, "").cedar
        )
        for named in given.policy
    )
    terms = {name: getattr(given, name) for name in (*_LIMITS, *_RULES, "account")}
    return Job(VERSION, tuple(argv), prompt, retries, policy=policy, **terms)


def read_job(command: JsonObject) -> Job:
    if command.get("version") != VERSION:
        raise NewerFormat("This run was submitted by another version of Counterfoil. Upgrade the worker.")
    try:
        return msgspec.convert(command, Job)
    except (msgspec.ValidationError, UnicodeError) as cause:
        raise BadInput(f"The submitted run cannot be read: {cause}. Submit it again.") from None


def held_to(job: Job, own: Layers, scratch: Path, enclosing_account: str | None = None) -> Layers:
    """The worker's `own` settings, with the job's. A job can add rules and lower limits, and nothing else."""
    terms: dict[str, Any] = {name: getattr(job, name) for name in _RULES}
    for name in _LIMITS:
        limits = (own.limit(name), getattr(job, name))
        terms[name] = min((each for each in limits if each is not None), default=None)
    # Always named, or that of an enclosing run or of an earlier attempt would come before the worker's.
    account = job.account or enclosing_account or own.account
    for whose, bound in (("this worker's", own.account), ("the enclosing run's", enclosing_account)):
        if bound and bound not in accounts.levels(account):
            raise BadInput(f"The account {account} is not within {whose}, {bound}. Name one that is.")
    policy = tuple(_placed(each, scratch / str(index)) for index, each in enumerate(job.policy))
    return own._replace(given=Settings("the submitted run", account=account, policy=policy, **terms))


def _placed(policy: PolicyFile, folder: Path) -> str:
    if policy.cedar is None:
        if policy.name not in files.PRESETS:
            raise BadInput(f"This worker has no preset {policy.name}. Upgrade it.")
        return policy.name
    if jsonio.encodable(policy.cedar) != policy.cedar:
        raise BadInput(f"The policy {policy.name} is not valid text. Submit the run again.")
    folder.mkdir()
    (folder / policy.name).write_text(policy.cedar, encoding="utf-8")
    return str(folder / policy.name)
