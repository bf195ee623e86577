"""`demo --fleet`, with the real PostgreSQL and Temporal."""

import os
from pathlib import Path

import pytest

from tests.support.postgres import require_postgres
from tests.support.requirements import temporal_program

PATIENCE_S = 300


@pytest.mark.timeout(2 * PATIENCE_S)
def test_the_tour_shows_a_takeover_that_pays_once_and_leaves_the_users_home_alone(shell):
    require_postgres()
    shell.environment["PATH"] += f"{os.pathsep}{Path(temporal_program()).parent}"
    tour = shell.start("demo", "--fleet")
    shown, errors = tour.communicate(timeout=PATIENCE_S)
    assert tour.returncode == 0, errors
    assert (shown.count(": paid\n"), shown.count("so it paid nothing\n")) == (1, 1)
    assert "✔ Intact" in shown
    assert not shell.home.exists()
