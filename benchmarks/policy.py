"""A policy decision beside a bare Cedar call, and admission with a million past charges beside none."""

import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

import cedarpy

from benchmarks.common import scratch_shell
from benchmarks.figures import Figure, Scale
from benchmarks.measuring import interleaved, peak_megabytes
from counterfoil.capture.terms import own_policy
from counterfoil.gate.policy.evaluator import Evaluator
from counterfoil.gate.policy.facts import ToolCall
from counterfoil.gate.requests import StartRun
from counterfoil.journal.sqlite import SqliteStore
from counterfoil.model.entries import AccountSet, AttemptStarted, RunStarted
from counterfoil.settings import Layers, Settings
from tests.support.workbench import Workbench, used

RULES, ROUNDS = 20, 2000
PAST_RUNS, CHARGES_PER_RUN = 1000, 1000
ACCOUNT = "acme/web/triage"
PROGRAMS = ("curl", "wget", "ssh", "scp", "nc", "sudo", "dd", "mkfs", "shutdown", "kubectl")
PATTERNS = [f"Bash({program}{{}} *)" for program in PROGRAMS] + [
    f"{verb}{{}}*" for verb in ("delete", "drop", "wipe", "purge", "pay", "send", "ship", "grant", "ban")
]
CALLS = {
    "a tool call": ("refund", {"order": "ord_17", "cents": 400}),
    "a shell command": ("Bash", {"command": "git status --short"}),
    "a pipeline of three": ("Bash", {"command": "cd src && pytest -q tests | tail -n 20"}),
    "one with quotes and a redirection": (
        "Bash",
        {"command": "cd src && pytest -q -k 'not slow' tests 2>&1 | tail -n 20"},
    ),
}


def microseconds(works: Mapping[str, Callable[[], object]], rounds: int) -> list[float]:
    """The median of each."""

    def timed(work: Callable[[], object]) -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    times = interleaved({name: partial(timed, work) for name, work in works.items()}, rounds)
    return [median(each) * 10**6 for each in times.values()]


def rules(count: int) -> tuple[str, ...]:
    """Past the first nineteen, the same again with numbers."""
    return tuple(
        PATTERNS[position % len(PATTERNS)].format(position // len(PATTERNS) or "")
        for position in range(count)
    )


def decisions(scale: Scale) -> Iterator[Figure]:
    count = scale.of(RULES, least=2)
    # One more allows the rest.
    policy = own_policy(Layers(Settings(), Settings(), Settings(deny=rules(count - 1))), Path.cwd())
    evaluator, policies = Evaluator(policy), cedarpy.PolicySet.from_str(policy.sources[0].cedar)
    assert len(policies) == count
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
        works = {
            "ours": partial(evaluator.judge, call),
            "bare": partial(cedarpy.is_authorized, request, policies, []),
        }
        ours, bare = microseconds(works, scale.samples(ROUNDS))
        yield Figure(
            f"A decision under {count} rules on {what}, against bare Cedar",
            ours / bare,
            3,
            f"{ours:.0f} µs against {bare:.0f} µs",
            peak_megabytes(),
        )


def charge_the_past(bench: Workbench, request: StartRun, runs: int, charges: int) -> None:
    """One run's charges go through the gate. Its rows are then copied, which saves half an hour."""
    lease = bench.attempts.start(request)
    for _ in range(charges):
        bench.gate.settle(lease.run, bench.gate.admit(lease, bench.model_call()).step, used(100, 10))
    bench.attempts.end(lease, 0)
    for number in range(1, runs):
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
        writer.execute("UPDATE accounts SET spent = spent * ?", (runs,))


def admission(scale: Scale) -> Iterator[Figure]:
    request = StartRun(RunStarted("agent"), AttemptStarted(gateway=True, account=ACCOUNT))
    with (
        scratch_shell() as shell,
        closing(SqliteStore(shell.folder / "old.db")) as old,
        closing(SqliteStore(shell.folder / "new.db")) as new,
    ):
        benches = [Workbench(store, shell.folder / "leases", seed) for seed, store in enumerate((old, new))]
        for bench in benches:
            bench.journal.append_home(AccountSet("acme", "month", "bench", {"cost": 10**15}), "person")
        runs, charges = scale.of(PAST_RUNS), scale.samples(CHARGES_PER_RUN)
        charge_the_past(benches[0], request, runs, charges)

        def admitting(bench: Workbench) -> Callable[[], object]:
            lease = bench.attempts.start(request)
            return lambda: bench.gate.admit(lease, bench.model_call()).step

        works = {"old": admitting(benches[0]), "new": admitting(benches[1])}
        with_past, without = microseconds(works, scale.samples(ROUNDS))
        size = (shell.folder / "old.db").stat().st_size / 10**6
    yield Figure(
        f"Admission with {runs * charges:,} past charges, against none",
        with_past / without,
        1.1,
        f"{with_past:.0f} µs against {without:.0f} µs, in a journal of {size:,.0f} MB",
        peak_megabytes(),
    )
