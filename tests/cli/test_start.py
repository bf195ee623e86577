"""Imports are most of what a short command costs, so these tests hold the everyday ones to few."""

import subprocess
import sys

from tests.support.shell import python

LISTING = """
import atexit, sys
before = set(sys.modules)
atexit.register(lambda: print(*set(sys.modules) - before, file=sys.stderr))
from counterfoil.cli.main import main
main()
"""


def loaded_by(shell, *arguments):
    """Our own modules, and the outside libraries."""
    ran = subprocess.run(python(LISTING, *arguments), env=shell.environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    names = set(ran.stderr.split())
    own = {name.removeprefix("counterfoil.") for name in names if name.startswith("counterfoil.")}
    return own, {name.partition(".")[0] for name in names} - {"counterfoil"}


def libraries(names):
    return {name for name in names - sys.stdlib_module_names if not name.startswith("_")}


def test_the_help_loads_click_and_no_command(shell):
    own, others = loaded_by(shell, "--help")
    assert own == {"cli", "cli.main", "cli.contents", "collector", "model", "model.errors", "model.version"}
    assert libraries(others) == {"click"}


def test_listing_runs_loads_only_what_reads_the_journal(bench, shell):
    bench.sample_run()
    own, others = loaded_by(shell, "runs")
    assert {name.partition(".")[0] for name in own}.isdisjoint(
        {"capture", "gate", "formats", "analysis", "server"}
    )
    assert libraries(others) <= {"click", "msgspec", "typing_extensions", "backports"}
    assert others.isdisjoint({"asyncio", "ssl", "http", "subprocess", "logging", "tomllib"})


def test_a_catalogue_that_is_level_is_read_without_what_makes_it(bench, shell):
    bench.sample_run()
    shell("runs")
    own, others = loaded_by(shell, "runs")
    assert others.isdisjoint({"backports", "compression"})
    assert own.isdisjoint(
        {"records.finding.noting", "records.finding.words", "journal.reading", "views.wording"}
    )


def test_an_agent_is_started_before_what_serves_it_has_loaded(shell):
    at_launch = """
import sys
sys.addaudithook(lambda event, _: event == "socket.bind" and print(*sys.modules, file=sys.stderr))
from counterfoil.cli.main import main
main()
"""
    command = python(at_launch, "run", "--budget", "1", "--driver", "claude-code", "--", "true")
    ran = subprocess.run(command, env=shell.environment, cwd=shell.folder, capture_output=True, text=True)
    loaded = set(ran.stderr.split())
    assert "counterfoil.capture.drivers.claude_code.hooks" in loaded
    assert loaded.isdisjoint({"aiohttp", "genai_prices", "cedarpy", "psutil", "urllib.request"})
