"""What a worker decides before it starts anything."""

from contextlib import closing
from types import SimpleNamespace

import msgspec
import pytest

from counterfoil.capture.drivers.driver import Invocation
from counterfoil.capture.run_options import Limits, RunOptions
from counterfoil.capture.supervised_run import set_up
from counterfoil.capture.terms import resolve
from counterfoil.dispatch import preparing, progress
from counterfoil.dispatch.job import held_to, job_of, read_job
from counterfoil.dispatch.orders import Dispatch, Order
from counterfoil.dispatch.post import Post, matches, parse_pattern
from counterfoil.home import Home
from counterfoil.model.entries import AttemptEnded, AttemptStarted, StopReason
from counterfoil.model.errors import BadInput, NewerFormat
from counterfoil.model.policy import RiskRule
from counterfoil.model.state import Attempt, Run
from counterfoil.records.registrar import open_registrar
from counterfoil.settings import Layers, Settings
from tests.support.errors import refused
from tests.support.remote import starting

DIED = AttemptEnded("interrupted", "yielded")
FAILED = AttemptEnded("failed", "yielded", exit_code=1)


def stopped(status, kind, code, retryable=True):
    return AttemptEnded(status, "yielded", StopReason(kind, code, retryable))


def run_after(*ends):
    attempts = [
        Attempt(
            number=n,
            started=AttemptStarted(),
            started_at=0,
            payloads={},
            account=None,
            ended=end,
            ended_at=4000,
        )
        for n, end in enumerate(ends, 1)
    ]
    return Run(id="a", queue="default", attempts=attempts, unfinished_turns={None: None})


@pytest.mark.parametrize(
    ("pattern", "argv", "allowed"),
    [
        ("claude -p *", ["claude", "-p", "fix it; rm -rf /"], True),
        ("claude -p *", ["claude", "-p", "--dangerously-skip-permissions"], False),
        ("claude -p *", ["claude", "-p", "fix", "--settings", "x"], False),
        ("claude -p *", ["claude", "-p"], False),
        ("claude -p *", ["./claude", "-p", "fix"], False),
        ("'my agent' go", ["my agent", "go"], True),
        ("python a.py **", ["python", "a.py"], True),
        ("python a.py **", ["python", "a.py", "--any", "thing"], True),
        ("python a.py **", ["python", "-c", "a.py"], False),
        ("python a.py **", ["python"], False),
    ],
)
def test_a_pattern_covers_whole_arguments(pattern, argv, allowed):
    assert matches(parse_pattern(pattern), argv) == allowed


@pytest.mark.parametrize("pattern", ["", "*", "** x", "python *.py", "a ** b", "a 'b"])
def test_a_pattern_that_could_be_misread_is_refused(pattern):
    with pytest.raises(BadInput):
        parse_pattern(pattern)


def test_a_job_can_only_tighten_its_workers_settings(tmp_path):
    (policy := tmp_path / "my rules.cedar").write_text("// mine")
    own = Layers(Settings(budget=5, max_tokens=10, account="acme"), Settings(timeout=7), Settings())
    asked = Settings(budget=9, timeout=3, max_tokens=11, deny=("Bash",), policy=(str(policy), "read-only"))
    job = read_job(msgspec.to_builtins(job_of(["agent"], asked._replace(account="acme/web"), None, 0)))
    layers = held_to(job, own, tmp_path)
    assert [layers.limit(name) for name in ("budget", "timeout", "max_tokens")] == [5, 3, 10]
    assert (layers.account, layers.given.deny, layers.user) == ("acme/web", ("Bash",), own.user)
    assert layers.given.policy == (str(placed := tmp_path / "0/my_rules.cedar"), "read-only")
    assert placed.read_text() == "// mine"
    with pytest.raises(BadInput, match="not within this worker's"):
        held_to(job_of(["agent"], Settings(account="other"), None, 0), own, tmp_path)


@pytest.mark.parametrize(
    ("workers", "enclosing", "named", "outcome"),
    [
        ("acme", None, None, "acme"),
        ("acme", "acme/web", None, "acme/web"),
        (None, "acme", "acme/web", "acme/web"),
        ("acme", "other", None, "not within this worker's"),
        (None, "acme", "other", "not within the enclosing run's"),
    ],
)
def test_an_account_lies_within_the_workers_and_the_enclosing_runs(
    workers, enclosing, named, outcome, tmp_path
):
    job = job_of(["agent"], Settings(account=named), None, 0)
    own = Layers(Settings(account=workers), Settings(), Settings())
    if outcome.startswith("acme"):
        assert held_to(job, own, tmp_path, enclosing).given.account == outcome
    else:
        with pytest.raises(BadInput, match=outcome):
            held_to(job, own, tmp_path, enclosing)


def test_an_enclosing_run_adds_rules_but_lowers_no_risk_and_names_no_webhook(tmp_path):
    theirs = Settings(deny=("wipe",), risk=(("refund", "low"),), webhook="https://submitter.example")
    own = Layers(Settings(risk=(("mail", "low"),)), Settings(), Settings())
    with closing(open_registrar(Home(tmp_path / "home"))) as opened:
        terms = resolve(opened, Layers(theirs, Settings(), Settings()), tmp_path)
        parent = opened.attempts.start(terms.applied_to(starting())).run
        invocation = Invocation(["true"], {"COUNTERFOIL_RUN": parent}, tmp_path)
        options = RunOptions(invocation, Limits(), own, partial_rules=True, worker={})
        with set_up(opened.home, options, print, opened) as setup:
            policy = setup.terms.policy
    assert "deny wipe" in policy.sources[0].cedar and policy.webhook is None
    assert policy.risks == (RiskRule("mail", "low"), RiskRule("refund", "low", only_raises=True))


@pytest.mark.parametrize(
    "more",
    [
        {"folder": "/"},
        {"checks": ["true"]},
        {"argv": []},
        {"argv": ["agent", "a\0b"]},
        {"timeout": 0},
        {"deny": "\ud800"},
        {"\ud800": 1},
        {"policy": [{"name": "own.cedar", "cedar": "// \ud800"}]},
        {"policy": [{"name": "../x", "cedar": ""}]},
        {"policy": [{"name": "a-file-of-the-workers"}]},
        {"version": 2},
    ],
)
def test_a_job_that_asks_for_more_than_submit_can_is_refused(more, tmp_path):
    with pytest.raises(NewerFormat if "version" in more else BadInput):
        held_to(read_job({"version": 1, "argv": ["agent"]} | more), Layers(*[Settings()] * 3), tmp_path)


@pytest.mark.parametrize(
    ("ends", "retries", "due"),
    [
        ((), 0, True),
        ((DIED,), 0, True),
        ((stopped("cancelled", "cancel", "sigterm"),), 0, True),
        ((stopped("failed", "fault", "server_unreachable"),), 0, True),
        ((FAILED,), 0, False),
        ((DIED, FAILED), 1, True),
        ((FAILED, DIED, FAILED), 1, False),
        ((stopped("cancelled", "time", "timeout"),), 5, False),
        ((stopped("interrupted", "budget", "budget_hard_stop"),), 5, False),
        ((stopped("failed", "fault", "error", retryable=False),), 5, False),
    ],
)
def test_only_a_crash_or_a_retry_that_was_asked_for_gives_another_attempt(ends, retries, due):
    run = run_after(*ends)
    assert progress.is_due(run, 0, retries) == due
    assert progress.is_due(run, len(ends), retries)


def test_a_run_is_taken_over_only_so_often_since_it_was_submitted(bench, tmp_path):
    post = Post("default", (parse_pattern("agent"),), str(tmp_path))

    def prepare(deaths, after):
        order = Order(post, Dispatch("a", after, 1))
        return preparing.options_for(bench.registrar, order, run_after(*[DIED] * deaths), job, tmp_path)

    job = read_job({"version": 1, "argv": ["agent"]})
    assert prepare(11, 1).continuing.run == "a"
    with refused("too_many_takeovers", "11 times"):
        prepare(11, 0)


def test_the_timeout_covers_every_attempt_since_the_submission():
    run = run_after(DIED, DIED, DIED)
    assert [progress.time_left_ms(run, 1, each) for each in (None, 10, 5)] == [None, 2, 1]


def test_the_timeout_leaves_out_the_wait_after_a_machine_died():
    run, an_hour_later = run_after(DIED, DIED), 3600 * 10**6
    run.steps = [SimpleNamespace(attempt=1, started_at=3000)]
    run.attempts[0].ended_at = run.attempts[1].started_at = an_hour_later
    run.attempts[1].ended_at = an_hour_later + 4000
    assert progress.time_left_ms(run, 0, 10) == 3
