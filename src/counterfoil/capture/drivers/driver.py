"""The one interface between the supervisor and an agent. As it stands, it drives any plain command."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from counterfoil.capture import enclosing, http_proxies
from counterfoil.capture.drivers.audience import Audience
from counterfoil.capture.drivers.conversation import Abilities, CommandConversation, Conversation
from counterfoil.capture.gateway.destinations import Destination, find_destinations
from counterfoil.capture.listener import Handler
from counterfoil.capture.process.agent_process import Command
from counterfoil.capture.process.pipes import LINE_BYTES_MAX, Pipes
from counterfoil.capture.recorder import Recorder
from counterfoil.capture.tool_trail import Place, ToolTrail
from counterfoil.model.pricing import Billing

_SUBSCRIPTION_TOKEN = "Bearer sk-ant-oat"
# These logins get a token of the same shape, and are billed.
_BILLED_LOGINS = ("ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID")


class Resumption(NamedTuple):
    """What to tell the agent, and the session of its own to go on in, if it had begun one."""

    notice: str
    session: str | None


class Invocation(NamedTuple):
    """What the user asked to run, and how closely to watch it."""

    argv: Sequence[str]
    environment: Mapping[str, str]
    folder: Path
    gateway: bool = True
    hooks: bool = True
    on_terminal: bool = False
    resumption: Resumption | None = None
    # Whether we give the agent its prompt and hear its answers, over its standard streams.
    conversing: bool = False
    # The user's consent to hooks that weaken the agent's own protections.
    trust_hooks: bool = False


class Wiring(NamedTuple):
    """What a started run offers its driver."""

    recorder: Recorder
    trail: ToolTrail
    address: str
    routes: dict[str, Handler]
    gateway_variables: Mapping[str, str]
    scratch: Path
    approval_timeout_ms: int
    # Whether a budget or a limit of tokens needs each model call to pass the gateway.
    must_be_metered: bool


class Driver:
    """One is made for each run. Making it raises CannotSupervise, before anything has started."""

    name: ClassVar[str] = "command"
    line_bytes_max: ClassVar[int] = LINE_BYTES_MAX

    def __init__(self, invocation: Invocation) -> None:
        self.invocation = invocation
        # What the agent will act on, its own settings files included.
        self.environment: Mapping[str, str] = invocation.environment
        self.hooked = False
        # Whether it reports the agent's tool calls itself, so that none is to be read from model traffic.
        self.reports_tools = False
        self.abilities = Abilities()
        # Whether a person is at a prompt, who can raise a spent budget and carry on.
        self.interactive = False
        # Whether the agent exits with 0 after Ctrl-C, though its work was cut short.
        self.hides_interrupts = False
        self.notices: list[str] = []
        self.could_start = True
        # A session that we chose for the agent, since nothing of its own will name one.
        self.chosen_session: str | None = None
        # The setting, if any, that sends its model calls past the gateway.
        self.way_round_gateway: str | None = None
        # Why its calls seem likely to miss the gateway, and the remedy.
        self.may_miss_gateway: str | None = None
        # Whether it takes its key from somewhere that --hold-key does not reach.
        self.has_key_of_its_own = False

    def destinations(self) -> dict[str, Destination]:
        return find_destinations(self.environment, self.invocation.folder)

    def launch(self, wiring: Wiring) -> Command:
        return Command(
            self.invocation.argv,
            {**self.invocation.environment, **self.run_variables(wiring)},
            self.invocation.folder,
        )

    def run_variables(self, wiring: Wiring) -> dict[str, str]:
        lease, resumption = wiring.recorder.lease, self.invocation.resumption
        return {
            **wiring.gateway_variables,
            **wiring.recorder.agent_variables(),
            **http_proxies.exempting_loopback(self.environment),
            enclosing.RUN_VARIABLE: lease.run,
            enclosing.ATTEMPT_VARIABLE: str(lease.attempt),
            "COUNTERFOIL_NOTICE": resumption.notice if resumption else "",
        }

    def converse(self, pipes: Pipes, audience: Audience) -> Conversation:
        """Called after `launch`, if the invocation is `conversing`."""
        return CommandConversation(pipes, audience)

    async def finish(self) -> None:
        """Record what can still be learnt, now that the agent has gone."""

    def place(self, headers: Mapping[str, str]) -> Place:
        return Place()

    def billing(self, headers: Mapping[str, str]) -> str:
        by_login = headers.get("authorization", "").startswith(_SUBSCRIPTION_TOKEN)
        if by_login and not any(self.environment.get(name) for name in _BILLED_LOGINS):
            return Billing.SUBSCRIPTION
        return Billing.BILLED

    def check_supervision(self, headers: Mapping[str, str], *, offers_tools: bool) -> None:
        """Raises CannotSupervise if a model request shows that the agent is loose."""
