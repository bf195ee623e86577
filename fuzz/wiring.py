"""What a capture path reads besides its agent: the client's settings, addresses, MCP traffic and a submitted job."""

import contextlib
import re
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import msgspec
from multidict import CIMultiDict
from yarl import URL

from counterfoil import addresses, jsonio, web_client
from counterfoil.capture import http_proxies
from counterfoil.capture.drivers.claude_code import loopholes
from counterfoil.capture.drivers.claude_code.run_settings import HookEndpoint, run_settings
from counterfoil.capture.drivers.codex import hooks, servers
from counterfoil.capture.drivers.driver import Invocation
from counterfoil.capture.drivers.selection import select_driver
from counterfoil.capture.gateway import mounts, routes
from counterfoil.capture.gateway.destinations import Provider, destination
from counterfoil.capture.mcp import http_front
from counterfoil.capture.mcp.catalogue import Catalogue, ToolRules
from counterfoil.capture.mcp.mediator import Mediator
from counterfoil.capture.mcp.membership import Identity, Membership
from counterfoil.capture.replay.likeness import Likeness, Tolerance, messages_of
from counterfoil.capture.terms import own_policy
from counterfoil.dispatch import job
from counterfoil.formats.mcp import messages
from counterfoil.formats.model_apis.catalogue import APIS
from counterfoil.home import Server
from counterfoil.masking import Masker
from counterfoil.model.errors import Error
from counterfoil.records import otlp_sending
from counterfoil.records.judging import Judge
from counterfoil.records.local_registrar import LocalRegistrar
from counterfoil.records.remote.connection import Connection
from counterfoil.server.fleet.options import Options
from counterfoil.settings import Settings, read_layers
from fuzz.scratch import new_folder, new_home, text_of
from fuzz.seeds import lines

_JSON_FILES = (".claude/settings.json", ".codex/auth.json", ".config/anthropic/configs/default.json")
_OTHER_FILES = (".codex/config.toml", ".codex/.env", ".env")
# These name a folder to read from.
_LEADS_ELSEWHERE = re.compile(rb"HOME|_DIR|PROFILE")


def agent_settings(data: bytes) -> None:
    if _LEADS_ELSEWHERE.search(data):
        return
    with new_folder() as folder:
        for name in _JSON_FILES if data.startswith(b"{") else _OTHER_FILES:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)

        def driver_for(*argv: str):
            return select_driver(Invocation(argv, {"HOME": str(folder)}, folder, trust_hooks=True), None)

        with contextlib.suppress(Error):
            claude = driver_for("claude", "-p", *["--settings", _JSON_FILES[0]] * data.startswith(b"{"))
            claude.destinations()
            endpoint = HookEndpoint("http://hooks.test", "token", ["PreToolUse"], folder, 0)
            jsonio.dumps(run_settings(claude._settings, {}, endpoint))
        given = (word for line in text_of(data).splitlines()[:2] for word in ("-c", line))
        codex = driver_for("codex", *(() if data.startswith(b"{") else given), "exec", "Go.")
        codex.destinations(), codex._providers()
        servers.server_options(codex._configuration, {"COUNTERFOIL_RUN": "r", "COUNTERFOIL_TOKEN": "t"})
        hooks.hook_options(codex._configuration, SimpleNamespace(address="http://a:1", approval_timeout_ms=0))


def agents_settings():
    claude = {
        "env": {"ANTHROPIC_BASE_URL": "https://models.test", "CLAUDE_CODE_USE_VERTEX": 0},
        "hooks": {"PreToolUse": [{"hooks": []}]},
        "allowedHttpHookUrls": ["http://a.test"],
        "disableAllHooks": False,
    }
    login = {"auth_mode": "apikey", "OPENAI_API_KEY": "key", "base_url": "https://models.test"}
    codex = b"""hooks.PreToolUse = [{hooks = [{timeout = 1.5}]}]
model_provider = "ours"
features.hooks = true
hooks.state."a".enabled = false
model_providers.ours = {base_url = "https://models.test/v1", env_key = "KEY", requires_openai_auth = true}
mcp_servers.files = {command = "files", env = {A = "b"}, env_vars = ["B"]}
"""
    return [lines(claude | login), codex, b'A="b"\nOPENAI_BASE_URL="https://models.test/v1"\n']


def header(data: bytes) -> None:
    """One text, as each header, address and variable that we take apart."""
    text = text_of(data)
    forwarded = SimpleNamespace(headers=CIMultiDict({"X-Forwarded-For": text}), remote="")
    Options(behind_proxy=True).address_of(forwarded)
    http_front._is_local(text)
    routes.is_free("POST", text), routes.model_api("POST", text)
    assert web_client.Answer(503, b"", text).asked_wait_s is not None
    environment = {"https_proxy": text, "no_proxy": text, "OTEL_EXPORTER_OTLP_HEADERS": text}
    http_proxies.named_for(URL("https://models.test"), environment)
    http_proxies.exempting_loopback(environment)
    if addresses.is_address(text):
        assert URL(text).host and urlsplit(text).hostname.encode("idna")
    for read in (
        lambda: loopholes.require_recent(text),
        lambda: otlp_sending._headers(environment),
        lambda: otlp_sending.Collector(text, {}),
        lambda: Judge(text, "m", {}, 1),
        lambda: Connection(Server(text, "token")),
        lambda: http_proxies.named_for(_onward(text, "/v1/responses"), {"all_proxy": "a", "no_proxy": "b"}),
        lambda: _onward("https://models.test/v1", f"/{text}"),
    ):
        with contextlib.suppress(Error):
            read()


def _onward(address: str, path: str) -> URL:
    return mounts.onward_url(destination(Provider.OPENAI, "fuzz", address), path, "")


def headers():
    listed = "https://models.test:8443/v1?a=b http://[::1]:80 2001:db8::1%eth0,192.0.2.1 claude-cli/2.1.300 a=b%20c,d=e"
    return [*(each.encode() for each in listed.split()), b"Wed, 21 Oct 2015 07:28:00 GMT", b"v1/uploads/a/b"]


def mcp_session(data: bytes) -> None:
    """A line that has "result" or "error" is the server's, and any other the client's."""
    with new_home() as opened:
        membership = Membership(LocalRegistrar(opened), Identity(["desk"]))
        told: list[str] = []
        mediator = Mediator(membership, Catalogue(ToolRules(keys=[("refund", "key")])), told.append)
        for line in data.splitlines():
            if b'"result"' in line or b'"error"' in line:
                mediator.from_server(messages.parse(line) or [])
            else:
                list(map(mediator.catalogue.routing_headers, mediator.from_client(line).members))
        mediator.give_up_all("client_hung_up", "")
        assert not told, told


def mcp_sessions():
    def asks(number: int, method: str, **params):
        return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}

    tools = [{"name": "read", "annotations": {"readOnlyHint": True}}, {"name": "send", "outputSchema": {}}]
    refund = {"name": "refund", "arguments": {"amount": 5, "key": "k"}, "_meta": {"callId": "c"}}
    sessions = (
        [
            *(asks(1, "tools/list"), {"id": 1, "result": {"tools": tools}}),
            *(asks(2, "tools/call", **refund), {"id": 2, "result": {"content": [], "isError": False}}),
            asks(3, "tools/call", **refund),
        ],
        [
            asks(1, "tools/call", name="send", arguments={}),
            {"method": "notifications/cancelled", "params": {"requestId": 1}},
            {"id": 1, "error": {"code": -32000, "message": "No."}},
            asks(2, "resources/read", uri="file:///a"),
        ],
    )
    return [lines(*({"jsonrpc": "2.0"} | each for each in session)) for session in sessions]


def submitted_job(data: bytes) -> None:
    read = job.read_job(jsonio.loads_object(data) or {})
    with new_folder() as folder:
        own_policy(job.held_to(read, read_layers(folder, folder, Settings()), folder), Path("/srv/shop"))


def submitted_jobs():
    policy = job.PolicyFile("read-only"), job.PolicyFile("own.cedar", "forbid(principal, action, resource);")
    terms = {"budget": 1, "timeout": 1, "account": "shop/web", "deny": ("Bash(curl *)",), "policy": policy}
    return [
        msgspec.json.encode(job.Job(job.VERSION, ("agent",), "Go.", caps=("refund:cents<=1/day",), **terms))
    ]


def replayed_request(body: jsonio.JsonObject) -> None:
    likeness = Likeness(Tolerance(), Masker(), (), "/srv/shop", "/srv/copy")
    for api in APIS.values():
        likeness.of_settings(api, body), list(likeness.of_messages(api, messages_of(api, body), 0))
