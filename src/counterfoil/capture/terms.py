"""Works out what a run is held to, from the user's settings, the project's, what was asked, and any run around it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from counterfoil.gate.policy import files, rules
from counterfoil.gate.requests import StartRun
from counterfoil.model import accounts
from counterfoil.model.content import Content
from counterfoil.model.entries import AccountSet, RunLimits, encode
from counterfoil.model.errors import BadInput, RunNotFound
from counterfoil.model.policy import APPROVAL_TIMEOUT_MS, FORMAT, Policy, RiskRule, Source
from counterfoil.records.registrar import HeldTo, Registrar
from counterfoil.records.writing import acting_user
from counterfoil.settings import Layers, Settings


class Terms(NamedTuple):
    """Whatever is None stays as the run's last attempt had it."""

    policy: Policy | None
    account: str | None
    limits: RunLimits
    # How many levels of the account an enclosing run is charged to as well.
    shared_with_parent: int = 0
    # Whether a limit that it keeps from its last attempt, or its account, counts tool calls.
    counts_tool_calls: bool = False
    # Whether it has or keeps a limit of tokens; and a budget of its own or a grant's cap on spend.
    counts_tokens: bool = False
    limits_spend: bool = False

    @property
    def has_budget(self) -> bool:
        """Whether its model calls are held to some sum of money."""
        return self.limits_spend or self.account is not None

    @property
    def must_be_metered(self) -> bool:
        """Whether some limit holds only if each model call passes the gateway."""
        return self.has_budget or self.counts_tokens

    def applied_to(self, request: StartRun) -> StartRun:
        attempt = replace(
            request.attempt,
            account=self.account,
            levels_above=self.shared_with_parent if request.behind_parent else 0,
            limits=None if self.limits == RunLimits() else self.limits,
        )
        policy = {"policy": Content(encode(self.policy), needed=True)} if self.policy else {}
        return replace(request, attempt=attempt, attempt_contents=request.attempt_contents | policy)


def resolve(
    opened: Registrar,
    layers: Layers,
    folder: Path,
    *,
    parent: str | None = None,
    resumed: str | None = None,
    restated: bool = False,
    protected: bool = False,
    on_worker: bool = False,
    limits_spend: bool = False,
    approval_timeout_ms: int = APPROVAL_TIMEOUT_MS,
) -> Terms:
    """A run has all the rules of its `parent`, and a `resumed` one all that it had.

    Code that opens a run says its rules each time. What is so `restated` replaces its own earlier form.
    `on_worker`, what is inherited may be a submitter's, so it can only tighten the worker's own rules.
    """
    above, before = _run(opened, parent), _run(opened, resumed)
    policy = own_policy(layers, folder, approval_timeout_ms)
    if protected and layers.user.protect and layers.given.protect:
        named = [Path(each) for layer in layers for each in layer.policy if each not in files.PRESETS]
        policy = replace(
            policy, sources=(*policy.sources, rules.protection(opened.home.path, named, policy.folder))
        )
    for run in (before, above):
        if run is not None and (inherited := run.policy) is not None:
            inherited = _less_restated(inherited, policy) if restated and run is before else inherited
            inherited = _only_tightening(inherited, policy) if on_worker else inherited
            policy = _joined(inherited, policy, layers, run.id if run is above else None)
    if policy.webhook is not None:
        opened.masker.learn(policy.webhook, "webhook")
    account = (
        layers.given.account or (above and above.account) or (before and before.account) or layers.account
    )
    budgets = [] if account is None else _budgets_of(opened, account)
    shared = set(accounts.levels(account)).intersection(accounts.levels(above.account if above else None))
    limits = RunLimits(*(layers.limit(name) for name in ("max_tokens", "max_tool_calls", "max_repeats")))
    kept = before.limits if before else RunLimits()
    counted = bool(kept.tool_calls or kept.repeats) or any(
        accounts.Meter.TOOL_CALLS in each.limits for each in budgets
    )
    return Terms(
        policy if policy.sources or policy.caps else None,
        account,
        limits,
        len(shared),
        counts_tool_calls=counted,
        counts_tokens=bool(limits.tokens or kept.tokens),
        limits_spend=limits_spend,
    )


def account_of(opened: Registrar, run_id: str | None) -> str | None:
    return None if (run := _run(opened, run_id)) is None else run.account


def own_policy(layers: Layers, folder: Path, approval_timeout_ms: int = APPROVAL_TIMEOUT_MS) -> Policy:
    """Raises BadInput, which names the layer and the place."""
    real_folder = os.path.realpath(folder)
    if webhook := layers.given.webhook or layers.user.webhook:
        from counterfoil import web_client

        try:
            web_client.require_address(webhook, secure=True)
        except BadInput:
            # Its address is often its secret.
            raise BadInput(
                "The webhook must be an https:// address, or an http:// one on this machine. Correct it."
            ) from None
    caps = []
    for layer in layers:
        try:
            caps += [rules.parse_cap(each) for each in layer.caps]
        except BadInput as problem:
            raise BadInput(f"{layer.origin}: {problem}") from None
    return Policy(
        format=FORMAT,
        folder=real_folder,
        sources=tuple(source for layer in layers for source in _sources(layer, real_folder)),
        caps=tuple(caps),
        risks=tuple(
            RiskRule(*each, only_raises=layer is layers.project) for layer in layers for each in layer.risk
        ),
        approval_timeout_ms=layers.limit("approval_timeout", approval_timeout_ms) or approval_timeout_ms,
        webhook=webhook,
        user=acting_user(),
    )


def _sources(layer: Settings, run_folder: str) -> Iterator[Source]:
    folder = run_folder if layer.folder is None else os.path.realpath(layer.folder)
    if layer.deny or layer.ask or layer.allow:
        yield rules.source_of(layer.origin, folder, layer.deny, layer.ask, layer.allow)
    for named in layer.policy:
        from counterfoil.gate.policy import cedar

        source = files.read_source(named, folder)
        cedar.parse(named, source.cedar)
        yield source


def _less_restated(earlier: Policy, own: Policy) -> Policy:
    names, caps = {source.name for source in own.sources}, {(cap.label, cap.per) for cap in own.caps}
    sources = tuple(source for source in earlier.sources if source.name not in names)
    return replace(
        earlier, sources=sources, caps=tuple(cap for cap in earlier.caps if (cap.label, cap.per) not in caps)
    )


def _only_tightening(inherited: Policy, own: Policy) -> Policy:
    raising = (replace(rule, only_raises=True) for rule in inherited.risks if rule not in own.risks)
    return replace(inherited, risks=(*own.risks, *raising), webhook=None, user=own.user)


def _joined(inherited: Policy, own: Policy, layers: Layers, parent: str | None) -> Policy:
    caps = [replace(cap, run=cap.run or parent) if cap.per == "run" else cap for cap in inherited.caps]
    raising = (replace(rule, only_raises=True) for rule in own.risks if rule not in inherited.risks)
    return replace(
        inherited,
        folder=own.folder,
        sources=tuple(dict.fromkeys((*inherited.sources, *own.sources))),
        caps=tuple(dict.fromkeys((*caps, *own.caps))),
        risks=tuple(dict.fromkeys((*inherited.risks, *raising))),
        approval_timeout_ms=layers.given.approval_timeout or inherited.approval_timeout_ms,
        webhook=layers.given.webhook or inherited.webhook or own.webhook,
    )


def _run(opened: Registrar, run_id: str | None) -> HeldTo | None:
    with contextlib.suppress(RunNotFound):
        return opened.terms_of(run_id) if run_id else None
    return None


def _budgets_of(opened: Registrar, account: str) -> list[AccountSet]:
    """Raises BadInput if it has none, as a misspelt account would otherwise be one with no limit."""
    if not (budgets := opened.account_limits(accounts.levels(accounts.checked_name(account)))):
        raise BadInput(
            f"Neither the account {account} nor one above it has a budget. Check its name with "
            f"`counterfoil budget`, or run `counterfoil budget set {account} USD --per month`."
        )
    return budgets
