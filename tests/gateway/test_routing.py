"""Whom the gateway serves, and where it sends what."""

import json
import ssl
from contextlib import closing

import pytest
import trustme

from counterfoil.capture.gateway.destinations import find_destinations
from tests.support.client import call, error_of, fetch, request_for
from tests.support.model import ScriptedModel
from tests.support.replies import Turn


def notes(shell):
    return [(note["code"], note["facts"].get("path")) for note in shell.show()["notes"]]


def test_it_serves_only_its_own_runs_agent(shell, model):
    with shell.live_run() as mine, shell.live_run() as other:
        origin, _, _ = mine.anthropic.partition("/gateway")
        other_path = other.anthropic.partition("/gateway")[2]
        for url in (
            f"{origin}/v1/messages",
            f"{origin}/gateway{other_path}/v1/messages",
            f"{origin}/gateway",
            origin,
        ):
            assert fetch(url, request_for("anthropic")).status == 403
    assert model.calls == model.others == []


def test_no_path_or_header_can_change_the_host(shell, model):
    with closing(ScriptedModel()) as elsewhere, shell.live_run() as live:
        host = f"127.0.0.1:{elsewhere.port}"
        for path in (f"//{host}/x", f"/../../@{host}/x", f"/http://{host}/x"):
            assert fetch(live.anthropic + path, method="GET", headers={"host": host}).status == 200
        assert (len(model.others), elsewhere.others) == (3, [])


def test_free_routes_pass_and_are_noted_once(shell, model):
    with shell.live_run("--budget", "1") as live:
        for _ in range(2):
            assert (
                json.loads(fetch(f"{live.openai}/models?limit=1", method="GET").body)["path"]
                == "/v1/models?limit=1"
            )
        assert json.loads(fetch(f"{live.anthropic}/v1/files", b"x" * 300_000).body)["size"] == 300_000
        assert fetch(f"{live.anthropic}/v1/messages/count_tokens", request_for("anthropic")).status == 200
        assert fetch(f"{live.anthropic}/api/hello", method="HEAD").status == 200
    paths = ["/v1/models", "/v1/files", "/v1/messages/count_tokens", "/api/hello"]
    assert notes(shell) == [("route_passed", path) for path in paths]


@pytest.mark.parametrize(
    "route", ["/embeddings", "/images/generations", "/batches", "//chat/./completions", "/%72esponses"]
)
def test_under_a_budget_a_route_that_cannot_be_metered_is_refused(shell, model, route):
    with shell.live_run("--budget", "1") as live:
        response = fetch(live.openai + route, request_for("chat"))
    assert (response.status, error_of(response)["code"]) == (402, "unmetered")
    assert model.calls == model.others == []


def test_so_it_is_under_an_account_that_comes_from_an_enclosing_run(shell, model):
    shell("budget", "set", "team", "5", "--per", "month")
    shell("run", "--account", "team", "--", "true")
    shell.environment["COUNTERFOIL_RUN"] = shell.show()["id"]
    with shell.live_run() as live:
        assert error_of(fetch(f"{live.openai}/embeddings", request_for("chat")))["code"] == "unmetered"
    assert model.others == []


def test_without_a_budget_such_a_route_makes_the_cost_unknown(shell, model):
    with shell.live_run() as live:
        call(live)
        assert fetch(f"{live.openai}/embeddings", {"input": "x"}).status == 200
    totals = shell.show()["totals"]
    assert (totals["cost_usd"], totals["known_cost_usd"], totals["unpriced_calls"]) == (None, "0.000105", 1)


def test_a_websocket_is_turned_away_so_that_the_client_falls_back(shell):
    with shell.live_run() as live:
        upgrade = {"connection": "upgrade", "upgrade": "websocket"}
        assert fetch(f"{live.openai}/responses", method="GET", headers=upgrade).status == 426


def test_under_a_budget_a_redirect_cannot_lead_round_the_gateway(shell, model):
    model.script = [Turn(status=307, headers={"location": f"{model.address}/moved/messages"})]
    with shell.live_run("--budget", "1") as live:
        response = call(live)
    assert (response.status, response.getheader("location"), len(model.calls)) == (402, None, 1)


def test_a_run_with_no_model_call_has_an_unknown_cost(shell):
    assert "unknown" in shell("run", "--budget", "1", "--", "true").stderr
    assert shell.show()["totals"]["cost_usd"] is None


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", None])
def test_the_agents_proxy_and_certificate_authority_are_honoured(shell, proxy, tmp_path, variable):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with closing(ScriptedModel(tls)) as secure:
        target = f"localhost:{secure.port}"
        proxy.tunnels[target] = secure.port
        shell.environment |= {"ANTHROPIC_BASE_URL": f"https://{target}", "HTTPS_PROXY": proxy.address}
        shell.environment |= {variable: str(tmp_path / "ca.pem")} if variable else {}
        with shell.live_run() as live:
            response = call(live)
        assert (response.status, len(secure.calls)) == ((200, 1) if variable else (502, 0))
    assert proxy.asked == [("CONNECT", target)]
    assert live.environment["NO_PROXY"] == live.environment["no_proxy"] == "127.0.0.1"


def test_a_host_that_is_exempt_from_the_proxy_is_reached_directly(shell, model, proxy):
    shell.environment |= {"http_proxy": proxy.address, "NO_PROXY": "example.test, 127.0.0.1"}
    with shell.live_run() as live:
        assert call(live).status == 200
    assert proxy.asked == []


def test_a_frameworks_own_variable_is_metered_too(shell, model):
    shell.environment["OPENAI_API_BASE"] = f"{model.address}/other/v1/"
    with shell.live_run() as live:
        assert (
            fetch(live.environment["OPENAI_API_BASE"] + "/chat/completions", request_for("chat")).status
            == 200
        )
    assert model.calls[0].path == "/other/v1/chat/completions"
    assert shell.show()["totals"]["model_calls"] == 1


def test_a_dotenv_file_that_names_another_address_leaves_the_destination_in_doubt(tmp_path):
    (tmp_path / ".env").write_bytes(b'\xef\xbb\xbfexport OPENAI_BASE_URL="http://localhost:1/v1"\r\n')
    found = find_destinations({"HOME": str(tmp_path)}, tmp_path / "below")
    assert "Export OPENAI_BASE_URL" in found["OPENAI_BASE_URL"].doubt
    assert found["ANTHROPIC_BASE_URL"].doubt is None
    exported = find_destinations({"OPENAI_BASE_URL": "http://localhost:2/v1"}, tmp_path)["OPENAI_BASE_URL"]
    assert (exported.address, exported.doubt) == ("http://localhost:2/v1", None)


def test_the_anthropic_sdks_profile_gives_the_address_when_no_key_does(tmp_path):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/work.json").write_text('{"base_url": "http://localhost:1/team"}')
    environment = {"ANTHROPIC_CONFIG_DIR": str(tmp_path), "ANTHROPIC_PROFILE": "work"}
    assert find_destinations(environment, tmp_path)["ANTHROPIC_BASE_URL"].address == "http://localhost:1/team"
    keyed = find_destinations(environment | {"ANTHROPIC_API_KEY": "x"}, tmp_path)
    assert keyed["ANTHROPIC_BASE_URL"].address == "https://api.anthropic.com"
