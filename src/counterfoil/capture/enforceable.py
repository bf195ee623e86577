"""A rule that a driver cannot enforce is refused at the start, never ignored."""

import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from counterfoil.capture.drivers.driver import Driver
from counterfoil.capture.run_options import RunOptions
from counterfoil.capture.terms import Terms
from counterfoil.evidence.authority import scopes
from counterfoil.gate.policy import files, rules
from counterfoil.model.errors import CannotSupervise
from counterfoil.model.policy import Source, Verdict

_FILE_WRITERS = ("Write", "Edit")
_NOT_IN_CODEX = (
    *("Read", "Grep", "Glob", "LS", "NotebookRead", "MultiEdit", "NotebookEdit", "PowerShell", "Skill"),
    *("WebFetch", "WebSearch", "Agent", "Task", "TodoWrite"),
)
# Codex runs no hook for these.
_UNHOOKED_IN_CODEX = ("exec", "exec_command", "shell_command", "write_stdin", "web_search")
_BUILT_IN = (
    "Bash",
    *_FILE_WRITERS,
    *_NOT_IN_CODEX,
    "apply_patch",
    "view_image",
    "exec_command",
    "write_stdin",
)
_COMMENT_OR_TEXT = re.compile(r'//.*|"((?:[^"\\]|\\.)*)"')
_NEEDS_GATEWAY = "a budget, an account, a grant's cap on spend, --max-tokens and --hold-key"
_WHAT_HOLDS = "rules hold only for calls through `counterfoil mcp` or the Python API"


def require_enforceable(driver: Driver, options: RunOptions, terms: Terms) -> None:
    """Raises CannotSupervise. What holds only in part is added to the driver's notices."""
    _check_grant(driver, options)
    _check_gateway(driver, options, terms)
    sources = [each for each in terms.policy.sources if not rules.is_protection(each)] if terms.policy else []
    limits = terms.limits.tool_calls or terms.limits.repeats or terms.counts_tool_calls
    if not (sources or limits or (terms.policy and terms.policy.caps)):
        return
    if driver.hooked:
        gap = _gap_in_codex(sources) if driver.name == "codex" else None
    else:
        gap = _gap_in_command(sources) if driver.name == Driver.name else _gap_without_hooks(driver)
    if gap is not None and not options.partial_rules:
        raise CannotSupervise(f"{gap[0]} {gap[1]}, or pass --partial-rules to start anyway.")
    if not driver.hooked:
        driver.notices.append(f"This agent has no hooks, so {_WHAT_HOLDS}.")
    elif gap is not None:
        driver.notices.append(gap[0])


def _check_grant(driver: Driver, options: RunOptions) -> None:
    """Whoever gave the grant has not agreed to --partial-rules."""
    if options.grant is None:
        return
    if not driver.hooked and any(scopes.limits_tools(judged.grants) for judged in options.grant.judged()):
        raise CannotSupervise(
            "The grant limits tools, and this agent's tool calls are seen only after they have run. "
            "Use Claude Code or Codex with its hooks, or a grant with no --tool and no --argument."
        )


def _check_gateway(driver: Driver, options: RunOptions, terms: Terms) -> None:
    if not (terms.must_be_metered or options.hold_key):
        return
    if not options.invocation.gateway:
        raise CannotSupervise(f"{_NEEDS_GATEWAY.capitalize()} need the gateway. Drop --no-gateway, or those.")
    if driver.way_round_gateway is not None:
        raise CannotSupervise(
            f"{driver.way_round_gateway} sends model calls past the gateway, which {_NEEDS_GATEWAY} need. "
            "Use an API key and a provider with a base URL, or drop those."
        )
    if driver.may_miss_gateway is not None and terms.must_be_metered and driver.invocation.resumption is None:
        raise CannotSupervise(f"{driver.may_miss_gateway} --driver command starts it as it is.")
    if options.hold_key and driver.has_key_of_its_own:
        raise CannotSupervise(
            "Codex takes its key from a file or from a variable of its provider's, so --hold-key cannot keep it. "
            "Export CODEX_API_KEY, or make the provider's env_key OPENAI_API_KEY."
        )


def _gap_without_hooks(driver: Driver) -> tuple[str, str]:
    """Each gap is a problem and its remedy."""
    cannot_hold = "no rule, cap or limit on its tool calls could hold"
    if driver.invocation.resumption is not None:
        return f"This run began without hooks, so {cannot_hold}.", "Drop those"
    if not driver.invocation.hooks and driver.name in ("claude-code", "codex"):
        return f"With --no-hooks, {cannot_hold}.", "Drop it or those"
    if driver.name == "codex":
        return (
            f"Codex's tools are only observed, so {cannot_hold}.",
            "Pass --trust-hooks to gate them, which also lets every other hook of Codex's run unreviewed",
        )
    return f"This agent's tools are only observed, so {cannot_hold}.", "Drop those"


def _gap_in_command(sources: list[Source]) -> tuple[str, str] | None:
    presets = (f"The preset {each.name}" for each in sources if each.name in files.PRESETS)
    naming = (rule for each in sources for rule, _, _ in _naming(each, _BUILT_IN, tuple(Verdict)))
    if (rule := next(presets, None) or next(naming, None)) is None:
        return None
    return (
        f"{rule} is about the tools of an agent client, and under a plain command {_WHAT_HOLDS}.",
        "Drop it, name the client with --driver",
    )


def _gap_in_codex(sources: list[Source]) -> tuple[str, str] | None:
    """To allow a tool that Codex lacks does no harm."""
    absent = (*_NOT_IN_CODEX, *_UNHOOKED_IN_CODEX, *_FILE_WRITERS)
    for source in sources:
        for rule, tool, is_exact in _naming(source, absent, (Verdict.DENY, Verdict.ASK)):
            # A short rule on just that name covers patches. Cedar says only what it says.
            if tool in _FILE_WRITERS and (is_exact if source.generated else '"apply_patch"' in source.cedar):
                continue
            remedy = "Drop it, name a tool of Codex's such as Bash or apply_patch"
            if tool in ("Read", "Grep", "Glob"):
                remedy = "It reads with commands, so name the path for every tool, as in '*(.env)'"
            elif tool in ("WebFetch", "WebSearch", "web_search"):
                remedy = 'Drop it, and use Codex\'s own sandbox and its setting web_search="disabled"'
            elif tool in ("Agent", "Task"):
                remedy = "Name its own tool, spawn_agent"
            return f"{rule} cannot hold, since Codex's hooks see no tool named {tool}.", remedy
    return None


def _naming(
    source: Source, tools: Collection[str], verdicts: Collection[Verdict]
) -> Iterator[tuple[str, str, bool]]:
    """Each rule of the source that names one of the tools, that tool, and whether it does so with no wildcard."""
    if not source.generated:
        texts = _COMMENT_OR_TEXT.findall(source.cedar)
        yield from ((f"The policy {source.name}", text, True) for text in texts if text in tools)
        return
    for verdict, tool, rule in rules.short_rules(source):
        for named in tools if verdict in verdicts else ():
            # A wildcard in lower case is taken to be about MCP tools.
            if named == tool or (tool[0].isupper() and fnmatchcase(named, tool)):
                yield f"The rule {rule!r:.80}, from {source.name},", named, named == tool
