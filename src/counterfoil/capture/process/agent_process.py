"""The supervisor's handle on the agent, through the watchdog."""

import asyncio
import contextlib
import errno
import json
import os
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from counterfoil.capture.process import MARKER_VARIABLE, terminal
from counterfoil.capture.process.pipes import Pipes
from counterfoil.model.errors import Error

EXIT_CANNOT_EXECUTE = 126
EXIT_NOT_FOUND = 127
# After TERM, before KILL.
END_GRACE_S = 3.0
_EXIT_BY_SIGNAL = 128


class Command(NamedTuple):
    argv: Sequence[str]
    environment: Mapping[str, str]
    folder: Path


class CannotStart(Error):
    code = "cannot_start"

    def __init__(self, program: str, error_number: int) -> None:
        missing = error_number == errno.ENOENT
        self.exit_code = EXIT_NOT_FOUND if missing else EXIT_CANNOT_EXECUTE
        remedy = "Check its name and your PATH." if missing else "Check that it is an executable file."
        super().__init__(f"Cannot start {program}: {os.strerror(error_number)}. {remedy}")


def shell_code(return_code: int) -> int:
    return return_code if return_code >= 0 else _EXIT_BY_SIGNAL - return_code


def own_module(name: str, *arguments: str) -> list[str]:
    # -P keeps the agent's working folder off the import path.
    return [sys.executable, "-P", "-m", name, *arguments]


class AgentProcess:
    def __init__(self, marker: str, environment: Mapping[str, str], pipes: Pipes | None = None) -> None:
        """Starts the watchdog, so that it is ready by the time that the agent is. It needs no loop yet.

        With `pipes` the agent has those as its standard streams, and not the terminal.
        """
        self._marker, self._pipes = marker, pipes
        self._starting: asyncio.Task[int | None] | None = None
        self._channel, theirs = socket.socketpair()
        with theirs, pipes.lend() if pipes else contextlib.nullcontext(()) as self._streams:
            theirs.set_inheritable(True)
            # In a group of its own, so that a signal to the whole job cannot take it too.
            self._watchdog = subprocess.Popen(
                own_module("counterfoil.capture.process.watchdog", str(theirs.fileno())),
                env=environment,
                close_fds=False,
                process_group=0,
            )
        self._channel.setblocking(False)
        self._unread = b""
        self._listening: asyncio.Task[None] | None = None
        self._has_orders = False

    @cached_property
    def exited(self) -> asyncio.Future[int | None]:
        """The shell's code for how the agent ended, or None if the watchdog died first."""
        return asyncio.get_running_loop().create_future()

    @cached_property
    def _ended(self) -> asyncio.Future[int | None]:
        return asyncio.get_running_loop().create_future()

    async def if_orphaned(self, argv: Sequence[str], variables: Mapping[str, str]) -> None:
        """Call it before `start`. The watchdog runs this once it has cleaned up behind a dead supervisor."""
        await self._order(if_orphaned=list(argv), heir_variables=dict(variables))

    async def start(self, command: Command) -> None:
        """Raises CannotStart."""
        # Never cut short, or a process could be running that nobody listens for.
        self._starting = asyncio.create_task(self._launch(command))
        if (error_number := await asyncio.shield(self._starting)) is not None:
            raise CannotStart(command.argv[0], error_number)

    async def is_started(self) -> bool:
        """Whether `start` was ever called. It waits for one that is under way."""
        if self._starting is not None:
            await asyncio.shield(self._starting)
        return self._starting is not None

    async def _launch(self, command: Command) -> int | None:
        if self._pipes is not None:
            await self._pipes.connect()
        await self._order(
            streams=list(self._streams),
            argv=list(command.argv),
            folder=str(command.folder),
            environment={**command.environment, MARKER_VARIABLE: self._marker},
            # Sharing our group gives the agent the terminal, its keys and job control, as the shell would.
            process_group=os.getpgrp() if self._pipes is None and terminal.has_terminal() else 0,
            marker=self._marker,
        )
        answer = await self._next_message()
        self._listening = asyncio.create_task(self._listen())
        return None if answer is None else answer.get("failed")

    async def signal(self, number: int) -> None:
        if await self.is_started():
            await self._order(signal=number)

    async def end_all(self, grace_s: float) -> int:
        """End the agent and all that it started. Returns how many processes that was."""
        if not await self.is_started():
            return 0
        await self._order(end=grace_s)
        if (count := await asyncio.shield(self._ended)) is None:
            from counterfoil.capture.process import tree

            count = await asyncio.to_thread(tree.end_all, lambda: tree.marked(self._marker), grace_s)
        return count

    def release(self) -> None:
        """Tell the watchdog that the run's end is recorded, so that it has nothing to recover."""
        with contextlib.suppress(OSError):
            self._channel.send(b'{"release":true}\n')
        self._channel.close()
        self._watchdog.wait()
        if self._pipes is not None:
            self._pipes.close()

    def release_if_unused(self) -> None:
        """One that has had orders stays, to clean up after whatever went wrong."""
        if not self._has_orders:
            self.release()

    async def _listen(self) -> None:
        while (message := await self._next_message()) is not None:
            if "exited" in message:
                self.exited.set_result(shell_code(message["exited"]))
            elif "ended" in message:
                self._ended.set_result(message["ended"])
                return
        for future in (self.exited, self._ended):
            if not future.done():
                future.set_result(None)

    async def _order(self, **order: object) -> None:
        self._has_orders = True
        with contextlib.suppress(OSError):
            await asyncio.get_running_loop().sock_sendall(self._channel, json.dumps(order).encode() + b"\n")

    async def _next_message(self) -> dict[str, int] | None:
        while b"\n" not in self._unread:
            try:
                received = await asyncio.get_running_loop().sock_recv(self._channel, 4096)
            except OSError:
                return None
            if not received:
                return None
            self._unread += received
        line, _, self._unread = self._unread.partition(b"\n")
        return dict(json.loads(line))
