"""Logs that have been through other tools, and files that are read where they lie."""

import json
import re

import pytest

from counterfoil.evidence.bundle import format as bundle
from counterfoil.formats.logs.log_file import HEAD_BYTES, LogFile
from counterfoil.model.errors import BadInput
from tests.support.logs import read_runs
from tests.support.transcripts import (
    assistant,
    counted_to,
    heading,
    says,
    stamped,
    task,
    transcript,
    turn,
)

CLAUDE = transcript(
    "a",
    *task("a"),
    assistant(
        "long", "Done.", cache_creation_input_tokens=70, cache_creation={"ephemeral_1h_input_tokens": 70}
    ),
)
CODEX = stamped([heading(1), *turn(2, "Go."), says("Done."), counted_to(1)])


def as_lines(lines, **options):
    return "".join(json.dumps(line, **options) + "\n" for line in lines)


CHANGES = {
    "one array": json.dumps,
    "an indented array": lambda lines: json.dumps(lines, indent=2),
    "indented and torn": lambda lines: as_lines(lines, indent=2) + '{\n  "type": "us',
    "quoted counts": lambda lines: re.sub(r'_tokens": (\d+)', r'_tokens": "\1"', as_lines(lines)),
    "an unknown first record": lambda lines: as_lines([{"type": "novel"}, *lines]),
    "a broken first line": lambda lines: '{"a": oops}\n' + as_lines(lines),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("lines", [CLAUDE, CODEX], ids=["claude-code", "codex"])
def test_a_changed_copy_is_the_same_run(desk, lines, change):
    [clean] = read_runs(path := desk.save("log", lines))
    path.write_text(CHANGES[change](lines))
    [copy] = read_runs(path, lenient=change == "a broken first line")
    assert (copy.run.id, copy.run.totals) == (clean.run.id, clean.run.totals)
    assert clean.run.totals.output_tokens > 0


DEEP = '{"a":' + "[" * 901 + "]" * 901 + "}"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (DEEP, "line 1: .* nested too deeply"),
        (f"{{}}\n{DEEP}\n", "line 2: .* nested too deeply"),
        (f'{{\n "a": 1\n}}\n{{\n "b": {DEEP}}}', "line 4: .* nested too deeply"),
        ('{}\n{"a": ' + "1" * 5000 + "}\n", "line 2: .* digits"),
    ],
    ids=["only line", "last line", "indented", "long number"],
)
def test_a_last_record_past_a_limit_is_refused_and_not_called_cut_short(tmp_path, text, said):
    (path := tmp_path / "log").write_text(text)
    with pytest.raises(BadInput, match=said):
        list(LogFile(path).records())


def test_a_bad_line_before_a_long_gap_is_not_taken_for_the_last(tmp_path):
    (path := tmp_path / "log").write_text('{}\n{"a\n' + "\n" * 2 * HEAD_BYTES + "[]\n")
    with pytest.raises(BadInput, match="line 2"):
        list(LogFile(path).records())
    assert [line for line, _ in LogFile(path, lenient=True).records()] == [1, 2, 3 + 2 * HEAD_BYTES]


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (as_lines(CLAUDE).encode("utf-16-le"), "nor in UTF-16 with a byte order mark"),
        (as_lines(CLAUDE).encode().replace(b"Done.", b"Don\xe9"), "line 5: this is not UTF-8"),
        (as_lines([*CODEX, heading(5), *CODEX[1:]]).encode(), "more than one rollout"),
        (b"oops\n" + as_lines(CLAUDE).encode(), "line 1: this is not JSON"),
        (b'{"format": "csv"}', "in no format"),
        (json.dumps({"format": bundle.FORMAT}, indent=2).encode(), "reformatted"),
        (b"", "is empty. `counterfoil import"),
    ],
    ids=["no mark", "latin-1", "joined rollouts", "first line", "unknown", "export", "empty"],
)
def test_import_and_show_name_the_same_cause(desk, data, said):
    (path := desk.save("log.jsonl", [])).write_bytes(data)
    outcome = desk.take(path)
    assert outcome.imported == [] and said in outcome.skipped[0].reason
    with pytest.raises(BadInput, match=said):
        desk.run(str(path))


def test_exporting_a_file_says_what_was_left_of_it(shell):
    chats = [[{"role": "user", "content": text}] for text in "abc"]
    (shell.folder / "chats").write_text(as_lines({"messages": chat} for chat in chats) + '{"mess')
    said = shell("export", "chats", "--format", "atif", "-o", "one.json").stderr
    assert "would take from it: 2" in said and "cut short, and was left out. Its number: 4" in said
