"""Valid inputs to start from, made with the tests' own support."""

import functools
import gzip
import json
import re
from pathlib import Path

import msgspec

from counterfoil import settings
from counterfoil.evidence.authority import tokens
from counterfoil.evidence.authority.scopes import ArgumentLimit
from counterfoil.evidence.behalf import vectors
from counterfoil.evidence.bundle import page
from counterfoil.evidence.log import notes
from counterfoil.formats.model_apis.catalogue import APIS
from counterfoil.formats.otlp import protobuf_form
from counterfoil.formats.prp import socket_messages
from counterfoil.gate.policy.files import preset_path
from tests.formats import test_claude_code, test_codex
from tests.policy import commands
from tests.support import documents, otlp, prp_fixtures, replies, transcripts, varied
from tests.support.prp_commands import invoke
from tests.support.tokens import login_for
from tests.support.workbench import KEY, PERSON, at_most, make_grant

_DOCS = Path(__file__).parents[1] / "docs"
_TURN = replies.Turn("Looking now.", [replies.Call("Bash", {"command": "ls"}, "call_1")], thinking="Hm.")
_REPLIES = (replies.anthropic, replies.chat, replies.responses)


def lines(*values) -> bytes:
    return "".join(json.dumps(value) + "\n" for value in values).encode()


@functools.cache
def _runs(folder: Path) -> dict[str, str]:
    return varied.fill(folder)[1]


def stored_runs() -> list[str]:
    runs = _runs(Path.cwd())
    return [
        runs[name] for name in ("bypass", "refund_in_doubt", "_decided", "_erased", "rounding_fix", "trace")
    ]


def exported(*options: str, count: int = 3) -> list[bytes]:
    return [invoke("export", run, "-o", "-", *options)[1] for run in stored_runs()[:count]]


def examples(name: str, language: str) -> list[bytes]:
    return re.findall(rb"```%b\n(.*?)```" % language.encode(), (_DOCS / name).read_bytes(), re.DOTALL)


def bundles():
    return exported(count=6)


def periods():
    withheld = (f"--withhold={run}" for run in list(_runs(Path.cwd()).values())[:-1])
    return [invoke("export", "--since", "2000-01-01", "-o", "-", *withheld)[1]]


def reports():
    # Less the page's own script and style, which would fill the input.
    whole = exported("--format=html", count=1)[0]
    return [
        b"\n".join(
            [page.FIRST_LINE, whole[whole.index(page.OPENING) :].partition(page.CLOSING)[0] + page.CLOSING]
        )
    ]


def behalf_exports():
    calls = [vectors.Call("refund.issue", {"amount": "12.00"}, {"amount": "12.00"}, "high")] * 2
    return [vectors.export_of("run", calls, last_hop_signed=signed) for signed in (True, False)]


def _grant(**more):
    one_of = ArgumentLimit("refund", "currency", {"constraint_type": "one_of", "values": ["USD", 1]})
    terms = {
        "tools": ("refund", "read*"),
        "limits": (at_most("refund", "amount", 100), one_of),
        "spend": 10**9,
    }
    return make_grant(make_grant(**terms, **more), 2, limits=(at_most("refund", "amount", 50),))


def grants():
    return [msgspec.json.encode(_grant(login=login)) for login in (None, login_for(PERSON.id))]


def claims():
    hops = [tokens.parse_token(token).claims for token in _grant().tokens]
    header = json.loads(behalf_exports()[0].partition(b"\n")[0])
    theirs = sorted(
        (tokens.parse_token(each).claims for each in header["tokens"].values()), key=lambda c: c["del_depth"]
    )
    return [lines(*hops), lines(*theirs)]


def signed_notes():
    note = notes.sign_note(KEY, "log", 3, bytes(32))
    return [f"{note}{notes.cosign(KEY, 'witness', note, 1)}\n".encode()]


def key_files():
    stored_runs()
    listed = f"{KEY.id} # ours\n{notes.VerifierKey('log', notes.LOG_KEY, KEY.public.raw)}\n"
    return [invoke("key", "export")[1], lines({"keys": [KEY.public.jwk()]}), listed.encode()]


def claude_code():
    refused = transcripts.result("rm", "The user doesn't want to proceed with this tool use.", failed=True)
    denial = [transcripts.assistant("a", transcripts.use("rm", command="rm -r build")), refused]
    sessions = (test_claude_code.every_trap(), [*denial, *transcripts.task("it")])
    return [lines(*transcripts.transcript("s", *session)) for session in sessions]


def codex():
    return [
        lines(*transcripts.stamped([*test_codex.HISTORY, *more])) for more in ([], test_codex.with_scripts())
    ]


def plumbline():
    return [lines(documents.full_trace()), *exported("--format=plumbline")]


def atif():
    return [lines(documents.full_trajectory()), *exported("--format=atif")]


def message_lists():
    return [lines(documents.full_messages())]


def otlp_json():
    return [lines(otlp.request(*otlp.layered_trace())), *exported("--format=otlp")]


def otlp_protobuf():
    plain = [protobuf_form.encoded(json.loads(each)) for each in exported("--format=otlp")]
    return [*plain, len(plain[0]).to_bytes(4, "big") + plain[0]]


def packed_logs():
    log = lines(*transcripts.transcript("s", *transcripts.task("it")))
    indented = json.dumps(documents.full_messages(), indent=1).encode()
    return [gzip.compress(log, mtime=0), log.decode().encode("utf-16"), log[:-9], indented * 2]


def prp_files():
    run = prp_fixtures.whole_run()
    enveloped = (prp_fixtures.enveloped(event=event) for event in run)
    return [
        lines(prp_fixtures.fixture()),
        lines(*run),
        lines(run),
        lines(*enveloped),
        *exported("--format=prp"),
    ]


def prp_frames():
    sent = (prp_fixtures.command(1, kind, text="Go on.") for kind in ("run.prepare", "turn.steer"))
    return [
        lines(socket_messages.message("command", command) | {"frame": {"counter": 1, "ciphertext": "00"}})
        for command in sent
    ]


def model_requests():
    parts = [
        {"type": "text", "text": "Hello", "cache_control": {"type": "ephemeral", "ttl": "1h"}},
        {"type": "image", "source": {"type": "base64", "data": "AA=="}},
        {"type": "tool_result", "tool_use_id": "call_1", "content": [{"type": "document"}], "is_error": True},
    ]
    messages = [
        {"role": "user", "content": parts},
        {"role": "tool", "tool_call_id": "call_1", "content": "fine"},
        {"type": "function_call_output", "call_id": "call_1", "output": "fine"},
    ]
    request = {
        "model": "gpt-5",
        "stream": True,
        "n": 2,
        "service_tier": "auto",
        "previous_response_id": "resp_1",
        **dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens"), 4000),
        "thinking": {"type": "enabled", "budget_tokens": 2000},
        "stream_options": {"include_usage": False},
        "tools": [{"type": "web_search_20250305", "name": "web_search", "max_uses": 2}],
    }
    return [lines(request | {api.messages_field: messages}) for api in APIS.values()]


def replies_of_each_api():
    return [write(_TURN, {"model": "m", "stream_options": {"include_usage": True}}) for write in _REPLIES]


def model_replies():
    return [each for whole, events in replies_of_each_api() for each in (lines(whole), lines(*events))]


def event_streams():
    streams = [b"".join(map(replies.frame, events)) for _, events in replies_of_each_api()]
    return [*streams, b": hello\r\nid: 1\r\ndata: a\r\ndata\r\n\r\nretry: 5\r\r"]


def mcp_messages():
    meta = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "callId": "call_1"}
    schema = {"properties": {"to": {"type": "string", "x-mcp-header": "To"}}}
    call = {
        "id": 1,
        "method": "tools/call",
        "params": {"name": "send", "arguments": {"to": "é"}, "_meta": meta},
    }
    tools = [{"name": "send", "inputSchema": schema, "annotations": {"readOnlyHint": True}}]
    others = [{"id": 2, "result": {"tools": tools}}, {"id": "3", "error": {"code": -32000, "message": "No."}}]
    return [lines([{"jsonrpc": "2.0"} | each for each in (call, *others)])]


def mcp_configurations():
    remote = {"type": "http", "url": "https://desk.test/mcp", "headers": {"Authorization": "${TOKEN}"}}
    servers = {"files": {"command": "files", "args": ["."], "env": {"A": "b"}}, "desk": remote}
    toml = b'[mcp_servers.files]\ncommand = "files"\nargs = ["."]\n[mcp_servers.desk]\nurl = "https://desk.test"\n'
    return [lines({"mcpServers": servers, "projects": {"/srv": {"mcpServers": servers}}}), toml]


def shell_commands():
    listed = (*commands.CAUGHT, *commands.UNREADABLE, *commands.OUT_OF_REACH.values(), *commands.HARMLESS)
    return [each.encode() for each in listed]


def rules():
    return [b"Bash(curl *)", b"Read(~/**/.env)", b"WebFetch(domain:*.test)", b"mcp__desk", b'Edit(a"\\/*)']


def policies():
    presets = (preset_path(name).read_bytes() for name in ("read-only", "careful-coding"))
    return [*presets, *examples("policy.md", "cedar")]


def settings_files():
    return [re.sub(r"(?m)^# (?=\w+ =|\[)", "", settings.template(of_project=False)).encode()]


def prices_files():
    return [b'[models."a.b"]\ninput = 3.00\noutput = "$15"\ncache_read = 3e-1\ncontext_window = 128_000\n']


def cases():
    return [*examples("scoring.md", "json"), *(invoke("case", run)[1] for run in stored_runs()[-1:])]


def queries():
    stored_runs()
    return [
        each.encode() for each in ("rm -rf", "test_discount", '"Push the" fix*', "total(amounts,", "é 請求")
    ]


def values():
    listed = "$2.50 1h30m 2026-10-01T09:00Z 30d refund:cents<=10.5/day refund:currency=USD,1 shop/web last:e7"
    return [each.encode() for each in listed.split()]


def secrets():
    text = f'key sk-ant-api03-{"a1" * 24} of a@b.test in /home/someone, https://u:p4ssw0rd@h.test\nTOKEN="x9y8z7w6"'
    return [lines({"text": text, "api_key": "a1" * 20})]


def agent_arguments():
    return [
        b"-p\0hi\0--settings={}\0--resume\0id\0--input-format\0stream-json\0--\0x",
        b"-c\0mcp_servers.a.http_headers={Authorization='Bearer a1b2c3d4'}\0--header\0X-Key: a1b2c3d4",
        b"-c\0model='x'\0exec\0--json\0-mgpt\0resume\0--last\0hi",
    ]
