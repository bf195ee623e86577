"""The Python processes that a hooked tool call of the real Claude Code starts."""

from contextlib import closing

from benchmarks.common import report, scratch_shell
from tests.support.claude import Claude
from tests.support.model import ScriptedModel
from tests.support.proxy import Proxy
from tests.support.replies import Call, Turn
from tests.support.requirements import CLAUDE_PROGRAM

CALLS = 20
# Python runs this as it starts, so each process leaves one line.
COUNTER = "import os\nopen(os.environ['PYTHON_STARTS'], 'a').write('started\\n')\n"


def python_starts(tool_calls: int) -> int:
    with closing(ScriptedModel()) as model, closing(Proxy()) as proxy, scratch_shell(model.address) as shell:
        model.script = [Turn(calls=[Call("Bash", {"command": "echo hi"})]) for _ in range(tool_calls)]
        (shell.user_home / "sitecustomize.py").write_text(COUNTER)
        starts = shell.user_home / "starts"
        shell.environment |= {"PYTHONPATH": str(shell.user_home), "PYTHON_STARTS": str(starts)}
        Claude(shell, proxy)()
        count = len(starts.read_text().split())
        assert [step["gated"] for step in shell.show()["steps"] if step["kind"] == "tool_call"] == [
            True
        ] * tool_calls
        return count


def main() -> bool:
    if not CLAUDE_PROGRAM.exists():
        print("Hooks: not measured, because Claude Code is not installed. `make clients` installs it.")
        return False
    idle, busy = python_starts(0), python_starts(CALLS)
    detail = f"{idle} in a run with no tool call, {busy} in one with {CALLS}"
    return report("Python processes for each hooked tool call", (busy - idle) / CALLS, 0, detail)
