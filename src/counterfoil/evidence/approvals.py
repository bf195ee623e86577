"""An approver's own signature over a decision, apart from the journal's."""

import contextlib

from counterfoil.evidence.authority import logins
from counterfoil.evidence.authority.logins import Login
from counterfoil.evidence.keys import PublicKey, SigningKey, from_base64url, to_base64url
from counterfoil.model.entries import ApprovalDecided, ApprovalRequested
from counterfoil.model.vocabulary import IdentifiedBy

_DOMAIN = "counterfoil/approval/v1"


def sign(key: SigningKey, run_id: str, fingerprint: str, decided: ApprovalDecided) -> str:
    return to_base64url(key.sign(_message(key.id, run_id, fingerprint, decided)))


def name_of(login: Login | None, key: PublicKey) -> str | None:
    """Whose key this is, if the login's issuer has said so."""
    with contextlib.suppress(ValueError):
        if login is not None and (claims := logins.signed_claims(login)).get("nonce") == key.id:
            return logins.identity_of(login, claims).name
    return None


def fault_in(
    run_id: str, requested: ApprovalRequested, decided: ApprovalDecided, login: Login | None
) -> str | None:
    """A login that was erased or withheld is None, and the name is then the recorder's word."""
    if decided.identified_by == IdentifiedBy.AGENT_PROMPT and requested.prompt_user is not None:
        return None
    try:
        key = PublicKey.parse(decided.key or "")
        holds = key.signed(
            _message(key.id, run_id, requested.fingerprint, decided), from_base64url(decided.signature or "")
        )
    except ValueError:
        holds = False
    if not holds:
        return "the approver did not sign this decision"
    if login is not None and name_of(login, key) != decided.by:
        return "the approver's login does not name them, or is for another key"
    return None


def _message(key_id: str, run_id: str, fingerprint: str, decided: ApprovalDecided) -> bytes:
    answer = "approved" if decided.approved else "rejected"
    lines = (_DOMAIN, key_id, run_id, decided.id, fingerprint, answer, decided.expires_at, decided.by)
    return "".join(f"{line}\n" for line in lines).encode(errors="replace")
