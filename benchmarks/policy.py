"""A policy decision beside a bare Cedar call, and admission with a million past charges beside none."""

import random
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median

import cedarpy

from benchmarks.common import report, scratch_shell
from counterfoil.capture.terms import own_policy
from counterfoil.gate.policy.evaluator import Evaluator
from counterfoil.gate.policy.facts import ToolCall
from counterfoil.gate.requests import StartRun
from counterfoil.journal.sqlite import SqliteStore
from counterfoil.model.entries import AccountSet, AttemptStarted, RunStarted
from counterfoil.settings import Layers, Settings
from tests.support.workbench import Workbench, used

ROUNDS = 2000
PAST_RUNS, CHARGES_PER_RUN = 1000, 1000
ACCOUNT = "acme/web/triage"
PROGRAMS = ("curl", "wget", "ssh", "scp", "nc", "sudo", "dd", "mkfs", "shutdown", "kubectl")
RULES = [f"Bash({program} *)" for program in PROGRAMS] + [
    f"{verb}*" for verb in ("delete", "drop", "wipe", "purge", "pay", "send", "ship", "grant", "ban")
]
CALLS = {
    "a tool call": ("refund", {"order": "ord_17", "cents": 400}),
    "a shell command": ("Bash", {"command": "git status --short"}),
    "a pipeline of three": ("Bash", {"command": "cd src && pytest -q tests | tail -n 20"}),
}


def interleaved(works: list[Callable[[], object]]) -> list[float]:
    """The median microseconds of each."""
    times: list[list[float]] = [[] for _ in works]
    chance = random.Random(0)
    for _ in range(ROUNDS):
        for which in chance.sample(range(len(works)), len(works)):
            began = time.perf_counter()
            works[which]()
            times[which].append(time.perf_counter() - began)
    return [median(each) * 10**6 for each in times]


def decisions() -> bool:
    policy = own_policy(Layers(Settings(), Settings(), Settings(deny=tuple(RULES))), Path.cwd())
    evaluator, policies = Evaluator(policy), cedarpy.PolicySet.from_str(policy.sources[0].cedar)
    assert len(policies) == 20
    results = []
    for what, (tool, arguments) in CALLS.items():
        context = {
            "tool": tool,
            "shell": tool == "Bash",
            "command": arguments.get("command", ""),
            "unreadable": False,
        }
        kinds = {"principal": ("Agent", "main"), "action": ("Action", "call"), "resource": ("Tool", tool)}
        request = {role: {"type": kind, "id": name} for role, (kind, name) in kinds.items()} | {
            "context": context
        }
        call = ToolCall(tool, arguments, policy.folder)
        assert (
            cedarpy.is_authorized(request, policies, []).allowed
            and evaluator.judge(call).ruling.verdict == "allow"
        )
        ours, bare = interleaved(
            [
                lambda call=call: evaluator.judge(call),
                lambda request=request: cedarpy.is_authorized(request, policies, []),
            ]
        )
        results.append(
            report(
                f"A decision under 20 rules on {what}, against bare Cedar",
                ours / bare,
                3,
                f"{ours:.0f} µs against {bare:.0f} µs",
            )
        )
    return all(results)


def charge_the_past(bench: Workbench, request: StartRun) -> None:
    """One run's charges go through the gate. Its rows are then copied, which saves half an hour."""
    lease = bench.attempts.start(request)
    for _ in range(CHARGES_PER_RUN):
        bench.gate.settle(lease.run, bench.gate.admit(lease, bench.model_call()).step, used(100, 10))
    bench.attempts.end(lease, 0)
    for number in range(1, PAST_RUNS):
        with bench.store.write() as writer:
            copy = (random.Random(number).randbytes(16).hex(), lease.run)
            writer.execute(
                "INSERT INTO runs SELECT ?, project, secret, name, started_at, count, head, summary "
                "FROM runs WHERE id = ?",
                copy,
            )
            writer.execute(
                "INSERT INTO entries SELECT NULL, ?, seq, raw, hash, key, signature FROM entries WHERE run = ?",
                copy,
            )
    with bench.store.write() as writer:
        writer.execute("UPDATE accounts SET spent = spent * ?", (PAST_RUNS,))


def admission() -> bool:
    request = StartRun(RunStarted("agent"), AttemptStarted(gateway=True, account=ACCOUNT))
    with (
        scratch_shell("") as shell,
        closing(SqliteStore(shell.folder / "old.db")) as old,
        closing(SqliteStore(shell.folder / "new.db")) as new,
    ):
        benches = [Workbench(store, shell.folder / "leases", seed) for seed, store in enumerate((old, new))]
        for bench in benches:
            bench.journal.append_home(AccountSet("acme", "month", "bench", {"cost": 10**15}), "person")
        charge_the_past(benches[0], request)
        leases = [bench.attempts.start(request) for bench in benches]
        with_past, without = interleaved(
            [
                lambda bench=bench, lease=lease: bench.gate.admit(lease, bench.model_call()).step
                for bench, lease in zip(benches, leases, strict=True)
            ]
        )
    return report(
        "Admission with a million past charges, against none",
        with_past / without,
        1.1,
        f"{with_past:.0f} µs against {without:.0f} µs",
    )
