"""Runs that change while the server keeps them, and runs too long to read for a first page."""

from counterfoil.home import Home
from counterfoil.journal import reading
from counterfoil.journal.publishing import publish
from counterfoil.records import erasure, kept_runs
from tests.support import history
from tests.support.scene import staging


def statuses(ask, run):
    return [step["status"] for step in ask(f"/runs/{run}/steps")["steps"]]


def test_an_empty_home_answers_with_empty_lists_and_stays_absent(ask, tmp_path):
    assert ask("/runs") == {"runs": [], "next": None}
    assert ask("/search?q=anything")["hits"] == ask("/spend")["groups"] == []
    assert ask("/budgets")["budgets"] == ask("/approvals")["approvals"] == []
    assert "no runs yet" in ask("/runs/last/head", status=404)["message"]
    assert not (tmp_path / "home").exists()


def test_a_live_run_is_followed_through_its_death_and_its_resume(ask, tmp_path):
    with staging(tmp_path / "home") as scene:
        run = scene.start("live")
        scene.asks("send", {}, effect=True)
        alive = ask(f"/runs/{run}/head")
        assert (alive["status"], statuses(ask, run)) == ("running", ["running"])

        scene.opened.leases.release(run, 1)
        dead = ask(f"/runs/{run}/head")
        assert (dead["status"], dead["effects_in_doubt"], statuses(ask, run)) == (
            "interrupted",
            1,
            ["in_doubt"],
        )

        scene.resume()
        scene.calls("Read", {})
        again = ask(f"/runs/{run}/head")
        assert (again["status"], statuses(ask, run)) == ("running", ["in_doubt", "ok"])
        assert len({alive["version"], dead["version"], again["version"]}) == 3
        assert again["version"] == ask(f"/runs/{run}")["version"]


def test_a_run_whose_lease_lapsed_and_was_renewed_is_alive_again(ask, tmp_path):
    with staging(tmp_path / "home") as scene:
        run = scene.start("live")
        scene.asks("send", {}, effect=True)
        scene.opened.leases.release(run, 1)
        assert statuses(ask, run) == ["in_doubt"]

        scene.opened.leases.take(run, 1)
        assert statuses(ask, run) == ["running"]
        assert ask(f"/runs/{run}/head").items() <= ask(f"/runs/{run}").items()


def test_a_run_that_starts_between_pages_shifts_nothing(ask, tmp_path):
    with staging(tmp_path / "home") as scene:
        runs = [history.store(scene.opened, at="2026-03-01T12:00Z") for _ in range(4)]
        first = ask("/runs?limit=2")
        history.store(scene.opened, at="2026-03-02T12:00Z")
    second = ask(f"/runs?limit=2&from={first['next']}")

    assert [run["id"] for run in first["runs"] + second["runs"]] == sorted(runs, reverse=True)
    assert second["next"] is None


def test_a_first_page_reads_only_the_start_and_a_later_request_only_what_is_new(ask, tmp_path, monkeypatch):
    with staging(tmp_path / "home") as scene:
        run = history.store(scene.opened, *(history.tool({"path": f"file {n}"}) for n in range(600)))
    decoded, decode = [], reading.decode_sealed
    monkeypatch.setattr(reading, "decode_sealed", lambda *given: decoded.append(1) or decode(*given))

    head, quick = ask(f"/runs/{run}/head"), ask(f"/runs/{run}/steps?limit=10&quick=true")
    assert (head["step_count"], quick["provisional"], quick["next"]) == (600, True, 10)
    assert len(decoded) < 300
    assert ask(f"/runs/{run}/steps?limit=10") == quick | {"provisional": False}

    decoded.clear()
    assert not ask(f"/runs/{run}/steps?from=595&quick=true")["provisional"]
    assert not decoded


def test_a_first_page_knows_of_an_erasure_whose_notice_is_at_the_end(ask, tmp_path):
    home = Home(tmp_path / "home")
    with staging(home.path) as scene:
        run = history.store(scene.opened, *[history.tool({"path": "private"})] * 150)
    erasure.erase(home, erasure.plan_erasure(home, erasure.Selection(run)), "asked")
    assert ask(f"/runs/{run}/steps?limit=1&quick=true")["steps"][0]["preview"] == "[erased]"


def test_what_is_kept_is_bounded_and_never_shown_to_another_home(tmp_path, monkeypatch):
    monkeypatch.setattr(kept_runs, "RUNS_MAX", 1)
    kept, homes = kept_runs.KeptRuns(), [Home(tmp_path / name) for name in "ab"]
    for home in homes:
        with staging(home.path) as scene:
            for run_id in ("0" * 32, "1" * 32):
                publish(scene.opened.journal, run_id, history.drafts([], name=home.path.name))

    def run_of(home, digit):
        with kept.open(home, digit * 32) as opened:
            return opened.recorded.run

    first = run_of(homes[0], "0")
    assert run_of(homes[0], "0") is first
    assert run_of(homes[0], "1").name == "a"
    assert run_of(homes[0], "0") is not first
    assert run_of(homes[1], "0").name == "b"
    # It is as long as the run before it, as an import that was replaced may be.
    assert len({kept.head(home, "0" * 32).version for home in homes}) == 2
