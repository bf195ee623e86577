import sys
from pathlib import Path

import pytest

from tests.support.mcp_client import server_command
from tests.support.shell import COUNTERFOIL


@pytest.fixture
def model_off(shell, model):
    """Call it to take the model and the keys away."""

    def switch_off():
        model.stop_listening()
        for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
            del shell.environment[name]

    return switch_off


@pytest.fixture
def desk_agent(ledger):
    """An agent whose tools are behind the proxy, but for `note`. It starts its server with next to no environment."""
    agent = Path(__file__).with_name("desk_agent.py")
    return [
        sys.executable,
        "-S",
        str(agent),
        *COUNTERFOIL,
        "mcp",
        "--server",
        "desk",
        "--",
        *server_command(ledger),
    ]
