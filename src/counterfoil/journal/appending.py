"""The entries of one commit to one stream: encoded, chained, reduced and then signed."""

from collections.abc import Callable, Iterable, Mapping

import msgspec

from counterfoil.evidence import chain
from counterfoil.evidence.keys import SigningKey
from counterfoil.journal.store import Reader, RunRow, Writer
from counterfoil.model import reducer
from counterfoil.model.entries import (
    FORMAT_VERSION,
    AccountSet,
    ApprovalRequested,
    AttemptEnded,
    AttemptStarted,
    Body,
    Entry,
    Envelope,
    KeyAdded,
    PayloadRef,
    RunCancelled,
    RunStarted,
    SignedReceipt,
    StepOpened,
    encode,
)
from counterfoil.model.record import Record
from counterfoil.model.sealed import SealedEntry
from counterfoil.model.state import Balance, Run

_STARTS = (RunStarted, AttemptStarted)
_TURNS_OF_LIFE = (AttemptStarted, AttemptEnded, RunCancelled)


class PackedPayload(Record, frozen=True):
    ref: PayloadRef
    blob: bytes
    original: bytes | None = None


Packed = Mapping[str, PackedPayload]


class Appender:
    """`run` is up to date after each `add`, so that a decision can rest on the entries before it."""

    def __init__(self, writer: Writer, row: RunRow, run: Run, now: int) -> None:
        self.run, self.now = run, now
        # Whether the home stream must learn the new head: at a start, at an end and after any later entry.
        self.needs_anchor = False
        self._writer, self._row = writer, row
        self._accounts_before = dict(run.accounts)
        self._has_shared_locks = False
        self._added: list[tuple[int, SealedEntry]] = []
        self._request: str | None = None

    @property
    def reader(self) -> Reader:
        return self._writer

    @property
    def secret(self) -> bytes:
        return self._row.secret

    def answer(self, request: str | None) -> None:
        """Have the next entry say that it answers this request."""
        self._request = request

    def is_repeat(self, request: str | None) -> bool:
        """Whether the run has answered this request. If not, the next entry does."""
        if request in self.run.answered:
            return True
        self.answer(request)
        return False

    def lock_key(self, key: str) -> None:
        self._lock_shared_accounts()
        self._writer.lock_key(key)

    def balance(self, account: str) -> Balance:
        """What all runs have charged to an account, locked until this commit ends."""
        self._lock_shared_accounts()
        stored = self._writer.lock_account(account)
        now, before = self.run.accounts.get(account, Balance()), self._accounts_before.get(account, Balance())
        return Balance(
            stored.spent + now.spent - before.spent, stored.reserved + now.reserved - before.reserved
        )

    def erase(self, digests: Iterable[str], new_secret: bytes) -> None:
        """The old secret goes too, since with it a guess at erased content could be tested."""
        self._row = msgspec.structs.replace(self._row, secret=new_secret)
        self._writer.delete_originals(self.run.id)
        for digest in digests:
            self._writer.delete_payload(self.run.id, digest)

    def add(
        self,
        body: Body,
        origin: str,
        *,
        attempt: int | None = None,
        step: int | None = None,
        payloads: Packed | None = None,
        receipt: Callable[[int], SignedReceipt] | None = None,
    ) -> None:
        """`receipt` is called with the entry's position in the home."""
        run, payloads = self.run, payloads or {}
        position = self._writer.next_position()
        envelope = Envelope(
            v=FORMAT_VERSION,
            project=self._row.project,
            run=run.id,
            seq=run.count,
            type=body.TYPE,
            time=self.now,
            prev=run.head,
            origin=origin,
            attempt=attempt,
            step=step,
            request=self._request,
            body=msgspec.Raw(encode(body)),
            payloads={role: payload.ref for role, payload in payloads.items()},
            receipt=receipt(position) if receipt else None,
        )
        raw, self._request = encode(envelope), None
        entry = Entry(envelope, body, chain.entry_hash(raw))
        reducer.apply(run, entry)
        for payload in payloads.values():
            self._writer.add_payload(run.id, payload.ref.digest, payload.blob)
            if payload.original is not None:
                self._writer.add_original(run.id, payload.ref.digest, payload.original)
        self._index(body, position)
        self._added.append((position, SealedEntry(envelope.seq, raw, entry.hash)))
        self.needs_anchor |= isinstance(body, _STARTS) or run.open_attempt is None

    def seal(self, key: SigningKey, *, summary: bytes | None = None) -> None:
        """Write the entries, with a checkpoint on the last."""
        if not self._added:
            return
        run = self.run
        position, last = self._added[-1]
        checkpoint = chain.sign_checkpoint(key, run.id, run.count, run.head)
        self._added[-1] = position, msgspec.structs.replace(last, checkpoint=checkpoint)
        for position, sealed in self._added:
            self._writer.add_entry(run.id, position, sealed)
        for account, balance in sorted(run.accounts.items()):
            if balance != (before := self._accounts_before.get(account, Balance())):
                self._lock_shared_accounts()
                self._writer.charge_account(
                    account, Balance(balance.spent - before.spent, balance.reserved - before.reserved)
                )
        summary = summary or encode(run.summary())
        self._writer.update_run(
            msgspec.structs.replace(self._row, count=run.count, head=run.head, summary=summary)
        )

    def _lock_shared_accounts(self) -> None:
        """Commits reach balances and keys in differing orders, so each first locks the roots that its run shares."""
        if self._has_shared_locks:
            return
        self._has_shared_locks, run = True, self.run
        roots = {f"account:{each.account.partition('/')[0]}" for each in run.attempts if each.account}
        if run.authority is not None:
            roots.update(f"grant:{token}" for token in run.authority.presented.tokens[:1])
        for root in sorted(roots):
            self._writer.lock_key(root)

    def _index(self, body: Body, position: int) -> None:
        """Keep the tables that spare a reader from going through every run."""
        run = self.run
        if isinstance(body, StepOpened):
            if body.delivery is not None and body.delivery.shared and body.delivery.key is not None:
                self._writer.add_effect_key(body.delivery.key, run.id)
        elif isinstance(body, ApprovalRequested):
            if body.prompt_user is None:
                self._writer.add_approval(body.id, run.id, body.expires_at)
        elif isinstance(body, KeyAdded):
            self._writer.add_announced(body.public_key)
        elif isinstance(body, AccountSet):
            self._writer.put_account_limits(body)
        elif isinstance(body, _TURNS_OF_LIFE):
            if isinstance(body, AttemptEnded):
                self._writer.end_lease(run.id, len(run.attempts))
            if run.resume_key is not None:
                self._writer.put_resume_key(run.resume_key, run.id, position, finished=run.is_finished)
            elif run.is_finished:
                # Nothing will ever replay this run.
                self._writer.delete_originals(run.id)
