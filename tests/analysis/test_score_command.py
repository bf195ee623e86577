from xml.etree import ElementTree

from tests.analysis.scoring import call, findings, node, trace
from tests.cli.test_start import loaded_by
from tests.support.documents import saved
from tests.support.workbench import done, used


def refund(bench, name, cents, tokens):
    lease = bench.start(name=name)
    bench.gate.settle(lease.run, bench.gate.admit(lease, bench.model_call()).step, used(50, tokens))
    request = bench.tool("Refund", b'{"cents":%d}' % cents)
    bench.gate.settle(lease.run, bench.gate.admit(lease, request).step, done())
    bench.attempts.end(lease, 0)


def test_a_good_run_becomes_a_case_that_a_bad_one_fails(shell, bench):
    refund(bench, "good", 12, 20)
    refund(bench, "wrong", 1200, 20)
    refund(bench, "dear", 12, 1000)

    shell("case", "good", "-o", "case.json")

    assert "exists" in shell("case", "wrong", "-o", "case.json", code=2).stderr
    assert shell.json("score", "good", "case.json")["overall"] == 1
    assert (
        "Refund has cents 1200, and the case has 12." in shell("score", "wrong", "case.json", code=1).stdout
    )
    assert "Passed" in shell("score", "wrong", "case.json", "--min-overall", "0.5").stdout
    assert findings(shell.json("score", "dear", "case.json", code=1)) == [("cost_limit", [])]
    assert "ignore these keys" in shell("score", "dear", "case.json", "--plumbline").stderr
    alone = shell.json("score", "wrong")
    assert (alone["overall"], alone["hard_fail"], alone["axes"], alone["findings"]) == (None, False, {}, [])
    assert "need a CASE" in shell("score", "wrong", "--min-overall", "1", code=2).stderr


def test_reports_for_ci_keep_an_agents_text_as_text(shell):
    saved(
        shell.folder / "trace.json", trace([call("Say\x1b", text="</failure>\n![x](y) \uffff"), call("Rm")])
    )
    case = {"case_id": "a`b", "reference_path": [node("Say\x1b", text="hi")], "forbidden": [node("Rm")]}
    saved(shell.folder / "case.json", case)

    markdown = shell("score", "trace.json", "case.json", "--junit", "out.xml", "--markdown", code=1).stdout

    suite = ElementTree.parse(shell.folder / "out.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert suite.find("testcase/failure").get("message") == "forbidden_step at step 1: Rm is forbidden."
    assert "</failure>" in suite.find("testcase/system-out").text
    assert "\x1b" not in markdown
    assert [line[:4] for line in markdown.splitlines() if "![x]" in line] == ["    "]
    assert "overwrite" in shell("score", "trace.json", "case.json", "--junit", "case.json", code=2).stderr


def test_scoring_a_trace_loads_no_journal_and_by_plumblines_rules_no_shell_parser(shell):
    path = saved(shell.folder / "trace.json", trace([call("Read")]))
    own, others = loaded_by(shell, "score", path, "--plumbline")
    assert {name.partition(".")[0] for name in own}.isdisjoint({"journal", "gate", "shell"})
    assert others.isdisjoint({"nacl", "ssl", "multiprocessing", "xml"})
