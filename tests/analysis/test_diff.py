"""The diff's rules, on small runs and on generated ones."""

import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterfoil.analysis.diff.comparison import compare
from counterfoil.analysis.diff.noise import Noise
from counterfoil.analysis.diff.sequences import common
from counterfoil.model.errors import LimitExceeded
from counterfoil.views.diff import shown_changes
from tests.support.run_pairs import Builder, Scenario, names_the_cause

ID_1, ID_2 = "0b7e6a52-1c1d-4f6e-9a55-3f0e8d1c2b01", "9d2f4c10-77aa-4b0c-8e21-6a5b4c3d2e02"


def run(*calls, model=False):
    """Each call is a name, arguments, a result and perhaps a status. With `model`, each has a turn to itself."""
    built = Builder()
    for name, asked, result, *status in calls:
        turn = built.add("model", result="Next.", kind="llm") if model else None
        built.add(name, asked, result, status=status[0] if status else "ok", turn=turn)
    return built.view


def places(*differences):
    return [(each.a and each.a.index, each.b and each.b.index) for each in differences]


@pytest.mark.parametrize(
    ("other", "model", "kind"),
    [
        (("ls", {"in": "docs"}, "a\nb"), False, "input"),
        (("ls", {"in": "docs"}, "a\nb"), True, "choice"),
        (("cat", {"in": "src"}, "a\nb"), True, "choice"),
        (("ls", {"in": "src"}, "a\nc"), True, "result"),
        (("ls", {"in": "src"}, "a\nb", "denied"), True, "result"),
        (("ls", {"in": "src"}, "b\na"), True, "order"),
    ],
)
def test_each_kind_of_divergence(other, model, kind):
    assert (
        compare(run(("ls", {"in": "src"}, "a\nb"), model=model), run(other, model=model)).first.kind == kind
    )


def test_a_value_is_followed_through_steps_and_money_leads():
    def session(order, cents, weather):
        return run(
            ("find", {}, {"order": order}),
            ("weather", {}, weather),
            ("read", {"url": f"/orders/{order}"}, {"cents": cents}),
            ("pay", {"amount_cents": cents}, "paid"),
            ("pack", {"for": weather}, "packed"),
            ("log", {"text": f"Closed {order}."}, "logged"),
            ("close", {}, "closed"),
        )

    found = compare(session("o-17", 400, "rain"), session("o-18", 90000, "snow"))

    assert places(found.first, *found.consequences) == [(0, 0), (3, 3), (5, 5), (2, 2)]
    link = found.consequences[0].link
    assert (link.a, link.b, link.source.a.index) == ("400", "90000", 2)
    assert (places(*found.independent), found.same) == ([(1, 1), (4, 4)], 1)
    assert found.independent[1].link.source is found.independent[0]


def test_noise_is_counted_and_can_be_adjusted():
    a = run(
        ("get", {}, {"requestId": "1", "log": "2026-01-01T10:00:00Z /tmp/tmpab12/out build 7", "x-pod": 1})
    )
    b = run(
        ("get", {}, {"requestId": "2", "log": "2026-01-02T11:00:00Z /tmp/tmpzz99/out build 8", "x-pod": 2})
    )
    own = {"fields": ["x-*"], "patterns": [r"build \d+"]}

    assert [change.path for change in compare(a, b).first.result] == ["result.log", "result.x-pod"]
    quiet = compare(a, b, Noise(**own))
    assert (quiet.first, quiet.noise) == (None, {"ids": 1, "ignored": 2, "paths": 1, "times": 1})
    assert all(compare(a, b, Noise([rule], **own)).first for rule in ("ids", "paths", "times"))


def test_the_wrapping_of_a_result_plays_no_part():
    wrapped = {"content": [{"type": "text", "text": '{"rows": 3}'}]}

    for result in (wrapped, json.dumps(wrapped), {"structuredContent": {"rows": 3.0}}):
        assert compare(run(("count", {}, {"rows": 3})), run(("count", {}, result))).first is None


def test_a_result_that_only_looks_like_none_is_compared():
    for a, b in (({"meta": {"total": 1}}, {"meta": {"total": 9}}), ([1, True], [True, 1])):
        first = compare(run(("get", {}, a)), run(("get", {}, b))).first
        assert len([*shown_changes(first.result, 80)]) == 3
    said = [{"structuredContent": {}, "content": [{"type": "text", "text": text}]} for text in "xy"]
    assert compare(*(run(("get", {}, each)) for each in said)).first
    unlogged = compare(run(("get", {}, None)), run(("get", {}, "rows")))
    assert (unlogged.first, unlogged.same, unlogged.unknown) == (None, 0, [(0, 0)])


def test_a_denial_is_the_same_whether_or_not_its_source_gives_it_a_step():
    hooked = Builder()
    hooked.add("guard", kind="hook", turn=hooked.add("rm", {}, "No.", status="denied"))

    assert compare(hooked.view, run(("rm", {}, "No.", "denied"))).first is None
    assert compare(hooked.view, run(("rm", {}, "No."))).first.result[0].path == "status"


def test_todays_date_is_noise_and_another_date_is_not():
    def parts(words):
        return compare(*(run(("say", f"{words} 2026-03-0{day}.", "")) for day in (1, 2))).first is not None

    assert (parts("Today's date is"), parts("Deliver on")) == (False, True)


def test_an_id_that_both_runs_hold_is_no_noise():
    assert compare(run(("new", {}, ID_1)), run(("new", {}, ID_2))).first is None
    assert compare(run(("list", {}, [ID_1, ID_2])), run(("list", {}, [ID_2, ID_1]))).first.kind == "order"


def test_only_a_failure_that_is_tried_again_unchanged_is_a_retry():
    good, failed, edit = ("test", {}, "passed"), ("test", {}, "503", "error"), ("edit", {}, "done")
    once = run(good, model=True)

    retried = compare(once, run(failed, good, model=True))
    assert (retried.first, retried.noise["retries"]) == (None, 1)
    assert compare(once, run(failed, good, model=True), Noise(["retries"])).first
    assert compare(once, run(("test", {}, None, "in_doubt"), good, model=True)).first
    assert compare(once, run(good, good, model=True)).first
    mended = compare(
        run(failed, edit, good, model=True), run(("test", {}, "crash", "error"), edit, good, model=True)
    )
    assert places(mended.first) == [(1, 1)]


def test_calls_of_different_turns_may_not_change_places():
    save, ship = ("save", {}, "saved"), ("ship", {}, "shipped")

    assert compare(run(save, ship), run(ship, save)).noise == {"reordered": 1}
    first = compare(run(save, ship, model=True), run(ship, save, model=True)).first
    assert (first.kind, first.move.name, first.overtaken_by.name) == ("choice", "save", "ship")


def test_a_subagents_answer_follows_from_the_step_beneath_it():
    def session(version):
        built = Builder()
        agent = built.add("Task", {"prompt": "Look"}, f"It is {version}.", kind="agent")
        built.add("read", {}, version, parent=agent)
        return built.view

    found = compare(session("v1.2"), session("v1.3"))

    assert places(found.first, *found.consequences) == [(1, 1), (0, 0)]


def test_deep_content_is_compared_or_refused():
    built = Builder()
    nested = []
    for _ in range(700):
        nested = [nested]
    built.add("deep", nested)

    if sys.version_info >= (3, 12):
        assert compare(built.view, built.view).rows == [(0, 0)]
        return
    with pytest.raises(LimitExceeded, match="nested too deeply"):
        compare(built.view, built.view)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 9)), st.lists(st.integers(0, 9)), st.integers(1, 30))
def test_a_common_subsequence_rises_in_both_lists(a, b, times):
    a, b = a * times, b * times
    matches = list(common(a, b))

    assert all(a[i] == b[j] for i, j in matches)
    assert all(list(side) == sorted(set(side)) for side in zip(*matches, strict=True))
    assert len(list(common(a, a))) == len(a)


def test_a_long_insertion_among_repeated_steps_is_passed_over():
    loop = [step % 7 for step in range(1000)]
    longer = [*loop[:300], *["extra"] * 500, *loop[300:]]

    assert len(list(common(loop, longer))) == len(list(common(longer, loop))) == len(loop)


def test_a_planted_cause_is_named_first_and_noise_alone_is_no_divergence():
    named = []
    for seed in range(60):
        scenario = Scenario(seed)
        a, changed = scenario.play(0), scenario.play(1, scenario.cause)
        named.append(names_the_cause(compare(a.view, changed.view).first, a, changed))
        assert compare(a.view, scenario.play(2).view).first is None, f"seed {seed}"

    assert sum(named) >= 0.95 * len(named)
