"""The hash chain and its signed checkpoints.

The chain exposes an edit in the middle, and a checkpoint ties it to a key. Neither exposes a cut
at a commit's end or a history signed again: that takes a head kept somewhere else.
"""

import hashlib

from counterfoil.evidence.keys import PublicKey, SigningKey
from counterfoil.model.sealed import Checkpoint

_ENTRY_DOMAIN = b"counterfoil/entry/v1\n"
_CHECKPOINT_DOMAIN = "counterfoil/checkpoint/v1"


def entry_hash(raw: bytes) -> str:
    return hashlib.sha256(_ENTRY_DOMAIN + raw).hexdigest()


def _checkpoint_message(key_id: str, run: str, count: int, head: str) -> bytes:
    return f"{_CHECKPOINT_DOMAIN}\n{key_id}\n{run}\n{count}\n{head}\n".encode()


def sign_checkpoint(key: SigningKey, run: str, count: int, head: str) -> Checkpoint:
    return Checkpoint(key.id, key.sign(_checkpoint_message(key.id, run, count, head)))


def checkpoint_holds(key: PublicKey, signature: bytes, run: str, count: int, head: str) -> bool:
    return key.signed(_checkpoint_message(key.id, run, count, head), signature)
