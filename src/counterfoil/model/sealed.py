"""An entry as it is stored. `evidence/chain.py` makes and checks its hash and its checkpoint."""

from counterfoil.model.record import Record


class Checkpoint(Record, frozen=True):
    key: str
    signature: bytes


class SealedEntry(Record, frozen=True):
    """An entry's exact bytes, as stored. The last entry of each commit has a checkpoint."""

    seq: int
    raw: bytes
    hash: str
    checkpoint: Checkpoint | None = None
