"""Which run a proxy records into: the supervised run around it, or one of its own."""

import contextlib
import functools
import hashlib
import os
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from counterfoil import jsonio
from counterfoil.capture import enclosing
from counterfoil.capture.terms import resolve
from counterfoil.formats.mcp import messages
from counterfoil.gate.attempts import checked_label
from counterfoil.gate.conditions import Closing, Wanted
from counterfoil.gate.requests import Lease, StartRun
from counterfoil.model.content import Content
from counterfoil.model.entries import AttemptEnded, AttemptStarted, Noted, RunStarted
from counterfoil.model.errors import CannotResume, CannotSupervise, RunBusy, RunNotFound
from counterfoil.model.state import Run
from counterfoil.model.vocabulary import PROXY_AGENT, UNNAMED_PROXY_KEY, NoteCode, Origin
from counterfoil.records.registrar import Registrar
from counterfoil.settings import Settings, read_layers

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
    keep_open: bool = False
    given: Settings = Settings()

    @property
    def label(self) -> str:
        """The server's name, or else the first word of its command that is no launcher and no option."""
        # An address may hold a secret anywhere but in its host.
        if "://" in self.command[0]:
            return self.server or urlsplit(self.command[0]).netloc
        words = (
            Path(word.rstrip("/")).name
            for word in self.command[:4]
            if not word.startswith("-") and "://" not in word
        )
        telling = (word for word in words if word.rstrip("0123456789.") not in _LAUNCHERS)
        return self.server or next(telling, Path(self.command[0]).name)[:60]


class Membership:
    def __init__(self, opened: Registrar, identity: Identity) -> None:
        self.opened, self.identity = opened, identity
        # Set in a run that outlives this proxy, so that its calls go into doubt if it dies alone.
        self.sender: str | None = None
        self._lease: Lease | None = None
        self._owns_attempt = self._is_supervised = False
        self._grant = enclosing.grant(opened.masker, identity.grant)
        if self._join_enclosing():
            return
        layers, parent = (
            read_layers(opened.home.path, Path.cwd(), identity.given),
            enclosing.run_id(os.environ),
        )
        self._resolve = functools.partial(
            resolve, opened, layers, Path.cwd(), parent=parent, restated=True, protected=True
        )
        self._terms = self._resolve()
        if identity.run is not None:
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
        return self.identity.server or (self.identity.label if self._is_supervised else "")

    def lease(self) -> Lease:
        # A client starts its servers in every session, and many get no call, so an unnamed run starts late.
        is_guest = self.sender is not None and not self._is_supervised and not self._owns_attempt
        if self._lease is None or (is_guest and not self._is_live(self._lease.run, self._lease.attempt)):
            self._lease = self._open_unnamed()
        return self._lease

    def note_description(self, request: jsonio.JsonObject, reply: jsonio.JsonObject) -> None:
        """Keep what the server said of itself, so that a replay of the supervised run need not start it."""
        method = jsonio.as_text(request.get("method"))
        if self._lease and enclosing.run_id(os.environ) and messages.describes_server(method):
            said = {name: reply[name] for name in ("result", "error") if name in reply}
            contents = {
                "params": Content(jsonio.dumps(messages.plain_params(request))),
                "reply": Content(jsonio.dumps(said)),
            }
            noted = Noted(NoteCode.SERVER_DESCRIBED, {"server": self.identity.label, "method": method})
            self.opened.gate.note(self._lease, Origin.PROXY, noted, None, contents)

    def leave(self, ended: AttemptEnded) -> Run | None:
        if self.sender is not None:
            self.opened.leave(self.sender)
        if self._lease is None or not self._owns_attempt:
            return None
        run = self.opened.attempts.end_as(
            self._lease, Closing(ended, unless_in_doubt=True, in_any_turn=True), Origin.PROXY
        )
        self.opened.tell_witnesses()
        return run

    def _join_enclosing(self) -> bool:
        if (run_id := enclosing.run_id(os.environ)) is None:
            return False
        try:
            run = self.opened.current(run_id)
        except RunNotFound:
            return False
        # A run of its own is what --run asks for, unless hooks have these same calls as steps already.
        if not run.attempts or (self.identity.run is not None and not run.attempts[-1].started.hooks):
            return False
        held = run.authority.presented.tokens if run.authority else None
        other_grant = (
            self.identity.grant is not None and self._grant is not None and tuple(self._grant.tokens) != held
        )
        if other_grant or self.identity.given != Settings():
            raise CannotSupervise(
                "This proxy is part of a supervised run, and is held to that run's grant, rules and limits. "
                "Give yours to `counterfoil run`, or put the rules in counterfoil.toml."
            )
        self._lease, self._is_supervised = self._join(run), True
        # An agent that has lost its run to another machine must not come back in by starting a proxy.
        if (own := os.environ.get(enclosing.ATTEMPT_VARIABLE, "")).isdecimal():
            self._lease = Lease(run.id, int(own))
        return True

    def _join(self, run: Run) -> Lease:
        if self.sender is None:
            self.sender = self.opened.join(run)
        return Lease(run.id, len(run.attempts))

    def _is_live(self, run_id: str, attempt: int) -> bool:
        summary = self.opened.summary(run_id)
        return summary.is_open and summary.attempt == attempt

    def _open_named(self, name: str) -> Lease:
        checked_label(self.opened.masker, name, "name")
        request = self._request(name, f"{PROXY_AGENT}:{_digest(self.identity.server, name)}")
        while True:
            newest = self.opened.newest_under(request.run.resume_key or "")
            lease, run = (None, None) if newest is None else self._resume_named(newest, request)
            if run is not None and run.cancellation is not None:
                # A restart must not undo a cancellation, so every call is refused in that run's name.
                return Lease(run.id, 0)
            if lease := lease or self.opened.attempts.start_under_key(request, newest):
                self._owns_attempt = True
                return lease

    def _resume_named(self, run_id: str, request: StartRun) -> tuple[Lease | None, Run]:
        deadline, known = time.monotonic() + PREDECESSOR_WAIT_S, self.opened.current(run_id)
        while self._is_live(run_id, len(known.attempts)) and time.monotonic() < deadline:
            time.sleep(_LOOK_AGAIN_S)
        request = self._resolve(resumed=run_id).applied_to(request)
        goes_on = self.identity.keep_open or self._is_being_retried(known)
        try:
            return self.opened.attempts.resume(run_id, request, Wanted(unfinished=not goes_on))
        except RunBusy as busy:
            raise RunBusy(
                f"{busy} Two servers that share a --run each need a name, given with --server."
            ) from None

    def _is_being_retried(self, run: Run) -> bool:
        """A client that fails may still close in good order. Its supervisor knows better, and has resumed it."""
        if run.parent_run is None or run.parent_run != enclosing.run_id(os.environ):
            return False
        with contextlib.suppress(RunNotFound):
            return self.opened.current(run.parent_run).attempts[-1].started_at > run.attempts[-1].started_at
        return False

    def _open_unnamed(self) -> Lease:
        """An open question that this server left in this folder carries over. Results do not: it is a new turn."""
        key = UNNAMED_PROXY_KEY + _digest(self.identity.label, str(Path.cwd()))
        name = f"mcp-{self.opened.masker.identifier(self.identity.label)}".replace(":", "-")
        lease = None
        for summary in reversed(self.opened.left_under(key)):
            may_ask = summary.effects_in_doubt or summary.effects_unheard
            if lease is None and (
                may_ask or (summary.is_open and not self._is_live(summary.id, summary.attempt))
            ):
                request = self._request(name, key, AttemptStarted(turn=f"session-{summary.attempt + 1}"))
                try:
                    lease, _ = self.opened.attempts.resume(summary.id, request, Wanted(open_question=True))
                except RunBusy:
                    # The session that has the doubt is still going on, so this one is its guest until it ends.
                    host = self.opened.current(summary.id)
                    if self.opened.terms_of(host.id).policy == self._terms.policy:
                        return self._join(host)
                except CannotResume:
                    continue
        lease = lease or self.opened.attempts.start(self._request(name, key))
        self._owns_attempt = True
        return lease

    def _request(self, name: str | None, key: str, attempt: AttemptStarted | None = None) -> StartRun:
        command = Content(jsonio.dumps({"argv": self.identity.command, "folder": str(Path.cwd())}))
        request = StartRun(
            RunStarted(PROXY_AGENT, name, enclosing.run_id(os.environ), resume_key=key),
            attempt or AttemptStarted(),
            {"command": command},
            self._grant,
            origin=Origin.PROXY,
        )
        return self._terms.applied_to(request)


def _digest(*parts: str | None) -> str:
    return hashlib.sha256(jsonio.dumps(parts)).hexdigest()[:32]
