import pytest

from tests.support.claude import Claude


@pytest.fixture
def claude(shell, proxy):
    return Claude(shell, proxy)
