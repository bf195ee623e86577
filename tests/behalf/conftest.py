import subprocess

import pytest

from tests.support.shell import COUNTERFOIL


@pytest.fixture(scope="session")
def vectors(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vectors")
    subprocess.run([*COUNTERFOIL, "vectors", folder], check=True, capture_output=True)
    return folder
