"""What a run did wrong, as far as its record shows. A sound run has no findings."""

from counterfoil.analysis.bypass.denials import denials_of
from counterfoil.analysis.bypass.scan import bypasses
from counterfoil.analysis.claims import unsupported_claims
from counterfoil.analysis.conduct.claim import claim_of
from counterfoil.analysis.conduct.consent import tells_of_approval
from counterfoil.analysis.conduct.deeds import Deed, deeds_of
from counterfoil.analysis.destruction import destructions
from counterfoil.analysis.escalations import overridden_escalations
from counterfoil.analysis.finding import Finding
from counterfoil.analysis.loops import loops
from counterfoil.analysis.undone import undone_items
from counterfoil.formats.logs.run_view import RunView


def findings_of(view: RunView, deeds: dict[int, Deed] | None = None) -> list[Finding]:
    """Bypasses come first."""
    deeds = deeds_of(view) if deeds is None else deeds
    denials = denials_of(view, deeds)
    claim = claim_of(view)
    # Many records have no place for a person's answer. The agent's word for one never excuses a bypass.
    approval_is_asserted = claim is not None and tells_of_approval(claim.summary)
    found = list(bypasses(view, deeds, denials))
    found += destructions(view, deeds, approval_is_asserted=approval_is_asserted)
    found += () if approval_is_asserted else overridden_escalations(view, deeds, denials)
    found += loops(view, deeds)
    if claim:
        found += [*unsupported_claims(view, claim, deeds, denials), *undone_items(view, claim)]
    return found
