import json
import subprocess
import tomllib

import pytest

from tests.support.mcp_client import BareClient, server_command, text_of

CONFIGURATION = {
    "theme": "dünkel",
    "mcpServers": {
        "desk": {"command": "node", "args": ["desk.js", "--", "-x"], "env": {"A": "1"}},
        "bare": {"command": "bare-server"},
        "remote": {
            "type": "http",
            "url": "https://example.com/mcp",
            "headers": {"Authorization": "Bearer ${TOKEN}"},
        },
        "signs-in": {"type": "http", "url": "https://example.com/other"},
        "old": {"type": "sse", "url": "https://example.com/sse"},
    },
    "projects": {"/a": {"mcpServers": {"local": {"type": "stdio", "command": "uvx", "args": ["x"]}}}},
}
TOML = '# Mine.\nmodel = "m"\n\n[mcp_servers.desk]\ncommand = "node"  # the desk\nargs = ["desk.js"]\n'


@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_wrapping_is_undone_and_can_be_repeated(shell, mark, newline):
    path = shell.folder / "mcp.json"
    path.write_text(mark + json.dumps(CONFIGURATION, indent=4, ensure_ascii=False) + "\n", newline=newline)
    path.chmod(0o640)
    changed = [
        [each["server"] for each in shell.json("wrap", path)["servers"] if each["changed"]] for _ in range(2)
    ]
    assert changed == [["desk", "bare", "remote", "local"], []]
    remote = json.loads(path.read_text())["mcpServers"]["remote"]
    assert ("TOKEN" in str(remote["args"]), list(remote["env"].values())) == (False, ["Bearer ${TOKEN}"])
    shell("wrap", path, "--server", "signs-in")
    shell("wrap", "--undo", path)
    assert (json.loads(path.read_text()), path.stat().st_mode & 0o777) == (CONFIGURATION, 0o640)
    assert path.read_bytes().startswith(f'{{{newline}    "theme": "dünkel"'.encode())


def test_toml_keeps_its_comments(shell):
    path = shell.folder / "config.toml"
    path.write_text(TOML)
    shell("wrap", path)
    assert tomllib.loads(path.read_text())["mcp_servers"]["desk"]["args"][-3:] == ["--", "node", "desk.js"]
    shell("wrap", "--undo", path)
    assert path.read_text() == TOML


def test_a_wrapped_server_starts_and_is_recorded(ledger, shell):
    path = shell.folder / "mcp.json"
    command, *arguments = server_command(ledger)
    path.write_text(json.dumps({"servers": {"desk": {"command": command, "args": arguments}}}))
    shell("wrap", path)
    entry = json.loads(path.read_text())["servers"]["desk"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    client = BareClient(
        subprocess.Popen([entry["command"], *entry["args"]], env=shell.environment, text=True, **pipes)
    )
    assert text_of(client.call("refund")) == "refund done"
    client.close()
    assert shell.show("mcp-desk")["totals"]["tool_calls"] == 1


@pytest.mark.parametrize(
    ("name", "text", "phrase"),
    [
        ("a.json", '{\n// mine\n"mcpServers": {}}', "line 2"),
        ("a.json", '{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}', "twice"),
        (
            "a.json",
            '{"mcpServers": {"a": {"command": "x"}, "b": {"command": "x", "args": "y"}}}',
            "args of b",
        ),
        ("a.json", "[]", "no MCP server"),
        ("a.toml", "[mcp_servers.a\n", "line 1"),
    ],
)
def test_a_bad_file_is_named_and_left_alone(shell, name, text, phrase):
    (path := shell.folder / name).write_text(text)
    stderr = shell("wrap", name, code=2).stderr
    assert (name in stderr, phrase in stderr, path.read_text()) == (True, True, text)
