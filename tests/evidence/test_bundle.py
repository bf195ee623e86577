"""Every change to a bundle is caught, and named."""

import gzip
import json

import pytest

from counterfoil.evidence.bundle import page
from counterfoil.evidence.bundle.reader import BundleReader, Sinks
from counterfoil.evidence.bundle.writer import SignedLines, write_bundle
from counterfoil.evidence.chain import entry_hash
from counterfoil.evidence.checking import check_file
from counterfoil.evidence.lines import open_lines
from counterfoil.evidence.log.notes import VerifierKey
from counterfoil.evidence.report import Fault, Finding, Report, Source
from counterfoil.evidence.trust import Trust
from counterfoil.model.entries import RunAnchored
from counterfoil.model.errors import BadInput, NewerFormat
from tests.support.workbench import KEY


@pytest.fixture
def bundle(bench, shell):
    path = shell.folder / "run.cf"
    bench.sample_run()
    shell("key", "export")
    shell("export", "last", "-o", path)
    return path


def findings(path, data):
    # In place, since ext4 flushes a file that is emptied and written again.
    with path.open("r+b") as file:
        file.truncate(file.write(data if isinstance(data, bytes) else b"".join(data)))
    return [(finding.fault, finding.index) for finding in check_file(path, Trust()).findings]


def lines_of(path):
    lines = path.read_bytes().splitlines(keepends=True)
    return lines, [place for place, line in enumerate(lines) if line.startswith(b'{"kind":"entry"')]


@pytest.mark.parametrize("flip", [0x01, 0x20])
def test_any_one_changed_byte_is_caught(bundle, flip):
    sound = bundle.read_bytes()
    assert findings(bundle, sound) == []
    header_size = sound.index(b"\n")
    for position in range(len(sound)):
        changed = bytearray(sound)
        changed[position] ^= flip
        try:
            assert findings(bundle, bytes(changed)), sound[max(0, position - 40) : position + 1]
        except (BadInput, NewerFormat):
            assert position <= header_size


def test_an_edited_entry_is_reported_at_its_number_and_nowhere_else(bundle):
    lines, entries = lines_of(bundle)
    for seq, place in enumerate(entries):
        edited = lines[place].replace(b'"time":17', b'"time":16')
        assert findings(bundle, [*lines[:place], edited, *lines[place + 1 :]]) == [("content", seq)]


def test_an_edit_with_its_hash_mended_breaks_the_signature_or_the_chain(bundle):
    lines, entries = lines_of(bundle)
    for seq, place in enumerate(entries):
        line = json.loads(lines[place])
        line["entry"]["time"] += 1
        line["hash"] = entry_hash(json.dumps(line["entry"], separators=(",", ":")).encode())
        edited = json.dumps(line, separators=(",", ":")).encode() + b"\n"
        first = findings(bundle, [*lines[:place], edited, *lines[place + 1 :]])[0]
        assert first == (("signature", seq) if "signature" in line else ("chain", seq + 1))


def test_drops_swaps_repeats_and_cuts(bundle):
    lines, entries = lines_of(bundle)
    for seq, place in enumerate(entries):
        dropped = findings(bundle, lines[:place] + lines[place + 1 :])
        assert dropped == [("truncation" if place == entries[-1] else "drop", seq)]
        assert findings(bundle, [*lines[: place + 1], *lines[place:]]) == [("reorder", seq)]
        assert findings(bundle, lines[:place])[0] == ("truncation", -1)
        if place + 1 in entries:
            swapped = [*lines[:place], lines[place + 1], lines[place], *lines[place + 2 :]]
            assert findings(bundle, swapped) == [("reorder", seq)]


def test_nothing_can_be_added(bundle):
    lines, _ = lines_of(bundle)
    assert findings(bundle, [*lines, lines[1]]) == [("head", -1)]
    assert findings(bundle, [lines[0], lines[1], *lines[1:]]) == [("head", -1)]


def test_an_edited_payload_names_its_step_on_the_command_line(bundle, shell):
    bundle.write_bytes(bundle.read_bytes().replace(b"1200.00", b"12.00"))
    result = shell("verify", "run.cf", code=1)
    assert result.stderr.startswith("class=payload index=5 step=1 ")
    assert "Not intact" in result.stdout
    assert "does not verify" in shell("show", "run.cf", code=1).stdout


@pytest.mark.parametrize(
    "in_transit",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.rstrip(),
        lambda data: b"\n" + data.replace(b"\n", b"\n\n"),
        lambda data: data.replace(b"\n", b"\n \t\n"),
        gzip.compress,
    ],
)
def test_ordinary_changes_in_transit_still_verify(bundle, in_transit):
    assert findings(bundle, in_transit(bundle.read_bytes())) == []


@pytest.mark.parametrize(
    ("change", "code", "cause"),
    [
        (lambda data: data[:-30], 1, "cut short"),
        (lambda data: data.decode().encode("utf-16"), 2, "UTF-16"),
        (lambda data: gzip.compress(data)[:-50], 2, "damaged gzip"),
        (lambda data: b"", 2, "empty"),
        (lambda data: b"[" * 10**5, 2, "not the header"),
        (lambda data: b"\x00" * 2**25, 2, "longer than"),
        (lambda data: data.replace(b"bundle/v1", b"bundle/v2"), 2, "Upgrade"),
    ],
)
def test_a_file_that_cannot_be_checked_names_the_cause(bundle, shell, change, code, cause):
    bundle.write_bytes(change(bundle.read_bytes()))
    result = shell("verify", "run.cf", code=code)
    assert cause in result.stdout + result.stderr


def test_a_second_checkpoint_cannot_lend_its_witnesses(bundle):
    lines, _ = lines_of(bundle)
    bundle.write_bytes(b"".join([*lines[:-1], lines[-3], lines[-1]]))
    assert "not the only one" in check_file(bundle, Trust()).findings[0].detail


def test_an_entry_with_a_huge_number(bundle):
    lines, entries = lines_of(bundle)
    line = json.loads(lines[entries[2]])
    line["entry"]["seq"] = 2**64 - 1
    line["hash"] = entry_hash(json.dumps(line["entry"], separators=(",", ":")).encode())
    lines[entries[2]] = json.dumps(line, separators=(",", ":")).encode() + b"\n"
    assert ("drop", 2) in findings(bundle, lines)


def test_a_grant_that_does_not_hold_hides_no_rewritten_history(bundle):
    report = Report(Source.BUNDLE)
    with open_lines(bundle) as file:
        reader = BundleReader(file.first, report, (), Sinks())
        for line in file.lines():
            reader.read(line)
    report.add(Finding(Fault.DELEGATION, reader.header.run, 1, "the approver did not sign this decision"))
    reader.hold_against(RunAnchored(reader.header.run, 0, "1" * 64))
    reader.finish()
    assert [finding.fault for finding in report.findings] == ["delegation", "chain"]


def test_a_run_with_no_entries_is_not_intact(bundle):
    lines = []
    write_bundle(SignedLines(lines.append, KEY, 0), run="0" * 32, entries=[], payload=None, keys=[])
    assert findings(bundle, b"\n".join(lines)) == [("truncation", -1)]


def test_each_run_of_a_page_is_held_to_the_pinned_log(bundle, shell):
    (shell.home / "log.key").unlink()
    pinned = VerifierKey.parse(shell.json("log")["key"])
    shell("export", "last", "-o", later := shell.folder / "later.cf")
    records = (
        page.OPENING + b"\n" + page.escaped(each.read_bytes()) + page.CLOSING for each in (bundle, later)
    )
    bundle.write_bytes(b"\n".join([page.FIRST_LINE, *records]))
    assert [finding.fault for finding in check_file(bundle, Trust(logs={pinned})).findings] == ["signer"]
