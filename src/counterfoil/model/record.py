"""The base of every immutable value that is stored or sent as JSON."""

import msgspec


class Record(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A field that holds its default is left out when encoded, so a default can never change.

    A record is never part of a cycle, so the collector is spared the many that a long run holds.
    """


# Small facts about an entry. They are identifiers and counts, never the agent's free text.
Facts = dict[str, str | int | bool]
