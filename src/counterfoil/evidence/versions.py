"""Tells a later version of a format from a damaged file. Each format's name ends in `v` and a number."""

from counterfoil.model.errors import NewerFormat

# Here, so that a file can be told to be one of these without loading its verifier.
BUNDLE, PERIOD, BEHALF = FILES_WITH_PROOF = (
    "counterfoil/bundle/v1",
    "counterfoil/period/v1",
    "behalf.sh/export/v1",
)
RECEIPT_SCHEMA = "behalf.sh/receipt/v1"


def is_later(stated: object, known: str) -> bool:
    return isinstance(stated, str) and stated != known and stated.startswith(known.rstrip("0123456789"))


def refuse_later(holder: object, stated: object, known: str) -> None:
    if is_later(stated, known):
        raise NewerFormat(
            f"{holder} has the format {stated!s:.60}, and this Counterfoil reads {known}. Upgrade Counterfoil."
        )
