"""The base of every immutable value that is stored or sent as JSON."""

import msgspec


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    """A field that holds its default is left out when encoded, so a default can never change."""


# Small facts about an entry. They are identifiers and counts, never the agent's free text.
Facts = dict[str, str | int | bool]
