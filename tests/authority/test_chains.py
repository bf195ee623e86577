"""Each way in which a chain can be forged, in an export that is otherwise sound."""

import base64
import copy
import io
import json

import pytest

from counterfoil.evidence import receipts, verdicts
from counterfoil.evidence.authority import chains, issuing
from counterfoil.evidence.authority.tokens import sign_token
from counterfoil.evidence.behalf.writer import write_export
from counterfoil.evidence.checking import check_file
from counterfoil.evidence.trust import Trust
from counterfoil.model.entries import SignedReceipt
from tests.support.tokens import STRANGER, login_for, raw_token
from tests.support.workbench import KEY, PERSON, START_US, make_grant

GRANT = make_grant(tools=("read",), expires_s=2**31)
ROOT, CLAIMS = GRANT.tokens[0], GRANT.judged()[1].hop.claims


def with_claims(key=PERSON, **changes):
    return sign_token(key, CLAIMS | changes)


HEADER = '{"alg":"EdDSA","typ":"aat+jwt"}'
WIDER = [CLAIMS["authorization_details"][0] | {"actions": ["*"]}]
FORGERIES = {
    "alg none": (raw_token('{"alg":"none","typ":"aat+jwt"}', json.dumps(CLAIMS), None), "malformed hop"),
    "alg given twice": (raw_token('{"alg":"none",' + HEADER[1:], json.dumps(CLAIMS)), "malformed hop"),
    "a repeated claim": (raw_token(HEADER, '{"exp":1,' + json.dumps(CLAIMS)[1:]), "malformed hop"),
    "another type of token": (raw_token('{"alg":"EdDSA","typ":"JWT"}', json.dumps(CLAIMS)), "malformed hop"),
    "a second spelling": (GRANT.tokens[1] + "==", "malformed hop"),
    "no id": (with_claims(jti=""), "malformed hop"),
    "another signer": (with_claims(STRANGER), "signature invalid"),
    "a swapped key": (
        with_claims(cnf={"jwk": STRANGER.public.jwk()}).rpartition(".")[0]
        + "."
        + GRANT.tokens[1].rpartition(".")[2],
        "signature invalid",
    ),
    "a skipped depth": (with_claims(del_depth=2), "depth invariant"),
    "a greater depth allowed": (with_claims(del_max_depth=9), "depth invariant"),
    "a later expiry": (with_claims(exp=2**31 + 1), "expiry invariant"),
    "a wrong parent": (with_claims(par_hash="1" * 64), "par_hash mismatch"),
    "a wider grant": (with_claims(authorization_details=WIDER), "attenuation broadened"),
}


def report_on(tmp_path, tokens, chain, evidence=(), time=START_US):
    facts, file = (
        receipts.Facts("tool_call", {"name": "read", "outcome": {"status": "ok"}}, [], chain=chain),
        io.BytesIO(),
    )
    receipt = receipts.sign(KEY, receipts.Issue("run", time, 0, bytes(10)), facts)
    write_export(
        file, origin="test", keys=[], tokens=tokens, logins=evidence, receipts=[receipt], head_signer=KEY
    )
    (tmp_path / "export").write_bytes(file.getvalue())
    return check_file(tmp_path / "export", Trust())


def findings_on(*arguments, **options):
    return [(found.fault, found.index, found.detail) for found in report_on(*arguments, **options).findings]


def claimed_sound(token):
    """The chain as a lying recorder would embed it."""
    root, sound = GRANT.judged()
    hop = chains.Hop(chains.hop_of(token).claims or CLAIMS, sound.hop.token._replace(text=token))
    return [root, sound._replace(hop=hop)]


def test_a_sound_chain_with_no_login_is_asserted(tmp_path):
    report = report_on(tmp_path, GRANT.tokens, GRANT.judged())
    assert (report.findings, report.authority.asserted, report.authority.tool_not_granted) == ([], 1, 0)


@pytest.mark.parametrize("name", FORGERIES)
def test_a_forged_hop_is_broken_at_capture_and_offline(tmp_path, name):
    token, method = FORGERIES[name]
    assert chains.judge([chains.hop_of(ROOT), chains.hop_of(token)], {})[1].method == f"broken: {method}"
    report = report_on(tmp_path, [ROOT, token], claimed_sound(token))
    assert ([(found.fault, found.index) for found in report.findings], report.authority.broken) == (
        [("delegation", 0)],
        1,
    )


def test_a_root_must_sign_itself(tmp_path):
    forged = sign_token(STRANGER, GRANT.judged()[0].hop.claims)
    assert chains.judge([chains.hop_of(forged)], {})[0].method == "broken: signature invalid"
    assert "depth 0" in findings_on(tmp_path, GRANT.tokens, GRANT.judged()[1:])[0][2]


def test_a_receipt_whose_grants_differ_from_its_tokens(tmp_path):
    root, agent = GRANT.judged()
    claims = copy.deepcopy(CLAIMS)
    claims["authorization_details"][0]["actions"].append("write")
    [(_, _, detail)] = findings_on(
        tmp_path, GRANT.tokens, [root, agent._replace(hop=agent.hop._replace(claims=claims))]
    )
    assert "authorization_details is not that of its token" in detail


def test_an_unsigned_hop_cannot_widen_or_pass_for_verified(tmp_path):
    root, agent = GRANT.judged()
    wider = agent._replace(hop=chains.Hop(CLAIMS | {"authorization_details": WIDER}))
    assert "grants more" in findings_on(tmp_path, [ROOT], [root, wider])[0][2]
    boastful = agent._replace(hop=chains.Hop(CLAIMS), standing=chains.Standing.VERIFIED)
    assert "token is missing" in findings_on(tmp_path, [ROOT], [root, boastful])[0][2]


def test_an_action_after_expiry_is_a_finding_unless_its_receipt_says_so(tmp_path):
    late = (2**31 + 1) * 10**6
    assert [detail for _, _, detail in findings_on(tmp_path, GRANT.tokens, GRANT.judged(), time=late)] == [
        "hop 0: it had expired",
        "hop 1: it had expired",
    ]
    honest = report_on(tmp_path, GRANT.tokens, chains.at_time(GRANT.judged(), late // 10**6), time=late)
    assert (honest.findings, honest.authority.broken) == ([], 1)


def test_a_login_verifies_the_root_only_while_its_evidence_is_at_hand(tmp_path):
    grant = make_grant(login=login_for(PERSON.id))
    assert [judged.standing for judged in grant.judged()] == ["verified", "verified"]
    with_evidence = report_on(tmp_path, grant.tokens, grant.judged(), [grant.login]).authority
    assert ([person.name for person in with_evidence.identities], with_evidence.on_recorders_word) == (
        ["someone"],
        0,
    )
    without = report_on(tmp_path, grant.tokens, grant.judged()).authority
    assert (without.identities, without.verified, without.asserted) == (set(), 0, 1)


def test_a_login_with_no_nonce_gives_a_name_and_no_proof():
    root = make_grant(login=login_for(None)).judged()[0]
    assert (root.standing, issuing.holder_name(root.hop.claims)) == ("asserted", "someone")


@pytest.mark.parametrize(
    "login", [login_for(STRANGER.id), login_for(PERSON.id, PERSON), login_for(PERSON.id, None, "none")]
)
def test_a_login_for_another_key_or_not_from_its_issuer_breaks_the_root(login):
    claims = GRANT.judged()[0].hop.claims | issuing.login_claims(
        login, {"iss": "https://issuer.test"}, PERSON.public
    )
    [root] = chains.judge([chains.hop_of(sign_token(PERSON, claims))], {login.ref: login})
    assert root.method == "broken: root predicate failed"


def findings_on_edited(tmp_path, edit):
    """The findings on a receipt that its recorder changed before signing it."""
    facts, file = receipts.Facts("tool_call", {"name": "read"}, [], chain=GRANT.judged()), io.BytesIO()
    text = edit(receipts.sign(KEY, receipts.Issue("run", START_US, 0, bytes(10)), facts).payload)
    signature = base64.b64encode(KEY.sign(receipts.pae(receipts.PAYLOAD_TYPE, text.encode()))).decode()
    signed = [SignedReceipt(text, KEY.id, signature)]
    write_export(
        file, origin="test", keys=[], tokens=GRANT.tokens, logins=[], receipts=signed, head_signer=KEY
    )
    (tmp_path / "export").write_bytes(file.getvalue())
    return " ".join(found.detail for found in check_file(tmp_path / "export", Trust()).findings)


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ("2023-11-14T22:13:20Z", "2040-06-30T23:59:60Z", "expired"),
        ("2023-11-14T22:13:20Z", "some time ago", "expired"),
        (f'"actor":{{"jkt":"{GRANT.key.id}', '"actor":{"jkt":"someone-else', "actor"),
        (
            '"attribution":{"verification":"asserted"',
            '"attribution":{"verification":"verified"',
            "calls itself",
        ),
        ('"provenance":', '"authority":null,"provenance":', "key twice"),
        (
            '"actions":["read"]',
            '"actions":["read"],"x":' + str(list(range(20_000))),
            "is not that of its token",
        ),
    ],
    ids=["leap second", "no time", "actor", "attribution", "repeat", "huge"],
)
def test_what_a_receipt_says_must_agree_with_its_chain(tmp_path, old, new, found):
    assert findings_on_edited(tmp_path, str) == ""
    assert found in findings_on_edited(tmp_path, lambda text: text.replace(old, new))


@pytest.mark.parametrize("padding", ["[" * 901 + "]" * 901, "1" * 5000], ids=["deep", "long number"])
@pytest.mark.parametrize("name", ["actor", "attribution"])
def test_a_member_that_cannot_be_decoded_is_not_taken_to_agree(tmp_path, name, padding):
    def padded(text):
        return text.replace(f'"{name}":{{', f'"{name}":{{"x":{padding},')

    assert f"its {name} cannot be read" in findings_on_edited(tmp_path, padded)


def test_a_receipt_or_a_scope_of_a_later_format_is_not_judged(tmp_path):
    def authority():
        report = check_file(tmp_path / "export", Trust())
        assert (report.findings, report.authority.of_later_format) == ([], 1)
        return verdicts.weigh(report, Trust())[3]

    findings_on_edited(tmp_path, lambda text: text.replace("receipt/v1", "receipt/v2"))
    of_receipt = authority()
    tokens = [ROOT, with_claims(authorization_details=[{"type": "counterfoil/scope/v2"}])]
    report_on(tmp_path, tokens, chains.judge_tokens(tokens, None))
    assert authority() == of_receipt
    assert (of_receipt.state, "Upgrade" in of_receipt.summary) == ("shortfall", True)


def test_an_unsigned_hop_of_any_size_or_shape_is_judged_and_drawn(tmp_path, shell):
    root, agent = GRANT.judged()
    huge = agent._replace(
        hop=chains.Hop(CLAIMS | {"authorization_details": [{"actions": list(map(str, range(9999)))}]})
    )
    assert "more than 500 parts" in findings_on(tmp_path, [ROOT], [root, huge])[0][2]
    report_on(tmp_path, [ROOT], [root, agent._replace(hop=chains.Hop(CLAIMS | {"jti": [1]}))])
    assert "It is not signed" in shell("why", f"{tmp_path / 'export'}:0").stdout
