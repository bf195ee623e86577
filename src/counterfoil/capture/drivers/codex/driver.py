"""Starts Codex with this run's gateway, and with its hooks if the user has opted in; or refuses to."""

import asyncio
import contextlib
from collections.abc import Mapping

from counterfoil.capture.drivers.audience import Audience
from counterfoil.capture.drivers.codex import app_server, hooks, relay, servers
from counterfoil.capture.drivers.codex.arguments import (
    BYPASS_HOOK_TRUST,
    CODEX,
    Arguments,
    Mode,
    Option,
    read_arguments,
)
from counterfoil.capture.drivers.codex.configuration import override, read_configuration
from counterfoil.capture.drivers.codex.conversation import CodexConversation
from counterfoil.capture.drivers.codex.entrance import Entrance
from counterfoil.capture.drivers.codex.observer import Observer
from counterfoil.capture.drivers.codex.provider import BUILT_IN, KEY_VARIABLE, SDK_KEY_VARIABLE, find_provider
from counterfoil.capture.drivers.conversation import Abilities, Conversation
from counterfoil.capture.drivers.driver import Driver, Invocation, Wiring
from counterfoil.capture.gateway.destinations import Destination
from counterfoil.capture.process.agent_process import Command
from counterfoil.capture.process.pipes import Pipes
from counterfoil.capture.tool_trail import Place
from counterfoil.jsonio import as_object
from counterfoil.model.errors import CannotResume, CannotSupervise, Error

# The gateway's mount for the provider's address.
_MOUNT = "COUNTERFOIL_CODEX_URL"


class CodexDriver(Driver):
    name = "codex"

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation)
        arguments = read_arguments(invocation.argv)
        trusts_hooks = invocation.trust_hooks or arguments.has(BYPASS_HOOK_TRUST)
        self.hooked = invocation.hooks and trusts_hooks
        self._keeps_thread = not arguments.has("--ephemeral")
        self.reports_tools = self._keeps_thread or invocation.conversing
        self.abilities = Abilities(steer=True, resume=self._keeps_thread, requests=True)
        self._observer: Observer | None = None
        self._watching: asyncio.Task[None] | None = None

        assigned = CODEX.assignments(arguments.program)
        inherited = {**invocation.environment, **assigned}
        self._configuration = read_configuration(arguments, inherited, invocation.folder)
        self.environment = inherited | self._configuration.variables
        if self.hooked:
            hooks.require_hooks(arguments, self._configuration)
        if invocation.conversing:
            self._thread = app_server.thread_settings(arguments, invocation.folder, hooked=self.hooked)
            self._arguments = app_server.server_arguments(arguments)
        else:
            self._arguments = self._in_thread(arguments)
        self._provider = find_provider(self._arguments, self._configuration, self.environment)
        self.way_round_gateway = self._provider.way_round
        self.has_key_of_its_own = self._provider.key_variable not in (KEY_VARIABLE, SDK_KEY_VARIABLE)
        self._entrance = None
        if invocation.gateway and self._check_gateway():
            self._entrance = Entrance(
                self._provider, self.environment, assigned | self._configuration.variables
            )
        if invocation.hooks and not self.hooked:
            self.notices.append("Codex's tools are observed, and not blocked. --trust-hooks gates them.")

    def destinations(self) -> dict[str, Destination]:
        return super().destinations() | ({_MOUNT: self._provider.destination} if self._entrance else {})

    def launch(self, wiring: Wiring) -> Command:
        invocation, variables = self.invocation, self.run_variables(wiring)
        observer = self._observer = Observer(
            wiring,
            self._configuration.home / "sessions",
            hooked=self.hooked,
            conversing=invocation.conversing,
        )
        searches = self._entrance is None and not invocation.conversing
        self._watching = asyncio.create_task(observer.watch(searches=searches))
        self._tell = wiring.recorder.tell_once
        added = servers.server_options(self._configuration, {**self.environment, **variables})
        if self._entrance is not None:
            del variables[_MOUNT]
            if self._provider.lends_key:
                variables[KEY_VARIABLE] = self.environment[SDK_KEY_VARIABLE]
            variables |= self._entrance.open(wiring, _MOUNT, observer.before_request)
            added += self._entrance.options(
                wiring.address, self._providers() if wiring.must_be_metered else ()
            )
        if self.hooked:
            wiring.routes[relay.ROUTE] = observer.serve
            variables[relay.TOKEN_VARIABLE] = observer.token
            added += hooks.hook_options(self._configuration, wiring)
            if not invocation.conversing and not self._arguments.has(BYPASS_HOOK_TRUST):
                added.append(Option(BYPASS_HOOK_TRUST))
        if invocation.conversing:
            # Its log is kept as text.
            variables["NO_COLOR"] = "1"
            if self._key_to_hand_over():
                added.append(override("cli_auth_credentials_store", "ephemeral"))
        return Command(
            self._arguments.argv(added), {**invocation.environment, **variables}, invocation.folder
        )

    def converse(self, pipes: Pipes, audience: Audience) -> Conversation:
        assert self._observer is not None
        opening = app_server.ThreadStart(self._thread, self._resumed_thread(), self._key_to_hand_over())
        return CodexConversation(pipes, audience, self._observer, opening)

    async def finish(self) -> None:
        if self._watching is None or self._observer is None:
            return
        self._watching.cancel()
        with contextlib.suppress(asyncio.CancelledError, Error):
            await self._watching
        await self._observer.catch_up()
        has_thread = self._keeps_thread and self._observer.session is not None
        if has_thread and not self.invocation.conversing and not self._observer.found_rollout:
            self._tell(
                "Codex left no rollout file of its thread, so tool calls may be missing from the record."
            )

    def place(self, headers: Mapping[str, str]) -> Place:
        thread = headers.get("thread-id") if "x-openai-subagent" in headers else None
        return Place(self._observer.subagents.step(thread) if self._observer else None, thread)

    def check_supervision(self, headers: Mapping[str, str], *, offers_tools: bool) -> None:
        # Recent models are offered their tools within the input, so `offers_tools` says nothing.
        is_codex = "x-codex-turn-metadata" in headers
        if is_codex and self._observer is not None and self._observer.awaits_hooks:
            raise hooks.never_started()

    def _providers(self) -> list[str]:
        defined = as_object(self._configuration.values.get("model_providers"))
        return [
            BUILT_IN,
            *(name for name, table in defined.items() if "base_url" in as_object(table) and "." not in name),
        ]

    def _key_to_hand_over(self) -> str | None:
        if self._provider.lends_key and self._entrance is not None:
            return self.environment[SDK_KEY_VARIABLE]
        return self.environment[KEY_VARIABLE] if self._provider.key_variable == KEY_VARIABLE else None

    def _resumed_thread(self) -> str | None:
        resumption = self.invocation.resumption
        if resumption is None or resumption.session is None:
            return None
        if resumption.session and self._keeps_thread:
            return resumption.session
        if self.invocation.conversing:
            return None
        raise CannotResume("Codex kept no thread of this run that is known to us. Start a new run.")

    def _in_thread(self, arguments: Arguments) -> Arguments:
        if arguments.mode == Mode.INTERACTIVE:
            raise CannotSupervise(
                "Counterfoil does not supervise Codex's interactive screen, which can move work to a background "
                "server or the cloud. Use `codex exec TASK`, or `counterfoil run --prompt TASK -- codex`."
            )
        if arguments.mode == Mode.APP_SERVER:
            raise CannotSupervise(
                "The client of `codex app-server` can choose another provider, past the gateway. "
                "Use `codex exec`, or let Counterfoil be its client: `counterfoil prp runner -- codex`."
            )
        if not self._keeps_thread:
            self.notices.append(
                "With --ephemeral, only the scripts that the model writes are recorded, not the calls within them."
            )
        if (resumption := self.invocation.resumption) is None:
            return arguments
        if (thread := self._resumed_thread()) is not None:
            return arguments.resuming(thread, resumption.notice)
        if arguments.thread_command is None and arguments.operands not in ([], ["-"]):
            # It starts afresh with its own prompt.
            *before, prompt = arguments.operands
            return arguments._replace(operands=[*before, f"{prompt}\n\n{resumption.notice}"])
        self.notices.append(
            f"Codex starts afresh with a prompt that is not ours, so pass this on: {resumption.notice}"
        )
        return arguments

    def _check_gateway(self) -> bool:
        """Whether its model calls can be sent through the gateway."""
        if (setting := self._provider.way_round) is None:
            if self._provider.from_variable:
                self.notices.append(
                    "Codex itself ignores OPENAI_BASE_URL. The gateway forwards its calls there."
                )
            if self._provider.lends_key:
                self.notices.append(
                    f"Codex has no login, so it is given {SDK_KEY_VARIABLE} as {KEY_VARIABLE}."
                )
            return True
        self.notices.append(
            f"{setting} sends model calls past the gateway, so this run's cost will be unknown."
        )
        return False
