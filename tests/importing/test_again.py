"""Importing again: logs that are unchanged, have grown, were forked or were erased."""

import hashlib
import itertools
import tempfile

import pytest

from counterfoil.records import erasure
from counterfoil.records.intake import lineage
from tests.support.transcripts import assistant, figures, result, task, transcript, use, user

WORK = [
    user("Refund Jo."),
    assistant("first", "Looking.", output=1),
    assistant("first", use("look", command="cat jo.txt"), output=40),
    {"type": "novelty", "uuid": "n1", "says": "Refund Jo."},
    result("look", "Jo lives at Elm Street"),
    assistant("last", "Refunded.", output=7, stop="end_turn"),
]


def told(desk, run_id):
    run = desk.run(run_id)
    unknown = sum(note.noted.facts.get("records", 0) for note in run.notes)
    return [(step.opened.name, step.status) for step in run.steps], run.totals, run.outcomes[-1].word, unknown


def test_an_unchanged_log_is_not_read_again_wherever_it_lies(desk, monkeypatch):
    path = desk.save("a.jsonl", transcript("a", *WORK))
    [first] = desk.take().imported
    assert (
        desk.run(first.run).notes[-1].noted.facts["sha256"] == hashlib.sha256(path.read_bytes()).hexdigest()
    )
    entries = desk.rows("entries")
    monkeypatch.delattr(lineage, "logs_of")
    [again] = desk.take(path.rename(path.with_name("moved"))).imported
    assert (again.run, again.is_new, desk.rows("entries")) == (first.run, False, entries)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("cuts", [(1, 2, 3, 4, 5, 6), (1,), (6, 2, 3, 5)])
def test_a_log_imported_as_it_grows_comes_to_the_same_run(desk, tmp_path, cuts):
    lines, at_once = transcript("a", *WORK, *task("more", 3)), type(desk)(tmp_path / "other")
    for cut in (*cuts, len(lines), 3):
        [last] = desk.take(desk.save("a.jsonl", [*lines[:cut], {"type": "summary", "cut": cut}])).imported
    assert not last.is_new, "an older copy takes nothing back"
    at_once.take(at_once.save("a.jsonl", lines))
    assert told(desk, last.run) == told(at_once, last.run)
    assert figures(desk.run(last.run).totals) == (6, 4, 60, 600, 0, 67)
    [same] = desk.take(desk.save("a.jsonl", [*lines, {"type": "summary"}])).imported
    assert not same.is_new


def test_a_corrected_call_of_unknown_cost_is_counted_once(desk):
    advised = {"iterations": [{"type": "advisor_message", "input_tokens": 10}]}
    lines = transcript("a", *(assistant("first", "Looking.", output=count, **advised) for count in (1, 40)))
    desk.take(desk.save("a.jsonl", lines[:1]))
    desk.take(desk.save("a.jsonl", lines))
    assert [(totals.unpriced_calls, totals.output_tokens) for totals in desk.totals()] == [(1, 40)]


@pytest.mark.usefixtures("small_batches")
def test_a_bad_line_in_the_new_part_leaves_the_run_as_it_was(desk):
    path = desk.save("a.jsonl", transcript("a", *WORK))
    desk.take()
    entries = desk.rows("entries")
    desk.save("a.jsonl", transcript("a", *WORK, *task("more", 60)))
    path.write_text(path.read_text() + "garbage\n{}\n")
    assert "line 129" in desk.take().skipped[0].reason
    assert desk.rows("entries") == entries


def test_growth_never_brings_back_what_was_erased(desk):
    thinking = {"type": "thinking", "thinking": "Jo again"}
    lines = transcript(
        "a", WORK[0], WORK[3], assistant("first", thinking), assistant("first", "Jo, Elm Street.")
    )
    [first] = desk.take(desk.save("a.jsonl", lines)).imported
    erasure.erase(
        desk.home, erasure.plan_erasure(desk.home, erasure.Selection(first.run, 1, "output")), "asked"
    )
    assert b"Jo again" not in desk.content(first.run), "its kept copy goes too"
    erasure.erase(desk.home, erasure.plan_erasure(desk.home, erasure.Selection(text="Jo.")), "asked")
    erasure.erase(desk.home, erasure.plan_erasure(desk.home, erasure.Selection(text="Elm")), "asked")

    grown = [*lines, *transcript("a", assistant("first", " Yes.", output=90, stop="end_turn"), minute=5)]
    assert desk.take(desk.save("a.jsonl", grown)).imported[0].has_grown
    assert (
        desk.take(desk.save("a.jsonl", [*grown, *transcript("a", *task("more"), minute=6)])).imported[0].steps
        == 4
    )
    assert desk.run(first.run).steps[1].charge.usage.output == 90
    content = desk.content(first.run)
    assert b"made more" in content and b"Jo" not in content and b"Elm" not in content


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize("order", [*itertools.permutations(("original", "fork", "copy")), ("",)])
def test_history_that_forks_share_is_counted_once_in_any_order(desk, order):
    shared = task("shared", 2)
    desk.save("original", transcript("original", *shared))
    desk.save("fork", transcript("fork", *shared, *task("own")))
    desk.save("copy", transcript("copy", *shared[:3]))
    imported = [each for name in order for each in desk.take(desk.folder / name).imported]
    assert tuple(map(sum, zip(*map(figures, desk.totals()), strict=True))) == (5, 3, 50, 500, 0, 25)
    runs = {each.path.rpartition("/")[2]: each.run for each in imported}
    if order[0] == "original":
        fork = desk.run(runs["fork"])
        assert runs["copy"] is None
        assert {"run": runs["original"], "steps": 6} in [note.noted.facts for note in fork.notes]
        assert fork.started_at == fork.steps[0].started_at > desk.run(runs["original"]).started_at


def test_the_original_holds_what_it_shares_even_if_it_went_on_for_longer(desk):
    queued = transcript("fork", {"type": "queue-operation"}, minute=30)
    desk.save("a-fork.jsonl", queued + transcript("fork", *task("shared"), *task("own")))
    desk.save("original.jsonl", transcript("original", *task("shared"), *task("later", 5)))
    fork, original = desk.take().imported
    assert (fork.steps, fork.held_by, original.steps) == (4, (original.run,), 16)


def test_workers_start_under_a_temporary_folder_that_leaves_no_room_for_a_socket(shell, desk):
    for name in "ab":
        desk.save(name, transcript(name, *task(name, 1)))
    # Python 3.15 takes this length to be short enough for its fork server.
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="x" * 64) as folder:
        shell.environment["TMPDIR"] = folder
        assert len(shell.json("import", desk.folder, "--jobs", 2)["new"]) == 2


def test_workers_that_meet_on_the_same_steps_count_them_once(shell, desk):
    # Each opens with a prompt of its own, so nothing tells beforehand that they share anything.
    for name in "abcd":
        desk.save(name, transcript(name, user(name), *task("shared", 600)))
    assert len(shell.json("import", desk.folder, "--jobs", 4)["new"]) == 4
    assert sum(totals.tool_calls for totals in desk.totals()) == 600
    assert not any(each.is_new for each in desk.take().imported)
