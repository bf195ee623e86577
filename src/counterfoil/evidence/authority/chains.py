"""Judges a chain of delegation, hop by hop from the person down. The method strings are behalf's."""

from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from counterfoil.evidence.authority import logins, narrowing
from counterfoil.evidence.authority.logins import Identity, Login
from counterfoil.evidence.authority.narrowing import Change
from counterfoil.evidence.authority.scopes import OUR_TYPE
from counterfoil.evidence.authority.tokens import (
    NO_PARENT,
    Token,
    grants_of,
    holder_of,
    parse_token,
    token_hash,
    token_ref,
    whole_claim,
)
from counterfoil.jsonio import JsonObject, as_object, as_text

# Comparing two grants takes time as the square of their size.
GRANT_PARTS_MAX = 500
_COPIED_CLAIMS = (
    *("del_depth", "del_max_depth", "par_hash", "cnf", "authorization_details", "exp", "jti", "credential"),
    *("root_principal_binding", "trigger"),
)


class Standing(StrEnum):
    BROKEN = "broken"
    ASSERTED = "asserted"
    VERIFIED = "verified"


def weakest(standings: Iterable[Standing]) -> Standing:
    """No chain at all proves nothing, and so is asserted."""
    return min(standings, key=list(Standing).index, default=Standing.ASSERTED)


class Hop(NamedTuple):
    """`flaw` is something wrong that was found in getting the hop's token. `recorded` is a receipt's word on it."""

    claims: JsonObject
    token: Token | None = None
    flaw: str | None = None
    recorded: Standing | None = None


class Judged(NamedTuple):
    hop: Hop
    standing: Standing
    method: str
    reason: str
    change: Change | None = None
    identity: Identity | None = None
    # A root whose login the recorder says it checked, where the evidence is not at hand.
    on_recorders_word: bool = False

    @property
    def id(self) -> str:
        return as_text(self.hop.claims.get("jti"))

    @property
    def expires(self) -> int:
        return whole_claim(self.hop.claims, "exp")

    @property
    def grants(self) -> list[JsonObject]:
        return grants_of(self.hop.claims)


def hop_of(text: str) -> Hop:
    try:
        token = parse_token(text)
    except ValueError as cause:
        return Hop({}, flaw=f"its token is malformed: {cause}")
    return Hop(token.claims, token)


def hop_of_copy(copy: JsonObject, text: str | None) -> Hop:
    """A hop as a receipt repeats it, held against the token that it names."""
    verification = as_object(copy.get("verification"))
    recorded = next(
        (standing for standing in Standing if standing == verification.get("status")), Standing.ASSERTED
    )
    if text is None:
        signed = bool(verification.get("evidence_ref")) or recorded == Standing.VERIFIED
        return Hop(copy, None, "its token is missing from the file" if signed else None, recorded)
    hop = hop_of(text)
    differing = [name for name in _COPIED_CLAIMS if copy.get(name) != hop.claims.get(name)]
    if hop.token is None or not differing:
        return Hop(copy, hop.token, hop.flaw, recorded)
    return Hop(hop.claims, hop.token, f"the receipt's {differing[0]} is not that of its token", recorded)


def judge(hops: Sequence[Hop], known_logins: Mapping[str, Login]) -> list[Judged]:
    """All that does not depend on the time of the action."""
    judged: list[Judged] = []
    for hop in hops:
        if _is_too_large(hop.claims.get("authorization_details")):
            hop = hop._replace(claims={}, flaw=f"its grant has more than {GRANT_PARTS_MAX} parts")
        judged.append(_judge_delegate(hop, judged[-1]) if judged else _judge_root(hop, known_logins))
    return judged


def judge_tokens(tokens: Iterable[str], login: Login | None) -> list[Judged]:
    """A chain as a grant or a run holds it: every hop signed, with at most one login."""
    return judge([hop_of(text) for text in tokens], {login.ref: login} if login else {})


def at_time(chain: Sequence[Judged], time_s: int) -> list[Judged]:
    """The chain as it stood at a time. No hop is held higher than its receipt holds it."""
    result = []
    for judged in chain:
        recorded = judged.hop.recorded
        if judged.standing != Standing.BROKEN and judged.expires < time_s:
            judged = _broken(judged.hop, "expiry invariant", "it had expired")
        elif recorded is not None and weakest((recorded, judged.standing)) != judged.standing:
            judged = judged._replace(standing=recorded, reason=f"the recorder found it {recorded}")
        result.append(judged)
    return result


def as_copies(chain: Sequence[Judged]) -> list[JsonObject]:
    """The hops as a receipt embeds them."""
    copies = []
    for judged in chain:
        claims, token = judged.hop.claims, judged.hop.token
        verification = {"status": str(judged.standing), "method": judged.method}
        if judged.identity is not None:
            verification["evidence_ref"] = f"sha256:{_login_ref(claims)}"
        elif token is not None:
            verification["evidence_ref"] = token_ref(token.text)
        copy = {name: claims[name] for name in _COPIED_CLAIMS if name in claims} | {
            "verification": verification
        }
        if judged.change is not None and judged.change != Change.BROADENED:
            copy["attenuation_flag"] = judged.change.name.lower()
        copies.append(copy)
    return copies


def _judge_root(hop: Hop, known_logins: Mapping[str, Login]) -> Judged:
    claims, holder = hop.claims, holder_of(hop.claims)
    if hop.flaw is not None:
        return _broken(hop, "malformed hop", hop.flaw)
    if whole_claim(claims, "del_depth") != 0:
        return _broken(hop, "depth invariant", "the chain does not start at depth 0")
    if hop.token is None or holder is None:
        return _asserted(hop, "no signature", "it is not signed")
    if claims.get("par_hash") != NO_PARENT:
        return _broken(hop, "par_hash mismatch", "the first hop names a parent")
    if not hop.token.is_signed_by(holder):
        return _broken(hop, "signature invalid", "it is not signed by its own key")
    if not _login_ref(claims):
        return _asserted(hop, "no root material", "it is signed, but no login says whose key that is")
    if (login := known_logins.get(_login_ref(claims))) is None:
        # behalf's files never carry that evidence. Ours do, so its absence must not pass for a login.
        if hop.recorded != Standing.VERIFIED or any(
            grant.get("type") == OUR_TYPE for grant in grants_of(claims)
        ):
            return _asserted(hop, "root material incomplete", "the evidence of its login is not here")
        reason = "the recorder says that it checked a login, whose evidence is not here"
        return Judged(hop, Standing.VERIFIED, "oidc-nonce-binding", reason, on_recorders_word=True)
    try:
        stated = logins.signed_claims(login)
    except ValueError as cause:
        return _broken(hop, "root predicate failed", str(cause))
    if stated.get("nonce") != holder.id or stated.get("iss") != as_object(claims.get("credential")).get(
        "issuer"
    ):
        return _broken(hop, "root predicate failed", "its login is for another key or issuer")
    identity = logins.identity_of(login, stated)
    return Judged(
        hop,
        Standing.VERIFIED,
        "oidc-nonce-binding",
        f"logged in at {identity.issuer}, going by the key that was recorded for it",
        identity=identity,
    )


def _judge_delegate(hop: Hop, above: Judged) -> Judged:
    claims, parent = hop.claims, above.hop
    if hop.flaw is not None:
        return _broken(hop, "malformed hop", hop.flaw)
    if not parent.claims:
        return _asserted(hop, "parent unverified", "its parent cannot be read")
    signer = holder_of(parent.claims)
    if hop.token is not None and signer is not None and not hop.token.is_signed_by(signer):
        return _broken(hop, "signature invalid", "it is not signed by its parent's key")
    depth, most = whole_claim(claims, "del_depth"), whole_claim(claims, "del_max_depth")
    if depth != whole_claim(parent.claims, "del_depth") + 1 or not depth <= most <= whole_claim(
        parent.claims, "del_max_depth"
    ):
        return _broken(hop, "depth invariant", "its depth is not one that its parent allows")
    if whole_claim(claims, "exp") > above.expires:
        return _broken(hop, "expiry invariant", "it outlasts its parent")
    if (
        hop.token is not None
        and parent.token is not None
        and claims.get("par_hash") != token_hash(parent.token.text)
    ):
        return _broken(hop, "par_hash mismatch", "it names another parent")
    change = narrowing.compare(above.grants, grants_of(claims))
    if change == Change.BROADENED:
        return _broken(hop, "attenuation broadened", "it grants more than its parent has")
    if hop.token is None:
        return _asserted(hop, "no signature", "it is not signed", change)
    if above.standing != Standing.VERIFIED:
        return _asserted(
            hop, "parent unverified", "it is signed by its parent, which is not verified", change
        )
    if change == Change.UNKNOWN:
        return _asserted(
            hop, "grant not comparable", "its grant cannot be compared with its parent's", change
        )
    return Judged(hop, Standing.VERIFIED, "aat-jws-ed25519", "signed by its parent, and no wider", change)


def _is_too_large(grants: object) -> bool:
    parts = [grants]
    for part in parts:
        parts += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
        if len(parts) > GRANT_PARTS_MAX:
            return True
    return False


def _login_ref(claims: JsonObject) -> str:
    return as_text(as_object(claims.get("root_principal_binding")).get("id_token_ref"))


def _broken(hop: Hop, method: str, reason: str) -> Judged:
    return Judged(hop, Standing.BROKEN, f"broken: {method}", reason)


def _asserted(hop: Hop, method: str, reason: str, change: Change | None = None) -> Judged:
    return Judged(hop, Standing.ASSERTED, f"caller-asserted: {method}", reason, change)
