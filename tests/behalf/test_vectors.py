import json
import re

import jsonschema
import pytest

from counterfoil.evidence.behalf.vectors import Call, export_of, plain_slot
from tests.support.requirements import outside_data

NAMES = ("run_9f2a.jsonl", "run_c71e.jsonl", "tiny.jsonl")
DEPENDENT = [*range(13, 18), *range(21, 25), 26, 27, *range(29, 37), 38, 45]


def lines_of(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def receipts_of(path):
    return [line["payload"] for line in lines_of(path)[1:-1]]


def test_two_invocations_give_the_same_bytes_and_touch_no_home(vectors, shell):
    shell.environment["TZ"] = "Asia/Tokyo"
    shell("vectors", "again")
    assert {path.name: path.read_bytes() for path in (shell.folder / "again").iterdir()} == {
        name: (vectors / name).read_bytes() for name in NAMES
    }
    assert not shell.home.exists()


def test_the_two_runs_part_at_the_search_and_differ_only_in_what_follows_from_it(vectors):
    sound, costly = (receipts_of(vectors / name) for name in NAMES[:2])
    assert len(sound) == len(costly) == 47
    differing = [
        index
        for index, pair in enumerate(zip(sound, costly, strict=True))
        if pair[0]["payload"] != pair[1]["payload"]
    ]
    assert differing == [12, *DEPENDENT]
    found, other = (run[12]["operation"] for run in (sound, costly))
    assert (found["name"], found["outcome"]["orders"]) == ("orders.search", other["outcome"]["orders"][::-1])
    refunds = [
        (run[31]["operation"]["name"], run[31]["operation"]["outcome"]["amount"]) for run in (sound, costly)
    ]
    assert refunds == [("refund.issue", "12.00"), ("refund.issue", "1200.00")]
    for run, last in ((sound, "verified"), (costly, "asserted")):
        statuses = {
            tuple(hop["verification"]["status"] for hop in receipt["authority"]["chain"]) for receipt in run
        }
        assert statuses == {("verified", "verified", last)}
        assert {
            (receipt["otel_conventions_version"], receipt["attribution"]["verification"]) for receipt in run
        } == {("1.29.0", last)}


def test_a_session_of_over_a_week_is_still_within_its_grant(shell, monkeypatch):
    monkeypatch.setattr("counterfoil.evidence.behalf.vectors._STEP_US", 86_400 * 10**6)
    export = export_of("long", [Call("kb.search", {}, {}, "low")] * 10, last_hop_signed=True)
    (shell.folder / "long.jsonl").write_bytes(export)
    assert shell.json("verify", "long.jsonl")["intact"]


def test_the_tiny_export_has_a_head_signer_of_its_own(vectors, shell):
    header, *leaves, head = lines_of(vectors / "tiny.jsonl")
    assert [key["jkt"] for key in header["keys"]] == [leaves[0]["sig"]["keyid"], head["sig"]["keyid"]]
    assert shell("verify", vectors / "tiny.jsonl").stdout.startswith("✔ 3/3 receipts intact")


def test_the_cover_up_is_reported_at_the_refund_and_nowhere_else(vectors, shell):
    edited, count = re.subn(rb"1200.00", b"12.00", (vectors / "run_c71e.jsonl").read_bytes())
    (shell.folder / "edited.jsonl").write_bytes(edited)
    result = shell("verify", "edited.jsonl", code=1)
    assert (count, result.stderr) == (1, "class=content index=31\n")
    assert "TAMPERED" in result.stdout
    assert shell.json("why", "edited.jsonl:31", code=1)["verification"] == "broken"


def test_why_shows_the_weak_hop_and_the_excess(vectors, shell):
    sound, costly = (shell.json("why", f"{vectors / name}:31") for name in NAMES[:2])
    assert (sound["verification"], sound["exceeded"]) == ("verified", False)
    assert [(hop["name"], hop["status"]) for hop in costly["chain"]] == [
        ("desk-lead", "verified"),
        ("orchestrator", "verified"),
        ("billing-agent", "asserted"),
    ]
    assert costly["chain"][2]["exceeded"] == ["the amount 1200.00 is above the limit of 100.00 USD"]
    assert "2 of 3 hops verified" in shell("why", f"{vectors / NAMES[1]}:31").stdout
    assert [shell.json("verify", vectors / name)["authority"]["over_limit"] for name in NAMES[:2]] == [0, 1]


def test_the_receipts_pass_behalfs_schema(vectors):
    schema = jsonschema.Draft202012Validator(
        json.loads(outside_data("receipts/receipt-schema-v1.schema.json").read_text())
    )
    for name in NAMES:
        for receipt in receipts_of(vectors / name):
            schema.validate(receipt)


def test_slots_are_made_as_behalf_makes_them():
    run = json.loads(outside_data("receipts/rec_calls.json").read_text())["runs"]
    run = run["rec_9f2a"] if isinstance(run, dict) else run[0]
    for call, receipt in zip(run["calls"], receipts_of(outside_data("receipts/rec_9f2a.jsonl")), strict=True):
        assert plain_slot("output", call["result"]) == receipt["payload"][1]


@pytest.mark.parametrize(
    ("name", "head", "unsigned", "standing"),
    [
        ("run_c71e", "7189…93ee", 47, "asserted"),
        ("rec_c71e", "490b…762b", 47, "asserted"),
        ("run_9f2a", "", 0, "verified"),
        ("rec_9f2a", "", 0, "verified"),
        ("run_tiny", "", 0, "verified"),
    ],
)
def test_behalfs_own_exports_verify_and_come_back_to_the_byte(shell, name, head, unsigned, standing):
    path = outside_data(f"receipts/{name}.jsonl")
    headline = shell("verify", path).stdout.splitlines()[0]
    assert f"chain head {head}" in headline
    assert headline.endswith(f"{unsigned} unsigned")
    shell("import", path)
    assert shell.json("why", f"{name}:2")["verification"] == standing
    shell("export", name, "--format", "behalf", "-o", "again.jsonl")
    assert (shell.folder / "again.jsonl").read_bytes() == path.read_bytes()
