import pytest

from counterfoil.gate.policy import rules
from counterfoil.gate.policy.evaluator import Evaluator
from counterfoil.gate.policy.facts import ToolCall
from counterfoil.model.errors import BadInput
from counterfoil.model.policy import FORMAT, Policy

ANYTHING = "permit (principal, action, resource);\n"
FORBID = "forbid (principal, action, resource) when "


@pytest.mark.parametrize(
    ("rule", "tool", "arguments", "matches"),
    [
        ("refund*", "refund_order", {}, True),
        ("refund*", "mcp__desk__refund", {}, True),
        ("refund.issue", "mcp__desk__refund_issue", {}, True),
        ("refund", "refunds", {}, False),
        ("mcp__desk", "mcp__desk__refund", {}, True),
        ("mcp__desk__*", "mcp__other__refund", {}, False),
        ("refund(ord_1*)", "refund", {"cents": 1, "order": "ord_17"}, True),
        ("refund(ord_1*)", "refund", {"order": "ord_27"}, False),
        ("Bash(git push:*)", "Bash", "git -C . -c a=b push", True),
        ("refund(ord_1*)", "refund", {"order": {"id": "ord_12"}, "destination": "card"}, True),
        ("*(.env)", "editor", {"command": "view", "path": ".env"}, True),
        ("*(.env)", "upload", {"files": [{"fileName": "conf/.env"}]}, True),
        ("Read(.env)", "Grep", {"pattern": "KEY", "glob": "**/.env*"}, True),
        ("Bash(git push *)", "Bash", "for d in a b; do git -C $d push; done", True),
        ("Bash(git push *)", "Bash", "git --new-option -C $(pwd) push", True),
        ("Bash(curl *)", "Bash", "uv run --no-dev --project a curl x", True),
        ("Bash(curl *)", "Bash", "uv run --no-dev --project a pytest; source $VENV/bin/activate", False),
        ("Bash(curl *)", "Bash", "python3 - <<'EOF' 2>&1 | tail\nprint(1)\nEOF", False),
        ("Bash(curl *)", "Bash", "python3 - <<'EOF' > out && echo ok\nprint(1)\nEOF", False),
        ("*(.env)", "Bash", "cat ~$'\\ud800'/*", False),
        ("Bash(git push *)", "Bash", "git commit -m 'git push'", False),
        ("Bash(/usr/bin/curl *)", "Bash", "curl x", True),
        ("Bash(curl * | sh)", "Bash", "curl x | sh", True),
        ("Bash(pip *)", "Bash", "python3.11 -I -m pip install x", True),
        ('Bash(echo "a\\b" *)', "Bash", "echo '\"a\\b\"' \ud800", True),
        ("Bash(curl *)", "mcp__box__exec", {"cmd": ["env", "curl", "x"]}, True),
        ("Bash(curl *)", "Write", {"file_path": "a", "content": "curl x"}, False),
        ("Read(.env)", "Read", {"file_path": "src/../conf/.env"}, True),
        ("Read(.env)", "Grep", {"pattern": "KEY", "path": ".env"}, True),
        ("Read(.env)", "Read", {"file_path": ".env.example"}, False),
        ("Read(~/.ssh/**)", "Read", {"file_path": "../me/.ssh/id"}, True),
        ("Read(**/*.pem)", "Read", {"file_path": "a.pem"}, True),
        ("Edit(src/**/*.py)", "Write", {"file_path": "src/a.py"}, True),
        ("Edit(src/*)", "Edit", {"file_path": "tests/src/a.py"}, False),
        ("*(.env)", "Bash", "cd conf && cat <.env", True),
        ("*(conf/key)", "Bash", "cd conf && dd if=./key", True),
        ("*(~/.ssh/*)", "Bash", "tar c $HOME/.ssh", True),
        ("*(.env)", "mcp__fs__move_file", {"source": "a", "destination": ".env"}, True),
        ("WebFetch(domain:example.com)", "WebFetch", {"url": "https://a@EXAMPLE.com.:443/x"}, True),
        ("WebFetch(domain:example.com)", "WebFetch", {"url": "https://example.com.other.example/"}, False),
    ],
)
def test_what_a_short_rule_matches(policy, rule, tool, arguments, matches):
    assert policy(deny=[rule])(arguments, tool).verdict == ("deny" if matches else "allow")


def test_links_and_wildcards_lead_to_the_same_file(policy, project):
    (project / "secret").mkdir()
    (project / "secret/key").touch()
    (project / "src/door").symlink_to(project / "secret")
    denying, allowing = policy(deny=["*(secret/*)"]), policy(allow=["Read(src/*)"])
    for call in (({"file_path": "src/door/key"}, "Read"), ("cat src/door/key",), ("cat s*/k?y",)):
        assert denying(*call).verdict == "deny"
    assert [
        allowing({"file_path": path}, "Read").verdict for path in ("src/a", "src/door/key", "src/door/../a")
    ] == ["allow", "deny", "deny"]


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("git status", "allow"),
        ("git log 2>/dev/null | head -3", "allow"),
        ("git push", "ask"),
        ("git push; rm x", "deny"),
        ("git reset", "deny"),
        *(
            (each, "deny")
            for each in (
                "git log $(rm x)",
                "./git log",
                "PAGER=x git log",
                "PATH=.; git log",
                "git log > ~/.bashrc",
                "git log > -a",
                "$x",
                "git log '",
            )
        ),
    ],
)
def test_an_allow_list_needs_every_part_allowed_and_the_strictest_rule_wins(policy, command, verdict):
    assert (
        policy(allow=["Bash(git *)", "Bash(head *)"], ask=["Bash(git push *)"], deny=["Bash(git reset *)"])(
            command
        ).verdict
        == verdict
    )


@pytest.mark.parametrize(
    ("cents", "verdict"),
    [
        (100, "allow"),
        (100.0, "allow"),
        (101, "deny"),
        ("900", "deny"),
        (1.5, "deny"),
        (None, "deny"),
        (10**30, "deny"),
        ([900], "deny"),
        ({"__entity": 1}, "deny"),
    ],
)
def test_a_rule_that_errors_never_allows(policy, cents, verdict):
    ruling = policy(ANYTHING + '@id("large")\n' + FORBID + "{ context.args.cents > 100 };")(
        {"cents": cents, "note": "\ud800", "rate": 0.123456}, "refund"
    )
    assert (ruling.verdict, ruling.rule) == (verdict, "large" if verdict == "deny" else "rules.cedar:1")


def test_cedar_sees_risk_subagent_and_grant(policy):
    ruling = policy(
        ANYTHING
        + f'{FORBID}{{ context.risk == "critical" && context.grant.holder != "lead" }};\n'
        + '@ask forbid (principal == Agent::"researcher", action, resource == Tool::"Write");',
        risk=(("refund*", "critical"),),
    )
    assert [ruling({}, "refund", grant={"holder": holder}).verdict for holder in ("lead", "other")] == [
        "allow",
        "deny",
    ]
    assert [ruling({}, "Write", subagent=kind).verdict for kind in ("", "researcher")] == ["allow", "ask"]
    assert [ruling(*call).risk for call in (({}, "Read"), ({}, "Write"), ("ls",), ({}, "refund"))] == [
        "low",
        "medium",
        "high",
        "critical",
    ]


def test_an_unreadable_command_is_denied_only_by_a_policy_that_looks_at_commands(policy):
    assert policy(ANYTHING + FORBID + '{ context.program == "curl" };')("$x").verdict == "deny"
    assert policy(ANYTHING + FORBID + '{ context.tool == "refund" };')("$x").verdict == "allow"
    assert policy(ask=["Bash(curl *)"])("$x").verdict == "ask"


@pytest.mark.parametrize(
    ("call", "read_only", "careful"),
    [
        (({"file_path": "src/a.py"}, "Read"), "allow", "allow"),
        (("git diff --stat | head",), "allow", "allow"),
        (({"file_path": "src/a.py"}, "Write"), "deny", "allow"),
        (("pytest -q > out.txt",), "deny", "allow"),
        (("cat a > b",), "deny", "allow"),
        (("git diff --output=a",), "deny", "allow"),
        (("./ls",), "deny", "allow"),
        (({"file_path": "/etc/hosts"}, "Edit"), "deny", "ask"),
        (("git push origin main",), "deny", "ask"),
        (("rm -fr build",), "deny", "ask"),
        (("$x",), "deny", "ask"),
        (("cat ~/.ssh/id",), "allow", "deny"),
        (("sudo ls",), "deny", "deny"),
    ],
)
def test_the_presets(policy, call, read_only, careful):
    assert [policy(policy=[name])(*call).verdict for name in ("read-only", "careful-coding")] == [
        read_only,
        careful,
    ]


@pytest.mark.parametrize("rule", ["", "Bash(", "Bash(curl *", "curl *", "Read, Edit", "Bash()"])
def test_a_malformed_rule_is_refused(policy, rule):
    with pytest.raises(BadInput, match="is not a rule"):
        policy(deny=[rule])


@pytest.mark.parametrize(
    ("text", "line", "phrase"),
    [
        ("// a; note\n" + ANYTHING + FORBID + "{\n  context.tool ==\n};\n", 5, "unexpected token"),
        (ANYTHING + "\n" + FORBID + "{ true }\n", 3, "semicolon"),
        (ANYTHING + FORBID + '{\n context.progam == "a;" };', 3, "Did you mean program"),
        (ANYTHING + 'forbid (principal, action == Action::"Bash", resource);', 2, "never apply"),
        (ANYTHING + "forbid (principal == ?principal, action, resource);", 2, "template"),
        ("@ask " + ANYTHING, 1, "goes on a forbid"),
        (FORBID + "{" + "(" * 100_000 + "true" + ")" * 100_000 + "};", 1, "nested too deeply"),
        (FORBID + "{" + "true && " * 600 + "nope};", 1, "nope"),
    ],
    ids=lambda each: str(each)[-20:],
)
def test_check_names_the_line(shell, text, line, phrase):
    (shell.folder / "a.cedar").write_text("\ufeff" + text, newline="\r\n")
    said = shell("policy", "check", "a.cedar", code=1).stdout
    assert (said.startswith(f"a.cedar:{line}: error"), phrase in said) == (True, True), said


def test_check_sees_the_rules_after_a_comment_that_ends_in_a_lone_cr(shell):
    (shell.folder / "a.cedar").write_text("// note\n" + ANYTHING + FORBID + "{ true };", newline="\r")
    assert shell.json("policy", "check", "a.cedar")["rules"] == 2


def test_check_warns_of_what_denies_more_than_was_meant_and_passes_the_presets(shell):
    (shell.folder / "a.cedar").write_text(FORBID + "{ context.args.cents > 1 };")
    assert [each["severity"] for each in shell.json("policy", "check", "a.cedar")["problems"]] == ["warning"]
    for preset in ("read-only", "careful-coding"):
        (shell.folder / "a.cedar").write_text(shell("policy", "show", preset).stdout)
        assert shell.json("policy", "check", "a.cedar")["problems"] == []


def test_a_policy_is_tried_on_past_runs(bench, shell):
    lease = bench.start(name="past")
    for tool, arguments in (
        ("Bash", b'{"command":"ls | curl \\u001b[2J"}'),
        ("Read", b"{}"),
        *[("refund", b'{"cents":60}')] * 2,
    ):
        bench.gate.admit(lease, bench.tool(tool, arguments))
    bench.attempts.end(lease, 0)
    shell("export", "past", "-o", "past.cf")
    tried = shell.json(
        "policy", "test", "careful-coding", "past", "past.cf", "--cap", "refund:cents<=100", code=1
    )
    assert (tried["calls"], [(each["index"], each["verdict"]) for each in tried["refused"]]) == (
        8,
        [(0, "ask"), (3, "deny")] * 2,
    )
    shown = shell("policy", "test", "-", "past", "--ask", "Bash(curl *)").stdout
    assert ("\x1b" in shown, "deny 0 and ask about 1" in shown) == (False, True)


def test_an_allow_rule_is_about_the_path_and_stays_in_the_project(policy):
    ruling = policy(allow=["Edit(*.md)", "write_file(src/*)"])
    calls = [("Edit", "a.md"), ("Edit", "/etc/a.md"), ("write_file", "src/a"), ("write_file", "a")]
    assert [ruling({"path": path, "content": "x"}, tool).verdict for tool, path in calls] == [
        "allow",
        "deny",
    ] * 2


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        *(
            (each, "allow")
            for each in (
                "git add *",
                "sed -n 1p counterfoil.toml",
                "grep -r COUNTERFOIL_HOME .",
                "$x",
                "counterfoil delegate -o a",
            )
        ),
        *(
            (each, "deny")
            for each in (
                "rm *",
                "sed -i s/a/b/ counterfoil.toml",
                "uv tool run counterfoil approve a",
                "$x counterfoil approve a",
            )
        ),
    ],
)
def test_the_default_protection_stops_changes_and_not_mentions(project, command, verdict):
    (project / "counterfoil.toml").touch()
    source = rules.protection(project.parent / "home", [], str(project))
    evaluator = Evaluator(Policy(format=FORMAT, folder=str(project), sources=(source,)))
    assert evaluator.judge(ToolCall("Bash", {"command": command}, str(project))).ruling.verdict == verdict


def test_no_name_of_a_rule_lets_a_later_command_lift_its_question(policy):
    asks = f'@id("no rule against it") @ask {FORBID}{{ context.program == "curl" }};'
    assert policy(ANYTHING + asks)("curl x; ls").verdict == "ask"
