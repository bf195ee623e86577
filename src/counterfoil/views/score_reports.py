"""A score for CI: JUnit XML, and Markdown for a job's summary or a pull request."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from counterfoil.analysis.score.result import Score
from counterfoil.model.state import Run
from counterfoil.views import score as score_view
from counterfoil.views import text

# `text.line` spells out everything else that XML forbids.
_NOT_IN_XML = re.compile("[\ufffe\uffff]")


def junit(run: Run, score: Score) -> bytes:
    """One test for the findings, and one for the path if there is a reference."""
    name = text.line(score.case.id if score.case else score_view.title(run))
    suite = ElementTree.Element("testsuite", name=name)
    hard, soft = (score_view.findings(score, are_hard=each) for each in (True, False))
    _add_test(suite, "findings", hard[0] if hard else None, hard + soft)
    if score.axes is not None:
        shortfall = (
            score_view.against_minimum(score.axes, score.min_overall) if score.path_falls_short else None
        )
        figures = [f"{axis}: {value}" for axis, value, _ in score_view.axis_rows(score.axes)]
        _add_test(suite, "path", shortfall, figures + score_view.deviations(score))
    suite.attrib |= {
        "tests": str(len(suite)),
        "failures": str(len(suite.findall("*/failure"))),
        "errors": "0",
    }
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    xml = _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{xml}\n'.encode()


def _add_test(suite: ElementTree.Element, name: str, failure: str | None, details: list[str]) -> None:
    test = ElementTree.SubElement(suite, "testcase", classname=f"counterfoil.{suite.get('name')}", name=name)
    if failure is not None:
        ElementTree.SubElement(test, "failure", message=failure).text = "\n".join(details)
    elif details:
        ElementTree.SubElement(test, "system-out").text = "\n".join(details)


def markdown(run: Run, score: Score) -> Iterator[str]:
    against = f" against {_code(score.case.id)}" if score.case else ""
    yield f"### {'✔' if score.passed else '✖'} Run {_code(score_view.title(run))}{against}"
    yield from ("", score_view.verdict(score))
    if score.axes is not None:
        yield from ("", "| Axis | Score | Compares |", "|---|---|---|")
        yield from (f"| {' | '.join(row)} |" for row in score_view.axis_rows(score.axes))
    for heading, remarks in score_view.sections(score):
        # In an indented block, an agent's text can be no link, image, mention or fence.
        yield from ("", f"**{heading}**", "", *(f"    {remark}" for remark in remarks))


def _code(words: str) -> str:
    return "`" + (text.line(words).replace("`", "'") or " ") + "`"
