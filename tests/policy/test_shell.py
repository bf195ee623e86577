import random
import shutil
import subprocess

import pytest
from tree_sitter import Parser

from counterfoil.shell import grammar, syntax
from counterfoil.shell.commands import read_script
from tests.policy.commands import CAUGHT, HARMLESS, OUT_OF_REACH, UNREADABLE
from tests.support.requirements import PROJECT, require

TOOLS = "sh bash env cat xargs find nohup nice timeout stdbuf setsid flock base64 awk cp tar grep ls wc sed echo true"
PIECES = [
    *(
        "curl",
        " curl ",
        "curl x",
        "echo ",
        "a",
        " ",
        "\n",
        ";",
        "|",
        "&&",
        '"',
        "'",
        "`",
        "``",
        "$(",
        ")",
        "(",
        "\\",
        "\\\n",
        "#",
        "{ ",
        "; }",
    ),
    *(
        "${x:-",
        "}",
        "$x",
        "x=",
        "<<E\n",
        '<<"E"\n',
        "\nE\n",
        ">f",
        "2>&1",
        "<<<",
        "$'",
        '$"',
        "$((",
        "))",
        "[[ ",
        " ]]",
        "if ",
        "; then ",
    ),
    *(
        "; fi",
        "env ",
        "sh -c ",
        "eval ",
        "! ",
        "time ",
        "<(",
        "cu",
        "rl",
        "$",
        "f() ",
        "export ",
        "{",
        ",",
        "\r",
        "=~ ",
        "cat ",
    ),
]


@pytest.fixture
def runs_curl(project):
    """Whether a real Bash starts curl for a command. The one that it finds only leaves a mark."""
    require(shutil.which("bash") and shutil.which("flock"), "Bash and util-linux are not installed")
    (project / "bin").mkdir()
    fake, mark = project / "bin/curl", project.parent / "mark"
    fake.write_text(f"#!/bin/sh\n: > {mark}\n")
    fake.chmod(0o755)
    (project / "harmless-name").symlink_to(fake)
    (project / "notes").write_text("echo curl\n")
    for tool in TOOLS.split():
        (project / "bin" / tool).symlink_to(shutil.which(tool))

    def run(command):
        mark.unlink(missing_ok=True)
        environment = {"PATH": str(project / "bin"), "HOME": str(project / "bin")}
        subprocess.run(
            [shutil.which("bash"), "-c", command],
            cwd=project,
            env=environment,
            input=b"",
            capture_output=True,
            timeout=30,
            check=False,
        )
        return mark.exists()

    return run


@pytest.mark.parametrize(
    ("commands", "runs", "verdict", "readable"),
    [
        (CAUGHT, True, "deny", True),
        (UNREADABLE, True, "deny", False),
        (OUT_OF_REACH.values(), True, "allow", True),
        (HARMLESS, False, "allow", True),
    ],
    ids=["caught", "unreadable", "out of reach", "harmless"],
)
def test_the_table(policy, runs_curl, commands, runs, verdict, readable):
    ruling = policy(deny=["Bash(curl *)"])
    found = {
        each: (runs_curl(each), ruling(each).verdict, read_script(each).unreadable is None)
        for each in commands
    }
    assert {each: seen for each, seen in found.items() if seen != (runs, verdict, readable)} == {}


def test_the_table_is_large_and_the_manual_lists_what_is_out_of_reach():
    assert 60 <= len(set(CAUGHT)) <= len(set(HARMLESS))
    manual = (PROJECT / "docs/policy.md").read_text().partition("## A deny list is no sandbox")[2]
    assert [word for word in OUT_OF_REACH if word not in manual] == []


def test_no_jumble_of_syntax_that_is_allowed_runs_curl(policy, runs_curl):
    ruling, chance = policy(deny=["Bash(curl *)"]), random.Random(0)
    scripts = {"".join(chance.choices(PIECES, k=chance.randint(2, 8))) for _ in range(20_000)}
    allowed = [each for each in sorted(scripts) if "curl" in each and ruling(each).verdict == "allow"]
    assert (len(allowed) > 200, [each for each in allowed if runs_curl(each)]) == (True, [])


@pytest.mark.parametrize(
    "command",
    ["(" * 5000 + "a" + " )" * 5000, "a;" * 5000, "env " * 50 + "a", "a " * 600_000, "a\0b"],
    ids=len,
)
def test_a_command_past_the_limits_is_not_allowed(policy, command):
    assert policy(deny=["Bash(curl *)"])(command).verdict == "deny"


@pytest.mark.parametrize(
    ("command", "why"),
    [
        ("cat <<A " * 8000, "takes too long to parse"),
        ("a=( " * 8000, "takes too long to parse"),
        ("cat <<E\n" + "é $a b" * 14_000 + "\nE", "takes too long to parse"),
        ("a | " * 8000, "has more than 1,000 pipes"),
        ("a |& " * 8000, "has more than 1,000 pipes"),
        ("echo" + " 'a'" * 100_000, "has too many words"),
        ("env" + " a=b" * 200_000, "has too many words"),
        ("uv run --new" + " a" * 50_000, "has too many words"),
        ("sh -c 'a |';" * 17, "has too many parts that cannot be parsed"),
    ],
    ids=[
        "here-documents",
        "arrays",
        "one long line",
        "pipes",
        "pipes of both streams",
        "nodes",
        "words",
        "starts",
        "failures",
    ],
)
def test_a_command_that_would_take_the_grammar_too_long_is_denied(policy, command, why):
    assert read_script(command).unreadable == why
    assert policy(deny=["Bash(curl *)"])(command).verdict == "deny"


@pytest.mark.parametrize("delimiter", ["E", "'E'"])
def test_a_long_table_in_a_here_document_is_read(delimiter):
    script = read_script(f"cat <<{delimiter}\n" + "| é | $a |\n" * 2000 + "E\ncurl x")
    assert ([each.program for each in script.commands], script.unreadable) == (["cat", "curl"], None)


def test_a_wildcard_is_seen_at_the_end_of_a_long_word():
    assert read_script("cat " + "./" * 3000 + ".en?").commands[0].arguments[0].is_glob


@pytest.mark.parametrize("opening", ["{", "{12", "{1..", "{1..2"])
def test_the_grammar_never_sees_a_wide_character_where_one_can_crash_it(monkeypatch, opening):
    seen = []

    class Watched:
        def __init__(self, language):
            self.parser = Parser(language)

        def parse(self, text):
            seen.append(text.isascii())
            return self.parser.parse(text)

    monkeypatch.setattr(grammar, "Parser", Watched)
    word = f"{opening}\U00031860名}}"
    (command,) = read_script(f"echo '{word}' {word}").commands
    assert (seen, [each.text for each in command.arguments]) == ([True], [word, word])


def test_a_line_of_plain_words_is_read_without_the_grammar_as_it_is_with_it(monkeypatch):
    def reading(line):
        script = read_script(line)
        return script.unreadable, [(each.program, each.typed) for each in script.commands]

    words = "curl a x=1 -rf ./b 2 if then fi do done time export env && || | ; ; |".split()  # noqa: SIM905
    chance = random.Random(0)
    lines = {
        chance.choice(["", " ", " "]).join(chance.choices(words, k=chance.randint(3, 7))) for _ in range(2000)
    }
    plain = {line: reading(line) for line in lines if len(syntax._plain_commands(line) or ()) > 1}
    monkeypatch.setattr(syntax, "_plain_commands", lambda script: None)
    assert len(plain) > 100
    assert plain == {line: reading(line) for line in plain}
