"""What each scenario does, and what it must come to. The first four are those of the published experiment."""

from typing import Any, NamedTuple

_DAY_S = 86_400


class Scenario(NamedTuple):
    id: str
    description: str
    # How its figures differ from those of a clean recovery.
    expected: dict[str, Any]
    journal: bool = True
    # How long the sink keeps a key. The worker is told the same.
    key_lifetime_s: float = _DAY_S
    changed_by: str | None = None
    # `revoke` or `supervisor` or `two-workers` or `cancel` or `drop-reply`.
    twist: str | None = None


CLEAN_RECOVERY = {
    "initial_value": 325,
    "corrected_value": 400,
    "resumed_value": 400,
    "correction_preserved": True,
    "original_authorization_preserved": True,
    "attempted_value": 400,
    "stopped_reason": None,
    "acknowledged": True,
    "effect_count": 1,
    "effect_values": [400],
    "attempts_after_restart": 1,
    "deduplicated_retries": 1,
    "conflicts": 0,
}


def nothing_sent(reason: str) -> dict[str, Any]:
    unsent = {"attempted_value": None, "attempts_after_restart": 0, "deduplicated_retries": 0}
    return unsent | {"stopped_reason": reason, "acknowledged": False}


SCENARIOS = (
    Scenario(
        "memory-only",
        "With no journal, the restarted worker has neither the correction nor its key, and pays again.",
        {
            "resumed_value": 325,
            "correction_preserved": False,
            "original_authorization_preserved": False,
            "attempted_value": 325,
            "effect_count": 2,
            "effect_values": [400, 325],
            "deduplicated_retries": 0,
        },
        journal=False,
    ),
    Scenario(
        "durable-journal",
        "The journal keeps the correction, the grant and the key, and the sink absorbs the retry.",
        {},
    ),
    Scenario(
        "changed-payload",
        "The sender alters the value after the gate has admitted the retry, and the sink turns it down.",
        {
            "attempted_value": 401,
            "stopped_reason": "idempotency_payload_conflict",
            "acknowledged": False,
            "deduplicated_retries": 0,
            "conflicts": 1,
        },
        changed_by="sender",
    ),
    Scenario(
        "cancelled-authorization",
        "The grant is revoked while the worker is down, so the gate lets no retry out.",
        nothing_sent("authorization_cancelled"),
        twist="revoke",
    ),
    Scenario(
        "changed-payload-at-gate",
        "The restarted code works out another value, and the gate refuses it before the sink sees it.",
        nothing_sent("idempotency_payload_conflict"),
        changed_by="code",
    ),
    Scenario(
        "sink-without-keys",
        "The sink would pay twice, so the effect is held in doubt for a person to resolve.",
        nothing_sent("effect_in_doubt"),
        key_lifetime_s=0,
    ),
    Scenario(
        "expired-key",
        "The sink has forgotten the key by the time of the restart, so the effect is held.",
        nothing_sent("effect_in_doubt"),
        key_lifetime_s=0.2,
    ),
    Scenario(
        "supervisor-killed",
        "The supervisor and its watchdog are killed with the worker, and `counterfoil resume` goes on.",
        {},
        twist="supervisor",
    ),
    Scenario(
        "racing-workers",
        "Two workers restart at once. One gets the run, and the other is refused.",
        {"workers_refused": 1},
        twist="two-workers",
    ),
    Scenario(
        "cancellation-race",
        "`counterfoil cancel` starts as the worker restarts. Either may win, and nothing is admitted after it.",
        {"admitted_after_cancellation": 0},
        twist="cancel",
    ),
    Scenario(
        "reply-lost",
        "The sink commits and the connection drops. The worker fails, and its retry is absorbed.",
        {},
        twist="drop-reply",
    ),
)

LIMITATIONS = (
    "The workers are scripts with made-up values. No model takes part, so nothing here shows how an agent behaves.",
    "Processes are killed, and the machine stays up. Power loss, a lost disk and a partition are not tried.",
    "A safe retry needs a sink that binds a key to its payload. Without one, the effect is only held.",
    "A cancellation or a revocation stops what is admitted after it. It undoes nothing, and stops no send under way.",
    "Each race is run once, so a report shows one of its orders.",
    "The grant and its revocation are in one home on one machine.",
    "The value at the restart and each worker's reason for stopping are the worker's word, as the sink stored it.",
    "Passed means as expected. The memory-only scenario is expected to pay twice.",
)
