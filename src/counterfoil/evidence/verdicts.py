"""Five separate answers about a record, each in plain words."""

import time
from typing import NamedTuple

from counterfoil.evidence.report import NO_INDEX, Fault, Finding, Report, Source
from counterfoil.evidence.trust import Trust
from counterfoil.model.words import counted

_NOT_ABOUT_INTEGRITY = (Fault.DELEGATION, Fault.SIGNER)


class Verdict(NamedTuple):
    """`state` is `holds`, `shortfall` or `fails`. Only `--strict` exits with 1 for a shortfall."""

    name: str
    state: str
    summary: str


def apply_trust(report: Report, trust: Trust) -> None:
    """Add a finding for each key that the reader's pinned keys rule out."""
    for key_id in sorted(report.signers - trust.signers) if trust.signers else ():
        report.add(
            Finding(Fault.SIGNER, None, NO_INDEX, f"it is signed by the key {key_id}, which is not trusted")
        )
    for log in dict.fromkeys((*report.earlier_logs, report.log)) if trust.logs else ():
        if log is not None and log not in trust.logs:
            report.add(
                Finding(Fault.SIGNER, None, NO_INDEX, f"it is in the log {log.name}, which is not trusted")
            )


def weigh(report: Report, trust: Trust) -> list[Verdict]:
    if any(finding.fault not in _NOT_ABOUT_INTEGRITY for finding in report.findings):
        unknown = "Not judged, because the record is not intact."
        rest = [Verdict(name, "shortfall", unknown) for name in ("signer", "time", "authority", "coverage")]
        return [Verdict("integrity", "fails", "The record was changed, or is incomplete."), *rest]
    return [
        _integrity(report),
        _signer(report, trust),
        _time(report, trust),
        _authority(report, trust),
        _coverage(report),
    ]


def _integrity(report: Report) -> Verdict:
    absent = _listed(
        (report.erased_payloads, "payload", "erased, by signed notice"),
        (report.withheld_payloads, "payload", "withheld"),
    )
    return Verdict(
        "integrity", "holds", "Nothing was changed since it was signed." + (f" {absent}." if absent else "")
    )


def _signer(report: Report, trust: Trust) -> Verdict:
    keys = ", ".join(sorted(report.signers))
    if any(finding.fault == Fault.SIGNER for finding in report.findings):
        return Verdict("signer", "fails", f"Not all of its keys are ones that you trust: {keys}.")
    if trust.signers:
        return Verdict("signer", "holds", f"Signed only by keys that you trust: {keys}.")
    unpinned = (
        "The record carries its own keys, so it proves only that it is consistent. Pin them with --trust."
    )
    return Verdict("signer", "shortfall", f"Signed by {keys}. {unpinned}")


def _time(report: Report, trust: Trust) -> Verdict:
    trusted = [cosigned for cosigned in report.cosignatures if cosigned.witness in trust.witnesses]
    if not report.cosignatures:
        why = "behalf's format carries no witness" if report.source == Source.BEHALF else "Not yet witnessed"
        return Verdict("time", "shortfall", f"{why}, so its times are the recorder's word.")
    first = min(trusted or report.cosignatures, key=lambda cosigned: cosigned.time_s)
    when = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(min(first.time_s, 2**35)))
    if trusted:
        return Verdict("time", "holds", f"It existed by {when}, as witnessed by {first.witness.name}.")
    return Verdict(
        "time",
        "shortfall",
        f"Cosigned at {when} by {first.witness.name}, whose key you have not pinned with --trust.",
    )


def _authority(report: Report, trust: Trust) -> Verdict:
    tally = report.authority
    counts = _listed(
        (tally.verified, "receipt", "verified"),
        (tally.asserted, "receipt", "asserted"),
        (tally.broken, "receipt", "broken"),
        (tally.without_grant, "receipt", "under no grant"),
        (tally.of_later_format, "receipt", "not judged"),
    )
    people = sorted(f"{person.name} ({person.issuer})" for person in tally.identities)
    unpinned = {
        person.issuer
        for person in tally.identities
        if (person.issuer, person.issuer_key_id) not in trust.issuers
    }
    beyond = _listed(
        (tally.over_limit, "action", "went over a limit"),
        (tally.tool_not_granted, "action", "used a tool that is not granted"),
    )
    caveats = [f"{beyond}; see `counterfoil why`."] * bool(beyond)
    caveats += ["The login at the root is the recorder's word: its evidence is not here."] * bool(
        tally.on_recorders_word
    )
    caveats += ["A receipt or a grant has a later format. Upgrade Counterfoil."] * bool(tally.of_later_format)
    caveats += [
        f"The key of {issuer} came with the record; pin it with --trust-issuer."
        for issuer in sorted(unpinned)
    ]
    summary = " ".join(
        [f"{counts or 'No receipts'}.", *(f"On behalf of {person}." for person in people), *caveats]
    )
    if report.source == Source.BEHALF and tally.hops_checked:
        summary += " That the agent held the last key is the recorder's word."
    if any(finding.fault == Fault.DELEGATION for finding in report.findings):
        return Verdict("authority", "fails", summary if tally.broken else f"A grant does not hold. {summary}")
    short = caveats or tally.asserted or tally.broken or tally.without_grant
    return Verdict("authority", "shortfall" if short else "holds", summary)


def _coverage(report: Report) -> Verdict:
    coverage = report.coverage
    gaps = _listed(
        (coverage.in_doubt, "call", "in doubt"),
        (coverage.ungated_calls, "tool call", "seen only afterwards"),
        (coverage.unmetered_routes, "request", "not metered"),
        (coverage.unfinished_runs, "run", "with no recorded end"),
        (coverage.runs_without_model_calls, "run", "with no model call observed"),
        (coverage.imported_runs, "run", "imported, and proven unchanged only since then"),
        (coverage.withheld_runs, "run", "withheld"),
    )
    if gaps:
        return Verdict("coverage", "shortfall", f"{gaps}.")
    return Verdict("coverage", "holds", "No call is recorded as unobserved or in doubt.")


def _listed(*parts: tuple[int, str, str]) -> str:
    return "; ".join(f"{counted(count, noun)} {what}" for count, noun, what in parts if count)
