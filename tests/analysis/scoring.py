"""Made-up traces and cases, scored in-process."""

from counterfoil.analysis.score import scoring
from counterfoil.analysis.score.as_plumbline import score_as_plumbline
from counterfoil.analysis.score.case_reading import read_case
from counterfoil.formats.plumbline.writing import indexed_steps_of
from counterfoil.records.foreign_export import view_of
from counterfoil.views.score import document
from tests.support.documents import only_run, saved

AT = "2026-01-01T00:00:00Z"


def step(kind, attributes, **fields):
    return {"kind": kind, "started_at": AT, "status": "ok", "attributes": attributes} | fields


def call(tool, **arguments):
    return step("tool_call", {"gen_ai.tool.name": tool, "tool.arguments": arguments})


def denial(of):
    attributes = {"harness.hook.name": "guard", "harness.hook.verdict": "deny"}
    return step("hook", attributes, caused_by=f"s{of}")


def trace(steps):
    run = {"run_id": "made-up", "harness": {"name": "test"}, "started_at": AT}
    numbered = [each | {"step_id": f"s{number}"} for number, each in enumerate(steps)]
    return {"plumbline_version": "0.1.0", "run": run, "steps": numbered}


def node(tool, **args):
    return {"tool": tool, "args": args} if args else {"tool": tool}


def view(folder, steps, **options):
    return view_of(only_run(folder / "trace.json", trace(steps)), **options)


def scored(folder, run, subagent=None, *, plumbline=False, **case):
    read = read_case(saved(folder / "case.json", {"case_id": "c"} | case), plumbline=plumbline)
    if plumbline:
        return document(run.run, score_as_plumbline(list(indexed_steps_of(run)), read, subagent))
    return document(run.run, scoring.score(run, read, subagent))


def findings(result):
    return [(each["code"], each["steps"]) for each in result["findings"]]


def deviations(result):
    return [(each["code"], each["step"]) for each in result["deviations"]]
