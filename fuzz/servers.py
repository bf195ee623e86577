"""What another party's server may answer, and what a witness may be asked. The input takes the network's place."""

import contextlib
import itertools
import json
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from counterfoil import jsonio, web_client
from counterfoil.analysis.judge.question import Question
from counterfoil.analysis.judge.transcript import Transcript
from counterfoil.evidence.authority import logins
from counterfoil.evidence.log import merkle, notes
from counterfoil.home import Server
from counterfoil.identity import flows, people
from counterfoil.identity.code_flow import Challenge, CodeFlow
from counterfoil.identity.issuer import Client, Issuer
from counterfoil.journal.store import WitnessRow
from counterfoil.jsonio import as_object, as_text
from counterfoil.model.errors import Error
from counterfoil.records import witnessing
from counterfoil.records.judging import KEY_VARIABLE, Judge
from counterfoil.records.otlp_sending import Collector
from counterfoil.records.remote import connection, wire
from counterfoil.server.fleet import sign_in
from counterfoil.server.witness import Witness
from counterfoil.views import sign_in as pages
from fuzz.scratch import one_of, saved, text_of
from fuzz.seeds import lines
from fuzz.signing import objects_in
from tests.support.tokens import STRANGER, raw_token
from tests.support.workbench import KEY

_ISSUER = "https://issuer.test"
_QUESTION = Question(Transcript("{}\n", 0, 0))
_LOG, _WITNESS = (
    notes.VerifierKey(*each, KEY.public.raw)
    for each in (("log", notes.LOG_KEY), ("witness", notes.WITNESS_KEY))
)
_TREE = merkle.Tree([b"leaf"] * 5)
_PEOPLE = f"""url = "https://runs.test"
issuer = "{_ISSUER}"
client_id = "client"
session = "8h"
people = [
  {{group = "staff", role = "reader", project = "shop"}},
  {{email = "*@issuer.test", role = "admin", project = "*"}},
  {{subject = "someone", role = "agent", project = "*"}},
]
""".encode()
_CLAIMS = {"sub": "someone", "email": "someone@issuer.test", "email_verified": True, "groups": ["staff"]}


def _answering(answer):
    """`answer` is given the address."""
    return mock.patch.object(web_client, "request", lambda url, *_, **__: answer(url))


def judge(data: bytes) -> None:
    """Each line is an answer, and may have the members `status` and `retry_after`."""

    def answer(body: bytes) -> web_client.Answer:
        said = jsonio.loads_object(body) or {}
        return web_client.Answer(
            jsonio.as_count(said.get("status")) or 200, body, as_text(said.get("retry_after"))
        )

    answers = itertools.cycle(data.splitlines() or [b""])
    with _answering(lambda _: answer(next(answers))):
        Judge("https://judge.test", "m", {KEY_VARIABLE: "key"}, 1, lambda _: None).ask(_QUESTION)


def judges_answers():
    verdict = json.dumps({"reason": "Fine.", "verdict": "sound", "seal": _QUESTION.seal})
    plain, wrapped = (
        {"choices": [{"finish_reason": "stop", "message": {"content": each}}]}
        for each in (verdict, f"<think>Hm.</think>\n```json\n{verdict}```")
    )
    busy = {"status": 429, "retry_after": "Wed, 21 Oct 2015 07:28:00 GMT", "detail": "Busy."}
    return [lines(plain), lines({"status": 400, "error": {"message": "No temperature."}}, busy, wrapped)]


def issuer(data: bytes) -> None:
    """Each line's `at` names its endpoint. An ID token may be given as a header and claims, and is then signed."""
    answers = {as_text(each.get("at")): each for each in objects_in(data)}

    def answer(url: str) -> web_client.Answer:
        said = answers.get(url.rpartition("/")[2], {})
        try:
            if isinstance(token := said.get("id_token"), dict):
                parts = (json.dumps(token.get(name)) for name in ("header", "claims"))
                said = said | {"id_token": raw_token(*parts, STRANGER)}
            body = json.dumps(said).encode()
        except RecursionError:
            body = data
        return web_client.Answer(jsonio.as_count(said.get("status")) or 200, body)

    clock = itertools.count(0, 100)
    time = SimpleNamespace(sleep=lambda _: None, monotonic=lambda: next(clock))
    with _answering(answer), mock.patch.object(flows, "time", time):
        found = Issuer(_ISSUER, Client("client", "secret"))
        with contextlib.suppress(Error):
            login = flows.log_in_by_device(found, "nonce", lambda *_: None)
            kept = logins.read_login(jsonio.dumps(login))
            assert kept, "The login could not be read again."
            jsonio.dumps(logins.identity_of(kept, logins.signed_claims(kept)))
        flow = CodeFlow(found, "https://runs.test/auth/callback", Challenge("state", "nonce", "verifier"))
        sign_in._redirect(flow.address)
        proof = flow.redeem(flow.answer_in(as_text(as_object(answers.get("callback")).get("address"))))
        claims = people.joined(proof.claims, found.user_info(proof))
        people.read_sign_in(saved(_PEOPLE)).caller_for(claims)
        sign_in._page(pages.refused(people.name_in(claims)))


def issuers_answers():
    endpoints = ("authorization", "device_authorization", "token", "userinfo")
    discovery = {f"{name}_endpoint": f"{_ISSUER}/{name}" for name in endpoints} | {
        "issuer": _ISSUER,
        "jwks_uri": f"{_ISSUER}/keys",
        "token_endpoint_auth_methods_supported": ["client_secret_basic", "client_secret_post"],
    }
    claims = _CLAIMS | {"iss": _ISSUER, "aud": ["client"], "azp": "client", "exp": 2**33, "nonce": "nonce"}
    token = {"header": {"alg": "EdDSA", "kid": "1"}, "claims": claims}
    others = [
        {"kty": "RSA", "n": "AQAB", "e": "AQAB", "kid": "1"},
        {"kty": "EC", "crv": "P-256", "x": "AA", "y": "AA", "kid": "1"},
    ]
    answers = {
        "openid-configuration": discovery,
        "keys": {"keys": [*others, STRANGER.public.jwk() | {"kid": "1", "use": "sig"}]},
        "device_authorization": {
            "device_code": "d",
            "user_code": "u",
            "verification_uri": "v",
            "interval": 1,
        },
        "token": {"id_token": token, "access_token": "a", "error": "", "status": 200},
        "callback": {"address": f"/callback?state=state&code=c&iss={_ISSUER}"},
        "userinfo": _CLAIMS,
    }
    return [lines(*({"at": name} | said for name, said in answers.items()))]


def people_file(data: bytes) -> None:
    settings = people.read_sign_in(saved(data))
    settings.lacks_claims(_CLAIMS), settings.caller_for(_CLAIMS)


def people_files():
    return [_PEOPLE]


def witness(data: bytes) -> None:
    """Requests, parted by NULs. One that ends with its root is signed here, as the log would."""
    Path("witness.db").unlink(missing_ok=True)
    asked = Witness("witness", KEY, [_LOG], Path("witness.db"))
    for request in data.split(b"\0")[:4]:
        head, gap, body = request.partition(b"\n\n")
        with contextlib.suppress(ValueError, OverflowError):
            origin, size, root = body.decode().splitlines()
            request = head + gap + str(notes.sign_note(KEY, origin, int(size), bytes.fromhex(root))).encode()
        asked.add_checkpoint(request)


def witness_requests():
    first = f"old 0\n\nlog\n2\n{_TREE.root(2).hex()}\n"
    proof = "".join(f"{notes.to_base64(node)}\n" for node in _TREE.prove_consistency(2, 5))
    return [f"{first}\0old 2\n{proof}\n{notes.sign_note(KEY, 'log', 5, _TREE.root(5))}".encode()]


def short_answer(data: bytes) -> None:
    """The same body from a witness, a collector and a Counterfoil server."""
    status = one_of((200, 200, 200, 409, 422, 503), data)
    with _answering(lambda _: web_client.Answer(status, data, text_of(data[:40]))):
        with contextlib.suppress(ValueError):
            note = notes.sign_note(KEY, "log", 5, _TREE.root(5))
            witnessing._exchange(SimpleNamespace(tree=_TREE), note, WitnessRow("", _ISSUER, 2), _WITNESS)
        with contextlib.suppress(Error):
            collector = Collector("https://collector.test", {}, lambda _: None)
            collector._take_answer(collector._post(b""), 3)
    reply = connection._Reply(status, connection.MEDIA, data)
    with mock.patch.object(connection._Address, "post", return_value=reply), contextlib.suppress(Error):
        connection.Connection(Server("https://runs.test", "token")).call("x", None, wire.Begun, patience_s=0)


def short_answers():
    cosigned = notes.cosign(KEY, "witness", notes.sign_note(KEY, "log", 5, _TREE.root(5)), 1)
    return [
        *(f"{cosigned}\n".encode(), b"3\n", b"\n\x07\x08\x01\x12\x03No.", b"Wed, 21 Oct 2015 07:28:00 +0100"),
        lines({"partialSuccess": {"rejectedSpans": "1", "errorMessage": "No."}}),
        lines({"error": {"code": "forbidden", "message": "No."}}),
        wire.encode(wire.Begun(wire.Lease("run", 1), b"secret", 1.0)),
    ]
