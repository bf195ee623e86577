import base64
import hashlib
import json

import jsonschema
import pytest
from nacl.signing import VerifyKey

from counterfoil.evidence import receipts
from counterfoil.evidence.keys import PublicKey
from counterfoil.gate.requests import Outcome
from tests.support.requirements import outside_data
from tests.support.workbench import KEY, done


@pytest.fixture
def signed(bench):
    """A receipt of each kind, over two runs."""
    first, second = bench.sample_run(), bench.start(budget=0)
    bench.gate.settle(first.run, 2, done())
    bench.gate.admit(second, bench.model_call())
    bench.gate.settle(second.run, bench.gate.admit(second, bench.tool()).step, Outcome(status="error"))
    with bench.store.read() as reader:
        entries = [
            json.loads(sealed.raw) for lease in (first, second) for sealed in reader.entries(lease.run)
        ]
    return [entry["receipt"] for entry in entries if "receipt" in entry]


def test_each_settled_action_has_a_receipt_of_its_kind(signed):
    payloads = [json.loads(receipt["payload"]) for receipt in signed]
    assert [(payload["kind"], payload["operation"]["outcome"]["status"]) for payload in payloads] == [
        ("action", "ok"),
        ("tool_call", "ok"),
        ("orphan_intent", "error"),
        ("tool_call", "ok"),
        ("denial", "error"),
        ("tool_call", "error"),
    ]
    assert payloads[3]["links"][0]["anchor"] == payloads[2]["attempt"]
    counters = [payload["emitter"]["counter"] for payload in payloads]
    assert counters == sorted(set(counters))


def test_a_receipt_verifies_as_plain_dsse(signed):
    key = VerifyKey(base64.urlsafe_b64decode(KEY.public.text + "="))
    for receipt in signed:
        message = (
            f"DSSEv1 35 application/vnd.behalf.receipt+json {len(receipt['payload'])} {receipt['payload']}"
        )
        assert key.verify(message.encode(), base64.b64decode(receipt["sig"]))


def test_receipts_pass_behalfs_schema(signed):
    schema = json.loads(outside_data("receipts/receipt-schema-v1.schema.json").read_text())
    for receipt in signed:
        jsonschema.validate(json.loads(receipt["payload"]), schema)


def test_behalfs_known_answers():
    stated = json.loads(outside_data("receipts/known-answers.json").read_text())["stated_upstream"]
    for case in stated["pae"]:
        assert (
            hashlib.sha256(receipts.pae(case["type"], case["payload"].encode())).hexdigest() == case["sha256"]
        )
    for case in stated["thumbprints"]:
        assert PublicKey.parse(case["x"]).id == case["jkt"]


def test_step_keys_match_behalfs():
    first = json.loads(outside_data("receipts/rec_9f2a.jsonl").read_text().split("\n")[1])["payload"]
    assert receipts.step_key("tickets.claim", ["ticket_id"], 0) == first["step_key"]
