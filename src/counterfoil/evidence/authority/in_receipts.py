"""Judges the chain that a receipt embeds, against the tokens and logins that came with it."""

import functools
from collections.abc import Mapping
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

import msgspec

from counterfoil import jsonio
from counterfoil.evidence.authority import chains, scopes
from counterfoil.evidence.authority.chains import Judged, Standing
from counterfoil.evidence.authority.logins import Login
from counterfoil.evidence.authority.tokens import HOPS_MAX
from counterfoil.evidence.report import AuthorityTally
from counterfoil.jsonio import JsonObject, as_object, as_objects, as_text

Members = Mapping[str, msgspec.Raw]

_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_NULL = msgspec.Raw(b"null")
# Receipts of these kinds record something done with a tool, which a grant can allow.
_TOOL_KINDS = (b'"tool_call"', b'"resource_read"')
_CHAINS_REMEMBERED = 256


class _Standing(NamedTuple):
    chain: list[Judged]
    standing: Standing
    faults: list[str]


def members_of(receipt: bytes) -> Members:
    """A receipt's top-level members, undecoded. Raises ValueError for bad JSON or a repeated key."""
    try:
        members = _decode_members(receipt)
        # In compact JSON the members make up the whole text, so a repeat shows as a shortfall.
        if len("".join(members)) + sum(map(len, members.values())) + 4 * len(members) + 1 == len(receipt):
            return members
    except (msgspec.DecodeError, RecursionError):
        pass
    whole = as_object(jsonio.loads_signed(receipt))
    return {name: msgspec.Raw(_encoded(value)) for name, value in whole.items()}


def _encoded(value: object) -> bytes:
    try:
        return jsonio.dumps_exact(value)
    except UnicodeEncodeError:
        return jsonio.dumps(value)


def member(members: Members, name: str) -> object:
    return jsonio.loads(bytes(members.get(name, _NULL)))


def captured_at_s(members: Members) -> int | None:
    try:
        moment = datetime.fromisoformat(as_text(member(members, "captured_at")).upper())
    except ValueError:
        return None
    return int(moment.timestamp()) if moment.tzinfo else None


class ReceiptJudge:
    """A run's receipts mostly embed one chain, so its signatures are checked once."""

    def __init__(self, tokens: Mapping[str, str], logins: Mapping[str, Login]) -> None:
        self._tokens, self._logins = tokens, logins
        self._timeless = functools.lru_cache(_CHAINS_REMEMBERED)(self._judge)
        self._standing = functools.lru_cache(_CHAINS_REMEMBERED)(self._standing_at)
        self._tool_rule = functools.lru_cache(16 * _CHAINS_REMEMBERED)(self._rule_for)

    def chain_of(self, members: Members) -> list[Judged]:
        """Each hop as it stood when the action was captured."""
        return chains.at_time(
            self._timeless(bytes(members.get("authority", _NULL)))[0], captured_at_s(members) or 0
        )

    def count(self, members: Members, tally: AuthorityTally) -> list[str]:
        """Add the receipt to `tally`, and return what is wrong with its chain."""
        if "authority" not in members:
            tally.without_grant += 1
            return []
        authority = bytes(members["authority"])
        _, earliest_expiry = self._timeless(authority)
        time_s = captured_at_s(members) or 0
        chain, standing, faults = self._standing(authority, time_s if time_s > earliest_expiry else 0)
        tally.add(chain, standing)
        if bytes(members.get("kind", _NULL)) in _TOOL_KINDS:
            operation = as_object(member(members, "operation"))
            allowed, limited = self._tool_rule(authority, tool := as_text(operation.get("name")))
            outcome = as_object(operation.get("outcome"))
            tally.exceeded += not allowed or (limited and any(excesses(chain, tool, outcome, complete=False)))
        return faults

    def _judge(self, authority: bytes) -> tuple[list[Judged], int]:
        try:
            listed = as_object(jsonio.loads_signed(authority)).get("chain", [])
            if (
                not isinstance(listed, list)
                or len(listed) > HOPS_MAX
                or len(as_objects(listed)) != len(listed)
            ):
                raise ValueError(f"it is not a list of at most {HOPS_MAX} hops")
        except ValueError as cause:
            return chains.judge([chains.Hop({}, flaw=f"the chain cannot be read: {cause}")], {}), 0
        copies = as_objects(listed)
        hops = [
            chains.hop_of_copy(copy, self._token_of(copy, below)) for copy, below in pairwise([*copies, {}])
        ]
        chain = chains.judge(hops, self._logins)
        return chain, min((judged.expires for judged in chain), default=2**53)

    def _token_of(self, copy: JsonObject, below: JsonObject) -> str | None:
        if not (ref := as_text(as_object(copy.get("verification")).get("evidence_ref"))):
            return None
        # A verified root names its login, so its token is found by its child, or else by its id.
        found = self._tokens.get(ref) or self._tokens.get(f"sha256:{below.get('par_hash')}")
        return found or self._roots.get(as_text(copy.get("jti")))

    @functools.cached_property
    def _roots(self) -> dict[str, str]:
        hops = map(chains.hop_of, self._tokens.values())
        return {
            hop.claims["jti"]: hop.token.text for hop in hops if hop.token and hop.claims["del_depth"] == 0
        }

    def _standing_at(self, authority: bytes, time_s: int) -> _Standing:
        timeless = self._timeless(authority)[0]
        chain = chains.at_time(timeless, time_s)
        # A receipt that itself says that its grant had expired is an honest record, and no finding.
        faults = [
            f"hop {depth}: {now.reason}"
            for depth, (always, now) in enumerate(zip(timeless, chain, strict=True))
            if always.standing == Standing.BROKEN or (now.standing == Standing.BROKEN != now.hop.recorded)
        ]
        return _Standing(chain, chains.weakest(judged.standing for judged in chain), faults)

    def _rule_for(self, authority: bytes, tool: str) -> tuple[bool, bool]:
        grants = [judged.grants for judged in self._timeless(authority)[0]]
        return all(scopes.allows_tool(each, tool) for each in grants), any(
            scopes.limits_arguments(each, tool) for each in grants
        )


def excesses(chain: list[Judged], tool: str, values: JsonObject, *, complete: bool) -> list[list[str]]:
    """For each hop, the ways in which a call goes beyond it."""
    return [list(scopes.excesses(judged.grants, tool, values, complete=complete)) for judged in chain]
