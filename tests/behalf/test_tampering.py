"""Every change to a behalf export gets behalf's class and index."""

import gzip
import io
import json
import os
import signal
import subprocess
import sys

import pytest

from counterfoil.evidence import receipts
from counterfoil.evidence.behalf import verifier
from counterfoil.evidence.behalf.writer import write_export
from counterfoil.evidence.checking import check_file
from counterfoil.evidence.trust import Trust
from counterfoil.home import Home
from counterfoil.model.errors import BadInput
from counterfoil.records.recorded_files import read_file
from tests.support.workbench import KEY


@pytest.fixture
def lines(vectors):
    """The header is line 0, so receipt N is line N + 1."""
    return (vectors / "run_c71e.jsonl").read_bytes().splitlines(keepends=True)


@pytest.fixture
def found(tmp_path):
    def found(content):
        (tmp_path / "export").write_bytes(content if isinstance(content, bytes) else b"".join(content))
        report = check_file(tmp_path / "export", Trust())
        return [(finding.fault, finding.index) for finding in (*report.findings, *report.warnings)]

    return found


def changed(lines, number, change):
    line = json.loads(lines[number])
    change(line)
    return [*lines[:number], json.dumps(line, separators=(",", ":")).encode() + b"\n", *lines[number + 1 :]]


def other_digit(text):
    return (
        "B" if text[0] == "A" else "0" if text[0] == "1" else "1" if text[0] in "023456789abcdef" else "A"
    ) + text[1:]


def test_every_single_edit_drop_swap_repeat_and_cut(lines, found):
    assert found(lines) == []
    for index in range(47):
        before, line, after = lines[: index + 1], lines[index + 1], lines[index + 2 :]
        assert found([*before, line.replace(b'"ok"', b'"no"'), *after]) == [("content", index)]
        assert found(before + after) == [("drop" if index < 46 else "truncation", index)]
        assert found([*before, line, line, *after]) == [("reorder", index + 1), ("duplicate", index)]
        assert found(before) == [("truncation", -1)]
        assert found([*before, lines[-1]]) == [("truncation", index)]
        if index < 46:
            assert found([*before, after[0], line, *after[1:]]) == [("reorder", index)]


def test_signatures_hashes_and_the_head(lines, found):
    def flip(line):
        line["sig"]["sig"] = other_digit(line["sig"]["sig"])

    assert found(changed(lines, 6, flip)) == [("content", 5)]
    assert found(changed(lines, 6, lambda line: line["sig"].update(keyid="x"))) == [("content", 5)]
    assert found(changed(lines, 6, lambda line: line.update(payloadType="other"))) == [("content", 5)]
    assert found(changed(lines, 6, lambda line: line.update(leaf_hash=line["leaf_hash"].upper()))) == []
    assert found(changed(lines, 48, flip)) == [("head", -1)]
    assert found(
        changed(lines, 48, lambda line: line["head"].update(chain=other_digit(line["head"]["chain"])))
    ) == [("chain", -1)]
    assert found(changed(lines, 48, lambda line: line["head"].update(count=3))) == [("head", -1)]
    assert found(changed(lines, 0, lambda line: line.update(log_origin="elsewhere"))) == [("chain", -1)]
    assert found(lines[:21] + lines[24:]) == [("drop", 20), ("drop", 21), ("drop", 22)]
    assert len(found(changed(lines, 47, lambda line: line.update(index=2**63)))) == 1000


def test_renumbering_after_a_drop_or_a_swap_breaks_the_chain(lines, found):
    swapped = [
        *lines[:11],
        lines[12].replace(b'"index":11', b'"index":10'),
        lines[11].replace(b'"index":10', b'"index":11'),
    ]
    assert found(swapped + lines[13:]) == [("chain", -1)]


def test_stripped_tokens_are_noticed(lines, found):
    assert {fault for fault, _ in found(changed(lines, 0, lambda line: line.pop("tokens")))} == {"delegation"}


def test_any_order_and_spacing_of_members_reads(lines, found):
    def respell(line):
        members = json.loads(line)
        signed = {
            name: json.dumps(members.pop(name), separators=(",", ":"))
            for name in ("payload", "head")
            if name in members
        }
        spelt = [f'"{name}" : {text}' for name, text in signed.items()] + [
            f'"{name}":\t{json.dumps(value)}' for name, value in members.items()
        ]
        return f' {{ {" , ".join(spelt)}, "later": {{"payload": "}}"}} }} \n'.encode()

    assert found([respell(line) for line in lines]) == []


@pytest.mark.parametrize(
    "in_transit",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        bytes.rstrip,
        gzip.compress,
    ],
)
def test_ordinary_changes_in_transit_still_verify(lines, found, in_transit):
    assert found(in_transit(b"".join(lines))) == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda lines: [*lines, b"\n"], "line 50.*blank"),
        (lambda lines: [b"\n", *lines], "line 1.*blank"),
        (lambda lines: [*lines, lines[1]], "after the head"),
        (lambda lines: [*lines[:-1], lines[-1][:50]], "cut short"),
        (lambda lines: [*lines[:5], b"garbage\n", *lines[5:]], "line 6"),
        (lambda lines: [*lines[:5], b"[" * 10**5 + b"\n"], "nested too deeply"),
        (lambda lines: [lines[0], lines[0]], "neither leaf nor head"),
        (lambda lines: changed(lines, 1, lambda line: line.pop("sig")), "sig is missing"),
        (lambda lines: changed(lines, 1, lambda line: line.update(index=-1)), "unsigned integer"),
        (lambda lines: changed(lines, 1, lambda line: line.update(index=True)), "unsigned integer"),
        (
            lambda lines: [lines[0], lines[1].replace(b',"sig":{', b',"payload":{},"sig":{')],
            "payload is given twice",
        ),
        (lambda lines: changed(lines, 0, lambda line: line["keys"].extend(line["keys"])), "listed twice"),
        (lambda lines: changed(lines, 0, lambda line: line["keys"][0].update(jkt="x")), "wrong jkt"),
        (lambda lines: changed(lines, 0, lambda line: line["tokens"].update(x="a.b.c")), "its own hash"),
    ],
)
def test_a_file_that_cannot_be_read_names_the_line_and_the_cause(lines, found, change, cause):
    with pytest.raises(BadInput, match=cause):
        found(change(lines))


@pytest.mark.parametrize(
    "value", [b'"\xff"', b"9" * 5000, b"1e9999", b'"\\ud800"', b"[" * 400 + b"]" * 400], ids=range(5)
)
def test_a_member_that_is_hard_to_decode_is_still_a_change(lines, found, tmp_path, value):
    for name in json.loads(lines[1])["payload"]:
        line = json.loads(lines[1])
        line["payload"][name] = "HERE"
        edited = json.dumps(line, separators=(",", ":")).encode().replace(b'"HERE"', value)
        content = [lines[0], edited + b"\n", lines[-1]]
        if not value.isascii():
            with pytest.raises(BadInput, match="line 2"):
                found(content)
            continue
        assert found(content) == [("content", 0)]
        assert len(read_file(Home(tmp_path), str(tmp_path / "export")).run.steps) == 1


def export_of(count, same_id=False):
    facts, file = (
        receipts.Facts("tool_call", {"name": "x" * 3000, "outcome": {"status": "ok"}}, []),
        io.BytesIO(),
    )
    signed = (
        receipts.sign(KEY, receipts.Issue("run", 0, n, (0 if same_id else n).to_bytes(10)), facts)
        for n in range(count)
    )
    write_export(file, origin="test", keys=[], tokens=[], logins=[], receipts=signed, head_signer=KEY)
    return file.getvalue()


def test_no_receipts_is_a_sound_export_and_a_repeated_id_only_a_warning(found, shell):
    assert found(export_of(0)) == []
    (shell.folder / "twice.jsonl").write_bytes(export_of(2, same_id=True))
    assert shell("verify", "twice.jsonl").stderr == "class=duplicate index=1\n"


@pytest.mark.parametrize("cores", [1, 3])
def test_a_large_file_gives_the_same_answers_on_any_number_of_cores(found, monkeypatch, cores):
    monkeypatch.setattr(verifier, "usable_cores", lambda: cores)
    monkeypatch.setattr("counterfoil.evidence.lines._STRETCH_BYTES", 2**20)
    lines = export_of(2000).splitlines(keepends=True)
    assert found(lines) == []
    edited = [
        line.replace(b'"ok"', b'"no"') if number in (1501, 1900) else line
        for number, line in enumerate(lines)
    ]
    assert found(edited) == [("content", 1500)]
    assert found([*lines[:1901], lines[8], *lines[1901:]]) == [("reorder", 1900), ("duplicate", 7)]
    with pytest.raises(BadInput, match="line 1801"):
        found([*edited[:1800], b"{\n", *edited[1800:]])


STALLED = """
import os, sys, time
from counterfoil.cli.main import main
from counterfoil.evidence.behalf import blocks, verifier

def stall(checker, block):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(600)

# Outside the guard, so that it holds in a worker however that is started.
verifier.usable_cores, verifier._BLOCKS_FOR_ONE_CORE, blocks.BlockChecker.check = lambda: 2, 0, stall
if __name__ == "__main__":
    main()
"""


@pytest.mark.parametrize("victim", ["command", "worker"])
def test_no_process_outlives_a_kill(vectors, tmp_path, victim):
    (tmp_path / "stalled.py").write_text(STALLED)
    command = [sys.executable, tmp_path / "stalled.py", "verify", vectors / "tiny.jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        worker = int(process.stdout.readline())
        os.kill(process.pid if victim == "command" else worker, signal.SIGKILL)
        # The pipes close only once every process that holds them has ended.
        said = process.communicate(timeout=60)[1]
    assert victim == "command" or (process.returncode, b"was killed" in said) == (2, True)
