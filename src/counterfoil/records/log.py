"""The home's Merkle log. Its leaves are the home stream's entries, so the tree is built when it is needed."""

import contextlib
import hashlib

import msgspec

from counterfoil.evidence.bundle.format import CheckpointLine, LeafLine, Line
from counterfoil.evidence.keys import SigningKey
from counterfoil.evidence.log.merkle import Tree
from counterfoil.evidence.log.notes import LOG_KEY, Note, VerifierKey, parse_note, sign_note
from counterfoil.home import Home
from counterfoil.journal.store import Reader
from counterfoil.model.entries import HOME_STREAM
from counterfoil.model.sealed import SealedEntry
from counterfoil.records import keyring


def verifier_key(key: SigningKey) -> VerifierKey:
    return VerifierKey(
        f"counterfoil/{hashlib.sha256(key.public.raw).hexdigest()[:16]}", LOG_KEY, key.public.raw
    )


def key_if_any(home: Home) -> SigningKey | None:
    return keyring.log_key(home) if home.log_key_file.exists() else None


def witness_keys(reader: Reader) -> list[VerifierKey]:
    found = []
    for row in reader.witnesses():
        with contextlib.suppress(ValueError):
            found.append(VerifierKey.parse(row.key))
    return found


class Log:
    """The log as one view of the store has it."""

    def __init__(self, reader: Reader, key: SigningKey) -> None:
        self.tree = Tree(sealed.raw for sealed in reader.entries(HOME_STREAM))
        self.key = verifier_key(key)
        self._reader, self._signer = reader, key

    def checkpoint(self) -> Note:
        return sign_note(self._signer, self.key.name, self.tree.size, self.tree.root(self.tree.size))

    def holds(self, note: Note) -> bool:
        return note.size <= self.tree.size and note.root == self.tree.root(note.size)

    def best_checkpoint(self, size_min: int) -> Note:
        """The first that a witness cosigned, as it gives the earliest time; or else one signed now."""
        for text in self._reader.cosigned(size_min):
            with contextlib.suppress(ValueError):
                if self.holds(note := parse_note(text)) and note.origin == self.key.name:
                    return note
        return self.checkpoint()

    def checkpoint_line(self, note: Note) -> CheckpointLine:
        cosigners = [str(key) for key in witness_keys(self._reader) if note.lines_of(key)]
        return CheckpointLine(str(note), str(self.key), cosigners)

    def leaf_line(self, leaf: SealedEntry, note: Note) -> LeafLine:
        return LeafLine(
            msgspec.Raw(leaf.raw), [node.hex() for node in self.tree.prove_inclusion(leaf.seq, note.size)]
        )

    def evidence(self, leaf: SealedEntry) -> list[Line]:
        """The lines that show this entry to be in the log."""
        note = self.best_checkpoint(leaf.seq + 1)
        return [self.checkpoint_line(note), self.leaf_line(leaf, note)]
