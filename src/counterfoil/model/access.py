"""Who may do what on a server."""

import re
from enum import StrEnum

from counterfoil.model.errors import BadInput
from counterfoil.model.record import Record

# The code of an error that refuses a token or a session.
UNAUTHENTICATED = "unauthenticated"
TOKEN_ID_DIGITS = 16


class Role(StrEnum):
    AGENT = "agent"
    READER = "reader"
    APPROVER = "approver"
    ADMIN = "admin"


class Need(StrEnum):
    """What a route asks of its caller."""

    # Pages, assets and health, which hold nothing of any run.
    NOTHING = "nothing"
    READ = "read"
    # Start runs, and record in them.
    RECORD = "record"
    # Approve, reject, resolve and cancel.
    DECIDE = "decide"
    ADMINISTER = "administer"


_MET_BY = {
    Role.AGENT: {Need.RECORD},
    Role.READER: {Need.READ},
    Role.APPROVER: {Need.READ, Need.DECIDE},
    Role.ADMIN: {Need.READ, Need.RECORD, Need.DECIDE, Need.ADMINISTER},
}


class Caller(Record, frozen=True):
    # What a person's entries bear.
    name: str
    role: Role
    # None stands for every project.
    project: str | None = None
    # A run's own token reaches that run, and the runs begun within it, and no other.
    run: str | None = None

    def meets(self, need: Need) -> bool:
        return need == Need.NOTHING or need in _MET_BY[self.role]


class TokenKind(StrEnum):
    TOKEN = "token"
    # It is shown as a cookie, by a person who signed in.
    SESSION = "session"


class Lock(Record, frozen=True):
    """What is stored of a token."""

    digest: str
    key: str

    @property
    def id(self) -> str:
        return self.digest[:TOKEN_ID_DIGITS]


class TokenInfo(Record, frozen=True):
    id: str
    kind: TokenKind
    name: str
    role: Role
    project: str | None
    created_by: str
    created_at: int
    expires_at: int
    revoked_at: int | None = None

    def state(self, now_us: int) -> str:
        return (
            "revoked" if self.revoked_at is not None else "expired" if now_us >= self.expires_at else "active"
        )


def checked_project(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", name, re.ASCII):
        raise BadInput(f"{name!r:.80} is no project's name. Use up to 64 letters, digits, dots and dashes.")
    return name
