"""Relays between a client on our stdio and a server that we start, with a thread for each direction."""

import contextlib
import queue
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence

from counterfoil.capture.mcp.ending import LAST_REPLIES_WAIT_S, Parting, heeded_signals
from counterfoil.capture.mcp.lines import TOO_LARGE, TOO_LARGE_ANSWER, LineWriter, read_lines
from counterfoil.capture.mcp.mediator import Mediator, Routed
from counterfoil.capture.process import tree
from counterfoil.capture.process.agent_process import CannotStart, shell_code
from counterfoil.formats.mcp import messages
from counterfoil.journal.reading import excerpt

_EXIT_WAIT_S = 2.0
_TERM_WAIT_S = 1.0
# A process that the server left behind may hold its output open for good.
_DRAIN_WAIT_S = 1.0
_POLL_S = 0.01
_CLIENT_CLOSED, _SERVER_ENDED = -1, -2


class StdioRelay:
    def __init__(self, mediator: Mediator, command: Sequence[str], tell: Callable[[str], None]) -> None:
        self._mediator, self._tell = mediator, tell
        # A signal's number, or one of the two ends above. This queue may be used from a signal handler.
        self._events: queue.SimpleQueue[int] = queue.SimpleQueue()
        for number in heeded_signals():
            signal.signal(number, lambda number, _: self._events.put(number))
        try:
            self._server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        except OSError as cause:
            raise CannotStart(command[0], cause.errno or 0) from cause
        assert self._server.stdin is not None and self._server.stdout is not None
        self._server_input, self._server_output = self._server.stdin, self._server.stdout
        self._to_client, self._to_server = LineWriter(1), LineWriter(self._server_input.fileno())
        self._relaying = threading.Event()

    def serve(self) -> Parting:
        replies = self._start(self._relay_server, _SERVER_ENDED)
        self._start(self._relay_client, _CLIENT_CLOSED)
        self._start(self._server.wait, _SERVER_ENDED)
        event = self._events.get()
        self._mediator.stop_admitting()
        if event == _SERVER_ENDED:
            return self._after_server(replies)
        # A client may close its side and still read what is due, as in a shell pipeline.
        if event == _CLIENT_CLOSED:
            self._wait_while(lambda: self._mediator.awaits_replies, _EXIT_WAIT_S)
        cut_short = self._mediator.awaits_effects
        self._mediator.give_up_all("client_hung_up", "", for_good=False)
        if event == _CLIENT_CLOSED:
            self._wait_while(lambda: self._mediator.awaits_effects, LAST_REPLIES_WAIT_S - _EXIT_WAIT_S)
            self._server_input.close()
            self._wait_while(lambda: True, _EXIT_WAIT_S)
        self._end_server(replies)
        return Parting(None if event == _CLIENT_CLOSED else event, None, cut_short)

    def _after_server(self, replies: threading.Thread) -> Parting:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._server.wait(_TERM_WAIT_S)
        self._end_server(replies)
        code = shell_code(self._server.wait())
        why = f"The server ended with code {code} before it answered."
        for answer in (answers := self._mediator.give_up_all("server_died", why)):
            self._to_client.write(answer)
        if answers or code:
            self._tell(f"The MCP server ended with code {code}.")
        return Parting(server_exit_code=code or (1 if answers else 0))

    def _end_server(self, replies: threading.Thread) -> None:
        if self._server.poll() is None:
            tree.end_all(tree.descendants, _TERM_WAIT_S)
        replies.join(_DRAIN_WAIT_S)
        while replies.is_alive() and self._relaying.is_set() and self._events.qsize() <= 1:
            replies.join(_DRAIN_WAIT_S)

    def _wait_while(self, condition: Callable[[], bool], limit_s: float) -> None:
        """Until the server ends or a signal comes, at most."""
        deadline = time.monotonic() + limit_s
        while condition() and self._events.empty() and time.monotonic() < deadline:
            time.sleep(_POLL_S)

    def _start(self, work: Callable[[], object], event: int) -> threading.Thread:
        def run() -> None:
            try:
                work()
            finally:
                self._events.put(event)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def _relay_client(self) -> None:
        for line in read_lines(0):
            if line is None:
                self._to_client.write(TOO_LARGE_ANSWER)
                continue
            routed = self._mediator.from_client(line)
            if (parked := routed.parked) is None:
                self._pass_on(routed)
            else:
                threading.Thread(target=lambda parked=parked: self._pass_on(parked()), daemon=True).start()

    def _pass_on(self, routed: Routed) -> None:
        self._to_client.write(routed.answer)
        if not self._to_server.write(routed.onward):
            for ticket in routed.tickets:
                self._to_client.write(
                    self._mediator.never_sent(ticket, "The server has gone, so this was not sent.")
                )

    def _relay_server(self) -> None:
        for line in read_lines(self._server_output.fileno()):
            self._relaying.set()
            if line is None:
                # Nothing says which request it answered.
                for answer in self._mediator.give_up_all("reply_too_large", TOO_LARGE, for_good=False):
                    self._to_client.write(answer)
            else:
                self._relay_line(line)
            self._relaying.clear()

    def _relay_line(self, line: bytes) -> None:
        if (members := messages.parse(line)) is None:
            start = messages.salvage(line) or len(line)
            self._tell(f"The server printed this on stdout, which is no message: {excerpt(line[:start])}")
            self._mediator.note_junk()
            members, line = messages.parse(line[start:]), line[start:]
        if members is not None:
            self._mediator.from_server(members)
            self._to_client.write(line)
