"""An address that an HTTP library would choke on is refused before it is used."""

import pytest

from counterfoil import web_client
from counterfoil.capture.gateway.destinations import Provider, destination
from counterfoil.model.errors import BadInput, CannotSupervise


@pytest.mark.parametrize(
    "host",
    [
        "",
        "a..test",
        "a" * 64,
        "xn--",
        "a b",
        "a\\b",
        "[::1][a",
        "[:_::1]",
        ":[]@",
        "[a@::]:80",
        "a:0",
        "\udc80",
    ],
)
def test_a_host_that_cannot_be_looked_up_is_refused(host):
    with pytest.raises(BadInput, match="Correct it"):
        web_client.require_address(f"http://{host}/v1", secure=False)
    with pytest.raises(CannotSupervise, match="OPENAI_BASE_URL is not an http"):
        destination(Provider.OPENAI, "OPENAI_BASE_URL", f"http://{host}/v1")


@pytest.mark.parametrize(
    "host",
    ["a_b.test.", "[::1]:80", "[fe80::1%25eth0]", "me:p%40ss@a.test", "xn--fa-hia.test", "bücher.test"],
)
def test_an_unusual_host_is_still_taken(host):
    assert destination(Provider.OPENAI, "OPENAI_BASE_URL", f"HTTP://{host}/").address == f"HTTP://{host}"
