"""Writes an export. Receipts are copied with their signatures, and only the head is signed anew."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from typing import BinaryIO

import msgspec

from counterfoil.evidence.authority.logins import Login
from counterfoil.evidence.authority.tokens import token_ref
from counterfoil.evidence.behalf.format import FORMAT, HEAD_TYPE, LOGINS_MEMBER, chain_next, chain_start
from counterfoil.evidence.keys import PublicKey, SigningKey
from counterfoil.evidence.receipts import PAYLOAD_TYPE, pae
from counterfoil.jsonio import JsonObject
from counterfoil.model.entries import SignedReceipt, encode


def write_export(
    file: BinaryIO,
    *,
    origin: str,
    keys: Iterable[PublicKey],
    tokens: Iterable[str],
    logins: Sequence[Login],
    receipts: Iterable[SignedReceipt],
    head_signer: SigningKey,
) -> None:
    listed = {key.id: {"kty": "OKP", "crv": "Ed25519", "x": key.text} for key in (*keys, head_signer.public)}
    header: JsonObject = {"kind": "header", "format": FORMAT, "log_origin": origin}
    header["keys"] = [{"jkt": key_id, "jwk": jwk} for key_id, jwk in listed.items()]
    if by_ref := dict(sorted((token_ref(text), text) for text in tokens)):
        header["tokens"] = by_ref
    if logins:
        header[LOGINS_MEMBER] = logins
    file.write(encode(header) + b"\n")

    chain, count = chain_start(origin), 0
    for receipt in receipts:
        span = receipt.payload.encode()
        leaf_hash = hashlib.sha256(pae(PAYLOAD_TYPE, span)).digest()
        leaf: JsonObject = {
            "kind": "leaf",
            "index": count,
            "payloadType": PAYLOAD_TYPE,
            "payload": msgspec.Raw(span),
        }
        file.write(
            encode(leaf | {"sig": {"keyid": receipt.keyid, "sig": receipt.sig}, "leaf_hash": leaf_hash.hex()})
            + b"\n"
        )
        chain, count = chain_next(chain, leaf_hash), count + 1

    head = encode({"format": FORMAT, "log_origin": origin, "count": count, "chain": chain.hex()})
    signature = {
        "keyid": head_signer.id,
        "sig": base64.b64encode(head_signer.sign(pae(HEAD_TYPE, head))).decode(),
    }
    file.write(encode({"kind": "head", "head": msgspec.Raw(head), "sig": signature}) + b"\n")
