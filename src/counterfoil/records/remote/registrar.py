"""The registrar of a home that is behind a server. This machine holds no signing key and no journal."""

import contextlib
import copy
from collections.abc import Sequence
from pathlib import Path

from counterfoil.ambient import SYSTEM
from counterfoil.evidence import access_tokens
from counterfoil.gate.interventions import NotInDoubt, Resolution
from counterfoil.gate.requests import Lease
from counterfoil.home import TOKEN_VARIABLE, Home, Server
from counterfoil.masking import Masker
from counterfoil.model import reducer
from counterfoil.model.entries import AccountSet, PayloadRef, StepRef
from counterfoil.model.errors import Coded, Error
from counterfoil.model.state import Run, Summary
from counterfoil.records.registrar import HeldTo
from counterfoil.records.remote import wire
from counterfoil.records.remote.attempts import RemoteAttempts
from counterfoil.records.remote.connection import patience
from counterfoil.records.remote.gate import RemoteGate
from counterfoil.records.remote.holding import Holding
from counterfoil.records.remote.line import Line
from counterfoil.records.remote.wire import Held


class RemoteRegistrar:
    can_stall = True

    def __init__(self, home: Home, server: Server) -> None:
        """It first delivers what earlier processes on this machine could not."""
        patience()
        self.home, self.masker, self.ambient, self._token = home, Masker(), SYSTEM, server.token
        self.masker.learn(server.token, TOKEN_VARIABLE)
        self._line = Line(home, server, self.masker)
        self._holding = Holding(self._line)
        self.gate, self.attempts = (
            RemoteGate(self._line, self.masker),
            RemoteAttempts(self._line, self._holding),
        )
        self._line.deliver_left()

    def current(self, run_id: str) -> Run:
        self._line.about(run_id, wire.NEWS, None)
        return self._line.view(run_id)

    def latest(self, lease: Lease) -> Run:
        """Raises once the attempt is no longer ours, or the server has been out of reach for too long."""
        if (failure := self._holding.failure) is not None:
            self._line.following.of(lease.run).gave_up = True
            raise failure
        run = self._line.view(lease.run)
        if run.attempts[lease.attempt - 1].ended is not None and run.cancellation is None:
            raise Coded(
                f"Run {run.id[:8]} was taken from this machine, which had not renewed its lease in time. "
                f"`counterfoil show {run.id[:8]}` has what became of it.",
                "lease_lost",
            )
        return run

    def load(self, reference: str) -> Run:
        run_id = self._line.ask(wire.FIND, reference)
        summary, run = self.summary(run_id), self.current(run_id)
        if run.open_attempt is not None and not summary.is_open and summary.attempt == len(run.attempts):
            reducer.presume_dead(run := copy.deepcopy(run))
        return run

    def summary(self, run_id: str) -> Summary:
        self._line.deliver_left(run_id)
        return self._line.about(run_id, wire.SUMMARY, None, news=False)

    def terms_of(self, run_id: str) -> HeldTo:
        return self._line.about(run_id, wire.TERMS, None, news=False, is_action=True)

    def newest_under(self, resume_key: str) -> str | None:
        return self._line.ask(wire.NEWEST, resume_key)

    def unfinished(self, key_prefix: str) -> list[Summary]:
        self._line.deliver_left()
        return self._line.ask(wire.UNFINISHED, key_prefix)

    def left_under(self, resume_key: str) -> list[Summary]:
        self._line.deliver_left()
        return self._line.ask(wire.LEFT, resume_key)

    def unfinished_children(self, run_id: str) -> list[Summary]:
        # An agent's programs die with it, and have left their wills here.
        self._line.deliver_left()
        return self._line.about(run_id, wire.CHILDREN, None, news=False)

    def account_limits(self, names: Sequence[str]) -> list[AccountSet]:
        return self._line.ask(wire.LIMITS, list(names))

    def secret(self, run_id: str) -> bytes:
        return self._line.following.of(run_id).secret or self._line.about(
            run_id, wire.SECRET, None, news=False
        )

    def whole(self, run: Run, ref: PayloadRef) -> bytes:
        return self._line.about(run.id, wire.WHOLE, ref, news=False)

    def shown(self, run_id: str, digest: str) -> bytes:
        return self._line.about(run_id, wire.SHOWN, digest, news=False)

    def blobs(self, run_id: str, digests: Sequence[str]) -> dict[str, bytes]:
        return self._line.about(run_id, wire.BLOBS, list(digests), news=False)

    def require_intact(self, run_id: str) -> None:
        self._line.about(run_id, wire.CHECK, None, news=False)

    def resolve(self, doubt: StepRef, resolution: Resolution) -> None:
        """Only for what a program's own `reconcile` has found."""
        asked = SYSTEM.new_id(8), doubt.step, resolution.done, resolution.why, resolution.result
        try:
            self._line.about(doubt.run, wire.RECONCILE, asked, news=False, is_action=True)
        except Coded as failure:
            raise NotInDoubt(str(failure)) if failure.code == NotInDoubt.code else failure from None

    def join(self, run: Run) -> str:
        held = Held(SYSTEM.new_id())
        with self._holding.taking(held):
            self._holding.keep(held, self._line.ask(wire.JOIN, None, ticket=held.ticket, run_id=run.id))
        self._line.sender_ticket = held.ticket
        return wire.digest_of(held.ticket)

    def leave(self, sender: str) -> None:
        self._holding.let_go(Held(self._line.sender_ticket), in_order=False)
        self._line.deliver_left()

    def export(self, run_id: str, path: Path) -> None:
        from counterfoil.records.export import output

        bundle = self._line.about(run_id, wire.BUNDLE, None, news=False)
        with output(path) as file:
            file.write(bundle)

    def tell_witnesses(self) -> None:
        """The server does, as it keeps the log."""

    def agent_variables(self, lease: Lease) -> dict[str, str]:
        token = access_tokens.for_run(self._token, lease.run)
        self.masker.learn(token, TOKEN_VARIABLE)
        return {TOKEN_VARIABLE: token}

    def heir_variables(self, lease: Lease) -> dict[str, str]:
        return {TOKEN_VARIABLE: self._token}

    def bury(self, run_id: str) -> None:
        self._line.deliver_left(run_id)

    def shelve_old_steps(self) -> None:
        self._line.following.blank_runs.are_shelved = True

    def while_forking(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def disown(self) -> None:
        self._line.outbox.disown()

    def close(self) -> None:
        self._holding.close()
        with contextlib.suppress(Error):
            for followed in self._line.following.with_outcomes():
                self._line.deliver_kept(followed, 0)
