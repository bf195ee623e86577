"""Signs a changed record again, as anyone with a key of their own could. A verifier then reads all of it."""

import base64
import io

from counterfoil import jsonio
from counterfoil.evidence import chain, receipts
from counterfoil.evidence.authority import issuing, tokens
from counterfoil.evidence.behalf.writer import write_export
from counterfoil.evidence.bundle.writer import SignedLines, write_bundle
from counterfoil.evidence.salting import Salted
from counterfoil.jsonio import as_object, as_text
from counterfoil.model.entries import SignedReceipt
from counterfoil.model.sealed import SealedEntry
from counterfoil.model.state import GENESIS
from tests.support.workbench import KEY


def objects_in(data: bytes) -> list[dict]:
    return list(filter(None, map(jsonio.loads_object, data.splitlines())))


def bundle(lines: list[dict]) -> bytes:
    """From a bundle's lines, of which only the payloads and the entries count."""
    contents = {
        as_text(line.get("digest")): Salted(bytes(32), as_text(line.get("text")).encode(errors="replace"))
        for line in lines
    }
    entries, head, run = [], GENESIS, "0" * 32
    for seq, entry in enumerate(filter(None, (as_object(line.get("entry")) for line in lines))):
        for ref in map(as_object, as_object(entry.get("payloads")).values()):
            if salted := contents.get(as_text(ref.get("digest"))):
                ref["digest"] = salted.digest()
                contents[salted.digest()] = salted
        if receipt := as_object(entry.get("receipt")):
            entry["receipt"] = _receipt(as_text(receipt.get("payload")).encode(errors="replace"))
        raw = jsonio.dumps(entry | {"run": run, "seq": seq, "prev": head})
        head = chain.entry_hash(raw)
        entries.append(SealedEntry(seq, raw, head, chain.sign_checkpoint(KEY, run, seq + 1, head)))
    written: list[bytes] = []
    write_bundle(SignedLines(written.append, KEY, 0), run=run, entries=entries, payload=contents.get, keys=[])
    return b"\n".join([*written, b""])


def behalf_export(lines: list[dict]) -> bytes:
    """From an export's lines, of which only the tokens and the receipts count."""
    file = io.BytesIO()
    texts = (as_text(text) for line in lines for text in as_object(line.get("tokens")).values())
    write_export(
        file,
        origin="fuzz",
        keys=[],
        tokens=filter(str.isascii, texts),
        logins=[],
        receipts=(
            SignedReceipt(**_receipt(jsonio.dumps(line["payload"]))) for line in lines if "payload" in line
        ),
        head_signer=KEY,
    )
    return file.getvalue()


def grant(hops: list[dict]) -> issuing.Grant:
    """From each hop's claims."""
    signed: list[str] = []
    for claims in hops:
        parent = tokens.token_hash(signed[-1]) if signed else tokens.NO_PARENT
        signed.append(tokens.sign_token(KEY, claims | {"par_hash": parent, "cnf": {"jwk": KEY.public.jwk()}}))
    return issuing.Grant(issuing.FORMAT, signed, KEY.seed.hex())


def _receipt(payload: bytes) -> dict:
    signature = base64.b64encode(KEY.sign(receipts.pae(receipts.PAYLOAD_TYPE, payload))).decode()
    return {"payload": payload.decode(), "keyid": KEY.id, "sig": signature}
