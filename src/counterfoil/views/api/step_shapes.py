"""What the API says of steps. Times are ISO 8601 in UTC, and dollars are exact decimal text."""

from typing import Any

from msgspec import UNSET, Struct, UnsetType

from counterfoil.model.record import Facts


class Page(Struct):
    """`next` is the `from` of the next page, if there is one."""

    next: int | None


class StepPlace(Struct):
    run: str
    step: int


class Effect(Struct):
    key: str | None
    key_named: bool
    keyed_until: str | None
    fingerprint: str
    grant: str | None
    repeats: StepPlace | None


class PolicyDecision(Struct):
    verdict: str
    policy: str
    rule: str
    risk: str


class Approval(Struct):
    id: str
    requested_at: str
    expires_at: str
    approved: bool | None
    by: str | None
    identified_by: str | None


class Usage(Struct):
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    reasoning_tokens: int


class Step(Struct, kw_only=True):
    """The members from `billing` to `usage` are a model call's."""

    index: int
    kind: str
    name: str
    status: str
    code: str | None
    denied_by: str | None
    why: str | None
    parent: int | None
    caused_by: int | None
    subagent: str | None
    call_id: str | None
    origin: str
    gated: bool
    late: bool
    attempt: int | None
    effect: Effect | None
    policy: PolicyDecision | None
    waiting: bool
    approval: Approval | None
    paid_out: dict[str, str]
    started_at: str | None
    ended_at: str | None
    facts: Facts
    billing: str | UnsetType = UNSET
    cost_usd: str | UnsetType | None = UNSET
    estimate: str | UnsetType | None = UNSET
    reserved_usd: str | UnsetType | None = UNSET
    output_asked: int | UnsetType | None = UNSET
    output_limit: int | UnsetType | None = UNSET
    usage: Usage | UnsetType | None = UNSET


class ListedStep(Step, kw_only=True):
    preview: str | UnsetType = UNSET


class Steps(Page):
    """A `provisional` page was read from the start of the journal, and later entries may change it."""

    steps: list[ListedStep]
    provisional: bool


class Identity(Struct):
    issuer: str
    name: str


class Hop(Struct):
    depth: int
    id: str
    name: str
    key: str | None
    status: str
    method: str
    reason: str
    identity: Identity | None
    expires_at: str
    grants: list[dict[str, Any]]
    granted: list[str]
    exceeded: list[str]
    on_recorders_word: bool
    revoked: bool


class Authority(Struct):
    status: str
    hops: list[Hop]


class WholeStep(Step, kw_only=True):
    """`authority` is null if the chain was erased. `receipt_key` is the id of the key that signed `receipt`."""

    run: str
    content: dict[str, Any]
    receipt: dict[str, Any] | None
    receipt_key: str | None
    approval_reason: str | None
    authority: Authority | None


class StepContent(Struct):
    """Payloads by role, as they are stored. `too_large` gives the size of each that was left out."""

    index: int
    api: str | None
    content: dict[str, Any]
    too_large: dict[str, int]


class Contents(Page):
    contents: list[StepContent]


class WaitingCall(Approval):
    """`masked` counts the secrets in `arguments` that are hidden here, and that the call will be made with.

    `why` is what the rule says of itself, in its `@reason` or `@ask`.
    """

    run: str
    run_name: str
    step: int
    name: str
    arguments: Any
    masked: int
    rule: str | None
    why: str | None
    server: str | None
    folder: str | None


class WaitingCalls(Struct):
    approvals: list[WaitingCall]


class Decided(Approval):
    run: str
    step: int


class Resolved(StepPlace):
    status: str
    in_doubt: list[int]
