"""The life of a run's attempts: start, stop, end, and recovery after a supervisor's death."""

import contextlib
import re

import msgspec

from counterfoil.gate import authority
from counterfoil.gate.requests import Lease, StartRun
from counterfoil.gate.steps import StepWriter
from counterfoil.journal.appending import Appender
from counterfoil.journal.journal import Journal
from counterfoil.journal.leases import Leases
from counterfoil.model import reducer
from counterfoil.model.entries import AttemptEnded, BudgetSet, StopDecided, StopReason
from counterfoil.model.errors import BadInput, RunNotFound
from counterfoil.model.money import usd_display
from counterfoil.model.state import Run
from counterfoil.model.vocabulary import Disposition, Origin, RunStatus, StopKind

NAME_CHARACTERS_MAX = 200
_RESERVED_NAME = re.compile(r"last|.*:\d+")


class Attempts:
    def __init__(self, journal: Journal, leases: Leases) -> None:
        self._journal, self._leases = journal, leases
        self._steps = StepWriter(journal)

    def start(self, request: StartRun) -> Lease:
        started = msgspec.structs.replace(
            request.run,
            name=self._checked_name(request.run.name),
            agent=self._journal.masker.identifier(request.run.agent),
        )
        draft = self._journal.draft_run(started.name)
        lease = Lease(draft.id, 1)
        payloads = self._journal.pack(lease.run, request.contents)
        login = self._journal.pack(lease.run, authority.login_contents(request.grant))
        self._leases.take(lease.run, lease.attempt)
        try:
            with self._journal.append(lease.run, draft) as commit:
                commit.add(started, Origin.SUPERVISOR, payloads=payloads)
                commit.add(request.attempt, Origin.SUPERVISOR, attempt=lease.attempt)
                if request.grant is not None:
                    presented = authority.present(
                        commit, request, request.grant, self._journal.home.revoked(commit.reader)
                    )
                    commit.add(presented, Origin.SUPERVISOR, attempt=lease.attempt, payloads=login)
        except BaseException:
            self._leases.forget(lease.run, lease.attempt)
            raise
        return lease

    def stop(self, lease: Lease, reason: StopReason) -> None:
        """Have the gate refuse whatever comes next. A stop that is already final keeps its reason."""
        with self._journal.append(lease.run) as commit:
            run, attempt = commit.run, commit.run.open_attempt
            if attempt is None:
                return
            paused = run.stop is not None and run.stop.kind == StopKind.BUDGET and attempt.started.interactive
            if run.stop is None or paused:
                commit.add(StopDecided(reason), Origin.SUPERVISOR, attempt=lease.attempt)

    def is_stopped(self, lease: Lease) -> bool:
        with self._journal.append(lease.run) as commit:
            return commit.run.stop is not None

    def end(self, lease: Lease, exit_code: int | None, *, interrupted_by_user: bool = False) -> Run:
        """End the attempt and give up its lease. Steps that are still open are left in doubt."""
        try:
            with self._journal.append(lease.run) as commit:
                if commit.run.open_attempt is not None:
                    self._close(
                        commit, _verdict(commit.run.stop, exit_code, interrupted_by_user), Origin.SUPERVISOR
                    )
        finally:
            self._leases.release(lease.run, lease.attempt)
        self._leases.forget(lease.run, lease.attempt)
        return commit.run

    def recover(self, run_id: str) -> None:
        """Record the end of an attempt whose supervisor died. It does nothing to a live or ended one."""
        with self._journal.append(run_id) as commit:
            attempt = commit.run.open_attempt
            if attempt is None or self._leases.is_held(run_id, attempt.number):
                return
            self._close(commit, reducer.death(commit.run), Origin.RECOVERY)
        self._leases.forget(run_id, attempt.number)

    def recover_abandoned(self) -> None:
        """A dead run's reservations would otherwise hold up the live runs that share its grant."""
        for run_id in self._leases.abandoned():
            with contextlib.suppress(RunNotFound):
                self.recover(run_id)

    def raise_budget(self, run_id: str, limit: int, by: str) -> Run:
        with self._journal.append(run_id) as commit:
            run, attempt = commit.run, commit.run.open_attempt
            if attempt is None or not self._leases.is_held(run_id, attempt.number):
                raise BadInput(f"Run {run_id[:8]} has ended. Start a new one with a higher --budget.")
            if run.budget is None:
                raise BadInput(
                    f"Run {run_id[:8]} has no budget to raise. A run gets one from `run --budget`."
                )
            if limit <= run.budget:
                raise BadInput(
                    f"The budget is already {usd_display(run.budget)}. Give the new total, above that."
                )
            commit.add(
                BudgetSet(limit, self._journal.masker.identifier(by)), Origin.PERSON, attempt=attempt.number
            )
            return run

    def _close(self, commit: Appender, ended: AttemptEnded, origin: str) -> None:
        for step in list(commit.run.open_steps.values()):
            self._steps.add_settled(commit, step, reducer.lost_outcome(step), origin, {})
        commit.add(ended, origin, attempt=len(commit.run.attempts))

    def _checked_name(self, name: str | None) -> str | None:
        if name is None:
            return None
        if not name.strip() or len(name) > NAME_CHARACTERS_MAX or not name.isprintable():
            raise BadInput(
                f"A run's name must be 1 to {NAME_CHARACTERS_MAX} printable characters. Pick another."
            )
        if _RESERVED_NAME.fullmatch(name):
            raise BadInput(
                f"The name {name} would be read as the last run, or as a step of one. Pick another."
            )
        return self._journal.masker.mask(name.encode())[0].decode(errors="replace")


def _verdict(stop: StopReason | None, exit_code: int | None, interrupted_by_user: bool) -> AttemptEnded:
    if stop is not None:
        status = RunStatus.FAILED if stop.kind == StopKind.FAULT else RunStatus.CANCELLED
        disposition = (
            Disposition.BLOCKED if stop.kind in (StopKind.BUDGET, StopKind.AUTHORITY) else Disposition.YIELDED
        )
        return AttemptEnded(status, disposition, stop, exit_code)
    if interrupted_by_user:
        reason = StopReason(StopKind.CANCEL, "user_interrupt", retryable=True)
        return AttemptEnded(RunStatus.CANCELLED, Disposition.YIELDED, reason, exit_code)
    if exit_code == 0:
        return AttemptEnded(RunStatus.SUCCEEDED, Disposition.DONE, exit_code=exit_code)
    return AttemptEnded(RunStatus.FAILED, Disposition.YIELDED, exit_code=exit_code)
