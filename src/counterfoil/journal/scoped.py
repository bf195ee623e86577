"""A store as one project sees it: another project's runs are not there. Budgets and the home stream are shared."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, cast

from counterfoil.journal.store import Reader, RunRow, Store, Writer
from counterfoil.model.entries import DEFAULT_PROJECT, HOME_STREAM
from counterfoil.model.sealed import SealedEntry


class ScopedStore:
    def __init__(self, whole: Store, project: str) -> None:
        self._whole, self._project = whole, project

    def read(self) -> AbstractContextManager[Reader]:
        return self._scoped(self._whole.read())

    def write(self) -> AbstractContextManager[Writer]:
        return self._scoped(self._whole.write())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._whole, name)

    @contextmanager
    def _scoped(self, transaction: AbstractContextManager[Reader]) -> Iterator[Writer]:
        with transaction as whole:
            yield cast(Writer, ScopedTransaction(cast(Writer, whole), self._project))


class ScopedTransaction:
    """Whatever changes a run follows `lock_run`, so that is the one writing method that must check."""

    def __init__(self, whole: Writer, project: str) -> None:
        self._whole, self._project = whole, project
        self._seen = {HOME_STREAM: True}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._whole, name)

    def run(self, run_id: str) -> RunRow | None:
        return self._if_ours(self._whole.run(run_id))

    def lock_run(self, run_id: str) -> RunRow | None:
        return self._if_ours(self._whole.lock_run(run_id))

    def runs(self, **choice: Any) -> list[RunRow]:
        choice["project"] = self._project
        return self._whole.runs(**choice)

    def stream_ids(self) -> list[str]:
        return list(filter(self._is_ours, self._whole.stream_ids()))

    def unpublished(self) -> list[str]:
        return list(filter(self._is_ours, self._whole.unpublished()))

    def entries(self, run_id: str, start: int = 0) -> Iterator[SealedEntry]:
        return self._whole.entries(run_id, start) if self._is_ours(run_id) else iter(())

    def entry(self, run_id: str, seq: int) -> SealedEntry | None:
        return self._whole.entry(run_id, seq) if self._is_ours(run_id) else None

    def payload(self, run_id: str, digest: str) -> bytes | None:
        return self._whole.payload(run_id, digest) if self._is_ours(run_id) else None

    def payloads(self, run_id: str, digests: Sequence[str]) -> dict[str, bytes]:
        return self._whole.payloads(run_id, digests) if self._is_ours(run_id) else {}

    def original(self, run_id: str, digest: str) -> bytes | None:
        return self._whole.original(run_id, digest) if self._is_ours(run_id) else None

    def newest_under(self, resume_key: str, project: str = DEFAULT_PROJECT) -> str | None:
        return self._whole.newest_under(resume_key, self._project)

    def runs_using(self, effect_key: str, project: str = DEFAULT_PROJECT) -> list[str]:
        return self._whole.runs_using(effect_key, self._project)

    def unfinished(self) -> list[tuple[str, RunRow]]:
        return [(key, row) for key, row in self._whole.unfinished() if self._if_ours(row)]

    def approvals(self, **choice: Any) -> list[tuple[str, str]]:
        return [(each, run_id) for each, run_id in self._whole.approvals(**choice) if self._is_ours(run_id)]

    def delete_stream(self, run_id: str) -> None:
        if self._is_ours(run_id):
            self._whole.delete_stream(run_id)

    def holders(self, claims: Sequence[int]) -> dict[int, str]:
        found = self._whole.holders(self._apart(claims))
        return dict(zip(self._apart(list(found)), found.values(), strict=True))

    def claims_of(self, run_id: str) -> list[int]:
        return self._apart(self._whole.claims_of(run_id))

    def add_claims(self, run_id: str, claims: Sequence[int]) -> int:
        return self._whole.add_claims(run_id, self._apart(claims))

    def delete_claims(self, claims: Sequence[int]) -> None:
        self._whole.delete_claims(self._apart(claims))

    def import_memo(self, key: str) -> bytes | None:
        return self._whole.import_memo(self._memo_key(key))

    def put_import_memo(self, key: str, memo: bytes) -> None:
        self._whole.put_import_memo(self._memo_key(key), memo)

    def _if_ours(self, row: RunRow | None) -> RunRow | None:
        if row is None:
            return None
        return row if self._seen.setdefault(row.id, row.project == self._project) else None

    def _is_ours(self, run_id: str) -> bool:
        return self._seen[run_id] if run_id in self._seen else self.run(run_id) is not None

    def _apart(self, claims: Sequence[int]) -> list[int]:
        """So that no project's import hides steps of another's. Applied twice, it gives the claims back."""
        if self._project == DEFAULT_PROJECT:
            return list(claims)
        # It loads OpenSSL, which listing runs has no need of.
        import hashlib

        mask = int.from_bytes(hashlib.sha256(self._project.encode()).digest()[:7])
        return [claim ^ mask for claim in claims]

    def _memo_key(self, key: str) -> str:
        return key if self._project == DEFAULT_PROJECT else f"{self._project}/{key}"


def scoped(store: Store, project: str | None) -> Store:
    return store if project is None else cast(Store, ScopedStore(store, project))
