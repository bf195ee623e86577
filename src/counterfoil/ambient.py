"""Time and randomness, passed in so that a test can fix them."""

import os
import time
from collections.abc import Callable
from typing import NamedTuple


def _now_us() -> int:
    return time.time_ns() // 1000


class Ambient(NamedTuple):
    now_us: Callable[[], int] = _now_us
    random: Callable[[int], bytes] = os.urandom

    def new_id(self, size: int = 16) -> str:
        return self.random(size).hex()


SYSTEM = Ambient()
