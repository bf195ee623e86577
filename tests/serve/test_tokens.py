"""Tokens: what is stored of them, how they end, and how far an admin reaches."""

import asyncio
import json
from contextlib import closing, contextmanager

import pytest

from counterfoil.evidence import access_tokens
from counterfoil.home import Server
from counterfoil.journal.sqlite import SqliteStore
from counterfoil.masking import Masker
from counterfoil.model.access import Caller, Lock, Role, TokenInfo
from counterfoil.model.errors import BadInput
from counterfoil.records import tokens
from counterfoil.records.remote.connection import connect
from counterfoil.server.fleet.token_cache import FRESH_S, TokenCache
from tests.support.client import error_of
from tests.support.fleet import ask
from tests.support.shell import wait_until

RUN = "5b" * 16


def test_the_commands_make_list_and_revoke_and_store_no_token(shell):
    assert "no tokens" in shell("token", "list").stderr
    token = shell("token", "create", "ci", "--role", "agent", "--project", "web").stdout.strip()
    (listed,) = shell.json("token", "list")
    assert [listed[key] for key in ("name", "role", "project", "state")] == ["ci", "agent", "web", "active"]
    assert token[4:].encode() not in b"".join(path.read_bytes() for path in shell.home.glob("*.*"))

    assert token not in shell("token", "revoke", token, code=2).stderr
    shell("token", "revoke", listed["id"])
    assert shell("token", "list").stdout.splitlines()[1].split()[:5] == [
        listed["id"],
        "token",
        "agent",
        "web",
        "revoked",
    ]
    assert (
        "no project's name"
        in shell("token", "create", "x", "--role", "admin", "--project", "", code=2).stderr
    )
    assert "printable" in shell("token", "create", "a\x1b[2J", "--role", "admin", code=2).stderr


def test_an_admin_of_one_project_reaches_no_token_beyond_it(shell, either_fleet):
    admin, _ = either_fleet.token("admin", "web"), either_fleet.token("agent", "billing")
    everywhere = either_fleet.token("admin")
    with either_fleet.in_process() as url:
        shell.environment |= either_fleet.environment(admin, url)
        made = shell.json("token", "create", "eyes", "--role", "reader")
        assert (made["project"], made["created_by"]) == ("web", "admin")
        assert json.loads(ask(f"{url}/api/v1/me", made["token"]).body)["name"] == "eyes"

        refused = shell("token", "create", "x", "--role", "agent", "--project", "billing", code=2)
        assert "only the project web" in refused.stderr
        assert [each["name"] for each in shell.json("token", "list")] == ["admin", "eyes"]
        assert "No token has" in shell("token", "revoke", access_tokens.parse(everywhere).id, code=2).stderr

        shell("token", "revoke", made["id"])
        wait_until(lambda: ask(f"{url}/api/v1/me", made["token"]).status == 401, "the revocation holds")
    assert [each.revoked_at is None for each in tokens.listed(either_fleet.home)] == [True, True, True, False]


def test_a_repeated_request_adds_nothing_and_cannot_take_over_an_id(fleet):
    admin, lock = fleet.token("admin"), access_tokens.lock_for(access_tokens.new_token())
    wanted = tokens.Wanted(lock, Caller("ci", Role.AGENT), 60_000)
    with fleet.in_process() as url:
        call = connect(Server(url, admin)).call
        assert call("token.create", wanted, TokenInfo) == call("token.create", wanted, TokenInfo)
        alike = Lock(lock.id.ljust(64, "0"), lock.key)
        with pytest.raises(BadInput, match="has that id"):
            call("token.create", tokens.Wanted(alike, Caller("x", Role.ADMIN), 60_000), TokenInfo)
    assert [each.name for each in tokens.listed(fleet.home)] == ["admin", "ci"]


def test_a_runs_token_needs_no_row_and_dies_with_its_token(fleet):
    admin, reader = fleet.token("admin"), fleet.token("reader")
    of_run = access_tokens.for_run(admin, RUN)
    assert of_run == access_tokens.for_run(admin, RUN) == access_tokens.for_run(of_run, "other")
    with fleet.in_process() as url:

        def said(token):
            return error_of(ask(f"{url}/api/v1/runs", token))["message"]

        assert "A run's token may not read" in said(of_run)
        assert "does not know" in said(of_run.replace(RUN, "6c" * 16))
        assert "reader may not record" in said(access_tokens.for_run(reader, RUN))
        fleet.revoke(admin)
        wait_until(lambda: "is revoked" in said(of_run), "the run's token is dead")
    assert len(tokens.listed(fleet.home)) == 2


def test_both_kinds_of_token_are_masked():
    token = access_tokens.new_token()
    masked, count = Masker().mask(f"saw {token} and {access_tokens.for_run(token, RUN)}".encode())
    assert count == 2 and b"cf" not in masked


def test_a_token_is_forgotten_a_month_after_it_expires(fleet, monkeypatch):
    fleet.token("agent", name="old", lifetime_ms=1)
    fleet.token("agent", name="lately", lifetime_ms=2 * 86_400_000)
    later = tokens.SYSTEM.now_us() + 31 * 86_400 * 10**6
    monkeypatch.setattr(tokens, "SYSTEM", tokens.SYSTEM._replace(now_us=lambda: later))
    fleet.token("agent", name="new")
    assert [(each.name, each.state(later)) for each in tokens.listed(fleet.home)] == [
        ("lately", "expired"),
        ("new", "active"),
    ]


def test_many_requests_cost_one_read_and_a_revocation_holds_within_the_stated_time(fleet):
    token_id, now, reads = access_tokens.parse(token := fleet.token("agent")).id, [0.0], []

    class Counting(SqliteStore):
        @contextmanager
        def read(self):
            reads.append(now[0])
            with super().read() as reader:
                yield reader

    async def look(cache):
        await asyncio.gather(*(cache.row(token_id) for _ in range(200)))
        fleet.revoke(token)
        now[0] += FRESH_S
        return await cache.row(token_id)

    with closing(Counting(fleet.home.database)) as store, closing(TokenCache(store, lambda: now[0])) as cache:
        assert asyncio.run(look(cache)).info.revoked_at is not None
    assert reads == [0, 1]
