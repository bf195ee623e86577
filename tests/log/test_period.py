"""The export of a period accounts for every run in it."""

import json
from contextlib import closing
from datetime import UTC, datetime

import pytest

from counterfoil.evidence.bundle.format import PERIOD, HeadLine, LinesDigest
from counterfoil.evidence.checking import check_file
from counterfoil.evidence.trust import Trust
from counterfoil.model.entries import encode
from tests.support.witness import RunningWitness
from tests.support.workbench import KEY


@pytest.fixture
def period(bench, shell):
    """Five runs. The middle three are exported: one included, one withheld and one erased."""

    def now():
        return datetime.fromtimestamp(bench.journal.ambient.now_us() / 10**6, UTC).isoformat()

    bench.sample_run("before")
    since = now()
    runs = {state: bench.sample_run(state).run for state in ("included", "withheld", "erased")}
    until = now()
    bench.sample_run("after")
    shell("erase", "erased", "--reason", "asked for", "--yes")
    (shell.folder / "head.key").write_text(KEY.seed.hex())
    shell(
        "export",
        "--since",
        since,
        "--until",
        until,
        "--withhold",
        "withheld",
        "--head-key",
        "head.key",
        "-o",
        "period.cf",
    )
    return {run_id: state for state, run_id in runs.items()}


def signed_again(shell, change):
    """The findings after an operator, who has the key, changes the lines and signs a new head."""
    *lines, last = (shell.folder / "period.cf").read_bytes().splitlines()
    lines, digest, head = change(lines), LinesDigest(), json.loads(last)
    for line in lines:
        digest.add(line)
    fields = (head["count"], head["head"], digest.hex(), head["exported_at"], KEY.id)
    signature = KEY.sign(HeadLine(*fields, "").message(PERIOD)).hex()
    (shell.folder / "changed.cf").write_bytes(b"\n".join([*lines, encode(HeadLine(*fields, signature))]))
    return [finding.fault for finding in check_file(shell.folder / "changed.cf", Trust()).findings]


def test_the_manifest_has_every_run_of_the_period_and_no_other(period, shell):
    report = shell.json("verify", "period.cf")
    assert (report["manifest"], report["runs"], report["coverage"]["withheld_runs"]) == (period, 2, 1)
    assert "the log has 3 runs" in shell("verify", "period.cf").stdout
    assert len(shell.json("export", "--since", "2020-01-01", "--no-content", "-o", "all.cf")["manifest"]) == 5
    assert b"1200.00" not in (shell.folder / "all.cf").read_bytes()
    shell("verify", "all.cf")


def test_even_the_keys_holder_cannot_leave_a_run_out(period, shell):
    withheld = next(run_id for run_id, state in period.items() if state == "withheld").encode()
    assert signed_again(shell, lambda lines: lines) == []

    def without(*starts):
        return lambda lines: [line for line in lines if not (withheld in line and line.startswith(starts))]

    assert signed_again(shell, without(b'{"kind":"run"')) == ["drop"]
    assert signed_again(shell, without(b'{"kind":"run"', b'{"kind":"leaf"')) == ["drop"]
    assert signed_again(shell, lambda lines: lines[:2] + lines[3:]) == ["truncation"]
    assert signed_again(shell, lambda lines: lines[:9] + lines[10:]) == ["truncation"]
    assert "content" in signed_again(shell, lambda lines: lines[:2] + lines[10:] + lines[2:10])
    assert signed_again(shell, lambda lines: [*lines, lines[1]]) == ["head"]
    assert "drop" in signed_again(
        shell, lambda lines: [line.replace(b'"withheld"', b'"included"') for line in lines]
    )
    assert signed_again(
        shell, lambda lines: [line.replace(b'"state":"included"', b'"state":"erased"') for line in lines]
    ) == ["content"]
    assert "chain" in signed_again(shell, lambda lines: [line.replace(withheld, b"0" * 32) for line in lines])


def test_a_period_holds_only_bundles_of_its_own_version(period, shell):
    assert "drop" in signed_again(
        shell, lambda lines: [line.replace(b"bundle/v1", b"bundle/v2") for line in lines]
    )


def test_dropping_or_editing_any_line_is_caught(period, shell):
    path = shell.folder / "period.cf"
    lines = path.read_bytes().splitlines(keepends=True)
    for number in range(1, len(lines)):
        for replacement in (b"", lines[number].replace(b'":', b'": ', 1)):
            path.write_bytes(b"".join([*lines[:number], replacement, *lines[number + 1 :]]))
            assert check_file(path, Trust()).findings, number


def test_a_deleted_run_stops_the_export(period, shell, bench):
    with bench.store.write() as writer:
        writer.delete_stream(next(iter(period)))
    assert "not intact" in shell("export", "--since", "2020-01-01", "-o", "all.cf", code=2).stderr
    assert not (shell.folder / "all.cf").exists()


@pytest.mark.parametrize(
    "arguments", [["last", "--since", "1d"], [], ["--since", "soon"], ["--since", "2999-01-01"]]
)
def test_what_is_no_period(bench, shell, arguments):
    bench.sample_run()
    assert "rror" in shell("export", *arguments, "-o", "x.cf", code=2).stderr


def test_a_run_that_spans_the_whole_period_is_in_it(bench, shell):
    spanning = bench.start()
    bench.sample_run("before")
    since, until = (
        datetime.fromtimestamp(bench.journal.ambient.now_us() / 10**6, UTC).isoformat() for _ in range(2)
    )
    bench.attempts.end(spanning, 0)
    (shell.folder / "head.key").write_text(KEY.seed.hex())
    shell("export", "--since", since, "--until", until, "--head-key", "head.key", "-o", "period.cf")
    assert shell.json("verify", "period.cf")["manifest"] == {spanning.run: "included"}
    # Without the run, and without the leaf that shows its start.
    assert signed_again(shell, lambda lines: lines[:2] + lines[3:6]) == ["truncation"]


def test_only_a_cosignature_after_the_periods_end_vouches_for_it(bench, shell, tmp_path):
    bench.sample_run()
    (shell.folder / "head.key").write_text(KEY.seed.hex())
    with closing(RunningWitness(tmp_path / "witness", shell.json("log")["key"])) as witness:
        shell("log", "add-witness", witness.url, witness.key)
        # The first export also enters the home's key in the log, so only the second ends at the log's end.
        for _ in range(2):
            shell("export", "--since", "2020-01-01", "--head-key", "head.key", "-o", "period.cf")
    assert len(shell.json("verify", "period.cf")["witnessed"]) == 1
    later = json.dumps(json.loads((shell.folder / "period.cf").read_text().split("\n")[0]) | {"until": 2**52})
    assert signed_again(shell, lambda lines: [later.encode(), *lines[1:]]) == []
    assert shell.json("verify", "changed.cf")["witnessed"] == []
