"""Runs attempts one after another, with backoff, for as long as a retry may help."""

import random
import time
from collections.abc import Callable
from contextlib import closing

from counterfoil.capture.run_options import Limits, RunOptions
from counterfoil.capture.supervised_run import EXIT_STOPPED, Ending, run_supervised
from counterfoil.home import Home
from counterfoil.model.assessment import work_failed_checks
from counterfoil.model.errors import CannotResume, Error
from counterfoil.model.state import CANCELLED_BY_PERSON
from counterfoil.records.registrar import open_registrar

FIRST_WAIT_S = 1.0
WAIT_S_MAX = 60.0
_LOOK_AGAIN_S = 0.25


def run_with_retries(home: Home, options: RunOptions, tell: Callable[[str], None]) -> Ending:
    """The timeout covers all the attempts and the waits between them."""
    timeout_ms, began = options.limits.timeout_ms, time.monotonic()
    ending = run_supervised(home, options, tell)
    for retry in range(1, options.retries + 1):
        from counterfoil.capture.resuming import Changes, options_to_resume, retry_can_mend

        if ending.run is None or ending.problems or not retry_can_mend(ending.run):
            break
        # Spread, so that agents which one outage stopped do not all come back at once.
        wait_s = min(FIRST_WAIT_S * 2 ** (retry - 1), WAIT_S_MAX) * random.uniform(0.75, 1)
        left_ms = None if timeout_ms is None else int(timeout_ms - (time.monotonic() - began + wait_s) * 1000)
        if left_ms is not None and left_ms <= 0:
            tell("The timeout leaves no time for a retry.")
            break
        failed_checks = work_failed_checks(ending.run)
        why = (
            "The work did not pass its checks"
            if failed_checks
            else f"The agent exited with {ending.exit_code}"
        )
        tell(f"{why}. Retry {retry} of {options.retries} starts in {wait_s:.1f}s.")
        try:
            if (cancelled := _wait(home, ending, wait_s)) is not None:
                return cancelled
            changes = Changes(Limits(timeout_ms=left_ms), export=options.export)
            ending = run_supervised(home, options_to_resume(home, ending.run.id, changes), tell)
        except KeyboardInterrupt:
            break
        except Error as problem:
            return ending._replace(problems=[CannotResume(f"There will be no retry. {problem}")])
    return ending


def _wait(home: Home, ending: Ending, wait_s: float) -> Ending | None:
    """The run's new ending, if it is cancelled meanwhile."""
    assert ending.run is not None
    deadline = time.monotonic() + wait_s
    with closing(open_registrar(home)) as opened:
        while time.monotonic() < deadline:
            time.sleep(max(0, min(_LOOK_AGAIN_S, deadline - time.monotonic())))
            if opened.summary(ending.run.id).stop_reason == CANCELLED_BY_PERSON:
                return ending._replace(run=opened.load(ending.run.id), exit_code=EXIT_STOPPED)
    return None
