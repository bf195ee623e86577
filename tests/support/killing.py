"""Runs a function in a forked process, for it to be killed there."""

import os
import signal
import traceback


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def forked(work):
    """Starts `work` in a child, and returns its id."""
    if pid := os.fork():
        return pid
    code = 1
    try:
        work()
        code = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def exit_code(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def killed_in(work):
    assert exit_code(forked(work)) == -signal.SIGKILL
