import pytest

from counterfoil.capture.terms import own_policy
from counterfoil.gate.policy.evaluator import Evaluator
from counterfoil.gate.policy.facts import ToolCall
from counterfoil.settings import Layers, Settings


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    (tmp_path / "work/src").mkdir(parents=True)
    return tmp_path / "work"


@pytest.fixture
def policy(project):
    """Makes a function that gives the ruling on a call. A string for its arguments is a shell command."""

    def make(cedar=None, **given):
        if cedar is not None:
            (project / "rules.cedar").write_text(cedar)
            given["policy"] = (str(project / "rules.cedar"),)
        evaluator = Evaluator(own_policy(Layers(Settings(), Settings(), Settings(**given)), project))

        def ruling(arguments, tool="Bash", **about):
            arguments = {"command": arguments} if isinstance(arguments, str) else arguments
            return evaluator.judge(ToolCall(tool, arguments, str(project), **about)).ruling

        return ruling

    return make
