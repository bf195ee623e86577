"""Errors that a person can act on. The code is for scripts; the message names cause and remedy."""


class Error(Exception):
    """The base of every error that Counterfoil raises on purpose."""

    code = "error"


class BadInput(Error):
    code = "bad_input"


class RunNotFound(Error):
    code = "run_not_found"


class LimitExceeded(Error):
    code = "limit_exceeded"


class NewerFormat(Error):
    """The data was written by a later version, in a form that this one would misread."""

    code = "newer_format"


class IllegalEntry(Error):
    """An entry cannot be decoded, or cannot follow the ones before it."""

    code = "illegal_entry"


class CannotSupervise(Error):
    """The agent would run without the supervision that the user asked for."""

    code = "cannot_supervise"


class StoreError(Error):
    code = "store_error"


class StoreFull(StoreError):
    code = "store_full"


class StoreReadOnly(StoreError):
    code = "store_read_only"


class StoreLocked(StoreError):
    code = "store_locked"


class StoreDamaged(StoreError):
    code = "store_damaged"
