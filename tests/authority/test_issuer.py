"""What no sound provider would answer: ID tokens that must be refused, and outages in the device flow."""

import json
import time
from types import SimpleNamespace

import pytest

from counterfoil import web_client
from counterfoil.identity import flows, people
from counterfoil.identity.code_flow import Challenge, CodeFlow
from counterfoil.identity.issuer import Client, Issuer, LoginFailed
from counterfoil.web_client import Answer
from tests.support.tokens import STRANGER, raw_token

NAME = "https://issuer.test"


@pytest.fixture
def answers(monkeypatch):
    """By path. A list is given in turn, and a number is a status."""
    endpoints = ("jwks_uri", "token_endpoint", "userinfo_endpoint", "device_authorization_endpoint")
    given = {
        ".well-known/openid-configuration": {"issuer": NAME} | {each: f"{NAME}/{each}" for each in endpoints},
        "jwks_uri": {"keys": [STRANGER.public.jwk()]},
    }

    def request(url, *_, **__):
        answer = given[url.removeprefix(f"{NAME}/")]
        answer = answer.pop(0) if isinstance(answer, list) else answer
        return Answer(answer, b"") if isinstance(answer, int) else Answer(200, json.dumps(answer).encode())

    monkeypatch.setattr(web_client, "request", request)
    return given


def tokens(**changes):
    claims = {"iss": NAME, "sub": "someone", "aud": "us", "exp": 2**40, "nonce": "once"} | changes
    said = json.dumps({name: value for name, value in claims.items() if value is not None})
    return {"id_token": raw_token('{"alg":"EdDSA"}', said, STRANGER), "access_token": "access"}


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"iss": f"{NAME}/"}, "from another issuer"),
        ({"aud": "them"}, "for another client"),
        ({"azp": "them"}, "for another client"),
        ({"aud": ["us", "them"]}, "for other clients too"),
        ({"exp": 1}, "has expired"),
        ({"exp": None}, "has expired"),
        ({"nonce": "twice"}, "for another login"),
        ({"nonce": None}, "for another login"),
        ({"sub": ""}, "names nobody"),
        ({"sub": "\ud800"}, "no valid text"),
        ({"email": "\ud800@issuer.test"}, "no valid text"),
    ],
)
def test_an_id_token_is_refused_for_each_reason(answers, changes, said):
    with pytest.raises(LoginFailed, match=said):
        Issuer(NAME, Client("us")).proof_in(tokens(**changes), "once")


def test_a_time_may_have_a_fraction_and_a_token_given_to_us_may_have_more_audiences(answers):
    sound = tokens(exp=time.time() + 10**6 + 0.5, aud=["us", "them"], azp="us")
    assert Issuer(NAME, Client("us")).proof_in(sound, "once").claims["sub"] == "someone"


def test_a_key_for_encryption_signs_nothing(answers):
    answers["jwks_uri"]["keys"][0]["use"] = "enc"
    with pytest.raises(LoginFailed, match="No public key"):
        Issuer(NAME, Client("us")).proof_in(tokens(), "once")


def test_user_info_of_another_person_is_refused(answers):
    answers["userinfo_endpoint"], issuer = {"sub": "another"}, Issuer(NAME, Client("us"))
    with pytest.raises(LoginFailed, match="another person"):
        issuer.user_info(issuer.proof_in(tokens(), "once"))


def test_the_device_flow_keeps_the_issuers_pace_and_slows_down_in_an_outage(answers, monkeypatch):
    waits = []
    monkeypatch.setattr(flows, "time", SimpleNamespace(sleep=waits.append, monotonic=lambda: 0))
    answers["device_authorization_endpoint"] = {"device_code": "code", "interval": 70}
    answers["token_endpoint"] = [{"error": "authorization_pending"}, {"error": "slow_down"}, 503, tokens()]
    login = flows.log_in_by_device(Issuer(NAME, Client("us")), "once", lambda *_: None)
    assert (login.id_token, waits) == (tokens()["id_token"], [70, 70, 75, 150])


def test_text_that_has_no_utf8_form_is_left_for_the_issuer_to_refuse(answers):
    answers["token_endpoint"] = {"error": "invalid_grant"}
    answers[".well-known/openid-configuration"]["authorization_endpoint"] = f"{NAME}/login"
    issuer = Issuer(NAME, Client("\udcff", "\udcff"))
    assert issuer.post("token_endpoint", device_code="\ud800") == {"error": "invalid_grant"}
    assert "client_id=%3F&" in CodeFlow(issuer, NAME, Challenge.new()).address


@pytest.mark.parametrize("token", ["\ud800", raw_token("[" * 10**5, "{}")], ids=["surrogate", "nested"])
def test_an_id_token_that_cannot_be_decoded_is_refused(answers, token):
    with pytest.raises(LoginFailed, match="cannot be read"):
        Issuer(NAME, Client("us")).proof_in({"id_token": token}, "once")


def test_a_login_keeps_only_the_text_of_the_issuers_key(answers):
    answers["jwks_uri"]["keys"][0] |= {"x5c": ["long"], "note": "\ud800", "\ud800": "note"}
    login = Issuer(NAME, Client("us")).proof_in(tokens(), "once").login
    assert login.issuer_key == STRANGER.public.jwk()


def test_what_a_page_repeats_of_the_issuers_words_is_valid_text(answers):
    with pytest.raises(LoginFailed, match="no\ufffd"):
        Issuer(NAME, Client("us")).proof_in({"error": "no\ud800"}, "once")
    assert people.name_in({"email": "\ud800@issuer.test", "email_verified": True}) == "\ufffd@issuer.test"
