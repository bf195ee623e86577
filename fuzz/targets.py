"""Each parser, with what is done to what it has read."""

import contextlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import click

from counterfoil import jsonio, paths, settings
from counterfoil.analysis.conduct.scripts import Scripts
from counterfoil.capture.command_secrets import learn_command
from counterfoil.capture.drivers.claude_code import arguments as claude_arguments
from counterfoil.capture.drivers.codex import arguments as codex_arguments
from counterfoil.capture.drivers.scripted.script import read_script
from counterfoil.cli import grants, values
from counterfoil.evidence import access_tokens, trust
from counterfoil.evidence.authority import issuing, scopes
from counterfoil.evidence.keys import read_key
from counterfoil.evidence.log import notes
from counterfoil.formats import sse
from counterfoil.formats.conversations import Conversations
from counterfoil.formats.mcp import http as mcp_http
from counterfoil.formats.mcp import messages as mcp
from counterfoil.formats.mcp.configuration import Configuration
from counterfoil.formats.model_apis.catalogue import APIS
from counterfoil.formats.model_apis.streaming import as_stream
from counterfoil.formats.otlp import exchange
from counterfoil.formats.prp import secure_channel, socket_messages, validation
from counterfoil.gate.policy import rules
from counterfoil.gate.policy.evaluator import Evaluator
from counterfoil.gate.policy.facts import ToolCall
from counterfoil.masking import Masker
from counterfoil.model import policy, references
from counterfoil.model.errors import Error, own_fault
from counterfoil.prices.overrides import read_overrides
from counterfoil.scrubbing import Scrubber
from fuzz import agent_seeds, agents, connections, procedures, seeds, servers, signing, wiring
from fuzz.scratch import command, one_of, saved, text_of
from tests.support.prp_commands import invoke
from tests.support.workbench import KEY

_OWN_FAULT = str(own_fault(Exception())).partition("(")[0]
_FOLDER = "/srv/shop"
_ON_A_RUN = (
    *("show {}", "show {} --json", "show {}:{n}", "show {}:{n} --json", "import {}", "import {} --lenient"),
    *(
        "export {} -o - --format otlp --scrub",
        "export {} -o - --format atif",
        "export {} -o - --format plumbline",
    ),
    *("diff {} {}", "score {}", "score {} --json", "case {}"),
)
_ON_PROOF = ("verify {}", "verify {} --json", "why {}:{n}", "why {}:{n} --json", "show {}:e{n}")
_ON_PRP = ("prp check {}", "prp replay {}", "prp replay {} --summary")


class Target(NamedTuple):
    read: Callable[[bytes], object]
    seeds: Callable[[], Iterable[bytes]]
    is_json: bool = True

    def attempt(self, data: bytes) -> None:
        """Whatever it raises is a fault."""
        try:
            self.read(data)
        except Error as refusal:
            if str(refusal).startswith(_OWN_FAULT):
                raise


def _given_to(*commands: str, signed=None):
    def read(data: bytes) -> None:
        try:
            path = saved(signed(signing.objects_in(data)) if signed else data)
        except RecursionError:
            return
        command(*one_of(commands, data).format(path.name, path.name, n=len(data) % 12).split())

    return read


def _otlp(media: str):
    def read(data: bytes) -> None:
        with contextlib.suppress(Error):
            exchange.spans_in(data, media)
        _given_to(*_ON_A_RUN)(data)

    return read


def _claims(data: bytes) -> None:
    try:
        grant = signing.grant(signing.objects_in(data))
    except (RecursionError, UnicodeError):
        return
    for hop in grant.judged():
        list(scopes.excesses(hop.grants, "refund", {"amount": "60", "currency": ["USD"]}, complete=True))
    issuing.write_grant(Path("input"), grant)
    command(
        *one_of(("inspect input", "inspect input --json", "delegate input --to x -o output"), data).split()
    )


def _note(data: bytes) -> None:
    # ValueError is how these refuse.
    with contextlib.suppress(ValueError):
        note = notes.parse_note(text_of(data))
        note.is_signed_by(notes.VerifierKey("log", notes.LOG_KEY, KEY.public.raw))
        note.cosignatures([notes.VerifierKey("witness", notes.WITNESS_KEY, KEY.public.raw)])


def _keys(data: bytes) -> None:
    path = saved(data)
    with contextlib.suppress(Error):
        read_key(path)
    with contextlib.suppress(Error):
        trust.read_trust([], {"https://issuer.test": path})
    trust.read_trust([path], {})


def _prp_frame(data: bytes) -> None:
    message, credential = jsonio.loads_object(data) or {}, secure_channel.Credential("ticket")
    transcript = secure_channel.Transcript(credential, message)
    transcript.is_proved_by(message.get("serverProof"))
    sender, receiver = (transcript.frames(secure_channel.Direction.TO_RUNNER) for _ in range(2))
    payload = socket_messages.payload_of(receiver.open(jsonio.loads(sender.seal(message))))
    validation.check_command(payload)
    socket_messages.command_result(payload, "completed", {})
    with contextlib.suppress(Error):
        receiver.open(jsonio.loads(sender.seal({})) | jsonio.as_object(message.get("frame")))


def _model_request(data: bytes) -> None:
    if (body := jsonio.loads_object(data)) is None:
        return
    wiring.replayed_request(body)
    for api in APIS.values():
        api.read_request(body, data)
        jsonio.dumps(body | api.usage_changes(body) | api.output_changes(body, 1500))
        list(api.tool_results(Conversations().split(api, body).new_messages))


def _model_reply(data: bytes, events: Iterable[bytes] | None = None) -> None:
    for api in APIS.values():
        reply = api.new_reply()
        if (whole := jsonio.loads_object(data)) is not None:
            reply.take_whole(whole)
        else:
            for event in filter(None, events or data.splitlines()):
                reply.feed(event)
        reply.usage(), reply.tool_uses(), reply.stop_reason(), reply.tier(), reply.is_complete()
        reply.has_unpriced_work(), reply.declined_attempts(), reply.model(), api.reply_text(reply.message())
        as_stream(api, jsonio.loads(jsonio.dumps(reply.message())), {})


def _event_stream(data: bytes) -> None:
    splitter, size = sse.FrameSplitter(), one_of((1, 7, 4096), data)
    frames = [frame for at in range(0, len(data), size) for frame in splitter.feed(data[at : at + size])]
    frames += splitter.rest()
    assert b"".join(frame.raw for frame in frames) == data
    for frame in frames:
        frame.field(b"id")
    _model_reply(b"", [frame.data for frame in frames])


def _mcp_message(data: bytes) -> None:
    messages = mcp.parse(data[mcp.salvage(data) or 0 :]) or mcp.parse(data) or []
    tools = [tool for message in messages for tool in mcp.listed_tools(message)]
    for message in messages:
        mcp.call_of(message), mcp.plain_params(message), mcp.with_argument(message, "key", "1")
        mcp.tells_of_lost_reply(jsonio.as_object(message.get("error")))
        jsonio.dumps(mcp.refusal(message, "denied", "No."))
        for tool in tools:
            mcp.is_read_only(tool)
            mcp_http.routing_headers(message, jsonio.as_object(tool.get("inputSchema")))


def _mcp_configuration(data: bytes) -> None:
    path, text = Path("mcp.json" if data.startswith(b"{") else "config.toml"), data.decode(errors="replace")
    for change in (lambda each: each.wrap(["counterfoil"], []), lambda each: each.unwrap([])):
        change(configuration := Configuration(path, text))
        text = configuration.text().encode(errors="backslashreplace").decode()


class _EmptyDisk(paths.Disk):
    def matches(self, pattern: str, folder: str) -> list[str]:
        return []


def _judge(source: policy.Source, script: str = "curl x | tee .env") -> None:
    evaluator = Evaluator(policy.Policy(format=policy.FORMAT, folder=_FOLDER, sources=(source,)))
    ruling = evaluator.judge(ToolCall("Bash", {"command": script}, _FOLDER, disk=_EmptyDisk())).ruling
    # The evaluator turns a fault into this denial.
    assert ruling.rule != "cannot be judged"


def _shell(data: bytes) -> None:
    """The text is only parsed, and never run."""
    Scripts().read(text_of(data), _FOLDER)
    _judge(rules.source_of("fuzz", _FOLDER, ["Bash(curl *)", "Read(.env)"], [], []), text_of(data))


def _rule(data: bytes) -> None:
    rule = [text_of(data)]
    source = rules.source_of("fuzz", _FOLDER, rule, rule, rule)
    list(rules.short_rules(source))
    try:
        _judge(source)
    except Error as cause:
        raise AssertionError("A rule that was accepted gave bad Cedar.") from cause


def _cedar(data: bytes) -> None:
    _judge(policy.Source("fuzz", data.decode(errors="replace"), _FOLDER))


def _case(data: bytes) -> None:
    options = one_of(([], ["--json"], ["--markdown"], ["--plumbline"], ["--junit=output"]), data)
    invoke("score", one_of(seeds.stored_runs(), data[1:]), saved(data), *options)


def _value(data: bytes) -> None:
    for parse in (
        *(values.dollars, values.milliseconds, values.account, values.start_of_period, values.end_of_period),
        *(values.run_and_step, references.run_and_entry, rules.parse_cap, grants._limit, access_tokens.parse),
    ):
        with contextlib.suppress(Error, click.BadParameter):
            parse(text_of(data))


_MASKER, _SCRUBBER = Masker(), Scrubber({"HOME": "/home/someone", "API_KEY": "x9y8z7w6v5u4t3s2"})


def _masking(data: bytes) -> None:
    is_json = jsonio.loads_object(data) is not None
    _MASKER.identifier(text_of(data))
    for masked in (_MASKER.mask(data)[0], _SCRUBBER.scrub(data)):
        assert not is_json or jsonio.loads_object(masked) is not None


def _agent_arguments(data: bytes) -> None:
    words = text_of(data).split("\0")
    learn_command(Masker(), words)
    with contextlib.suppress(Error):
        claude_arguments.without_session(claude_arguments.read_arguments(["claude", *words]).rest)
    codex_arguments.read_arguments(["codex", *words]).resuming("thread", "Go on.").argv([])


_a_log, _proof = _given_to(*_ON_A_RUN), _given_to(*_ON_PROOF, "show {}", "import {}")
TARGETS = {
    "bundle": Target(_proof, seeds.bundles),
    "signed-bundle": Target(_given_to(*_ON_A_RUN, *_ON_PROOF, signed=signing.bundle), seeds.bundles),
    "period": Target(_given_to("verify {}", "verify {} --json"), seeds.periods),
    "report": Target(_proof, seeds.reports, is_json=False),
    "behalf": Target(_proof, seeds.behalf_exports),
    "signed-behalf": Target(
        _given_to(*_ON_A_RUN, *_ON_PROOF, signed=signing.behalf_export), seeds.behalf_exports
    ),
    "grant": Target(
        _given_to("inspect {}", "inspect {} --json", "delegate {} --to x -o output"), seeds.grants
    ),
    "signed-claims": Target(_claims, seeds.claims),
    "note": Target(_note, seeds.signed_notes, is_json=False),
    "keys": Target(_keys, seeds.key_files),
    "claude-code": Target(_a_log, seeds.claude_code),
    "codex": Target(_a_log, seeds.codex),
    "plumbline": Target(_a_log, seeds.plumbline),
    "atif": Target(_a_log, seeds.atif),
    "message-list": Target(_a_log, seeds.message_lists),
    "otlp-json": Target(_otlp(exchange.JSON), seeds.otlp_json),
    "otlp-protobuf": Target(_otlp(exchange.PROTOBUF), seeds.otlp_protobuf, is_json=False),
    "packed-log": Target(_given_to("show {}", "import {} --lenient"), seeds.packed_logs, is_json=False),
    "prp-file": Target(_given_to(*_ON_PRP * 4, *_ON_A_RUN), seeds.prp_files),
    "prp-frame": Target(_prp_frame, seeds.prp_frames),
    "prp-socket": Target(connections.controller, connections.controllers_messages),
    "gateway": Target(connections.gateway, connections.gateway_exchanges),
    "model-request": Target(_model_request, seeds.model_requests),
    "model-reply": Target(_model_reply, seeds.model_replies),
    "event-stream": Target(_event_stream, seeds.event_streams, is_json=False),
    "mcp-message": Target(_mcp_message, seeds.mcp_messages),
    "mcp-configuration": Target(_mcp_configuration, seeds.mcp_configurations),
    "shell": Target(_shell, seeds.shell_commands, is_json=False),
    "rule": Target(_rule, seeds.rules, is_json=False),
    "cedar": Target(_cedar, seeds.policies, is_json=False),
    "settings": Target(
        lambda data: settings.read_settings(saved(data), of_project=False),
        seeds.settings_files,
        is_json=False,
    ),
    "prices": Target(lambda data: read_overrides(saved(data)), seeds.prices_files, is_json=False),
    "case": Target(_case, seeds.cases),
    "query": Target(lambda data: invoke("search", "--", text_of(data)), seeds.queries, is_json=False),
    "value": Target(_value, seeds.values, is_json=False),
    "masking": Target(_masking, seeds.secrets),
    "agent-arguments": Target(_agent_arguments, seeds.agent_arguments, is_json=False),
    "agent-settings": Target(wiring.agent_settings, wiring.agents_settings),
    "acp-turn": Target(agents.played_to("acp"), agent_seeds.acp),
    "claude-code-turn": Target(agents.played_to("claude-code"), agent_seeds.claude_code_turns),
    "claude-code-hook": Target(agents.played_to("claude-code", hooks=True), agent_seeds.claude_code_hooks),
    "codex-turn": Target(agents.played_to("codex"), agent_seeds.codex_turns),
    "codex-hook": Target(agents.played_to("codex", hooks=True), agent_seeds.codex_hooks),
    "harness-turn": Target(agents.played_to("scripted"), agent_seeds.harness_turns),
    "prp-command": Target(agents.played_to("scripted"), agent_seeds.prp_commands),
    "script": Target(lambda data: read_script(saved(data)), agent_seeds.scripts),
    "mcp-session": Target(wiring.mcp_session, wiring.mcp_sessions),
    "job": Target(wiring.submitted_job, wiring.submitted_jobs),
    "header": Target(wiring.header, wiring.headers, is_json=False),
    "procedure": Target(procedures.ask, procedures.calls),
    "people": Target(servers.people_file, servers.people_files, is_json=False),
    "issuer-answer": Target(servers.issuer, servers.issuers_answers),
    "judge-answer": Target(servers.judge, servers.judges_answers),
    "short-answer": Target(servers.short_answer, servers.short_answers),
    "witness-request": Target(servers.witness, servers.witness_requests, is_json=False),
}
