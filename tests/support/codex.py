import json
import shutil
import sys
from pathlib import Path

from tests.support.replies import Call, Turn
from tests.support.requirements import PROJECT, require
from tests.support.shell import COUNTERFOIL

# Only the project's own pinned install, never one from the PATH.
PROGRAM = PROJECT / ".tools/node_modules/.bin/codex"
MODEL = "gpt-6.3-astra"
_QUIET = """
check_for_update_on_startup = false
analytics.enabled = false
features = {plugins = false, apps = false, shell_snapshot = false}
"""


class Codex:
    """The real client, with telemetry off, behind a proxy that lets nothing leave the machine."""

    def __init__(self, shell, model, proxy):
        require(
            PROGRAM.exists() and shutil.which("node"), "Codex is not installed; `make clients` installs it"
        )
        self.shell, self.program, self.home = shell, PROGRAM, shell.user_home / ".codex"
        self._address = model.address
        self.home.mkdir()
        shell.environment |= {
            "PATH": f"{shell.environment['PATH']}:{Path(shutil.which('node')).parent}",
            "CODEX_HOME": str(self.home),
            "HTTPS_PROXY": proxy.address,
            "NO_PROXY": "127.0.0.1",
        }
        self.configure()

    def configure(self, more="", provider="scripted"):
        chosen = f'model_provider = "{provider}"\nopenai_base_url = "{self._address}/built-in/v1"\n'
        (self.home / "config.toml").write_text(
            f'{_QUIET}model = "{MODEL}"\n{chosen if provider else ""}'
            f'model_providers.scripted.base_url = "{self._address}/own/v1"\n'
            'model_providers.scripted.name = "scripted"\nmodel_providers.scripted.env_key = "OPENAI_API_KEY"\n'
            + more
        )

    def desk(self, ledger):
        """The configuration of an MCP server behind the proxy."""
        server = [sys.executable, str(PROJECT / "tests/support/mcp_server.py"), str(ledger)]
        arguments = [*COUNTERFOIL[1:], "mcp", "--server", "desk", "--", *server]
        table = {"command": COUNTERFOIL[0], "args": arguments, "required": True}
        return "[mcp_servers.desk]\n" + "".join(
            f"{key} = {json.dumps(value)}\n" for key, value in table.items()
        )

    def command(self, *arguments, options=(), before=()):
        fixed = ("exec", "--skip-git-repo-check", "-s", "workspace-write")
        return ["run", *options, "--", *before, self.program, *fixed, *arguments, "fix the failing test"]

    def __call__(self, *arguments, code=0, **where):
        return self.shell(*self.command(*arguments, **where), code=code)


def script(*calls, **turn):
    """A turn that makes these calls, each a tool and its arguments, through Codex's JavaScript tool."""
    lines = (
        f"try {{ text(await tools.{tool}({json.dumps(given)})) }} catch (e) {{ text(e) }}"
        for tool, given in calls
    )
    return Turn(calls=[Call("exec", "\n".join(lines))], **turn)


def command(text, **more):
    return "exec_command", {"cmd": text, "login": False} | more


def patch_text(path):
    return f"*** Begin Patch\n*** Add File: {path}\n+new\n*** End Patch\n"


def patch(path):
    return "apply_patch", patch_text(path)


def sent(model):
    return json.dumps(model.calls[-1].body["input"])
