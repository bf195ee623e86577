import itertools
import json

import jsonschema
import pytest

from counterfoil.evidence.lines import open_lines
from counterfoil.formats import behalf
from counterfoil.journal import bulk, publishing
from counterfoil.journal.publishing import publish
from tests.support.requirements import outside_data
from tests.support.workbench import at_most, make_grant


def test_an_import_is_a_run_that_verifies_and_exports_to_the_byte(vectors, shell):
    source = vectors / "run_c71e.jsonl"
    [run_id] = shell.json("import", source)["runs"]
    run = shell.show("run_c71e")
    assert (run["id"], run["status"], run["totals"]["tool_calls"], run["totals"]["cost_usd"]) == (
        run_id,
        "unknown",
        47,
        None,
    )
    assert run["steps"][31]["name"] == "refund.issue"
    assert run["steps"] == shell.show(source)["steps"]
    assert shell.json("why", "run_c71e:31")["chain"] == shell.json("why", f"{source}:31")["chain"]
    assert shell("export", "last", "--format", "behalf").stdout.encode() == source.read_bytes()
    report = shell.json("verify")
    assert (report["receipts"], report["coverage"]["imported_runs"]) == (0, 1)


def test_importing_again_adds_nothing_and_a_bad_file_stops_no_other(vectors, shell):
    source = vectors / "run_c71e.jsonl"
    (shell.folder / "crlf.jsonl").write_bytes(source.read_bytes().replace(b"\n", b"\r\n"))
    (shell.folder / "edited.jsonl").write_bytes(source.read_bytes().replace(b"1200.00", b"12.00"))
    result = shell.json("import", "edited.jsonl", source, "missing", "crlf.jsonl", ".", code=2)
    assert [skipped["path"] for skipped in result["skipped"]] == ["edited.jsonl", "missing"]
    assert "class=content index=31" in result["skipped"][0]["reason"]
    assert [run["id"] for run in shell.json("runs")] == result["runs"]
    assert len(result["runs"]) == 1


def test_an_import_that_is_cut_short_shows_nothing_and_can_be_done_again(vectors, shell, bench, monkeypatch):
    source = vectors / "run_9f2a.jsonl"
    run_id = shell.show(source)["id"]
    monkeypatch.setattr(bulk, "_BATCH_ENTRIES", 10)
    monkeypatch.setattr(publishing, "_DRAFTS_AT_ONCE", 10)

    def interrupted(drafts):
        yield from itertools.islice(drafts, 50)
        raise KeyboardInterrupt

    with open_lines(source) as file, pytest.raises(KeyboardInterrupt):
        publish(bench.journal, run_id, interrupted(behalf.read_run(file, str, None)))
    with bench.store.read() as reader:
        assert list(reader.entries(run_id))
    assert (shell.json("runs"), shell.json("verify")["runs"]) == ([], 0)
    assert shell.json("import", source)["runs"] == [run_id]
    assert shell.json("verify")["runs"] == 1


@pytest.fixture
def exported(bench, shell):
    """One of our own runs under a grant, partly erased, with the home's other key on its head."""
    bench.sample_run(
        grant=make_grant(
            make_grant(tools=("Bash", "Upload", "refund"), limits=(at_most("refund", "amount", 5),))
        )
    )
    shell("erase", "last:1", "--reason", "a test", "--yes")
    assert "can be guessed" in shell("export", "last", "--format", "behalf", "-o", "run.jsonl").stderr
    return [json.loads(line) for line in (shell.folder / "run.jsonl").read_bytes().splitlines()]


def test_our_own_run_exports_in_behalfs_format(exported, shell):
    header, *leaves, head = exported
    assert [leaf["payload"]["kind"] for leaf in leaves] == [
        "action",
        "tool_call",
        "orphan_intent",
        "erasure_notice",
    ]
    assert (len(header["keys"]), len(header["tokens"])) == (2, 3)
    assert head["sig"]["keyid"] != leaves[0]["sig"]["keyid"]
    report = shell.json("verify", "run.jsonl")
    assert (
        report["authority"]["asserted"],
        report["authority"]["hops_checked"],
        report["coverage"]["in_doubt"],
    ) == (3, 9, 1)


def test_our_own_receipts_with_a_chain_pass_behalfs_schema(exported):
    schema = json.loads(outside_data("receipts/receipt-schema-v1.schema.json").read_text())
    for leaf in exported[1:-1]:
        jsonschema.validate(leaf["payload"], schema)


def test_an_imported_receipts_content_is_neither_leaked_nor_left_behind(vectors, shell):
    shell("import", vectors / "run_c71e.jsonl")
    shell("export", "last", "--format", "behalf", "--no-content", "-o", "proof", code=2)
    shell("erase", "last:31", "--payload", "output", "--reason", "private", "--yes")
    assert b"1200.00" not in shell.stored_bytes()
    assert "erased" in shell("export", "last", "--format", "behalf", "-o", "again", code=2).stderr
    assert "erased" in shell("why", "last:31", code=2).stderr
