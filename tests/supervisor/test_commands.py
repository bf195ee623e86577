"""Any command runs as it would without us, and everything that it started ends with it."""

import json
import os
import signal
import sys
from contextlib import closing

import psutil
import pytest

from tests.support.client import call
from tests.support.screen import Screen
from tests.support.shell import COUNTERFOIL, finish, is_gone, python, wait_until

# A child, and an orphan in a session of its own that has no environment and ignores TERM.
FAMILY = """
import os, subprocess, sys
print(os.getpid(), flush=True)
print(subprocess.Popen(["sleep", "300"], start_new_session=True).pid, flush=True)
if os.fork() == 0:
    stubborn = ["/bin/sh", "-c", "trap '' TERM; echo $$; exec /bin/sleep 300"]
    subprocess.Popen(stubborn, start_new_session=True, env={} if sys.platform == "linux" else None)
    os._exit(0)
sys.stdin.read()
"""


def start_family(shell, *options, script=FAMILY):
    supervisor = shell.start("run", *options, "--", *python(script))
    return supervisor, [int(supervisor.stdout.readline()) for _ in range(3)]


def test_streams_and_the_exit_code_are_the_agents(shell):
    result = shell("run", "--", "sh", "-c", "cat; echo oops >&2; exit 7", code=7, input="in\n")
    assert result.stdout == "in\n"
    assert result.stderr.splitlines()[0] == "oops"
    assert len(result.stderr.splitlines()) == 4
    run = shell.show()
    assert (run["status"], run["exit_code"], run["stop_reason"]) == ("failed", 7, None)


def test_the_agents_own_options_need_no_separator(shell):
    assert shell("run", "--name", "n", "echo", "--name", "--budget").stdout == "--name --budget\n"


def test_the_agent_gets_its_environment_signals_and_descriptors(shell):
    shell.environment["ODD"] = "caf\udce9"
    readable, writable = os.pipe()
    script = f"echo $ODD; echo $COUNTERFOIL_RUN; yes | head -1; ls /dev/fd/ | wc -l; echo more > /dev/fd/{writable}"
    result = shell("run", "--", "sh", "-c", script, pass_fds=[writable])
    os.close(writable)
    odd, run_id, piped, descriptors = result.stdout.split()
    assert (odd, run_id, piped) == ("caf\udce9", shell.show()["id"], "y")
    assert "Broken pipe" not in result.stderr
    # The standard three, the one passed on, and the listing's own.
    assert int(descriptors) <= 5 + (sys.platform != "linux")
    with os.fdopen(readable) as passed:
        assert passed.read() == "more\n"


@pytest.mark.parametrize(("program", "code"), [("no-such-program", 127), ("./plain.txt", 126), ("..", 126)])
def test_a_command_that_cannot_start(shell, program, code):
    (shell.folder / "plain.txt").write_text("text")
    assert f"Cannot start {program}" in shell("run", "--", program, code=code).stderr
    assert shell.show()["status"] == "failed"


def test_a_client_that_is_not_installed_is_not_blamed_for_its_hooks(shell):
    said = shell("run", "--", "./claude", "-p", "Go.", code=127).stderr
    assert "Cannot start ./claude" in said and "hooks" not in said


def test_an_agent_killed_by_a_signal_exits_as_a_shell_would_say(shell):
    shell("run", "--", "sh", "-c", "kill -9 $$", code=137)


def test_a_timeout_ends_the_whole_tree(shell):
    supervisor, family = start_family(shell, "--timeout", "4s")
    supervisor.wait()
    assert all(map(is_gone, family))
    finish(supervisor, 124)
    run = shell.show()
    assert (run["status"], run["stop_reason"]["kind"], run["stop_reason"]["aggregate"]["limit"]) == (
        "cancelled",
        "time",
        4000,
    )


def test_what_an_agent_leaves_running_is_ended_and_noted(shell):
    supervisor, family = start_family(shell)
    assert "Ended 2 processes" in finish(supervisor).stderr
    assert all(map(is_gone, family))
    assert shell.show()["notes"][0]["facts"] == {"count": 2}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_tree_and_still_writes_the_bundle(shell, number):
    supervisor, family = start_family(shell, "--export", "run.cf")
    supervisor.send_signal(number)
    supervisor.wait()
    assert all(map(is_gone, family))
    finish(supervisor, 124)
    shell("verify", "run.cf")
    exported = shell.show("run.cf")
    assert (exported["status"], exported["stop_reason"]["code"]) == ("cancelled", number.name.lower())


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_the_watchdog_cleans_up_behind_a_killed_supervisor(shell, kill):
    supervisor, family = start_family(shell, "--export", "run.cf")
    kill(supervisor.pid, signal.SIGKILL)
    supervisor.wait()
    assert shell.json("runs")[0]["status"] == "interrupted"
    wait_until(lambda: all(map(is_gone, family)), "the tree has ended")
    finish(supervisor, -signal.SIGKILL)
    assert shell.show("run.cf")["status"] == "interrupted"
    assert list((shell.home / "leases").iterdir()) == list((shell.home.parent / "tmp").iterdir()) == []


def test_a_killed_watchdog_ends_the_run(shell):
    supervisor, family = start_family(shell, script=FAMILY.replace("env={}", "env=None"))
    psutil.Process(family[0]).parent().kill()
    supervisor.wait()
    assert all(map(is_gone, family))
    assert "watchdog" in finish(supervisor, 125).stderr


def test_a_run_inside_a_run_is_charged_to_both(shell):
    with shell.live_run("--name", "outer") as outer:
        shell.environment = outer.environment
        with shell.live_run("--name", "inner") as inner:
            call(inner)
    assert [run["totals"]["model_calls"] for run in shell.json("runs")] == [1, 1]
    assert shell.show("inner")["parent_run"] == shell.show("outer")["id"]


def test_an_export_that_cannot_be_written_is_refused_before_the_start(shell):
    assert "missing" in shell("run", "--export", "nowhere/run.cf", "--", "touch", "ran", code=125).stderr
    assert not (shell.folder / "ran").exists()


ON_TERMINAL = """
import json, os, signal, sys, time
interrupts = []
say = lambda *words: os.write(1, " ".join(map(str, words)).encode() + os.linesep.encode())
signal.signal(signal.SIGWINCH, lambda *_: say("size", *os.get_terminal_size()))
signal.signal(signal.SIGINT, lambda *_: (interrupts.append(1), say("interrupted")))
say("ready", sys.stdin.isatty(), sys.stdout.isatty())
print("heard", input(), len(interrupts))
sys.exit(3)
"""


def test_an_interactive_command_has_the_terminal(shell):
    with closing(Screen(shell, "run", "--", *python(ON_TERMINAL))) as screen:
        screen.wait_for("ready True True")
        screen.process.setwinsize(30, 91)
        screen.wait_for("size 91 30")
        screen.process.sendintr()
        screen.wait_for("interrupted")
        screen.read_for(0.3)
        screen.process.sendline("hello")
        assert screen.wait_for_exit() == 3
        assert "heard hello 1" in screen.text


def test_ctrl_c_that_ends_the_agent_is_a_cancellation(shell):
    with closing(Screen(shell, "run", "--", "sh", "-c", "echo ready; exec sleep 300")) as screen:
        screen.wait_for("ready")
        screen.process.sendintr()
        assert screen.wait_for_exit() == 130
    assert shell.show()["stop_reason"]["code"] == "user_interrupt"


def test_job_control_works_and_a_killed_agent_leaves_the_terminal_usable(shell):
    (shell.folder / "raw.py").write_text("import os, tty; tty.setraw(0); os.kill(os.getpid(), 9)")
    run = f"{' '.join(COUNTERFOIL)} run --"
    with closing(Screen(shell, command=["/bin/sh", "-i"])) as screen:
        screen.process.sendline(f"{run} sh -c 'echo re$0; read word; echo got $word' ady")
        screen.wait_for("ready")
        screen.process.sendcontrol("z")
        screen.wait_for("Stopped")
        screen.process.sendline("fg")
        screen.read_for(0.5)
        screen.process.sendline("it")
        screen.wait_for("got it")
        screen.wait_for("Next: counterfoil show")
        screen.process.sendline(f"{run} {sys.executable} raw.py; stty -a")
        screen.wait_for("icanon")
        assert "-icanon" not in screen.text
    assert [run["status"] for run in json.loads(shell("runs", "--json").stdout)] == ["failed", "succeeded"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who sent a signal")
def test_an_interrupt_sent_to_the_supervisor_alone_is_passed_on_in_a_terminal_too(shell):
    with closing(Screen(shell, "run", "--", "sh", "-c", "echo ready; exec sleep 300")) as screen:
        screen.wait_for("ready")
        os.kill(screen.process.pid, signal.SIGINT)
        assert screen.wait_for_exit() == 130
