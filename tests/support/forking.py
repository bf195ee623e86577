"""Runs the real command in a fork of a process that has already imported it.

Most of what a short command costs is its imports, and the tests run thousands. Each still has a process, streams,
an environment and a folder of its own, and exits as usual.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time

_LOADED = (
    "counterfoil.cli.main",
    "counterfoil.capture.retrying",
    "counterfoil.capture.resuming",
    "counterfoil.capture.gateway.gateway",
    "counterfoil.records.witnessing",
    "counterfoil.prices.table",
    "counterfoil.records.recorded_files",
    "counterfoil.records.signed_files",
    "counterfoil.records.audit",
    "counterfoil.formats.prp.importing",
    "counterfoil.records.importing",
    "counterfoil.gate.policy.evaluator",
    "counterfoil.views.documents",
    "counterfoil.views.timeline",
)
# These act as Python or a library loads.
_READ_AT_START = ("PYTHON", "LD_", "LC_", "SSL_")
LOCALE = "C.UTF-8"


def can_run(environment):
    return environment.get("LANG") == LOCALE and not any(
        name.startswith(_READ_AT_START) for name in environment
    )


def run(arguments, environment, folder, stdin, timeout_s):
    """Returns the exit code, stdout and stderr."""
    ours, theirs = socket.socketpair()
    with ours, contextlib.ExitStack() as stack:
        source, feeding = os.pipe()
        (out, their_out), (err, their_err) = os.pipe(), os.pipe()
        with theirs:
            socket.send_fds(_server(), [b"."], [theirs.fileno(), source, their_out, their_err])
        for descriptor in (source, their_out, their_err):
            os.close(descriptor)
        for descriptor in (out, err):
            stack.callback(os.close, descriptor)
        threading.Thread(target=_feed, args=(feeding, stdin), daemon=True).start()
        ours.sendall(json.dumps([arguments, environment, str(folder)]).encode() + b"\n")
        answers = stack.enter_context(ours.makefile("rb"))
        pid = answers.readline()
        assert pid, "The command cannot be imported"
        try:
            output = _read_all((out, err), time.monotonic() + timeout_s)
            return int(answers.readline()), output[out], output[err]
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
            raise


def _feed(descriptor, data):
    with contextlib.suppress(BrokenPipeError), os.fdopen(descriptor, "wb") as pipe:
        pipe.write(data)


def _read_all(descriptors, deadline):
    output, unfinished = {each: bytearray() for each in descriptors}, select.poll()
    for descriptor in descriptors:
        unfinished.register(descriptor, select.POLLIN)
    left = len(descriptors)
    while left:
        ready = unfinished.poll(max(deadline - time.monotonic(), 0) * 1000)
        assert ready, "The command did not end"
        for descriptor, _ in ready:
            output[descriptor] += (data := os.read(descriptor, 2**16))
            if not data:
                unfinished.unregister(descriptor)
                left -= 1
    return output


@functools.cache
def _server():
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", __file__, str(theirs.fileno())]
        # Its streams are pipes as a command's will be, since Python remembers what kind they are.
        process = subprocess.Popen(
            command,
            env={"LANG": LOCALE},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
        )
    atexit.register(process.communicate)
    atexit.register(ours.close)
    return ours


def _serve(requests):
    """Returns only in a process that is to be the command."""
    for module in _LOADED:
        importlib.import_module(module)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            requests.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return _become_command(socket.socket(fileno=descriptors[0]), descriptors[1:])
        for descriptor in descriptors:
            os.close(descriptor)
    sys.exit()


def _become_command(caller, streams):
    with caller.makefile("rb") as request:
        arguments, environment, folder = json.loads(request.readline())
    if pid := os.fork():
        for descriptor in streams:
            os.close(descriptor)
        caller.sendall(b"%d\n" % pid)
        with contextlib.suppress(OSError):
            caller.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    caller.close()
    os.setsid()
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    sys.argv = ["counterfoil", *arguments]


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
    sys.modules["counterfoil.cli.main"].main()
