import base64
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from counterfoil.evidence.log import merkle
from counterfoil.evidence.log.notes import parse_note
from counterfoil.model.entries import HOME_STREAM
from tests.support.requirements import outside_data, require

GO_PACKAGES = Path("/usr/share/gocode")
ENTRIES = [bytes([number]) for number in range(21)]
TREE = merkle.Tree(ENTRIES)


def damaged(proof):
    yield [*proof, bytes(32)]
    for position in range(len(proof)):
        yield proof[:position] + proof[position + 1 :]
        yield [*proof[:position], bytes(32), *proof[position + 1 :]]


@pytest.mark.parametrize("size", range(1, len(ENTRIES) + 1))
def test_every_proof_checks_and_no_damaged_one_does(size):
    root = TREE.root(size)
    assert root == merkle.Tree(ENTRIES[:size]).root(size)
    for index in range(size):
        proof = TREE.prove_inclusion(index, size)
        assert merkle.check_inclusion(ENTRIES[index], index, size, proof, root)
        assert not merkle.check_inclusion(ENTRIES[index], index + 1, size, proof, root)
        assert not any(
            merkle.check_inclusion(ENTRIES[index], index, size, bad, root) for bad in damaged(proof)
        )
    for old in range(size + 1):
        proof = TREE.prove_consistency(old, size)
        assert merkle.check_consistency(old, TREE.root(old), size, root, proof)
        assert old == 0 or not merkle.check_consistency(old, bytes(32), size, root, proof)
        assert not any(
            merkle.check_consistency(old, TREE.root(old), size, root, bad) for bad in damaged(proof)
        )


def test_the_known_answers_of_rfc_6962():
    known = json.loads(outside_data("merkle/rfc6962.json").read_text())
    tree = merkle.Tree(bytes.fromhex(entry) for entry in known["leaf_inputs"])
    assert [tree.root(size).hex() for size in range(9)] == known["roots_by_size"]
    for case in known["inclusion"]:
        assert [node.hex() for node in tree.prove_inclusion(case["leaf_index"], case["tree_size"])] == case[
            "proof"
        ]
    for case in known["consistency"]:
        old, new = sorted(value for value in case.values() if isinstance(value, int))
        assert [node.hex() for node in tree.prove_consistency(old, new)] == case["proof"]


def test_the_root_of_behalfs_own_log():
    def entries(name):
        for line in outside_data(f"receipts/{name}.jsonl").read_bytes().splitlines()[1:-1]:
            yield (
                b'{"v":"behalf.sh/envelope/v1",'
                + line[line.index(b'"payloadType"') : line.rindex(b',"leaf_hash"')]
                + b"}"
            )

    known = json.loads(outside_data("receipts/known-answers.json").read_text())["computed"]["rec_log"]
    assert (
        merkle.Tree([*entries("rec_9f2a"), *entries("rec_c71e")]).root(known["size"]).hex() == known["root"]
    )


def test_gos_sumdb_accepts_our_checkpoints_and_proofs(bench, shell, tmp_path):
    require(
        shutil.which("go") and (GO_PACKAGES / "src/golang.org/x/mod/sumdb").exists(),
        "Go's sumdb is not installed",
    )
    environment = {
        "GO111MODULE": "off",
        "GOPATH": str(GO_PACKAGES),
        "GOCACHE": str(tmp_path / "go"),
        "PATH": os.environ["PATH"],
    }
    source, program = Path(__file__).parents[1] / "support/check_log.go", tmp_path / "check"
    subprocess.run(["go", "build", "-o", program, source], env=environment | {"CGO_ENABLED": "0"}, check=True)

    bench.sample_run("first")
    old = shell("log", "checkpoint").stdout
    for _ in range(5):
        bench.sample_run()
    *_, checkpoint, leaf, _ = shell("export", "first").stdout.splitlines()
    note, entry = json.loads(checkpoint), leaf[len('{"kind":"leaf","entry":') : leaf.rindex(',"proof":')]
    with bench.store.read() as reader:
        tree = merkle.Tree(sealed.raw for sealed in reader.entries(HOME_STREAM))
    given = {
        "Key": note["log"],
        "Old": old,
        "New": note["note"],
        "Leaf": base64.b64encode(entry.encode()).decode(),
        "Index": json.loads(entry)["seq"],
        "Inclusion": [base64.b64encode(bytes.fromhex(node)).decode() for node in json.loads(leaf)["proof"]],
        "Consistency": [
            base64.b64encode(node).decode()
            for node in tree.prove_consistency(parse_note(old).size, tree.size)
        ],
    }

    def verdict(**changes):
        return subprocess.run(
            [program], input=json.dumps(given | changes), capture_output=True, text=True, check=False
        ).stdout

    assert verdict() == "accepted\n"
    for changes in (
        {"Index": 0},
        {"Consistency": given["Consistency"][::-1]},
        {"Old": old.replace("\n3\n", "\n4\n")},
    ):
        assert verdict(**changes).startswith("refused")
