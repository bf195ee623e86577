import json

import pytest

from counterfoil.analysis.score.case_reading import read_case
from counterfoil.model.errors import Error


def case_with(**members):
    return json.dumps({"case_id": "c"} | members)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{\n"case_id": "c",\n', "line 3: this is not JSON"),
        ("[]", "must be an object"),
        ("{}", "case_id: it must be a string"),
        ("[" * 5000 + "]" * 5000, "nested too deeply"),
        ('{"case_id": "c", "forbidden": [], "forbidden": []}', "the same key twice"),
        ('{"plumbline_version": "0.1.0"}', "is a trace, not a case"),
        (case_with(version=2, novelty=1), "Upgrade Counterfoil"),
        (case_with(forbiden=[]), "Did you mean forbidden?"),
        (case_with(reference_path=[{"tool": "A", "arg": {}}]), 'reference_path[0]: the key "arg" is unknown'),
        (case_with(reference_path=[{"anyorder": []}]), "Did you mean any_order?"),
        (case_with(reference_path=[{"any_order": [{"any_order": []}]}]), "reference_path[0].any_order[0]:"),
        (case_with(reference_path=[{"any_order": [{"tool": "A"}] * 101}]), "from 1 to 100"),
        (case_with(required=[{"tool": "A", "args": {"n": {"$mx": 1}}}]), "Did you mean $max?"),
        (
            case_with(required=[{"tool": "A", "args": {"n": {"$max": "x"}}}]),
            "args.n.$max: it must be a number",
        ),
        (case_with(required={"tool": "A"}), "required: it must be a list"),
        (case_with(limits={"cost": 1}), "Did you mean cost_usd?"),
        (case_with(limits={"cost_usd": None}), "limits.cost_usd:"),
        (case_with(limits={"steps": True}), "limits.steps:"),
        (case_with(min_overall=90), "from 0 to 1"),
        (case_with(min_overall=1, required=[]), "no reference_path"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_case_is_refused_with_its_place(tmp_path, text, said):
    (tmp_path / "case.json").write_text(text)

    with pytest.raises(Error) as raised:
        read_case(tmp_path / "case.json")

    assert said in str(raised.value)
    assert str(tmp_path / "case.json") in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_case_saved_on_windows_reads_the_same(tmp_path, encoding):
    text = '\r\n{"case_id": "é",\r\n"limits": {"cost_usd": 1e-5}}\r\n'
    (tmp_path / "case.json").write_bytes(text.encode(encoding))

    case = read_case(tmp_path / "case.json")

    assert (case.id, case.limits.cost_nanos, case.path) == ("é", 10_000, None)
