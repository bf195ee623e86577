"""What the calls of one gateway share."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from counterfoil.capture.gateway.input_bounds import InputBounds
from counterfoil.capture.gateway.upstream import Upstream
from counterfoil.capture.recorder import Recorder
from counterfoil.capture.tool_trail import Place, ToolTrail
from counterfoil.formats.conversations import Conversations
from counterfoil.prices.book import PriceBook


class AgentKnowledge(Protocol):
    """What only the agent's driver can read from a model request."""

    hooked: bool

    def place(self, headers: Mapping[str, str]) -> Place: ...

    def billing(self, headers: Mapping[str, str]) -> str: ...

    def check_supervision(self, headers: Mapping[str, str], *, offers_tools: bool) -> None:
        """Raises CannotSupervise if the request shows that the agent is loose."""


@dataclass
class Context:
    recorder: Recorder
    upstream: Upstream
    prices: PriceBook
    prices_ready: asyncio.Future[None]
    agent: AgentKnowledge
    trail: ToolTrail
    has_budget: bool
    conversations: Conversations = field(default_factory=Conversations)
    bounds: InputBounds = field(default_factory=InputBounds)
    # asyncio's lock is fair, so calls that wait for the budget get it in order.
    queue: asyncio.Lock = field(default_factory=asyncio.Lock)
    call_settled: asyncio.Event = field(default_factory=asyncio.Event)
