"""A run appears whole or not at all."""

import signal
import subprocess
import sys

import psutil
import pytest

from counterfoil.journal.publishing import publish
from counterfoil.model.errors import BadInput
from counterfoil.model.imports import Progress
from counterfoil.records import erasure
from tests.support import history
from tests.support.shell import is_gone, wait_until
from tests.support.transcripts import task, transcript

# It stops for good after its second commit of entries, in whichever process makes that.
STALLING = """
import sys, time
from counterfoil.cli.main import main
from counterfoil.journal import bulk
commit, commits = bulk.BulkRun._commit, []
def stalling(*arguments, **options):
    commits.append(commit(*arguments, **options))
    if len(commits) == 2:
        print("stalled", flush=True)
        time.sleep(600)
bulk.BulkRun._commit, bulk._BATCH_ENTRIES = stalling, 4
if __name__ == "__main__":
    main()
"""


def stalled(shell, *arguments):
    # A file, since from Python 3.14 a worker is no fork, and runs it again.
    (program := shell.folder / "stalling.py").write_text(STALLING)
    command, pipe = [sys.executable, program, "import", *map(str, arguments)], subprocess.PIPE
    process = subprocess.Popen(command, env=shell.environment, stdout=pipe, stderr=pipe, text=True)
    assert process.stdout.readline().startswith("stalled"), process.stderr.read()
    return process


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_an_import_that_is_ended_shows_nothing_and_leaves_no_worker(shell, desk, ending):
    for name in "ab":
        desk.save(name, transcript(name, *task(name, 150)))
    process = stalled(shell, desk.folder, "--jobs", 2)
    workers = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    process.send_signal(ending)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert len(workers) >= 2 and wait_until(lambda: all(map(is_gone, workers)), "the workers are gone")
    assert (desk.rows("payloads") > 0) == (ending == signal.SIGKILL)
    assert desk.totals() == [] and shell.json("verify")["intact"]

    assert [each.steps for each in desk.take().imported] == [302, 302]
    assert (desk.rows("runs"), desk.rows("claims")) == (3, 604)


def test_growth_that_is_killed_is_completed_by_the_next_import(shell, desk):
    lines = transcript("a", *task("a", 150))
    [first] = desk.take(desk.save("a", lines[:2])).imported
    process = stalled(shell, desk.save("a", lines))
    process.kill()
    process.communicate()
    assert 3 < len(desk.run(first.run).steps) < 302
    desk.take()
    assert [step.status for step in desk.run(first.run).steps] == ["ok"] * 302


@pytest.mark.usefixtures("small_batches")
def test_erasing_takes_what_a_failed_import_left(desk):
    class Failing(Progress):
        def show(self):
            if self.steps > 20:
                raise MemoryError

    desk.save("a", transcript("a", *task("a", 50)))
    with pytest.raises(MemoryError):
        desk.take(progress=Failing())
    assert b"made a 0" in desk.home.database.read_bytes()
    erasure.erase(desk.home, erasure.plan_erasure(desk.home, erasure.Selection(text="made a")), "asked")
    assert b"made a 0" not in desk.home.database.read_bytes()
    assert desk.rows("claims") == 0


@pytest.mark.usefixtures("small_batches")
def test_a_bad_line_deep_in_a_log_stores_none_of_it_unless_lenient(desk):
    path = desk.save("a", transcript("a", *task("a", 50)))
    path.write_text(path.read_text() + "garbage\n{}\n")
    assert "line 103: this is not JSON" in desk.take().skipped[0].reason
    assert (desk.rows("payloads"), desk.rows("claims"), desk.rows("runs")) == (0, 0, 1)
    [taken] = desk.take(lenient=True).imported
    assert (taken.steps, taken.not_understood) == (102, 2)


@pytest.mark.usefixtures("small_batches")
def test_a_whole_file_that_fails_halfway_leaves_nothing(bench):
    def stored():
        with bench.store.read() as reader:
            return reader.run("a" * 32) is not None, any(reader.entries("a" * 32))

    def changing():
        yield from history.drafts([history.tool("make")] * 100)
        assert stored() == (True, True)
        raise BadInput("It changed while it was being read.")

    with pytest.raises(BadInput):
        publish(bench.journal, "a" * 32, changing())
    assert stored() == (False, False)
