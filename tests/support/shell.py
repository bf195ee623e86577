"""Runs the real command as a user would, in a scratch home and a clean environment."""

import json
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager

import psutil

from tests.support import forking

COUNTERFOIL = [sys.executable, "-m", "counterfoil"]
PATIENCE_S = 150
DUMMY_KEY = "dummy-key-for-tests"
TOTALS = (
    "model_calls",
    "tool_calls",
    "input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "output_tokens",
)


def wait_until(condition, what, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting until {what}"
        time.sleep(0.02)
    return result


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def python(code, *arguments):
    return [sys.executable, "-c", code, *map(str, arguments)]


class Shell:
    def __init__(self, root, model_address):
        self.home, self.folder, self.user_home = root / "home", root / "project", root / "user"
        for folder in (self.folder, self.user_home, root / "tmp"):
            folder.mkdir()
        self.environment = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(self.user_home),
            "TMPDIR": str(root / "tmp"),
            "LANG": "C.UTF-8",
            "COUNTERFOIL_HOME": str(self.home),
            "ANTHROPIC_BASE_URL": model_address,
            "OPENAI_BASE_URL": f"{model_address}/v1",
            "ANTHROPIC_API_KEY": DUMMY_KEY,
            "OPENAI_API_KEY": DUMMY_KEY,
        }
        self._started = []

    def start(self, *arguments, before=(), **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [*before, *COUNTERFOIL, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment,
            encoding="utf-8",
            errors="surrogateescape",
            start_new_session=True,
            **pipes | options,
        )
        self._started.append(process)
        return process

    def __call__(self, *arguments, code=0, input="", **options):
        if options or not forking.can_run(self.environment):
            return finish(self.start(*arguments, **options), code, input)
        words, stdin = list(map(str, arguments)), input.encode(errors="surrogateescape")
        returned, *output = forking.run(words, self.environment, self.folder, stdin, PATIENCE_S)
        stdout, stderr = (re.sub("\r\n?", "\n", each.decode(errors="surrogateescape")) for each in output)
        return _checked(subprocess.CompletedProcess(words, returned, stdout, stderr), code)

    def json(self, *arguments, code=0):
        return json.loads(self(*arguments, "--json", code=code).stdout)

    def show(self, reference="last"):
        return self.json("show", reference)

    def stored_bytes(self):
        """Everything in the home, and the last run's payloads decompressed."""
        files = b"".join(path.read_bytes() for path in self.home.rglob("*") if path.is_file())
        return files + self("export", "last").stdout.encode(errors="surrogateescape")

    @contextmanager
    def journal_locked(self):
        """Every commit waits meanwhile."""
        with closing(sqlite3.connect(self.home / "journal.db", timeout=PATIENCE_S)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def live_run(self, *options, code=0):
        """A run whose agent only waits, so that the test can make its model calls for it."""
        waiting = "import json, os, sys; print(json.dumps(dict(os.environ)), flush=True); sys.stdin.read()"
        process = self.start("run", *options, "--", *python(waiting))
        line = process.stdout.readline()
        assert line, process.stderr.read()
        live = LiveRun(process, json.loads(line))
        yield live
        live.stderr = finish(process, code).stderr

    def close(self):
        for process in self._started:
            if process.returncode is None:
                process.kill()
                process.communicate()


class LiveRun:
    def __init__(self, process, environment):
        self.process, self.environment = process, environment
        self.anthropic, self.openai = environment["ANTHROPIC_BASE_URL"], environment["OPENAI_BASE_URL"]
        self.stderr = ""


def finish(process, code=0, input=""):
    stdout, stderr = process.communicate(input if process.stdin else None, timeout=PATIENCE_S)
    return _checked(subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr), code)


def _checked(ran, code):
    assert "Traceback" not in ran.stderr, ran.stderr
    assert code is None or ran.returncode == code, f"exit {ran.returncode}\n{ran.stdout}\n{ran.stderr}"
    return ran


def waiting(shell):
    """The first call that waits for approval, once there is one."""
    return wait_until(lambda: shell.json("approvals"), "a call waits")[0]


def outline(run, *kinds):
    return [(step["name"], step["status"]) for step in run["steps"] if step["kind"] in kinds]


def counted(totals):
    return {name: totals[name] for name in TOTALS}
