"""Judges the chain that a receipt embeds, against the tokens and logins that came with it."""

import functools
import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

import msgspec

from counterfoil import jsonio
from counterfoil.evidence.authority import chains, scopes
from counterfoil.evidence.authority.chains import Judged, Standing
from counterfoil.evidence.authority.logins import Login
from counterfoil.evidence.authority.tokens import HOPS_MAX, holder_of, token_ref
from counterfoil.evidence.report import AuthorityTally, ChainSummary
from counterfoil.evidence.versions import RECEIPT_SCHEMA, is_later
from counterfoil.jsonio import JsonObject, as_object, as_objects, as_text

Members = Mapping[str, msgspec.Raw]

_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_encode = msgspec.json.Encoder().encode
_NULL = msgspec.Raw(b"null")
# Receipts of these kinds record something done with a tool, which a grant can allow.
_TOOL_KINDS = ("tool_call", "resource_read")
_CHAINS_REMEMBERED = 256
_TOOLS_REMEMBERED = 1024


class _Standing(NamedTuple):
    chain: list[Judged]
    summary: ChainSummary
    faults: list[str]


def members_of(receipt: bytes) -> Members:
    """A receipt's top-level members, undecoded. Raises ValueError for bad JSON or a repeated key."""
    try:
        if is_spelling_of(members := _decode_members(receipt), receipt):
            return members
    except (msgspec.DecodeError, RecursionError):
        pass
    whole = as_object(jsonio.loads_signed(receipt))
    return {name: msgspec.Raw(_encoded(value)) for name, value in whole.items()}


def is_spelling_of(decoded: object, text: bytes) -> bool:
    """Whether decoding lost nothing, such as a repeated key. Raises ValueError if a raw part is not UTF-8."""
    return _encode(decoded) == text and (text.isascii() or bool(text.decode()))


def _encoded(value: object) -> bytes:
    try:
        return jsonio.dumps_exact(value)
    except UnicodeEncodeError:
        # The standard library takes a lone surrogate, and can keep a Decimal exact only as text.
        return json.dumps(value, separators=(",", ":"), default=str).encode()


def member(members: Members, name: str) -> object:
    """None if it is absent or cannot be decoded."""
    try:
        return jsonio.loads(bytes(members.get(name, _NULL)))
    except ValueError:
        return None


def captured_at_s(members: Members) -> int | None:
    stated = as_text(member(members, "captured_at")).upper()
    try:
        # RFC 3339 allows a leap second, and Python does not.
        moment = datetime.fromisoformat(stated.replace(":59:60", ":59:59"))
    except ValueError:
        return None
    return int(moment.timestamp()) if moment.tzinfo else None


class _Chain:
    """One embedded chain, with all that does not depend on a particular receipt."""

    def __init__(self, timeless: list[Judged]) -> None:
        self.timeless = timeless
        self.earliest_expiry = min((judged.expires for judged in timeless), default=2**53)
        self.before_expiry = self.standing_at(0)
        self.has_later_scope = any(scopes.later_type(judged.grants) for judged in timeless)
        self._holder = holder_of(timeless[-1].hop.claims) if timeless else None
        self._last_said: object = None
        self._last_disagreements: list[str] = []
        self.rule_for = functools.lru_cache(_TOOLS_REMEMBERED)(self._rule_for)

    def standing_at(self, time_s: int) -> _Standing:
        chain = chains.at_time(self.timeless, time_s)
        # A receipt that itself says that its grant had expired is an honest record, and no finding.
        faults = [
            f"hop {depth}: {now.reason}"
            for depth, (always, now) in enumerate(zip(self.timeless, chain, strict=True))
            if always.standing == Standing.BROKEN or (now.standing == Standing.BROKEN != now.hop.recorded)
        ]
        return _Standing(chain, ChainSummary.of(chain), faults)

    def disagreements(self, members: Members) -> list[str]:
        """The ways in which the rest of a receipt says otherwise than its chain."""
        if (said := (members.get("actor"), members.get("attribution"))) != self._last_said:
            self._last_said, self._last_disagreements = said, list(self._disagreements(members))
        return self._last_disagreements

    def _disagreements(self, members: Members) -> Iterator[str]:
        # Another reader may decode what we cannot, and believe it.
        for name in ("actor", "attribution"):
            if member(members, name) is None and members.get(name, _NULL) != _NULL:
                yield f"its {name} cannot be read"
        named = as_object(member(members, "actor")).get("jkt")
        if self._holder and named not in (None, self._holder.id):
            yield "its actor is not the holder of the last hop"
        boasts = as_object(member(members, "attribution")).get("verification") == Standing.VERIFIED
        if boasts and any(judged.hop.recorded not in (None, Standing.VERIFIED) for judged in self.timeless):
            yield "it calls itself verified, and one of its hops is not"

    def _rule_for(self, tool: str) -> tuple[bool, bool]:
        """Whether every hop allows the tool, and whether any limits its arguments."""
        grants = [judged.grants for judged in self.timeless]
        allowed = all(scopes.allows_tool(each, tool) for each in grants)
        return allowed, any(scopes.limits_arguments(each, tool) for each in grants)


def _passes_a_limit(chain: list[Judged], tool: str, operation: JsonObject) -> bool:
    outcome = as_object(operation.get("outcome"))
    return any(any(scopes.limits_passed(judged.grants, tool, outcome, complete=False)) for judged in chain)


class ReceiptJudge:
    """A run's receipts mostly embed one chain, so its signatures are checked once."""

    def __init__(self, tokens: Mapping[str, str], logins: Mapping[str, Login]) -> None:
        self._tokens, self._logins = tokens, logins
        self._remembered = functools.lru_cache(_CHAINS_REMEMBERED)(self._judge)
        self._last = _NULL, _Chain([])

    @classmethod
    def of_grant(cls, tokens: Iterable[str], login: Login | None) -> "ReceiptJudge":
        return cls({token_ref(text): text for text in tokens}, {login.ref: login} if login else {})

    def chain_of(self, members: Members) -> list[Judged]:
        """Each hop as it stood when the action was captured."""
        return self._standing(self._chain(members), members).chain

    def count(self, members: Members, tally: AuthorityTally) -> list[str]:
        """Add the receipt to `tally`, and return what is wrong with its chain."""
        embedded, schema = self._chain(members), member(members, "schema_version")
        if embedded.has_later_scope or (schema != RECEIPT_SCHEMA and is_later(schema, RECEIPT_SCHEMA)):
            tally.of_later_format += 1
            return embedded.before_expiry.faults if embedded.has_later_scope else []
        if not embedded.timeless:
            tally.without_grant += 1
            return []
        chain, summary, faults = self._standing(embedded, members)
        tally.add(summary)
        if member(members, "kind") in _TOOL_KINDS:
            operation = as_object(member(members, "operation"))
            # With no name that can be read, nothing shows that the tool was granted.
            if not isinstance(tool := operation.get("name"), str):
                tally.tool_not_granted += 1
            else:
                is_allowed, is_limited = embedded.rule_for(tool)
                tally.tool_not_granted += not is_allowed
                tally.over_limit += is_limited and _passes_a_limit(chain, tool, operation)
        return faults + embedded.disagreements(members)

    def _standing(self, embedded: _Chain, members: Members) -> _Standing:
        # With no time that can be read, nothing shows that the grant still held.
        time_s = 2**53 if (stated := captured_at_s(members)) is None else stated
        return embedded.before_expiry if time_s <= embedded.earliest_expiry else embedded.standing_at(time_s)

    def _chain(self, members: Members) -> _Chain:
        # Comparing with the last is much quicker than hashing.
        if (authority := members.get("authority", _NULL)) != self._last[0]:
            self._last = authority.copy(), self._remembered(bytes(authority))
        return self._last[1]

    def _judge(self, authority: bytes) -> _Chain:
        try:
            listed = as_object(jsonio.loads_signed(authority)).get("chain", [])
            if (
                not isinstance(listed, list)
                or len(listed) > HOPS_MAX
                or len(as_objects(listed)) != len(listed)
            ):
                raise ValueError(f"it is not a list of at most {HOPS_MAX} hops")
        except ValueError as cause:
            return _Chain(chains.judge([chains.Hop({}, flaw=f"the chain cannot be read: {cause}")], {}))
        copies = as_objects(listed)
        hops = [
            chains.hop_of_copy(copy, self._token_of(copy, below)) for copy, below in pairwise([*copies, {}])
        ]
        return _Chain(chains.judge(hops, self._logins))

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


def excesses(chain: list[Judged], tool: str, values: JsonObject, *, complete: bool) -> list[list[str]]:
    """For each hop, the ways in which a call goes beyond it."""
    return [list(scopes.excesses(judged.grants, tool, values, complete=complete)) for judged in chain]
