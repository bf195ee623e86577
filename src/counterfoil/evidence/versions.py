"""Tells a later version of a format from a damaged file. Each format's name ends in `/v` and a number."""

from counterfoil.model.errors import NewerFormat


def is_later(stated: object, known: str) -> bool:
    return isinstance(stated, str) and stated != known and stated.startswith(known.rstrip("0123456789"))


def refuse_later(holder: object, stated: object, known: str) -> None:
    if is_later(stated, known):
        raise NewerFormat(
            f"{holder} has the format {stated!s:.60}, and this Counterfoil reads {known}. Upgrade Counterfoil."
        )
