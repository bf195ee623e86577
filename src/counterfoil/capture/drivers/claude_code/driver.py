"""Starts Claude Code with this run's hooks and gateway, or refuses to."""

import asyncio
import contextlib
import uuid
from collections.abc import Mapping
from pathlib import Path

from counterfoil import jsonio
from counterfoil.capture.drivers.audience import Audience
from counterfoil.capture.drivers.claude_code import loopholes, streaming
from counterfoil.capture.drivers.claude_code.arguments import (
    CLAUDE_CODE,
    SESSION_OPTIONS,
    read_arguments,
    without_session,
)
from counterfoil.capture.drivers.claude_code.conversation import ClaudeCodeConversation
from counterfoil.capture.drivers.claude_code.hooks import Hooks
from counterfoil.capture.drivers.claude_code.run_settings import HookEndpoint, run_settings
from counterfoil.capture.drivers.claude_code.settings import read_settings
from counterfoil.capture.drivers.conversation import Abilities, Conversation
from counterfoil.capture.drivers.driver import Driver, Invocation, Wiring
from counterfoil.capture.gateway.destinations import ANTHROPIC_API, Destination
from counterfoil.capture.process.agent_process import Command
from counterfoil.capture.process.pipes import Pipes
from counterfoil.capture.tool_trail import Place
from counterfoil.formats.claude_code import refusals
from counterfoil.model.errors import CannotResume, CannotSupervise, Error

_BASE_URL = "ANTHROPIC_BASE_URL"
_HOOK_ROUTE = "hooks"
# Some versions withhold the long context window and on-demand tools from any address but the vendor's.
_FIRST_PARTY = {"_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL": "1", "ENABLE_TOOL_SEARCH": "true"}


class ClaudeCodeDriver(Driver):
    name = "claude-code"

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation)
        self._arguments = read_arguments(invocation.argv)
        inherited = {**invocation.environment, **CLAUDE_CODE.assignments(self._arguments.program)}
        self._settings = read_settings(self._arguments, inherited, invocation.folder)
        self.environment = self._settings.environment(inherited)
        self.hooked = invocation.hooks
        is_headless = invocation.conversing or bool(self._arguments.flags & {"-p", "--print"})
        self.interactive = invocation.on_terminal and not is_headless
        keeps_session = "--no-session-persistence" not in self._arguments.flags
        self.abilities = Abilities(steer=True, resume=keeps_session, requests=True)
        self._session: str | None = None
        self.hides_interrupts = not self.interactive
        self._hooks: Hooks | None = None
        self._watching: asyncio.Task[None] | None = None
        self._proof_of_life: Path | None = None
        self.kept_features: dict[str, str] = {}

        loopholes.require_attached(self._arguments)
        if self.hooked:
            loopholes.require_hooks(self._arguments, self._settings, self.environment)
        if invocation.gateway:
            self._check_gateway()
        self._rest = self._in_conversation() if invocation.conversing else self._in_session()

    def destinations(self) -> dict[str, Destination]:
        found = super().destinations()
        # Claude Code reads no .env file, so there is no doubt about where it would go.
        return found | {_BASE_URL: found[_BASE_URL]._replace(doubt=None)}

    def launch(self, wiring: Wiring) -> Command:
        variables = self.run_variables(wiring)
        # The client reloads its settings files while it runs, so each switch is pinned to its present value.
        switches = (loopholes.HOOK_SWITCHES if self.hooked else ()) + loopholes.PROVIDER_SWITCHES
        pinned = {name: self.environment.get(name) or "0" for name in switches}
        pinned |= streaming.VARIABLES if self.invocation.conversing else {}
        endpoint = self._hook_up(wiring) if self.hooked else None
        settings = run_settings(self._settings, pinned | self.kept_features | variables, endpoint)
        # A file, since an argument would show the run's tokens to every user of the machine.
        path = wiring.scratch / "settings.json"
        path.write_bytes(jsonio.dumps(settings))
        argv = [*self._arguments.program, "--settings", str(path), *self._rest]
        return Command(argv, {**self.invocation.environment, **variables}, self.invocation.folder)

    def converse(self, pipes: Pipes, audience: Audience) -> Conversation:
        return ClaudeCodeConversation(pipes, audience, self._session, hooked=self.hooked)

    async def finish(self) -> None:
        if self._watching is not None:
            self._watching.cancel()
            with contextlib.suppress(asyncio.CancelledError, Error):
                await self._watching
        if self._hooks is not None and self.could_start:
            await self._hooks.read_transcripts()
            if self._proof_of_life is not None and not self._proof_of_life.exists():
                self._hooks.tell_never_started()

    def place(self, headers: Mapping[str, str]) -> Place:
        agent_id = headers.get("x-claude-code-agent-id", "")
        return self._hooks.subagents.place(agent_id) if self._hooks else Place(None, agent_id or None)

    def check_supervision(self, headers: Mapping[str, str], *, offers_tools: bool) -> None:
        if self._proof_of_life is None or not offers_tools:
            return
        loopholes.require_recent(headers.get("user-agent", ""))
        if not self._proof_of_life.exists():
            raise CannotSupervise(
                "Claude Code started without Counterfoil's hooks, so its tools would run unrecorded. A wrong value "
                f"in its --settings, or a managed policy, does that. Correct it, {loopholes.NO_HOOKS_REMEDY}"
            )
        self._proof_of_life = None

    def _in_conversation(self) -> list[str]:
        """A resumption's notice comes with the turn's text, so a session that is lost can begin afresh."""
        arguments, resumption = self._arguments, self.invocation.resumption
        streaming.require_compatible(arguments)
        if resumption is not None and resumption.session and self.abilities.resume:
            self._session = resumption.session
            return [*streaming.ARGUMENTS, f"--resume={self._session}", *without_session(arguments.rest)]
        if arguments.flags.isdisjoint(SESSION_OPTIONS):
            self._session = str(uuid.uuid4())
            return [*streaming.ARGUMENTS, f"--session-id={self._session}", *arguments.rest]
        return [*streaming.ARGUMENTS, *arguments.rest]

    def _in_session(self) -> list[str]:
        """The user's arguments, with the session to use. Of two prompts, the client takes the first."""
        arguments, resumption = self._arguments, self.invocation.resumption
        if resumption is not None and resumption.session is not None:
            if not resumption.session or "--no-session-persistence" in arguments.flags:
                raise CannotResume(
                    "Claude Code kept no session of this run that is known to us. Start a new run."
                )
            if arguments.input_format == "stream-json":
                self.notices.append(
                    f"Claude Code takes its prompts from stdin, so pass this on: {resumption.notice}"
                )
            return ["--resume", resumption.session, resumption.notice, *without_session(arguments.rest)]
        rest = arguments.rest
        if resumption is not None:
            # It starts afresh with its own prompt. Of two such options, the last counts.
            end = rest.index("--") if "--" in rest else len(rest)
            appended = "\n\n".join(filter(None, (arguments.appended_prompt, resumption.notice)))
            rest = [*rest[:end], "--append-system-prompt", appended, *rest[end:]]
        if not self.hooked and arguments.flags.isdisjoint(SESSION_OPTIONS):
            self.chosen_session = str(uuid.uuid4())
            return ["--session-id", self.chosen_session, *rest]
        return rest

    def _check_gateway(self) -> None:
        if (setting := loopholes.way_round_gateway(self._settings, self.environment)) is not None:
            self.way_round_gateway = setting
            self.notices.append(
                f"{setting} sends model calls past the gateway, so this run's cost will be unknown."
            )
        elif self.destinations()[_BASE_URL].address == ANTHROPIC_API:
            self.kept_features = {
                name: self.environment.get(name, value) for name, value in _FIRST_PARTY.items()
            }
            self.notices.append(
                "Claude Code's Remote Control does not work behind a gateway; --no-gateway keeps it."
            )

    def _hook_up(self, wiring: Wiring) -> HookEndpoint:
        unanswered = (
            refusals.BY_HOOK if self._settings.defines_hook("PermissionRequest") else refusals.NOT_APPROVED
        )
        hooks = self._hooks = Hooks(wiring.recorder, wiring.trail, unanswered, self.interactive)
        wiring.routes[_HOOK_ROUTE] = hooks.serve
        if self.interactive:
            self._watching = asyncio.create_task(hooks.watch_transcripts())
        self._proof_of_life = wiring.scratch / "session-started"
        return HookEndpoint(
            f"{wiring.address}/{_HOOK_ROUTE}",
            hooks.token,
            hooks.handlers,
            self._proof_of_life,
            wiring.approval_timeout_ms,
        )
