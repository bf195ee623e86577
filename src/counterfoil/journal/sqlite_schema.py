"""The SQLite schema, as the list of migrations that builds it.

`PRAGMA user_version` is the number of migrations applied. A released migration never changes; a
new need is a new item. None may rewrite an entry's bytes, which are signed.
PostgreSQL's schema is made from this same list, so keep to SQL that both know.
"""

import sqlite3
from collections.abc import Sequence

APPLICATION_ID = 0x43464F4C  # "CFOL"

Migration = Sequence[str]

_RECORD = (
    """CREATE TABLE runs (
        id TEXT NOT NULL PRIMARY KEY,
        project TEXT NOT NULL,
        secret BLOB NOT NULL,
        name TEXT,
        started_at INTEGER NOT NULL,
        count INTEGER NOT NULL,
        head TEXT NOT NULL,
        summary BLOB NOT NULL
    )""",
    "CREATE INDEX runs_by_start ON runs (started_at, id)",
    "CREATE INDEX runs_by_name ON runs (name, started_at) WHERE name IS NOT NULL",
    """CREATE TABLE entries (
        position INTEGER PRIMARY KEY,
        run TEXT NOT NULL,
        seq INTEGER NOT NULL,
        raw BLOB NOT NULL,
        hash TEXT NOT NULL,
        key TEXT,
        signature BLOB,
        UNIQUE (run, seq)
    )""",
    """CREATE TABLE payloads (
        run TEXT NOT NULL,
        digest TEXT NOT NULL,
        data BLOB NOT NULL,
        UNIQUE (run, digest)
    )""",
    """CREATE TABLE originals (
        run TEXT NOT NULL,
        digest TEXT NOT NULL,
        data BLOB NOT NULL,
        PRIMARY KEY (run, digest)
    )""",
)
# What the entries say, kept so that nobody need go through every run.
_LOOKUPS = (
    "CREATE TABLE accounts (id TEXT NOT NULL PRIMARY KEY, spent INTEGER NOT NULL, reserved INTEGER NOT NULL)",
    """CREATE TABLE account_limits (
        name TEXT NOT NULL,
        per TEXT NOT NULL,
        terms BLOB NOT NULL,
        PRIMARY KEY (name, per)
    ) WITHOUT ROWID""",
    """CREATE TABLE approvals (
        id TEXT NOT NULL PRIMARY KEY,
        run TEXT NOT NULL,
        expires_at INTEGER NOT NULL
    ) WITHOUT ROWID""",
    "CREATE INDEX approvals_by_expiry ON approvals (expires_at)",
    """CREATE TABLE resume_keys (
        key TEXT NOT NULL,
        run TEXT NOT NULL PRIMARY KEY,
        position INTEGER NOT NULL,
        finished INTEGER NOT NULL
    )""",
    "CREATE INDEX resume_keys_by_key ON resume_keys (key, position)",
    "CREATE INDEX resume_keys_unfinished ON resume_keys (position) WHERE finished = 0",
    "CREATE TABLE effect_keys (key TEXT NOT NULL, run TEXT NOT NULL, PRIMARY KEY (key, run)) WITHOUT ROWID",
    "CREATE TABLE announced_keys (key TEXT NOT NULL PRIMARY KEY) WITHOUT ROWID",
)
_WITNESSES = (
    """CREATE TABLE witnesses (
        key TEXT NOT NULL PRIMARY KEY,
        url TEXT NOT NULL,
        size INTEGER NOT NULL,
        refusal TEXT
    )""",
    "CREATE TABLE cosigned (size INTEGER PRIMARY KEY, note TEXT NOT NULL)",
)
_IMPORTS = (
    "CREATE TABLE claims (id INTEGER PRIMARY KEY, run TEXT NOT NULL)",
    "CREATE TABLE import_memos (key TEXT NOT NULL PRIMARY KEY, memo BLOB NOT NULL)",
    """CREATE TABLE early_spans (
        run TEXT NOT NULL,
        claim INTEGER NOT NULL,
        project TEXT NOT NULL,
        received_at INTEGER NOT NULL,
        due_at INTEGER,
        data BLOB NOT NULL,
        PRIMARY KEY (run, claim)
    )""",
    "CREATE INDEX early_spans_by_age ON early_spans (received_at)",
    "CREATE INDEX early_spans_by_due ON early_spans (due_at)",
)
_SERVERS = (
    """CREATE TABLE tokens (
        id TEXT NOT NULL PRIMARY KEY,
        kind TEXT NOT NULL,
        name TEXT NOT NULL,
        role TEXT NOT NULL,
        project TEXT,
        created_by TEXT NOT NULL,
        created_at INTEGER NOT NULL,
        expires_at INTEGER NOT NULL,
        revoked_at INTEGER,
        digest TEXT NOT NULL,
        key TEXT NOT NULL
    )""",
    "CREATE INDEX tokens_by_expiry ON tokens (expires_at)",
    """CREATE TABLE leases (
        run TEXT NOT NULL,
        attempt INTEGER NOT NULL,
        renewed_at INTEGER NOT NULL,
        lifetime INTEGER NOT NULL,
        PRIMARY KEY (run, attempt)
    ) WITHOUT ROWID""",
    "CREATE TABLE shared_keys (name TEXT NOT NULL PRIMARY KEY, id TEXT NOT NULL) WITHOUT ROWID",
)

MIGRATIONS: Sequence[Migration] = ((*_RECORD, *_LOOKUPS, *_WITNESSES, *_IMPORTS, *_SERVERS),)


def schema_version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def migrate(connection: sqlite3.Connection, migrations: Sequence[Migration]) -> None:
    """Apply what is missing, within the caller's write transaction, so that it is all or nothing."""
    for version in range(schema_version(connection), len(migrations)):
        for statement in migrations[version]:
            connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {version + 1}")
