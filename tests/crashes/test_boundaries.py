import contextlib
import itertools
import subprocess
import sys
from pathlib import Path

import pytest

from tests.crashes.boundaries import cut_power, use_disk
from tests.support.ledger import Ledger
from tests.support.mcp_client import BareClient, server_command
from tests.support.requirements import PROJECT, c_compiler
from tests.support.shell import outline


@pytest.fixture
def disk(tmp_path):
    library = tmp_path / "disk.so"
    source = Path(__file__).with_name("disk.c")
    subprocess.run([c_compiler(), "-shared", "-fPIC", "-Wall", "-Werror", "-o", library, source], check=True)
    return str(library)


def every_boundary(shell, disk, *arguments):
    command = [sys.executable, "-m", "tests.crashes.boundaries", shell.folder, *arguments]
    environment = shell.environment | {"LD_PRELOAD": disk}
    return subprocess.run(command, cwd=PROJECT, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("crash", ["kill", "power-cut"])
def test_no_crash_of_a_python_run_repeats_or_hides_an_effect(shell, disk, crash):
    ran = every_boundary(shell, disk, crash)
    assert (ran.returncode, ran.stderr) == (0, ""), ran.stderr
    # Seven effects, each with an intent, a send and an outcome, and the run around them.
    assert int(ran.stdout) > 7 * 3 + 8


@pytest.mark.parametrize(
    ("crash", "removed", "broken"),
    [("power-cut", "sync", "an effect has no intent"), ("kill", "hold", "an effect was repeated")],
)
def test_those_checks_fail_without_the_sync_or_the_hold(shell, disk, crash, removed, broken):
    assert f"AssertionError: {broken}" in every_boundary(shell, disk, crash, removed).stderr


def test_no_power_cut_under_the_proxy_repeats_or_hides_an_effect(shell, disk, tmp_path):
    def session(ledger, before=()):
        server = ["env", "-u", "LD_PRELOAD", *server_command(ledger)]
        process = shell.start("mcp", "--run", "ticket", "--", *server, before=before)
        with contextlib.suppress(EOFError, BrokenPipeError):
            client = BareClient(process)
            results = [client.call(tool) for tool in ("refund", "mail")]
            process.kill()
            return process.wait() and results
        process.wait()
        return None

    for boundary in itertools.count(1):
        use_disk(shell.environment, folder := tmp_path / str(boundary))
        ledger = Ledger(folder / "ledger")
        finished = session(ledger, ["env", f"LD_PRELOAD={disk}", f"DISK_CRASH_AT={boundary}"])
        cut_power(folder)
        if sent := ledger.keys:
            assert [name for name, _ in outline(shell.show(), "tool_call")][: len(sent)] == sent
        assert session(ledger) is not None
        assert sorted(ledger.keys) == ["mail", "refund"]
        if finished:
            break
    assert boundary > 5
