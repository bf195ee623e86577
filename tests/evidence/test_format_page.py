"""A verifier written from docs/journal-format.md alone, with none of our code, accepts our bundles."""

import base64
import hashlib
import json

from nacl.signing import VerifyKey


def sha256(*parts):
    return hashlib.sha256(b"".join(parts))


def terminated(*fields):
    return "".join(f"{field}\n" for field in fields).encode()


def test_an_independent_verifier_agrees(bench, shell):
    bench.sample_run()
    shell("export", "last", "-o", "run.cf")
    first, *middle, last = (shell.folder / "run.cf").read_bytes().rstrip(b"\n").split(b"\n")
    header, head = json.loads(first), json.loads(last)
    keys = {}
    for x in header["keys"]:
        thumbprint = sha256(b'{"crv":"Ed25519","kty":"OKP","x":"%s"}' % x.encode()).digest()
        keys[base64.urlsafe_b64encode(thumbprint).decode().rstrip("=")] = VerifyKey(
            base64.urlsafe_b64decode(x + "=")
        )

    digests, count, previous = set(), 0, "0" * 64
    for raw in middle:
        line = json.loads(raw)
        if line["kind"] == "payload":
            content = line["text"].encode() if "text" in line else base64.b64decode(line["base64"])
            digests.add(sha256(b"counterfoil/payload/v1\n", bytes.fromhex(line["salt"]), content).hexdigest())
            continue
        if line["kind"] != "entry":
            continue
        entry = line["entry"]
        assert (entry["run"], entry["seq"], entry["prev"]) == (header["run"], count, previous)
        assert {ref["digest"] for ref in entry.get("payloads", {}).values()} <= digests
        span = raw[len(b'{"kind":"entry","entry":') : raw.rindex(b',"hash":')]
        count, previous = count + 1, sha256(b"counterfoil/entry/v1\n", span).hexdigest()
        assert previous == line["hash"]
        if "signature" in line:
            message = terminated("counterfoil/checkpoint/v1", line["key"], header["run"], count, previous)
            keys[line["key"]].verify(message, bytes.fromhex(line["signature"]))

    lines = sha256(b"counterfoil/bundle-lines/v1\n", *(raw + b"\n" for raw in (first, *middle))).hexdigest()
    message = terminated(
        "counterfoil/bundle-head/v1", head["key"], header["run"], count, previous, lines, head["exported_at"]
    )
    assert keys[head["key"]].verify(message, bytes.fromhex(head["signature"]))
