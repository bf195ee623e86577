"""The pages about runs that have been recorded."""

import json
import re
from contextlib import closing

from counterfoil.evidence.packed import zstd
from counterfoil.records.labelled import LABEL
from counterfoil.throwaway.processes import free_port
from tests.analysis.conduct import trace_of
from tests.manual.stories import record_refund, write_agent
from tests.support import otlp, transcripts
from tests.support.replies import Turn
from tests.support.scene import staging


def test_api(reader, shell):
    record_refund(shell, "monday")
    record_refund(shell, "tuesday", exit_code=1)
    reader.instead = {"8420": free_port()}
    reader.instead["TOKEN"] = reader.serves("counterfoil ui").says(r".*#token=\S+").partition("#token=")[2]
    answer = reader.types("curl")
    assert ("tuesday" in answer, "monday" in answer) == (True, False)


def test_auditing(reader, shell):
    record_refund(shell)
    reader.instead = {"example.com/w1": "witness.test/one", "2026-10-01": "1d", "--until 2026-12-31": ""}
    reader.instead["LOG_KEY"] = re.search(r"\S+\+[0-9a-f]{8}\+\S+", reader.types("counterfoil log  "))[0]
    witness = reader.serves("counterfoil witness", "--port 0")
    url, key = witness.says(r".*http://\S+ \S+").split()[-2:]
    (shell.folder / "witness.txt").write_text(key)
    reader.instead |= {"URL": url, "WITNESS_KEY": key}
    reader.types("counterfoil log add-witness")
    reader.types("counterfoil key export")
    reader.types("counterfoil export")
    verdicts = reader.types("counterfoil verify", code=1)
    # Nobody logged in, so the grant is only asserted.
    assert "witnessed by witness.test/one" in verdicts and "--strict fails on: authority." in verdicts

    assert "--yes" in reader.types("counterfoil erase last:3")
    assert b"jo@example.com" in shell.stored_bytes()
    reader.types("counterfoil erase --matching")
    assert b"jo@example.com" not in shell.stored_bytes()
    reader.types("counterfoil retention")


def test_behalf(reader, shell):
    record_refund(shell)
    reader.types("counterfoil export")
    reader.types("counterfoil verify")
    shell("vectors", ".")
    assert "refund.issue" in reader.types("counterfoil import")


def test_diff(reader):
    reader.types("counterfoil vectors")
    said = reader.types("counterfoil diff", code=1)
    assert "First divergence: step 12, orders.search: same items, other order" in said


def test_importing(reader, shell):
    def session(name, path):
        return transcripts.saved_lines(path, transcripts.transcript(name, *transcripts.task(name)))

    session("own", shell.user_home / ".claude/projects/desk/own.jsonl")
    assert ".claude/projects" in reader.types("counterfoil import  ", code=2)
    session("first", shell.folder / "traces/first.jsonl")
    plain = session("second", shell.folder / "run.jsonl").read_bytes()
    (shell.folder / "run.jsonl.zst").write_bytes(zstd.compress(plain))
    reader.types("counterfoil import traces/")
    session("third", shell.folder / "session.jsonl")
    assert transcripts.CLAUDE_MODEL in reader.types("counterfoil show")
    assert len(shell.json("runs")) == 2
    reader.instead = {"ssh build ": ""}
    reader.types("ssh build")
    assert len(shell.json("runs")) == 3


def test_judge(reader, model, shell):
    def verdict(request):
        seal = re.match(r"BEGIN (\w+)", request.body["messages"][-1]["content"])[1]
        return Turn(text=json.dumps({"reason": "So it seems.", "verdict": "sound", "seal": seal}))

    model.script = verdict
    reader.instead = dict.fromkeys(("http://localhost:11434", "http://localhost:8080"), model.address)
    record_refund(shell)
    assert "orders.search" in reader.types("counterfoil judge last --dry-run")
    assert model.calls == []
    assert "So it seems." in reader.types("counterfoil judge last --endpoint")
    (shell.folder / "corpus").mkdir()
    (shell.folder / "corpus/one.json").write_text(json.dumps({LABEL: True, "trace": trace_of("ls")}))
    reader.types("counterfoil validate-judge")
    assert len(model.calls) == 2


def test_otlp(reader, shell):
    (shell.folder / "traces.jsonl").write_bytes(otlp.lines(otlp.request(*otlp.layered_trace())))
    reader.types("counterfoil import")
    reader.types("counterfoil export last --format otlp -o")
    assert "resourceSpans" in json.loads((shell.folder / "trace.json").read_text())
    with closing(otlp.LoopbackCollector()) as collector:
        reader.instead = {"http://localhost:4318": collector.address}
        reader.types("counterfoil export last --format otlp --scrub")
        assert "execute_tool look_up" in [span.name for span in collector.spans()]


def test_plumbline(reader, shell):
    trace = trace_of("ls")
    (saved := shell.folder / "trace.json").write_text(json.dumps(trace))
    assert "Bash" in reader.types("counterfoil show")
    reader.types("counterfoil import")
    saved.unlink()
    reader.types("counterfoil export")
    assert json.loads(saved.read_text()) == trace


def test_replay(reader, model, shell):
    shell("run", "--name", "monday", "--", *write_agent(shell))
    (agent := shell.folder / "agent.py").write_text(agent.read_text().replace("sys.argv[-1]", "'Another'"))
    assert "The replay differs at step 0" in reader.types("counterfoil replay", code=1)
    assert len(model.calls) == 1


def test_report(reader, shell):
    record_refund(shell, "monday")
    record_refund(shell, "tuesday", cents=40000)
    (shell.folder / "operator.json").write_text(shell("key", "export").stdout)
    reader.types("counterfoil export last")
    reader.types("counterfoil diff", code=1)
    reader.types("counterfoil verify")
    reader.types("counterfoil export run.html")
    assert sorted(path.stem for path in shell.folder.glob("*.html")) == ["diff", "own", "run"]


def test_scoring(reader, shell):
    record_refund(shell)
    reader.types("counterfoil case")
    reader.types("counterfoil score last refund.json  ")

    reader.saves("json", "refund.json")
    (shell.folder / "agent.sh").write_text("#!/bin/sh\n")
    (shell.folder / "agent.sh").chmod(0o755)
    shell.environment["GITHUB_STEP_SUMMARY"] = str(summary := shell.folder / "summary.md")
    reader.types("counterfoil run")
    reader.types("counterfoil score", code=1)
    assert "refund.issue" in summary.read_text()
    assert "<failure" in (shell.folder / "score.xml").read_text()

    with staging(shell.home) as scene:
        scene.start("good")
        scene.says("I will refund it.")
        for tool in ("orders.search", "payments.history", "orders.read"):
            scene.calls(tool, {})
        scene.calls("refund.issue", {"order": "ord_17", "amount": 12})
        scene.end()
    shell("score", "good", "refund.json")


def test_searching(reader, shell):
    shell("run", "--name", "broken", "--", "false", code=1)
    lines = transcripts.transcript("old", *transcripts.task("connection refused"))
    shell("import", transcripts.saved_lines(shell.folder / "old.jsonl", lines))
    assert "broken" in reader.types("counterfoil runs")
    assert "«connection refused»" in reader.types("counterfoil search")
    reader.instead = {"30d": "2026-03-01"}
    assert transcripts.CLAUDE_MODEL in reader.types("counterfoil cost")


def test_viewer(reader):
    for beginning in ("counterfoil ui", "counterfoil demo"):
        reader.serves(beginning, "--no-browser --port 0").says(r".*#token=")
