"""A later version of a signed format is refused as such, and never read as the one that we know."""

import json

import msgspec
import pytest

from counterfoil.evidence.authority import issuing, scopes
from counterfoil.evidence.authority.tokens import sign_token
from counterfoil.home import Home
from counterfoil.model.errors import NewerFormat
from counterfoil.records.grants import saved_login
from tests.support.workbench import PERSON, make_grant

LATER_LOGIN = {"format": "counterfoil/login/v2", "proof": []}


def later_grant():
    """Its last hop has a limit that no reader of version 1 would see."""
    grant = make_grant()
    scope = {"type": "counterfoil/scope/v2", "actions": ["*"], "except": ["Bash"]}
    token = sign_token(PERSON, grant.judged()[1].hop.claims | {"authorization_details": [scope]})
    return msgspec.structs.replace(grant, tokens=[grant.tokens[0], token])


@pytest.mark.parametrize(
    "grant",
    [{"format": "counterfoil/grant/v2", "hops": []}, {"format": issuing.FORMAT, "login": LATER_LOGIN}],
)
def test_a_grant_file_of_any_shape(tmp_path, grant):
    (tmp_path / "grant").write_text(json.dumps(grant))
    with pytest.raises(NewerFormat, match="/v2"):
        issuing.read_grant(tmp_path / "grant")


def test_a_saved_login(tmp_path):
    Home(tmp_path).login_file.write_text(json.dumps(LATER_LOGIN))
    with pytest.raises(NewerFormat, match="login/v2"):
        saved_login(Home(tmp_path))


def test_a_later_scope_starts_no_run_and_is_not_delegated(bench):
    with pytest.raises(NewerFormat, match="scope/v2"):
        bench.start(grant=later_grant())
    with pytest.raises(NewerFormat, match="scope/v2"):
        make_grant(later_grant(), 2)


def test_a_later_scope_allows_nothing_to_a_run_that_a_newer_server_started():
    last = later_grant().judged()[-1]
    assert last.standing == "asserted"
    assert "later format" in next(scopes.excesses(last.grants, "Bash", {}, complete=True))
    assert scopes.spend_of(last.grants) == 0
