"""The disk that a 1,000-turn conversation takes, as a multiple of a 100-turn one's."""

import random
from contextlib import closing

from benchmarks.common import report, scratch_shell, source_text
from tests.support.client import call
from tests.support.model import ScriptedModel
from tests.support.replies import Turn

TARGET = 12
MARKER = {"cache_control": {"type": "ephemeral"}}


def home_bytes(turns: int) -> int:
    """Each request resends the whole history, with its cache marker moved to the end, as Claude Code's do."""
    chance = random.Random(0)
    system, answer = source_text(chance, 50_000), ""
    messages: list[dict[str, object]] = []
    with closing(ScriptedModel()) as model, scratch_shell(model.address) as shell:
        model.script = lambda request: Turn(answer)
        with shell.live_run() as live:
            for _ in range(turns):
                block, answer = {"type": "text", "text": source_text(chance, 1000)}, source_text(chance, 300)
                newest = {"role": "user", "content": [block | MARKER]}
                assert call(live, system=system, messages=[*messages, newest], stream=True).status == 200
                messages += [{"role": "user", "content": [block]}, {"role": "assistant", "content": answer}]
                model.calls.clear()
        assert shell.show()["totals"]["model_calls"] == turns
        return sum(path.stat().st_size for path in shell.home.rglob("*") if path.is_file())


def main() -> bool:
    short, long = home_bytes(100), home_bytes(1000)
    return report("Disk, 1,000 turns against 100", long / short, TARGET, f"{short:,} and {long:,} bytes")
