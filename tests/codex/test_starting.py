"""What the driver makes of a command and a configuration. No client is started."""

import json
import tomllib

import pytest

from counterfoil.capture.drivers.codex import configuration
from counterfoil.capture.drivers.codex.arguments import Option, read_arguments
from counterfoil.capture.drivers.codex.servers import server_options
from counterfoil.capture.drivers.driver import Invocation, Resumption
from counterfoil.capture.drivers.selection import select_driver
from counterfoil.capture.gateway.destinations import OPENAI_API
from counterfoil.model.errors import BadInput, CannotResume, CannotSupervise
from tests.support.budgeted import require_budget_holds

OWN = 'model_provider = "own"\n[model_providers.own]\nbase_url = "http://127.0.0.1:1/own"\nenv_key = "K"\n'
SAVED = {"auth.json": json.dumps({"OPENAI_API_KEY": "saved"})}
LOGIN = {"auth.json": json.dumps({"auth_mode": "chatgpt", "tokens": {}})}


@pytest.fixture
def driver(tmp_path, monkeypatch):
    monkeypatch.setattr(configuration, "SYSTEM_FOLDER", tmp_path / "system")

    def make(words, files=None, variables=None, **invocation):
        for name, text in (files or {}).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(text.encode())
        environment = {"HOME": str(tmp_path), "CODEX_HOME": str(tmp_path)} | (variables or {})
        return select_driver(Invocation(words.split(), environment, tmp_path, **invocation), None)

    return make


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("npx -y @openai/codex@0.177.3 exec claude", "codex"),
        ("timeout 9 env A=codex /opt/codex e task", "codex"),
        ("env claude -p codex", "claude-code"),
        ("npx @openai/codex-sdk", "command"),
        ("echo codex", "command"),
    ],
)
def test_the_first_agent_that_a_wrapper_names_is_driven(driver, words, name):
    assert driver(words).name == name


@pytest.mark.parametrize(
    ("words", "files", "address"),
    [
        ("codex exec", {}, "/variable"),
        ("env OPENAI_BASE_URL=http://127.0.0.1:1/assigned codex exec", {}, "/assigned"),
        ("codex exec", {"config.toml": 'openai_base_url = "http://127.0.0.1:1/file"'}, "/file"),
        ("codex exec", {"config.toml": "\ufeff" + OWN.replace("\n", "\r\n\r\n")}, "/own"),
        ("codex exec", {"system/config.toml": OWN} | LOGIN, "/own"),
        ("codex exec --ignore-user-config", {"config.toml": OWN}, "/variable"),
        ("codex exec -pwork", {"config.toml": 'model_provider = "x"', "work.config.toml": OWN}, "/own"),
        ("codex -c model_providers.own.base_url=http://127.0.0.1:1/flag exec", {"config.toml": OWN}, "/flag"),
        ("env CODEX_API_KEY=k codex exec", LOGIN, "/variable"),
        ("env OPENAI_API_KEY=saved codex exec", SAVED, "/variable"),
    ],
)
def test_the_gateway_forwards_to_where_codex_would_have_gone(driver, words, files, address):
    made = driver(words, files, {"OPENAI_BASE_URL": "http://127.0.0.1:1/variable"})
    assert made.destinations()["COUNTERFOIL_CODEX_URL"].address == f"http://127.0.0.1:1{address}"
    assert ("OPENAI_BASE_URL" in str(made.notices)) == (address in ("/variable", "/assigned"))


@pytest.mark.parametrize(
    ("files", "address", "is_lent"),
    [
        ({}, "http://127.0.0.1:1/variable", True),
        (SAVED, OPENAI_API, False),
        ({"config.toml": OWN.replace("base_url", "name")}, OPENAI_API, False),
        ({"config.toml": 'openai_base_url = "http://127.0.0.1:1/file"'}, "http://127.0.0.1:1/file", False),
    ],
)
def test_a_key_goes_only_to_the_address_that_it_is_for(driver, files, address, is_lent):
    variables = {"OPENAI_BASE_URL": "http://127.0.0.1:1/variable", "OPENAI_API_KEY": "other", "K": "own"}
    made = driver("codex exec", files, variables)
    assert made.destinations()["COUNTERFOIL_CODEX_URL"].address == address
    assert ("as CODEX_API_KEY" in str(made.notices)) == is_lent


def test_behind_an_unknown_wrapper_it_is_refused_under_a_budget_and_told_otherwise(driver):
    with pytest.raises(CannotSupervise, match=r"miss the gateway.*--driver codex.*--driver command"):
        require_budget_holds(driver("sh -c cd a;bin/codex exec fix"))
    assert "miss the gateway" in driver("uv run codex exec fix").notices[0]
    assert driver("my-codex exec fix").notices == []


@pytest.mark.parametrize(
    ("words", "files", "cause"),
    [
        ("codex exec", LOGIN, "ChatGPT login"),
        ("codex exec -c cli_auth_credentials_store=auto", {}, "keyring"),
        ("env CODEX_ACCESS_TOKEN=t codex exec", {}, "CODEX_ACCESS_TOKEN"),
        ("codex exec --oss", {}, "--oss"),
        ("codex exec -c model_provider=amazon-bedrock", {}, "amazon-bedrock"),
        ("codex exec", {"system/managed_config.toml": OWN}, "managed_config.toml"),
    ],
)
def test_a_way_round_the_gateway_is_refused_under_a_budget_and_told_otherwise(driver, words, files, cause):
    with pytest.raises(CannotSupervise, match=f"{cause}.*past the gateway, which a budget"):
        require_budget_holds(driver(words, files))
    made = driver(words)
    assert cause in made.notices[0]
    assert "COUNTERFOIL_CODEX_URL" not in made.destinations()


@pytest.mark.parametrize(
    ("words", "invocation", "remedy"),
    [
        ("codex fix", {}, "codex exec TASK"),
        ("codex app-server", {}, "prp runner"),
        ("codex login", {}, "without Counterfoil"),
        ("codex exec --cloud", {}, "Drop --cloud"),
        ("codex exec -m", {}, "needs a value"),
        ("codex exec -c openai_base_url=nowhere", {}, "openai_base_url is not an http"),
        ("codex exec --disable hooks", {"trust_hooks": True}, "--no-hooks"),
        ("codex exec -c features.hooks=false --dangerously-bypass-hook-trust", {}, "--no-hooks"),
        ("codex exec --ephemeral", {"trust_hooks": True}, "--no-hooks"),
        ("codex exec fix", {"conversing": True}, "gives Codex its prompt"),
        ("codex app-server --listen ws://127.0.0.1:1", {"conversing": True}, "--listen"),
        ("codex -p work", {"conversing": True}, "--profile"),
    ],
)
def test_what_cannot_be_supervised_is_refused_with_a_remedy(driver, words, invocation, remedy):
    with pytest.raises(CannotSupervise, match=remedy):
        driver(words, **invocation)


def test_a_broken_configuration_is_named_with_its_line(driver):
    with pytest.raises(BadInput, match=r"config\.toml is not valid TOML.*line 2"):
        driver("codex exec", {"config.toml": "a = 1\nb = \n"})


def test_a_resume_keeps_the_options_and_replaces_the_prompt(driver):
    given = "codex -c a=1 -a never exec -i x.png y.png -mgpt resume --last -c b=2 --json -- -task"
    resumed = read_arguments(given.split()).resuming("T", "-notice").argv([Option("--ours")])
    assert " ".join(resumed) == (
        "codex --ask-for-approval=never exec --model=gpt --config=a=1 --config=b=2 --ours resume --json -- T -notice"
    )
    with pytest.raises(CannotResume, match="no thread"):
        driver("codex exec --ephemeral task", resumption=Resumption("notice", "T"))
    assert "pass this on: notice" in driver("codex exec -", resumption=Resumption("notice", None)).notices[0]


def test_an_override_is_toml():
    value = [{"hooks": [{"command": "'a \"b\"' \\ \U0001f600\n", "timeout": 5, "async": False}]}]
    assert tomllib.loads(configuration.override("key", value).value) == {"key": value}


@pytest.mark.parametrize(
    ("trust", "flags", "told"),
    [
        ("trusted", [], ["of_project", "own"]),
        ("untrusted", ["--trust"], ["own"]),
        ("", [], ["own"]),
        ("", ["--trust"], ["of_project", "own"]),
    ],
)
def test_the_local_servers_that_codex_will_start_are_told_of_the_run(tmp_path, trust, flags, told):
    (tmp_path / ".codex").mkdir()
    (tmp_path / ".codex/config.toml").write_text('mcp_servers.of_project.command = "a"')
    (tmp_path / "config.toml").write_text(
        f'mcp_servers = {{own.command = "b", remote.url = "c"}}\nprojects."{tmp_path}".trust_level = "{trust}"'
    )
    read = configuration.read_configuration(read_arguments(["codex", *flags]), {"CODEX_HOME": "."}, tmp_path)
    options = server_options(read, {"COUNTERFOIL_RUN": "r", "OPENAI_API_KEY": "k"})
    assert [option.value for option in options] == [
        f'mcp_servers.{name}.env.COUNTERFOIL_RUN="r"' for name in told
    ]
