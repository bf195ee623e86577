"""Which run a proxy records into: the supervised run around it, or one of its own."""

import contextlib
import hashlib
import os
import time
from pathlib import Path
from typing import NamedTuple

from counterfoil import jsonio
from counterfoil.capture import enclosing
from counterfoil.gate.attempts import unless_in_doubt
from counterfoil.gate.requests import Lease, StartRun
from counterfoil.model.content import Content
from counterfoil.model.entries import AttemptEnded, AttemptStarted, RunStarted
from counterfoil.model.errors import CannotResume, CannotSupervise, RunBusy, RunNotFound
from counterfoil.model.state import Run
from counterfoil.model.vocabulary import PROXY_AGENT, Disposition, Origin
from counterfoil.records import queries, witnessing
from counterfoil.records.writing import OpenHome

# The proxy of a client that has just died is still waiting for its server's last replies.
PREDECESSOR_WAIT_S = 10.0
_LOOK_AGAIN_S = 0.05
_LAUNCHERS = ("python", "node", "npx", "bunx", "bun", "deno", "uv", "uvx", "pipx", "docker", "run", "env")


class Identity(NamedTuple):
    """What the user said about this proxy. `command` is the server's, or its address."""

    command: list[str]
    run: str | None = None
    server: str | None = None
    grant: Path | None = None

    @property
    def label(self) -> str:
        """The server's name, or else the first word of its command that is no launcher and no option."""
        words = (Path(word.rstrip("/")).name for word in self.command[:4] if not word.startswith("-"))
        telling = (word for word in words if word.rstrip("0123456789.") not in _LAUNCHERS)
        return self.server or next(telling, Path(self.command[0]).name)[:60]


class Membership:
    def __init__(self, opened: OpenHome, identity: Identity) -> None:
        self.opened, self.identity = opened, identity
        # Set in a run that outlives this proxy, so that its calls go into doubt if it dies alone.
        self.sender: str | None = None
        self._lease: Lease | None = None
        self._owns_attempt = False
        self._grant = enclosing.grant(opened, identity.grant)
        if not self._join_enclosing() and identity.run is not None:
            self._lease = self._open_named(identity.run)

    @property
    def is_named(self) -> bool:
        return self._owns_attempt and self.identity.run is not None

    @property
    def has_run(self) -> bool:
        return self._lease is not None

    @property
    def scope(self) -> str:
        """What tells this server's tools from another's in the run. It must not change with the command."""
        return self.identity.server or (self.identity.label if self.sender else "")

    def lease(self) -> Lease:
        # A client starts its servers in every session, and many get no call, so an unnamed run starts late.
        self._lease = self._lease or self._open_unnamed()
        return self._lease

    def leave(self, ended: AttemptEnded) -> Run | None:
        if self.sender is not None:
            self.opened.leases.forget(self.sender, 0)
        if self._lease is None or not self._owns_attempt:
            return None
        run = self.opened.attempts.end_as(
            self._lease, lambda run: unless_in_doubt(ended, run, any_turn=True), Origin.PROXY
        )
        witnessing.submit_in_background(self.opened.store)
        return run

    def _join_enclosing(self) -> bool:
        if (run_id := enclosing.run_id(os.environ)) is None:
            return False
        try:
            run = self.opened.journal.current(run_id)
        except RunNotFound:
            return False
        # A run of its own is what --run asks for, unless hooks have these same calls as steps already.
        if not run.attempts or (self.identity.run is not None and not run.attempts[-1].started.hooks):
            return False
        held = run.authority.presented.tokens if run.authority else None
        if self.identity.grant is not None and self._grant is not None and tuple(self._grant.tokens) != held:
            raise CannotSupervise(
                "This proxy is part of a supervised run, and acts under that run's grant. Drop --grant."
            )
        self._lease, self.sender = Lease(run_id, len(run.attempts)), self.opened.journal.ambient.new_id()
        self.opened.leases.take(self.sender, 0)
        return True

    def _open_named(self, name: str) -> Lease:
        self.opened.attempts.checked_label(name, "name")
        request = self._request(name, f"{PROXY_AGENT}:{_digest(self.identity.server, name)}")
        while True:
            with self.opened.store.read() as reader:
                newest = reader.newest_under(request.run.resume_key or "")
            lease, run = (None, None) if newest is None else self._resume(newest, request)
            if run is not None and run.cancellation is not None:
                # A restart must not undo a cancellation, so every call is refused in that run's name.
                return Lease(run.id, 0)
            if lease := lease or self.opened.attempts.start_under_key(request, newest):
                self._owns_attempt = True
                return lease

    def _open_unnamed(self) -> Lease:
        """A doubt that this server left in this folder carries over. Settled effects do not: it is a new turn."""
        key = f"{PROXY_AGENT}:{_digest(self.identity.label, str(Path.cwd()))}"
        request = self._request(f"mcp-{self.opened.journal.masker.identifier(self.identity.label)}", key)
        with self.opened.store.read() as reader:
            left = [queries.stored_summary(row) for each, row in reader.unfinished() if each == key]
        lease = None
        for summary in reversed(left):
            if lease is None and (
                summary.effects_in_doubt or queries.is_abandoned(summary, self.opened.leases)
            ):
                turn = AttemptStarted(turn=f"session-{summary.attempt + 1}")
                with contextlib.suppress(CannotResume):
                    lease, _ = self._resume(
                        summary.id, self._request(summary.name, key, turn), only_in_doubt=True
                    )
        lease = lease or self.opened.attempts.start(request)
        self._owns_attempt = True
        return lease

    def _resume(
        self, run_id: str, request: StartRun, *, only_in_doubt: bool = False
    ) -> tuple[Lease | None, Run]:
        def wanted(run: Run) -> bool:
            finished = run.end is not None and run.end.disposition == Disposition.DONE
            return not finished and bool(run.effects.in_doubt or not only_in_doubt)

        deadline = time.monotonic() + PREDECESSOR_WAIT_S
        attempt = len(self.opened.journal.current(run_id).attempts)
        while self.opened.leases.is_held(run_id, attempt) and time.monotonic() < deadline:
            time.sleep(_LOOK_AGAIN_S)
        try:
            return self.opened.attempts.resume(run_id, request, wanted)
        except RunBusy as busy:
            raise RunBusy(f"{busy} Two servers that share a --run each need a --name.") from None

    def _request(self, name: str | None, key: str, attempt: AttemptStarted | None = None) -> StartRun:
        command = Content(jsonio.dumps({"argv": self.identity.command, "folder": str(Path.cwd())}))
        return StartRun(
            RunStarted(PROXY_AGENT, name, enclosing.run_id(os.environ), resume_key=key),
            attempt or AttemptStarted(),
            {"command": command},
            self._grant,
            origin=Origin.PROXY,
        )


def _digest(*parts: str | None) -> str:
    return hashlib.sha256(jsonio.dumps(parts)).hexdigest()[:32]
