"""Starts an ACP agent. The protocol's library takes a second to import, so it loads only when it is needed."""

from collections.abc import Mapping

from counterfoil import extras
from counterfoil.capture.drivers.audience import Audience
from counterfoil.capture.drivers.conversation import Abilities, Conversation
from counterfoil.capture.drivers.driver import Driver, Invocation, Wiring
from counterfoil.capture.process.agent_process import Command
from counterfoil.capture.process.pipes import Pipes
from counterfoil.model.errors import CannotSupervise


class AcpDriver(Driver):
    name = "acp"

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation)
        if not invocation.conversing:
            raise CannotSupervise(
                "An ACP agent takes its prompt from Counterfoil. Pass --prompt TEXT, or use `counterfoil prp runner`."
            )
        if not extras.is_installed("acp"):
            raise CannotSupervise(extras.missing("acp", "The ACP driver"))
        self.reports_tools = True
        # Whether it can resume is known once it has introduced itself.
        self.abilities = Abilities(requests=True)
        self._must_be_metered = self._used_gateway = False

    def launch(self, wiring: Wiring) -> Command:
        self._must_be_metered = wiring.must_be_metered
        if wiring.must_be_metered:
            wiring.recorder.tell_once(
                "A budget or a limit of tokens holds only if this agent honours ANTHROPIC_BASE_URL or "
                "OPENAI_BASE_URL. It is stopped if it reasons or calls a tool before the gateway has seen a model call."
            )
        return super().launch(wiring)

    def converse(self, pipes: Pipes, audience: Audience) -> Conversation:
        from counterfoil.capture.drivers.acp.conversation import AcpConversation

        return AcpConversation(pipes, audience, self)

    def check_supervision(self, headers: Mapping[str, str], *, offers_tools: bool) -> None:
        self._used_gateway = True

    def require_metered(self) -> None:
        """Call it at each sign of a model at work. It cannot find out an agent that sends us only some calls."""
        if self._must_be_metered and not self._used_gateway:
            raise CannotSupervise(
                "The agent is at work, but none of its model calls came through the gateway, so no budget or "
                "limit of tokens can hold. Make it use ANTHROPIC_BASE_URL or OPENAI_BASE_URL, or drop those."
            )
