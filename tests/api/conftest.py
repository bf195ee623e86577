import os

import pytest


@pytest.fixture(autouse=True)
def own_environment(shell, monkeypatch):
    """The test's own process uses the home and the model that `shell` does."""
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("ANTHROPIC_", "OPENAI_", "COUNTERFOIL_RUN")):
            monkeypatch.delenv(name)
    for name, value in shell.environment.items():
        if name.startswith(("ANTHROPIC_", "OPENAI_", "COUNTERFOIL_")):
            monkeypatch.setenv(name, value)
    monkeypatch.chdir(shell.folder)
