"""A rule that the agent's driver cannot enforce is refused at the start."""

from contextlib import closing

import pytest

from counterfoil.capture.drivers.driver import Invocation
from counterfoil.capture.drivers.selection import select_driver
from counterfoil.capture.enforceable import require_enforceable
from counterfoil.capture.run_options import Limits, RunOptions
from counterfoil.capture.terms import Terms, own_policy, resolve
from counterfoil.home import Home
from counterfoil.model.entries import RunLimits
from counterfoil.model.errors import CannotSupervise
from counterfoil.records.registrar import open_registrar
from counterfoil.settings import Layers, Settings

HOOKED_CODEX = "codex exec --dangerously-bypass-hook-trust"
CURL = {"deny": ("Bash(curl *)",)}


@pytest.fixture
def notices(tmp_path):
    def start(words, rules, **asked):
        name = "acp" if words == "acp" else None
        invocation = Invocation(words.split(), {"HOME": str(tmp_path)}, tmp_path, conversing=bool(name))
        driver, layers = select_driver(invocation, name), Layers(Settings(**rules), Settings(), Settings())
        terms = Terms(
            own_policy(layers, tmp_path),
            None,
            RunLimits(layers.limit("max_tokens"), layers.limit("max_tool_calls")),
            counts_tokens="max_tokens" in rules,
        )
        driver.notices.clear()
        require_enforceable(driver, RunOptions(invocation, Limits(), layers, **asked), terms)
        return driver.notices

    return start


@pytest.mark.parametrize(
    ("words", "rules", "remedy"),
    [
        ("codex exec", CURL, "--trust-hooks"),
        ("codex exec", {"caps": ("refund:cents<=5",)}, "--trust-hooks"),
        ("acp", {"max_tool_calls": 5}, "only observed"),
        ("acp", {"ask": ("refund",)}, "only observed"),
        ("python", CURL, r"'Bash\(curl \*\)'.*--driver"),
        ("python", {"allow": ("Read",)}, "'Read'"),
        ("python", {"policy": ("careful-coding",)}, "preset careful-coding"),
        (HOOKED_CODEX, {"deny": ("Read(.env)",)}, r"\*\(\.env\)"),
        (HOOKED_CODEX, {"ask": ("Web*",)}, "web_search"),
        (HOOKED_CODEX, {"deny": ("Agent",)}, "spawn_agent"),
        (HOOKED_CODEX, {"deny": ("Write*",)}, "apply_patch"),
    ],
)
def test_it_is_refused_unless_the_user_says_to_start_anyway(notices, words, rules, remedy):
    with pytest.raises(CannotSupervise, match=f"{remedy}.*--partial-rules"):
        notices(words, rules)
    assert len(notices(words, rules, partial_rules=True)) == 1


@pytest.mark.parametrize(
    ("words", "rules", "told"),
    [
        ("codex exec", {}, 0),
        ("claude -p", {"deny": ("Read(.env)",)}, 0),
        (HOOKED_CODEX, {"deny": ("Write(a)", "*(.env)"), "allow": ("Read",), "policy": ("read-only",)}, 0),
        ("python", {"deny": ("refund(Bash)", "*(.env)", "Reader", "write*"), "max_tool_calls": 5}, 1),
    ],
)
def test_what_can_hold_starts(notices, words, rules, told):
    assert len(notices(words, rules)) == told


def test_cedar_that_names_a_file_tool_must_name_patches_too(notices, tmp_path):
    path, forbid = tmp_path / "p.cedar", 'forbid (principal, action, resource == Tool::"{}");\n'.format
    path.write_text('// "Read"\n' + forbid("Edit"))
    with pytest.raises(CannotSupervise, match=r"p\.cedar cannot hold.*Edit"):
        notices(HOOKED_CODEX, {"policy": (str(path),)})
    path.write_text(path.read_text() + forbid("apply_patch"))
    assert notices(HOOKED_CODEX, {"policy": (str(path),)}) == []


@pytest.mark.parametrize(("words", "cause"), [("codex exec", "CODEX_API_KEY"), ("codex exec --oss", "--oss")])
def test_a_key_that_is_out_of_reach_cannot_be_held(notices, words, cause):
    with pytest.raises(CannotSupervise, match=cause):
        notices(words, {}, hold_key=True)


@pytest.mark.parametrize("needing", [("--account", "team"), ("--max-tokens", "5"), ("--hold-key",)])
def test_what_needs_the_gateway_is_refused_on_bedrock(shell, needing):
    if "--account" in needing:
        shell("budget", "set", "team", "5", "--per", "total")
    shell.environment["CLAUDE_CODE_USE_BEDROCK"] = "1"
    refused = shell("run", "--driver", "claude-code", *needing, "--", "false", code=125)
    assert "CLAUDE_CODE_USE_BEDROCK sends model calls past the gateway" in refused.stderr


def test_a_limit_of_tokens_needs_the_gateway_also_after_a_resume(shell):
    shell("run", "--max-tokens", "5", "--", "false", code=1)
    with closing(open_registrar(Home(shell.home))) as opened:
        nothing = Layers(Settings(), Settings(), Settings())
        assert resolve(opened, nothing, shell.folder, resumed=shell.show()["id"]).must_be_metered
        assert not resolve(opened, nothing, shell.folder).must_be_metered


@pytest.mark.parametrize("kept", [("--max-tool-calls", "5"), ("--deny", "refund")])
def test_what_a_resumed_run_keeps_is_judged_again(shell, kept):
    shell("run", "--driver", "codex", "--partial-rules", *kept, "--", "false", "exec", code=1)
    assert "rules hold only" in shell("resume", "last", code=1).stderr
