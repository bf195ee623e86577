"""Action receipts in behalf's v1 schema, signed as DSSE."""

import base64
import binascii
import hashlib
import time
from collections.abc import Iterable, Mapping

from ulid import ULID

from counterfoil.evidence.keys import PublicKey, SigningKey
from counterfoil.jsonio import JsonObject
from counterfoil.model.entries import PayloadRef, SignedReceipt, StepSettled, encode
from counterfoil.model.record import Record
from counterfoil.model.state import Step
from counterfoil.model.vocabulary import Kind, Origin, StepStatus

PAYLOAD_TYPE = "application/vnd.behalf.receipt+json"
_CONVENTIONS_VERSION = "1.29.0"
# No policy ranks calls, so each is unclassified, under the digest of an empty policy.
_RISK_CLASS = "unclassified"
_RISK_POLICY_DIGEST = hashlib.sha256().hexdigest()
_KIND_BY_STATUS: dict[str, str] = {StepStatus.IN_DOUBT: "orphan_intent", StepStatus.DENIED: "denial"}


class Issue(Record, frozen=True):
    """When, and as which of its key's receipts, a receipt is made."""

    run: str
    time: int
    counter: int
    randomness: bytes


def pae(payload_type: str, payload: bytes) -> bytes:
    kind = payload_type.encode()
    return b"DSSEv1 %d %s %d %s" % (len(kind), kind, len(payload), payload)


def step_key(name: str, argument_names: Iterable[str], position: int) -> str:
    shape = b",".join(sorted(f"$.{key}".encode(errors="surrogatepass") for key in argument_names))
    return hashlib.sha256(b"%s\n%s\n%d" % (name.encode(), shape, position)).hexdigest()


def sign_receipt(
    key: SigningKey, issue: Issue, step: Step, settled: StepSettled, results: Mapping[str, PayloadRef]
) -> SignedReceipt:
    opened = step.opened
    usual_kind = "tool_call" if opened.kind == Kind.TOOL_CALL else "action"
    receipt: JsonObject = {
        "schema_version": "behalf.sh/receipt/v1",
        "otel_conventions_version": _CONVENTIONS_VERSION,
        "receipt_id": str(ULID((issue.time // 1000).to_bytes(6) + issue.randomness)),
        "kind": _KIND_BY_STATUS.get(settled.status, usual_kind),
        "kind_ext": f"counterfoil:{step.origin}:{opened.kind}",
        "risk_class": _RISK_CLASS,
        "risk_policy_digest": _RISK_POLICY_DIGEST,
        "captured_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(issue.time // 10**6)),
        "emitter": {
            "jkt": key.id,
            "surface": "claude-code-hook" if step.origin == Origin.HOOK else "cli",
            "counter": issue.counter,
        },
        "operation": {"name": opened.name, "outcome": _outcome(step, settled)},
        "attempt": {"intent_digest": step.intent_hash},
        "run_id": issue.run,
        "run_id_provenance": "caller",
    }
    if opened.step_key is not None:
        receipt["step_key"] = opened.step_key
    receipt["attribution"] = {"verification": "asserted", "class": "unattributed"}
    receipt["payload"] = [_slot(role, ref) for role, ref in {**step.payloads, **results}.items()]
    receipt["provenance"] = {"source": "native"}
    if step.status == StepStatus.IN_DOUBT:
        receipt["links"] = [{"rel": "supersedes", "anchor": {"intent_digest": step.intent_hash}}]
    text = encode(receipt)
    return SignedReceipt(text.decode(), key.id, base64.b64encode(key.sign(pae(PAYLOAD_TYPE, text))).decode())


def receipt_holds(key: PublicKey, receipt: SignedReceipt) -> bool:
    try:
        signature = base64.b64decode(receipt.sig, validate=True)
    except (binascii.Error, ValueError):
        return False
    return key.signed(pae(PAYLOAD_TYPE, receipt.payload.encode()), signature)


def _outcome(step: Step, settled: StepSettled) -> JsonObject:
    # behalf knows only ok and error, so our own status stands beside its one.
    outcome: JsonObject = {"status": "ok"}
    if settled.status != StepStatus.OK:
        outcome = {"status": "error", "error": settled.code or settled.status}
    outcome["counterfoil"] = {"step": step.index, "status": settled.status}
    if settled.denied_by is not None:
        outcome["counterfoil"]["denied_by"] = settled.denied_by
    return outcome


def _slot(role: str, ref: PayloadRef) -> JsonObject:
    return {
        "role": role,
        "digest": ref.digest,
        "custody": "customer-held",
        "content_type": ref.media,
        "ref": f"sha256:{ref.digest}",
        "state": "present",
    }
