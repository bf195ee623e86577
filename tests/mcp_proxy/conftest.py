import pytest

from tests.support.mcp_client import BareClient, server_command


@pytest.fixture
def connect(shell, ledger):
    """Starts the proxy with these options, in front of the misbehaving server."""
    return lambda *options: BareClient(shell.start("mcp", *options, "--", *server_command(ledger)))
