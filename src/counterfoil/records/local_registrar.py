"""The registrar of a home whose journal this process opens itself."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from counterfoil.gate.interventions import Resolution
from counterfoil.gate.requests import Lease
from counterfoil.gate.terms import read_policy
from counterfoil.journal import reading
from counterfoil.model.entries import AccountSet, PayloadRef, StepRef
from counterfoil.model.state import Run, Summary
from counterfoil.records import queries
from counterfoil.records.registrar import HeldTo
from counterfoil.records.writing import OpenHome


class LocalRegistrar:
    can_stall = False

    def __init__(self, opened: OpenHome) -> None:
        self.home, self.gate, self.attempts = opened.home, opened.gate, opened.attempts
        self.masker, self.ambient = opened.journal.masker, opened.journal.ambient
        self.opened = opened
        self._journal, self._store, self._leases = opened.journal, opened.journal.store, opened.leases

    def current(self, run_id: str) -> Run:
        return self._journal.current(run_id)

    def latest(self, lease: Lease) -> Run:
        return self._journal.current(lease.run)

    def load(self, reference: str) -> Run:
        return queries.load_run(self._store, self._leases, reference)

    def summary(self, run_id: str) -> Summary:
        with self._store.read() as reader:
            stored = queries.stored_summary(reading.require_row(reader, run_id))
        return queries.up_to_date(self._store, self._leases, stored)

    def terms_of(self, run_id: str) -> HeldTo:
        run = self._journal.current(run_id)
        return HeldTo(
            run.id, None if run.erasures else read_policy(self._journal, run), run.account, run.limits
        )

    def newest_under(self, resume_key: str) -> str | None:
        with self._store.read() as reader:
            return reader.newest_under(resume_key)

    def unfinished(self, key_prefix: str) -> list[Summary]:
        return queries.unfinished(self._store, self._leases, key_prefix)

    def left_under(self, resume_key: str) -> list[Summary]:
        with self._store.read() as reader:
            return [queries.stored_summary(row) for key, row in reader.unfinished() if key == resume_key]

    def unfinished_children(self, run_id: str) -> list[Summary]:
        return queries.unfinished_children(self._store, self._leases, run_id)

    def account_limits(self, names: Sequence[str]) -> list[AccountSet]:
        with self._store.read() as reader:
            return reader.account_limits(names)

    def secret(self, run_id: str) -> bytes:
        return self._journal.secret(run_id)

    def whole(self, run: Run, ref: PayloadRef) -> bytes:
        with self._store.read() as reader:
            return self._journal.whole(reader, run, ref)

    def shown(self, run_id: str, digest: str) -> bytes:
        with self._store.read() as reader:
            return reading.read_payload(reader, run_id, digest).content

    def blobs(self, run_id: str, digests: Sequence[str]) -> dict[str, bytes]:
        with self._store.read() as reader:
            return reader.payloads(run_id, digests)

    def require_intact(self, run_id: str) -> None:
        from counterfoil.records import audit

        with self._store.read() as reader:
            audit.require_intact(reader, run_id, reading.home_keys(reader), ())

    def resolve(self, doubt: StepRef, resolution: Resolution) -> None:
        self.opened.interventions.resolve(doubt, resolution)

    def join(self, run: Run) -> str:
        self._leases.take(sender := self.ambient.new_id(), 0)
        return sender

    def leave(self, sender: str) -> None:
        self._leases.forget(sender, 0)

    def export(self, run_id: str, path: Path) -> None:
        from counterfoil.records.export import ExportOptions, export_stored

        export_stored(self.home, self._store, run_id, ExportOptions(path))

    def tell_witnesses(self) -> None:
        from counterfoil.records import witnessing

        if self.home.has_journal():
            witnessing.submit_in_background(self._store)

    def agent_variables(self, lease: Lease) -> dict[str, str]:
        return {}

    def heir_variables(self, lease: Lease) -> dict[str, str]:
        return {}

    def bury(self, run_id: str) -> None:
        self.attempts.recover(run_id)

    def shelve_old_steps(self) -> None:
        self._journal.blank_runs.are_shelved = True

    def while_forking(self) -> AbstractContextManager[object]:
        return self.opened.store.disconnected()

    def disown(self) -> None:
        self._leases.disown()

    def close(self) -> None:
        self.opened.store.close()
