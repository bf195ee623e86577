"""The narrow interface that a database must offer. One contract suite tests each implementation."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from counterfoil.model.access import Lock, TokenInfo
from counterfoil.model.entries import DEFAULT_PROJECT, AccountSet
from counterfoil.model.record import Record
from counterfoil.model.sealed import SealedEntry
from counterfoil.model.state import Balance


class RunRow(Record, frozen=True):
    """A stream's row. Only `secret`, which salts its payloads, cannot be rebuilt from its entries."""

    id: str
    project: str
    secret: bytes
    name: str | None
    started_at: int
    count: int
    head: str
    summary: bytes


class WitnessRow(Record, frozen=True):
    """A witness that the log submits to. `refusal` is the last one that it gave, until it next cosigns."""

    key: str
    url: str
    size: int = 0
    refusal: str | None = None


class TokenRow(Record, frozen=True):
    info: TokenInfo
    lock: Lock


class Reader(Protocol):
    """One consistent view of the store."""

    def run(self, run_id: str) -> RunRow | None: ...

    def runs(
        self,
        *,
        id_prefix: str = "",
        name: str | None = None,
        project: str | None = None,
        limit: int | None = None,
    ) -> list[RunRow]:
        """Newest first, without the home stream or an import that is not yet published."""

    def stream_ids(self) -> list[str]:
        """Every id that has entries, whether or not it still has a row."""

    def entries(self, run_id: str, start: int = 0) -> Iterator[SealedEntry]: ...

    def entry(self, run_id: str, seq: int) -> SealedEntry | None:
        """One entry, without its checkpoint."""

    def payload(self, run_id: str, digest: str) -> bytes | None: ...

    def payloads(self, run_id: str, digests: Sequence[str]) -> dict[str, bytes]:
        """Those of these payloads that the run has."""

    def original(self, run_id: str, digest: str) -> bytes | None:
        """The encrypted, unmasked form of a payload."""

    def newest_under(self, resume_key: str, project: str = DEFAULT_PROJECT) -> str | None:
        """The id of the run that was last started under this key."""

    def unfinished(self) -> list[tuple[str, RunRow]]:
        """Each run that has a resume key and is not finished, with that key, oldest first."""

    def runs_using(self, effect_key: str, project: str = DEFAULT_PROJECT) -> list[str]: ...

    def account_limits(self, names: Sequence[str] | None = None) -> list[AccountSet]:
        """The limits of these accounts, or of all, by name."""

    def balance(self, account: str) -> Balance: ...

    def approvals(self, *, id_prefix: str = "", expiring_after: int = 0) -> list[tuple[str, str]]:
        """The id and the run of each approval that was requested, soonest to expire first."""

    def shared_keys(self) -> dict[str, str]:
        """The id of each key that all the users of a database must share, by its file's name."""

    def is_announced(self, public_key: str) -> bool:
        """Whether the home stream has this key. A verifier reads the stream itself."""

    def witnesses(self) -> list[WitnessRow]: ...

    def early_spans(self, run_id: str) -> dict[int, bytes]:
        """By their claims, the spans of a received trace that wait for a parent, or for an agent at work."""

    def due_traces(self, now: int) -> list[tuple[str, str]]:
        """The project and the run of each trace with a span that has waited long enough."""

    def token(self, token_id: str) -> TokenRow | None: ...

    def tokens(self) -> list[TokenRow]:
        """Oldest first."""

    def cosigned(self, size_min: int) -> Iterator[str]:
        """The log's cosigned checkpoints of at least this size, smallest first."""

    def unpublished(self) -> list[str]:
        """The ids of imports that are under way, or were cut short."""

    def holders(self, claims: Sequence[int]) -> dict[int, str]:
        """The run that holds each of these, if any does. A claim is for a step that several logs may repeat."""

    def claims_of(self, run_id: str) -> list[int]:
        """As many as fit in memory. It may read every claim, so it is for cleaning up alone."""

    def import_memo(self, key: str) -> bytes | None:
        """What an import noted, so that the next need not do the same work."""


class Writer(Reader, Protocol):
    """One transaction. Against deadlock, lock a run, keys and accounts as `Appender` does, then the home stream."""

    def add_run(self, row: RunRow) -> None:
        """Does nothing if the id exists."""

    def lock_run(self, run_id: str) -> RunRow | None:
        """The run's latest row, which no other writer can change until this transaction ends."""

    def update_run(self, row: RunRow) -> None: ...

    def next_position(self) -> int:
        """A number above that of every entry committed so far, in any run."""

    def add_entry(self, run_id: str, position: int, entry: SealedEntry) -> None: ...

    def add_payload(self, run_id: str, digest: str, blob: bytes) -> None:
        """Does nothing if the run already has this digest."""

    def add_entries(self, run_id: str, entries: Sequence[tuple[int, bytes, str]]) -> None:
        """Each is a number, bytes and a hash. They take the next positions, and have no checkpoint."""

    def add_payloads(self, run_id: str, blobs: Mapping[str, bytes]) -> None:
        """As `add_payload`, for each digest."""

    def add_claims(self, run_id: str, claims: Sequence[int]) -> int:
        """Returns how many of them were free. The others keep their holder."""

    def delete_claims(self, claims: Sequence[int]) -> None: ...

    def put_import_memo(self, key: str, memo: bytes) -> None: ...

    def trim_stream(self, run_id: str, rows: int) -> bool:
        """Delete up to so many entries and payloads of an unpublished import. False once there are none."""

    def delete_payload(self, run_id: str, digest: str) -> None: ...

    def add_original(self, run_id: str, digest: str, blob: bytes) -> None:
        """Does nothing if the run already has this digest."""

    def delete_originals(self, run_id: str) -> None: ...

    def lock_key(self, key: str) -> None:
        """Until this transaction ends, no other gets past its own lock of this resume key or effect key."""

    def put_resume_key(self, resume_key: str, run_id: str, position: int, *, finished: bool) -> None:
        """A run keeps the position that it first had."""

    def add_effect_key(self, effect_key: str, run_id: str) -> None: ...

    def delete_stream(self, run_id: str) -> None:
        """Only for an import that was never published."""

    def lock_account(self, account: str) -> Balance:
        """An account that was never charged has a balance of nothing."""

    def charge_account(self, account: str, change: Balance) -> None: ...

    def put_account_limits(self, terms: AccountSet) -> None:
        """Terms with no limit remove the row."""

    def add_approval(self, approval_id: str, run_id: str, expires_at: int) -> None: ...

    def add_early_spans(
        self, run_id: str, project: str, spans: Mapping[int, bytes], received_at: int, due_at: int | None
    ) -> None: ...

    def delete_early_spans(self, run_id: str, claims: Sequence[int]) -> None: ...

    def expire_early_spans(self, *, received_before: int) -> None:
        """One that has a time when it is due stays."""

    def add_token(self, row: TokenRow) -> None:
        """Does nothing if the id exists."""

    def revoke_token(self, token_id: str, at: int) -> None: ...

    def delete_tokens(self, *, expired_before: int) -> None: ...

    def end_lease(self, run_id: str, attempt: int) -> None:
        """If it is a timed one, it can never be renewed again."""

    def put_shared_key(self, name: str, key_id: str) -> None: ...

    def add_announced(self, public_key: str) -> None: ...

    def put_witness(self, row: WitnessRow) -> None: ...

    def delete_witness(self, key: str) -> None: ...

    def put_cosigned(self, size: int, note: str) -> None: ...


class Store(Protocol):
    """Safe to share between threads. Failures are raised as StoreError."""

    def read(self) -> AbstractContextManager[Reader]: ...

    def write(self) -> AbstractContextManager[Writer]:
        """Commits durably on a clean exit, and leaves nothing behind otherwise."""

    def scrub(self) -> None:
        """Leave no trace in the store's own files of what was deleted."""

    def check_structure(self) -> None:
        """Raises StoreDamaged if the database's own pages are."""

    def disconnected(self) -> AbstractContextManager[None]:
        """To be held across a fork."""

    def close(self) -> None: ...
