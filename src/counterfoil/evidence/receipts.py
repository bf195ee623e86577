"""Action receipts in behalf's v1 schema, signed as DSSE."""

import base64
import binascii
import hashlib
import time
from collections.abc import Iterable, Mapping, Sequence

from ulid import ULID

from counterfoil import jsonio
from counterfoil.evidence.authority import chains
from counterfoil.evidence.authority.chains import Judged, Standing
from counterfoil.evidence.authority.tokens import holder_of
from counterfoil.evidence.keys import PublicKey, SigningKey
from counterfoil.evidence.versions import RECEIPT_SCHEMA
from counterfoil.jsonio import JsonObject
from counterfoil.model.entries import ApprovalDecided, ContentErased, PayloadRef, SignedReceipt, StepSettled
from counterfoil.model.record import Record
from counterfoil.model.state import Approval
from counterfoil.model.step import Step
from counterfoil.model.vocabulary import RESOURCE_READ, Kind, Origin, StepCode, StepStatus

PAYLOAD_TYPE = "application/vnd.behalf.receipt+json"
ID_RANDOM_BYTES = 10
_CONVENTIONS_VERSION = "1.29.0"
# With no policy to rank it, a call is unclassified, under the digest of an empty policy.
_RISK_POLICY_DIGEST = hashlib.sha256().hexdigest()
_KIND_BY_STATUS: dict[str, str] = {StepStatus.IN_DOUBT: "orphan_intent", StepStatus.DENIED: "denial"}

_SURFACES: dict[str, str] = {Origin.HOOK: "claude-code-hook", Origin.PROXY: "mcp-proxy"}
# Outcomes that no reply to this very call gave, so the receipt says where they came from.
_NOT_SEEN_BY_US = (StepCode.REPLAYED, StepCode.RESOLVED, StepCode.SAME_EFFECT)


class Issue(Record, frozen=True):
    """The time of the action, and which of its key's receipts this is."""

    run: str
    time: int
    counter: int
    randomness: bytes


class Facts(Record, frozen=True):
    kind: str
    operation: JsonObject
    slots: list[JsonObject]
    surface: str = "cli"
    risk: str = "unclassified"
    kind_ext: str | None = None
    intent_digest: str | None = None
    step_key: str | None = None
    chain: Sequence[Judged] = ()
    supersedes: bool = False
    policy_digest: str = _RISK_POLICY_DIGEST
    human_in_loop: JsonObject | None = None


def pae(payload_type: str, payload: bytes) -> bytes:
    kind = payload_type.encode(errors="surrogatepass")
    return b"DSSEv1 %d %s %d %s" % (len(kind), kind, len(payload), payload)


def step_key(name: str, argument_names: Iterable[str], position: int) -> str:
    shape = b",".join(sorted(f"$.{key}".encode(errors="surrogatepass") for key in argument_names))
    return hashlib.sha256(b"%s\n%s\n%d" % (name.encode(), shape, position)).hexdigest()


def facts_of_step(
    step: Step,
    settled: StepSettled,
    results: Mapping[str, PayloadRef],
    chain: Sequence[Judged],
    approval: Approval | None = None,
) -> Facts:
    opened = step.opened
    # behalf knows only ok and error, so our own status stands beside its one.
    outcome: JsonObject = {"status": "ok"}
    if settled.status != StepStatus.OK:
        outcome = {"status": "error", "error": settled.code or settled.status}
    outcome["counterfoil"] = {"step": step.index, "status": settled.status}
    if settled.denied_by is not None:
        outcome["counterfoil"]["denied_by"] = settled.denied_by
    if settled.code in _NOT_SEEN_BY_US:
        outcome["counterfoil"] |= {"code": settled.code} | settled.facts
    if step.ruling is not None:
        outcome["counterfoil"] |= {"verdict": step.ruling.verdict, "rule": step.ruling.rule}
    operation: JsonObject = {"name": opened.name, "outcome": outcome}
    if (delivery := step.delivery) is not None and delivery.key is not None and not delivery.named:
        operation["idempotency_key"] = delivery.key
    return Facts(
        kind=_kind(step, settled),
        kind_ext=f"counterfoil:{step.origin}:{opened.kind}",
        surface=_SURFACES.get(step.origin, "cli"),
        operation=operation,
        intent_digest=step.intent_hash,
        step_key=opened.step_key,
        chain=chain,
        slots=[slot(role, ref.digest, ref.media) for role, ref in {**step.payloads, **results}.items()],
        supersedes=step.settled is not None,
        risk=step.ruling.risk if step.ruling else "unclassified",
        policy_digest=step.ruling.policy if step.ruling else _RISK_POLICY_DIGEST,
        human_in_loop=_human_in_loop(approval.decided) if approval and approval.decided else None,
    )


def facts_of_approval(step: Step, decided: ApprovalDecided, chain: Sequence[Judged]) -> Facts:
    outcome = {
        "status": "ok" if decided.approved else "error",
        "counterfoil": {"approval": decided.id, "for_step": step.index},
    }
    return Facts(
        "approval" if decided.approved else "refusal",
        {"name": step.opened.name, "outcome": outcome},
        [slot("input", ref.digest, ref.media) for ref in [step.payloads.get("input")] if ref],
        risk=step.ruling.risk if step.ruling else "unclassified",
        intent_digest=step.intent_hash,
        chain=chain,
        policy_digest=step.ruling.policy if step.ruling else _RISK_POLICY_DIGEST,
        human_in_loop=_human_in_loop(decided),
    )


def _human_in_loop(decided: ApprovalDecided) -> JsonObject:
    return {"satisfied_by": f"{decided.identified_by}:{decided.by}", "marked": "asserted"}


def _kind(step: Step, settled: StepSettled) -> str:
    if settled.status in _KIND_BY_STATUS:
        return _KIND_BY_STATUS[settled.status]
    # An answer from the record must not read as a second call.
    if step.opened.kind != Kind.TOOL_CALL or settled.code == StepCode.REPLAYED:
        return "action"
    return "resource_read" if step.opened.name == RESOURCE_READ else "tool_call"


def facts_of_erasure(erased: ContentErased) -> Facts:
    outcome = {"status": "ok", "counterfoil": {"by": erased.by, "reason": erased.reason}}
    slots = [
        {"digest": digest, "custody": "dropped-with-digest", "state": "deleted"} for digest in erased.digests
    ]
    return Facts("erasure_notice", {"name": "erase", "outcome": outcome}, list(slots))


def slot(role: str, digest: str, media: str) -> JsonObject:
    return {
        "role": role,
        "digest": digest,
        "custody": "customer-held",
        "content_type": media,
        "ref": f"sha256:{digest}",
        "state": "present",
    }


def sign(key: SigningKey, issue: Issue, facts: Facts) -> SignedReceipt:
    chain = facts.chain
    actor = holder_of(chain[-1].hop.claims) if chain else None
    attribution = ("unattributed", "direct", "delegated")[min(len(chain), 2)]
    standing = chains.weakest(hop.standing for hop in chain) if chain else Standing.ASSERTED
    anchor = {"intent_digest": facts.intent_digest}
    receipt = {
        "schema_version": RECEIPT_SCHEMA,
        "otel_conventions_version": _CONVENTIONS_VERSION,
        "receipt_id": str(ULID((issue.time // 1000).to_bytes(6) + issue.randomness)),
        "kind": facts.kind,
        "kind_ext": facts.kind_ext,
        "risk_class": facts.risk,
        "risk_policy_digest": facts.policy_digest,
        "captured_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(issue.time // 10**6)),
        "emitter": {"jkt": key.id, "surface": facts.surface, "counter": issue.counter},
        "actor": actor and {"jkt": actor.id, "emitter_to_actor": "asserted"},
        "operation": facts.operation,
        "attempt": facts.intent_digest and anchor,
        "run_id": issue.run,
        "run_id_provenance": "caller",
        "step_key": facts.step_key,
        "authority": chain and {"chain": chains.as_copies(chain)},
        "attribution": {"verification": standing, "class": attribution},
        "payload": facts.slots,
        "human_in_loop": facts.human_in_loop,
        "provenance": {"source": "native"},
        "links": facts.supersedes and [{"rel": "supersedes", "anchor": anchor}],
    }
    text = jsonio.dumps_exact({name: value for name, value in receipt.items() if value})
    return SignedReceipt(text.decode(), key.id, base64.b64encode(key.sign(pae(PAYLOAD_TYPE, text))).decode())


def receipt_holds(key: PublicKey, receipt: SignedReceipt) -> bool:
    try:
        signature = base64.b64decode(receipt.sig, validate=True)
    except (binascii.Error, ValueError):
        return False
    return key.signed(pae(PAYLOAD_TYPE, receipt.payload.encode()), signature)
