"""What the reader of a record trusts. It comes from the reader's own files, never from the record."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from counterfoil import files, jsonio
from counterfoil.evidence.authority.logins import jwk_id
from counterfoil.evidence.keys import PublicKey
from counterfoil.evidence.log.notes import LOG_KEY, VerifierKey
from counterfoil.jsonio import as_object, as_objects
from counterfoil.model.errors import BadInput

_KEY_ID = re.compile("[A-Za-z0-9_-]{43}")
_REMEDY = (
    "Use the output of `counterfoil key export`, a JWK, or a list of key ids and witness keys, one a line."
)


class Trust(msgspec.Struct):
    signers: set[str] = set()
    logs: set[VerifierKey] = set()
    witnesses: set[VerifierKey] = set()
    # Pairs of an issuer's address and the id of one of its keys.
    issuers: set[tuple[str, str]] = set()


def read_trust(key_files: Sequence[Path], issuer_files: Mapping[str, Path]) -> Trust:
    trust = Trust()
    for path in key_files:
        text = files.read_text(path)
        entries = _from_json(path, text) if text.lstrip().startswith("{") else text.splitlines()
        entries = [entry.partition("#")[0].strip() for entry in entries]
        if not any(entries):
            raise BadInput(f"{path} holds no key. {_REMEDY}")
        for number, entry in enumerate(entries, 1):
            if _KEY_ID.fullmatch(entry):
                trust.signers.add(entry)
            elif entry:
                key = _verifier_key(path, number, entry)
                (trust.logs if key.kind == LOG_KEY else trust.witnesses).add(key)
    for issuer, path in issuer_files.items():
        keys = as_objects((jsonio.loads_object(files.read_text(path)) or {}).get("keys"))
        if not keys:
            raise BadInput(f"{path} is not a JWK Set. Save what the issuer serves at its jwks_uri.")
        trust.issuers |= {(issuer, jwk_id(key)) for key in keys}
    return trust


def _from_json(path: Path, text: str) -> list[str]:
    document = jsonio.loads_object(text)
    if document is None:
        raise BadInput(f"{path} is not valid JSON. {_REMEDY}")
    jwks = [as_object(key.get("jwk")) or key for key in as_objects(document.get("keys")) or [document]]
    listed = []
    for number, jwk in enumerate(jwks, 1):
        # Passing over a damaged key could leave no signer pinned, and then any signer would do.
        if (key := PublicKey.from_jwk(jwk)) is None:
            raise BadInput(f"{path}, key {number}: this is no Ed25519 public key. {_REMEDY}")
        listed.append(key.id)
    return [*listed, jsonio.as_text(document.get("log"))]


def _verifier_key(path: Path, number: int, entry: str) -> VerifierKey:
    try:
        return VerifierKey.parse(entry)
    except ValueError:
        raise BadInput(f"{path}, line {number}: this is no public key. {_REMEDY}") from None
