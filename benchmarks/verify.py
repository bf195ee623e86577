"""Verifying 100,000 receipts: its rate against raw Ed25519 on all cores, and its peak memory."""

import itertools
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path

import nacl.signing
import psutil

from benchmarks.common import scratch_shell
from benchmarks.figures import Figure, Scale
from counterfoil.demo import desk
from counterfoil.evidence.behalf.vectors import Call, export_of
from counterfoil.evidence.behalf.verifier import usable_cores
from tests.support.shell import Shell

RECEIPTS = 100_000
ROUNDS = 3
RATE_TARGET = 0.7
MEMORY_TARGET_MB = 200


def write_export(path: Path, count: int) -> int:
    """The desk session over and over, each receipt with its three-hop chain. Returns a receipt's size."""
    session = [Call(*call, "low") for call in desk.play(desk.SMALL_ORDER)]
    calls = [session[position % len(session)] for position in range(count)]
    return path.write_bytes(export_of("benchmark", calls, last_hop_signed=True)) // count


def verify_raw(count: int, size: int) -> None:
    key = nacl.signing.SigningKey(bytes(32))
    signed, verify = key.sign(bytes(size)), key.verify_key.verify
    for _ in range(count):
        verify(signed)


def raw_seconds(count: int, size: int) -> float:
    cores = usable_cores()
    with ProcessPoolExecutor(cores) as pool:
        list(pool.map(verify_raw, [1] * cores, [size] * cores))
        started = time.perf_counter()
        list(pool.map(verify_raw, [count // cores] * cores, [size] * cores))
        return time.perf_counter() - started


def our_seconds_and_megabytes(shell: Shell, path: Path) -> tuple[float, float]:
    """The whole command, start-up included. Memory is the sum over its processes, sampled ten times a second."""
    started, peak = time.perf_counter(), 0
    process = shell.start("verify", path, stdout=subprocess.DEVNULL)
    whole, children = psutil.Process(process.pid), []
    for sample in itertools.count():
        with suppress(psutil.Error):
            # Finding them reads every process's status, which would take CPU from our side alone.
            if sample < 10 or sample % 10 == 0:
                children = whole.children(recursive=True)
            peak = max(peak, sum(each.memory_info().rss for each in (whole, *children)))
        with suppress(subprocess.TimeoutExpired):
            assert process.wait(0.1) == 0
            break
    return time.perf_counter() - started, peak / 10**6


def main(scale: Scale) -> Iterator[Figure]:
    count = scale.of(RECEIPTS, least=100)
    with scratch_shell() as shell:
        path = shell.folder / "large.jsonl"
        with ProcessPoolExecutor(1) as apart:
            size = apart.submit(write_export, path, count).result()
        rounds = [
            (raw_seconds(count, size), *our_seconds_and_megabytes(shell, path))
            for _ in range(scale.rounds(ROUNDS))
        ]
    ratio = statistics.median(raw / ours for raw, ours, _ in rounds)
    raw, ours, megabytes = (statistics.median(column) for column in zip(*rounds, strict=True))
    detail = f"{count / ours:,.0f} receipts a second against {count / raw:,.0f} signatures, of {size:,} bytes"
    what = f"Rate of verifying {count:,} receipts, against raw Ed25519 on all cores"
    yield Figure(what, ratio, RATE_TARGET, detail, megabytes, at_least=True)
    what = f"MB for the same, on {usable_cores()} cores"
    yield Figure(what, megabytes, MEMORY_TARGET_MB, "", megabytes)
