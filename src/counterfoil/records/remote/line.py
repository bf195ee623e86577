"""Asks the server about a run: with its ticket, the secrets that the request holds, and what is known of it."""

import contextlib
from collections.abc import Mapping
from typing import cast

import msgspec

from counterfoil.home import Home, Server
from counterfoil.masking import Masker
from counterfoil.model.access import UNAUTHENTICATED
from counterfoil.model.errors import Error, StoreDamaged, StoreError
from counterfoil.model.state import Run
from counterfoil.records.remote import wire
from counterfoil.records.remote.connection import ServerUnreachable, connect
from counterfoil.records.remote.following import Followed, Following
from counterfoil.records.remote.outbox import Outbox, Parcel
from counterfoil.records.remote.wire import Answer, Asked, Call, Procedure, Reply

# The faults of a server that may concern one run alone.
_OF_ONE_RUN = (Error.code, StoreDamaged.code)


class Line:
    def __init__(self, home: Home, server: Server, masker: Masker) -> None:
        self.outbox, self.following = Outbox(home), Following()
        # This process's as a sender, for a run in which it holds no attempt.
        self.sender_ticket = ""
        self._connection, self._masker, self._sender = connect(server), masker, wire.digest_of(server.token)

    def ask(
        self,
        procedure: Procedure[Asked, Answer],
        what: Asked,
        *,
        ticket: str = "",
        run_id: str = "",
        patience_s: float | None = None,
        reply_s: float = 30.0,
    ) -> Answer:
        """For what needs no view of a run."""
        call = self._call(what, run_id, 0, ticket)
        reply = self._connection.call(procedure.name, call, Reply, patience_s=patience_s, reply_s=reply_s)
        return _answer(procedure, reply)

    def about(
        self,
        run_id: str,
        procedure: Procedure[Asked, Answer],
        what: Asked,
        attempt: int = 0,
        *,
        ticket: str | None = None,
        news: bool = True,
        is_action: bool = False,
        secrets: Mapping[bytes, str] | None = None,
    ) -> Answer:
        """The run's kept outcomes go first, so that the server never decides without them."""
        followed = self.following.of(run_id)
        patience_s = 0 if followed.gave_up and not is_action else None
        call = self._call(what, run_id, attempt, ticket or self._ticket(followed), secrets)
        try:
            self.deliver_kept(followed, patience_s)
            reply = self._send(followed, procedure.name, call, patience_s, news=news)
        except ServerUnreachable:
            followed.gave_up = True
            raise
        return _answer(procedure, reply)

    def hand_in(self, run_id: str, procedure: Procedure[Asked, None], what: Asked, attempt: int = 0) -> None:
        """Returns once an outcome is with the server, or else on our disk."""
        followed = self.following.of(run_id)
        call = self._call(what, run_id, attempt, self._ticket(followed))
        try:
            if followed.kept or followed.gave_up:
                raise ServerUnreachable
            self._send(followed, procedure.name, call, 0, news=True)
        except Error as failure:
            if not _may_pass(failure):
                raise
            parcel = self.parcel(procedure, call)
            try:
                followed.kept.append((self.outbox.keep(run_id, parcel), parcel))
            except StoreError:
                self.about(run_id, procedure, what, attempt)
            if not isinstance(failure, ServerUnreachable):
                raise

    def view(self, run_id: str) -> Run:
        """With all that the server was last known to have."""
        followed = self.following.of(run_id)
        while (run := followed.run).count < max(followed.count, 1):
            self.about(run_id, wire.NEWS, None)
        return run

    def parcel(self, procedure: Procedure[Asked, None], call: Call) -> Parcel:
        return Parcel(procedure.name, msgspec.msgpack.encode(call), self._sender, self._connection.urls)

    def deliver_kept(self, followed: Followed, patience_s: float | None) -> None:
        while followed.kept:
            with followed.delivering:
                if not followed.kept:
                    return
                path, parcel = followed.kept[0]
                # One that the server refuses never holds up the rest.
                self._deliver(parcel, patience_s)
                del followed.kept[0]
                with contextlib.suppress(OSError):
                    path.unlink()
            followed.gave_up = False

    def deliver_left(self, run_id: str = "") -> None:
        """What processes on this machine left behind, for that run or for all. It does not wait for the server."""
        held_up: set[str] = set()
        with contextlib.suppress(Error, OSError):
            for path, parcel in self.outbox.due(run_id):
                if (of_run := path.name.partition("-")[0]) not in held_up and self._is_done_with(parcel):
                    path.unlink(missing_ok=True)
                else:
                    held_up.add(of_run)

    def _is_done_with(self, parcel: Parcel) -> bool:
        is_ours = parcel.sender == self._sender
        if not is_ours and set(parcel.servers).isdisjoint(self._connection.urls):
            return False
        try:
            return self._deliver(parcel, 0) or is_ours
        except Error as failure:
            if failure.code in _OF_ONE_RUN:
                return False
            raise

    def _deliver(self, parcel: Parcel, patience_s: float | None) -> bool:
        """Whether the server took it. Raises if it may yet."""
        try:
            self._connection.call(parcel.procedure, msgspec.Raw(parcel.call), Reply, patience_s=patience_s)
        except Error as failure:
            if _may_pass(failure):
                raise
            return False
        return True

    def _ticket(self, followed: Followed) -> str:
        return followed.ticket or self.sender_ticket

    def _call(
        self, what: object, run_id: str, attempt: int, ticket: str, secrets: Mapping[bytes, str] | None = None
    ) -> Call:
        data = wire.encode(what)
        found = {**self._masker.known_in(data), **(secrets or {})}
        return Call(msgspec.Raw(data), run_id, attempt, ticket, secrets=found)

    def _send(
        self, followed: Followed, name: str, call: Call, patience_s: float | None, *, news: bool
    ) -> Reply:
        seen, known = followed.run.count if news else None, followed.count
        call = msgspec.structs.replace(call, seen=seen)
        reply = self._connection.call(name, call, Reply, patience_s=patience_s)
        followed.gave_up = False
        if seen is not None and reply.count:
            followed.fold(seen, reply.news, reply.count, known)
        return reply


def _may_pass(failure: Error) -> bool:
    """Whether the same request may yet be taken, once the server is back or mended, or with another token."""
    return isinstance(failure, StoreError) or failure.code in (*_OF_ONE_RUN, UNAUTHENTICATED)


def _answer(procedure: Procedure[Asked, Answer], reply: Reply) -> Answer:
    try:
        return cast(Answer, msgspec.msgpack.decode(reply.answer, type=procedure.types[1]))
    except (ValueError, RecursionError) as cause:
        raise StoreError(
            f"The server's answer cannot be read: {cause}. Use the same version of Counterfoil as the server."
        ) from cause
