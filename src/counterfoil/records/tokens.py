"""Makes, lists and revokes a server's tokens. People's sessions are tokens too."""

import re
from contextlib import closing
from typing import NamedTuple

import msgspec

from counterfoil.ambient import SYSTEM
from counterfoil.evidence import access_tokens
from counterfoil.evidence.keys import PublicKey
from counterfoil.home import Home
from counterfoil.journal import opening
from counterfoil.journal.store import Store, TokenRow
from counterfoil.model.access import Caller, Lock, TokenInfo, TokenKind, checked_project
from counterfoil.model.durations import DURATION_DAYS_MAX
from counterfoil.model.errors import BadInput, Coded
from counterfoil.model.record import Record
from counterfoil.records import writing
from counterfoil.records.remote.connection import connect

NAME_CHARACTERS_MAX = 320
_MS_PER_DAY = 86_400_000
# So that whoever still uses one is told that it expired, and an admin can see what there was.
_KEPT_AFTER_EXPIRY_US = 30 * _MS_PER_DAY * 1000


class Wanted(Record, frozen=True):
    """Whoever asks makes the secret and keeps it. So a repeated request adds nothing, and no reply holds one."""

    lock: Lock
    holder: Caller
    lifetime_ms: int


class Issued(NamedTuple):
    token: str
    info: TokenInfo


def create(home: Home, holder: Caller, lifetime_ms: int) -> Issued:
    token = access_tokens.new_token()
    wanted = _checked(Wanted(access_tokens.lock_for(token), holder, lifetime_ms))
    if home.server:
        return Issued(token, connect(home.server).call("token.create", wanted, TokenInfo))
    with _store_of(home) as store:
        return Issued(token, add(store, wanted, by=writing.acting_user()))


def listed(home: Home) -> list[TokenInfo]:
    if home.server:
        return connect(home.server).call("token.list", None, list[TokenInfo])
    with _store_of(home) as store:
        return stored(store)


def revoke(home: Home, token_id: str) -> TokenInfo:
    if home.server:
        return connect(home.server).call("token.revoke", token_id, TokenInfo)
    with _store_of(home) as store:
        return end(store, token_id)


def add(
    store: Store, wanted: Wanted, *, by: str, within: str | None = None, kind: TokenKind = TokenKind.TOKEN
) -> TokenInfo:
    """`within` is the project of whoever asks, if they have only one."""
    lock, holder, now = _checked(wanted).lock, wanted.holder, SYSTEM.now_us()
    if within is not None and holder.project not in (None, within):
        raise Coded(f"Your token administers only the project {within}. Leave out --project.", "forbidden")
    expires_at = now + wanted.lifetime_ms * 1000
    info = TokenInfo(lock.id, kind, holder.name, holder.role, within or holder.project, by, now, expires_at)
    with store.write() as writer:
        writer.delete_tokens(expired_before=now - _KEPT_AFTER_EXPIRY_US)
        writer.add_token(TokenRow(info, lock))
        row = writer.token(lock.id)
    if row is None or row.lock != lock or row.info.project != info.project:
        raise BadInput("Another token has that id. Run the command again.")
    return row.info


def stored(store: Store, within: str | None = None) -> list[TokenInfo]:
    with store.read() as reader:
        return [row.info for row in reader.tokens() if within in (None, row.info.project)]


def end(store: Store, token_id: str, within: str | None = None) -> TokenInfo:
    with store.write() as writer:
        row = writer.token(token_id) if re.fullmatch("[0-9a-f]+", token_id) else None
        if row is None or within not in (None, row.info.project):
            # What was given is not repeated, since it may be the token itself.
            raise Coded("No token has that id. `counterfoil token list` shows the ids.", "token_not_found")
        info = msgspec.structs.replace(row.info, revoked_at=row.info.revoked_at or SYSTEM.now_us())
        writer.revoke_token(token_id, info.revoked_at or 0)
    return info


def _checked(wanted: Wanted) -> Wanted:
    name = wanted.holder.name
    if not (name.strip() and name.isprintable() and len(name) <= NAME_CHARACTERS_MAX):
        raise BadInput(
            f"A token's name must be 1 to {NAME_CHARACTERS_MAX} printable characters. Choose another."
        )
    if wanted.holder.project is not None:
        checked_project(wanted.holder.project)
    if not 0 < wanted.lifetime_ms <= DURATION_DAYS_MAX * _MS_PER_DAY:
        raise BadInput(f"A token must expire within {DURATION_DAYS_MAX} days. Choose a shorter time.")
    try:
        PublicKey.parse(wanted.lock.key)
        if wanted.holder.run is None and re.fullmatch("[0-9a-f]{64}", wanted.lock.digest):
            return wanted
    except ValueError:
        pass
    raise BadInput("That is no request for a token. Use the same version of Counterfoil as the server.")


def _store_of(home: Home) -> closing[Store]:
    """It needs no key, and a token is often the first thing in a home."""
    if home.database_url is None:
        home.create()
    return closing(opening.store_of(home))
