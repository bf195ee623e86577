"""Test vectors: a scripted session as behalf's proxy would have recorded it, the same to the byte each time.

Every key here comes from a public seed. None may ever sign anything else.
"""

import hashlib
import io
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from counterfoil import jsonio
from counterfoil.evidence import receipts
from counterfoil.evidence.authority import chains, issuing, logins
from counterfoil.evidence.authority.logins import Login
from counterfoil.evidence.authority.scopes import OUR_TYPE
from counterfoil.evidence.authority.tokens import sign_token
from counterfoil.evidence.behalf.writer import write_export
from counterfoil.evidence.keys import SigningKey, to_base64url
from counterfoil.jsonio import JsonObject
from counterfoil.model.entries import SignedReceipt

_STARTED_S = 1_798_189_200
_STEP_US = 2 * 10**6
_GRANT_LASTS_S = 7 * 86_400
_ISSUER = "https://login.desk.example"
_DESK_TOOLS = [
    *("tickets.*", "customers.*", "crm.*", "kb.*", "policies.*", "orders.*", "shipping.*", "payments.*"),
    *("inventory.*", "approvals.*", "notifications.*", "metrics.*", "surveys.*", "session.*"),
]
_HOLDERS = (
    ("person", ["*"]),
    ("orchestrator", [*_DESK_TOOLS, "refund.*", "agents.*"]),
    ("billing-agent", [*_DESK_TOOLS, "refund.*"]),
)


class Call(NamedTuple):
    name: str
    arguments: JsonObject
    result: JsonObject
    risk: str


def _key(label: str) -> SigningKey:
    return SigningKey(hashlib.sha256(f"counterfoil/test-key/v1\n{label}".encode()).digest())


def export_of(
    run_id: str, calls: Sequence[Call], *, last_hop_signed: bool, separate_head: bool = False
) -> bytes:
    emitter, login = _key("emitter"), _login()
    # A very long session must still end within its grant.
    expires = _STARTED_S + max(_GRANT_LASTS_S, len(calls) * _STEP_US // 10**6)
    hops = list(_hops(run_id, login, last_hop_signed, expires))
    chain = chains.judge(hops, {login.ref: login})
    file = io.BytesIO()
    write_export(
        file,
        origin=f"counterfoil/vectors/{run_id}",
        keys=[emitter.public],
        tokens=[hop.token.text for hop in hops if hop.token],
        logins=[login],
        receipts=(_receipt(emitter, run_id, position, call, chain) for position, call in enumerate(calls)),
        head_signer=_key("head") if separate_head else emitter,
    )
    return file.getvalue()


def _login() -> Login:
    issuer = _key("issuer")
    claims: JsonObject = {
        "iss": _ISSUER,
        "sub": "desk-lead",
        "aud": "counterfoil",
        "nonce": _key("person").id,
    }
    claims |= {"iat": _STARTED_S - 600, "exp": _STARTED_S + 3000}
    signed = ".".join(to_base64url(jsonio.dumps(part)) for part in ({"alg": "EdDSA"}, claims))
    return Login(logins.FORMAT, f"{signed}.{to_base64url(issuer.sign(signed.encode()))}", issuer.public.jwk())


def _hops(run_id: str, login: Login, last_signed: bool, expires: int) -> Iterator[chains.Hop]:
    signer, parent = _key("person"), None
    for depth, (holder, actions) in enumerate(_HOLDERS):
        ceiling = {"operation": "refund.issue", "limit": {"amount": "100.00", "currency": "USD"}}
        grant = {
            "type": OUR_TYPE,
            "actions": actions,
            "privileges": [ceiling],
            "intent": "resolve one support ticket",
        }
        key = _key(holder)
        claims = issuing.hop_claims(
            key.public, [grant], expires, f"{run_id}-hop{depth}", (parent, depth) if parent else None, 3
        )
        if parent is None:
            claims |= issuing.login_claims(login, logins.signed_claims(login), key.public)
        else:
            claims["credential"] = issuing.credential("aat-jws", holder, expires, key.public)
        parent = sign_token(signer, claims)
        yield chains.hop_of(parent) if last_signed or depth < len(_HOLDERS) - 1 else chains.Hop(claims)
        signer = key


def _receipt(
    emitter: SigningKey, run_id: str, position: int, call: Call, chain: list[chains.Judged]
) -> SignedReceipt:
    time_us = _STARTED_S * 10**6 + position * _STEP_US
    issue = receipts.Issue(
        run_id, time_us, position, hashlib.sha256(f"{run_id}\n{position}".encode()).digest()[:10]
    )
    operation: JsonObject = {"name": call.name}
    if (
        target := next((value for name, value in call.arguments.items() if name.endswith("_id")), None)
    ) is not None:
        operation["target"] = target
    operation["outcome"] = {"status": "ok"} | call.result
    sent = jsonio.dumps(call.arguments)
    facts = receipts.Facts(
        kind="tool_call",
        surface="mcp-proxy",
        risk=call.risk,
        operation=operation,
        intent_digest=hashlib.sha256(b"%s\n%s" % (call.name.encode(), sent)).hexdigest(),
        step_key=receipts.step_key(call.name, call.arguments, position),
        chain=chain,
        slots=[plain_slot("input", call.arguments), plain_slot("output", call.result)],
    )
    return receipts.sign(emitter, issue, facts)


def plain_slot(role: str, value: JsonObject) -> JsonObject:
    """A slot as behalf makes it: unsalted, with a digest for each field."""
    raw = jsonio.dumps(value)
    digest = hashlib.sha256(raw).hexdigest()
    fields = [
        {"path": f"$.{name}", "digest": hashlib.sha256(jsonio.dumps(value[name])).hexdigest()}
        for name in sorted(value)
    ]
    slot = receipts.slot(role, digest, "application/json") | {"size": len(raw)}
    return slot | ({"field_digest_manifest": {"fields": fields}} if fields else {})
