"""Text at which a parser once stalled or broke. Each is refused in a few words."""

import pytest

from counterfoil import jsonio, settings
from counterfoil.capture.api import values
from counterfoil.gate.policy import cedar, rules
from counterfoil.model.errors import BadInput
from counterfoil.prices.overrides import read_overrides

WHEN = "permit(principal, action, resource) when {%s};"


def refusal(read, *arguments, **options):
    with pytest.raises(BadInput) as caught:
        read(*arguments, **options)
    assert len(str(caught.value)) < 800
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("a." * 100_000 + "a = 1", "more than 100 parts"),
        ("budget = 1e99999999999999999999", "out of range"),
        ("budget = 0x" + "f" * 5000, "out of range"),
        ("budget = " + "[" * 5000, "nested too deeply"),
    ],
    ids=["dotted key", "exponent", "digits", "nesting"],
)
def test_toml(tmp_path, text, why):
    (path := tmp_path / "given.toml").write_text(text)
    assert why in refusal(settings.read_settings, path, of_project=True)
    assert why in refusal(read_overrides, path)


@pytest.mark.parametrize("form", ["%s = 1", 'timeout = "%s"', 'budget = "%s"'])
def test_a_long_setting(tmp_path, form):
    (path := tmp_path / "given.toml").write_text(form % ("1" * 100_000))
    assert refusal(settings.read_settings, path, of_project=True).startswith(str(path))


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("permit(principal," + "\n" * 200_000 + "action resource\n\n);", "line 200001: unexpected token"),
        ('"\\' * 200_000, "line 1: invalid token"),
        (WHEN % ("context." + "a" * 100_000), "a call has no context.aaa"),
        ("// A comment ends here:\rnonsense", "line 1: unexpected"),
        (WHEN % ("(" * 40 + "principal" + " is A in principal)" * 40), "nested too deeply"),
        (WHEN % ("(" * 40 + "context" + " has a.b.c)" * 40), "nested too deeply"),
    ],
    ids=["blank lines", "open string", "long name", "lone CR", "nested is", "nested has"],
)
def test_cedar(text, why):
    assert why in refusal(cedar.parse, "policy", text)


def test_a_policys_problems_are_listed_up_to_a_limit_and_no_warning_hides_an_error():
    with pytest.raises(cedar.BadPolicy) as caught:
        cedar.parse("policy", ";" * 200_000)
    assert len(caught.value.problems) == 101
    warned = WHEN % "context.args.a == 1" * 150
    assert len(cedar.parse("policy", warned).rules) == 150
    assert "no context.nothing" in refusal(cedar.parse, "policy", warned + WHEN % "context.nothing")


def test_too_many_short_rules():
    assert "more than 10,000 rules" in refusal(rules.source_of, "flags", "/", ["a"] * 10_000, ["b"], [])


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_json_nests_to_one_depth_on_every_python(opening, closing):
    def nested(depth):
        return opening * depth + "1" + closing * depth

    deepest = jsonio.loads(nested(jsonio.DEPTH_MAX))
    assert values.encode(deepest, "It") == nested(jsonio.DEPTH_MAX).encode()
    with pytest.raises(ValueError, match="nested too deeply"):
        jsonio.loads(nested(jsonio.DEPTH_MAX + 1))
    with pytest.raises(values.BadValue, match="nested too deeply"):
        values.encode([deepest], "It")
