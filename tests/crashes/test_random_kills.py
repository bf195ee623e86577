import os
import random
import signal
import time

import pytest

from counterfoil.capture.api import starting  # noqa: F401 (loaded once, before the forks)
from tests.crashes import workload
from tests.support.killing import exit_code, forked

ROUNDS = int(os.environ.get("COUNTERFOIL_TEST_KILLS", "50"))
SHARDS = 2
KILLS_PER_ROUND = 3


def kill_after_sends(sink, sends, delay_s):
    """Whether the worker was still going when the kill came."""

    def life():
        workload.resolve_as_a_person_would(sink)
        workload.work(sink, concurrent=True)

    worker, wanted = forked(life), len(sink.requests) + sends
    while sink.path.read_text().count("\n") < wanted and not os.waitid(
        os.P_PID, worker, os.WEXITED | os.WNOHANG | os.WNOWAIT
    ):
        time.sleep(0.0002)
    time.sleep(delay_s)
    os.kill(worker, signal.SIGKILL)
    code = exit_code(worker)
    assert code in (0, -signal.SIGKILL)
    return code != 0


@pytest.mark.timeout(60 + 3 * ROUNDS)
@pytest.mark.parametrize("shard", range(SHARDS))
def test_kills_at_random_moments_repeat_no_effect_and_hide_none(tmp_path, monkeypatch, shard):
    rounds_with_a_kill = 0
    for seed in range(shard, ROUNDS, SHARDS):
        chance = random.Random(seed)
        monkeypatch.setenv("COUNTERFOIL_HOME", str(tmp_path / f"home-{seed}"))
        sink, killed = workload.Sink(tmp_path / f"sink-{seed}"), False
        for _ in range(KILLS_PER_ROUND):
            sends = chance.randrange(7)
            killed |= kill_after_sends(sink, sends, chance.uniform(0, 0.004 if sends else 0.06))
            assert exit_code(forked(lambda sink=sink: workload.check(sink))) == 0, f"seed {seed}"
        assert exit_code(forked(lambda sink=sink: workload.finish(sink, concurrent=True))) == 0, (
            f"seed {seed}"
        )
        rounds_with_a_kill += killed
    assert rounds_with_a_kill >= 0.9 * ROUNDS / SHARDS
