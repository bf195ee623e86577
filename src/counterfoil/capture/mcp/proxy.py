"""The whole of `counterfoil mcp`: find the run, relay until one side goes, and record how that was."""

import asyncio
import os
from collections.abc import Callable, Mapping
from typing import NamedTuple

from counterfoil.capture.command_secrets import learn_command
from counterfoil.capture.mcp import ending
from counterfoil.capture.mcp.catalogue import Catalogue, ToolRules
from counterfoil.capture.mcp.ending import Parting
from counterfoil.capture.mcp.mediator import Mediator
from counterfoil.capture.mcp.membership import Identity, Membership
from counterfoil.capture.mcp.stdio import StdioRelay
from counterfoil.capture.replay import link, mcp_answers
from counterfoil.home import Home
from counterfoil.records.registrar import open_registrar


class Remote(NamedTuple):
    """A server on streamable HTTP. With `listen`, our clients come by HTTP too."""

    url: str
    headers: Mapping[str, str]
    listen: int | None = None


def run_proxy(
    home: Home, identity: Identity, rules: ToolRules, remote: Remote | None, tell: Callable[[str], None]
) -> int:
    """Returns the exit code."""
    replay = link.find(home)
    if replay is not None:
        replay.ask(link.ProxyStarted(identity.label))
    if replay is not None and not replay.goes_live:
        if remote is None or remote.listen is None:
            mcp_answers.stand_in_for_server(replay, identity.label)
            return 0
        from counterfoil.capture.replay import http_answers

        return asyncio.run(http_answers.stand_in_for_server(replay, identity.label, remote.listen, tell))
    parent, opened = os.getppid(), open_registrar(home)
    opened.shelve_old_steps()
    opened.masker.learn_environment(os.environ)
    learn_command(opened.masker, identity.command)
    for name, value in remote.headers.items() if remote else ():
        opened.masker.learn(value.rpartition(" ")[2], name.lower())
    membership = Membership(opened, identity)
    mediator = Mediator(membership, Catalogue(rules), tell)
    mediator.replay = replay
    ended = Parting(server_exit_code=1)
    try:
        ended = (
            StdioRelay(mediator, identity.command, tell).serve()
            if remote is None
            else _over_http(mediator, remote, tell)
        )
    finally:
        mediator.stop_admitting()
        mediator.give_up_all("client_hung_up", "")
        run = membership.leave(ending.verdict(ended, parent, named=membership.is_named))
        opened.close()
    for index in run.effects.in_doubt if run else ():
        tell(
            f"Step {run and run.id[:8]}:{index} is in doubt. `counterfoil resolve` lifts the hold on its tool."
        )
    return ended.exit_code


def _over_http(mediator: Mediator, remote: Remote, tell: Callable[[str], None]) -> Parting:
    from counterfoil.capture.mcp.http_bridge import HttpBridge
    from counterfoil.capture.mcp.http_front import HttpFront

    if remote.listen is None:
        return asyncio.run(HttpBridge(mediator, remote.url, remote.headers, tell).serve())
    return asyncio.run(HttpFront(mediator, remote.url, remote.listen, tell).serve())
