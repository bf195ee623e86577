"""Odd input that once ended in a traceback, from places that no other test feeds."""

import pytest

from counterfoil.formats.otlp import protobuf_form
from counterfoil.formats.otlp.spans import Malformed
from counterfoil.gate.policy import cedar
from counterfoil.home import Server
from counterfoil.model.errors import StoreError
from counterfoil.records.remote import connection, wire


def test_what_cedar_takes_for_no_white_space_is_named_by_its_line():
    refused = []
    for space in filter(str.isspace, map(chr, range(0x3001))):
        try:
            cedar.parse("own.cedar", f"permit(principal, action, resource);\n{space}")
        except cedar.BadPolicy as refusal:
            refused.append((space, refusal.problems[0].line))
    assert refused == [(space, 2) for space in "\x1c\x1d\x1e\x1f"]


@pytest.mark.parametrize(
    ("status", "body"),
    [(200, b"\x81\xa1a" + b"\x91" * 10**5), (400, b'{"a":' + b"[" * 10**5)],
    ids=["answer", "refusal"],
)
def test_a_servers_reply_may_be_nested_too_deeply(monkeypatch, status, body):
    reply = connection._Reply(status, connection.MEDIA, body)
    monkeypatch.setattr(connection._Address, "post", lambda *_: reply)
    with pytest.raises(StoreError, match="Counterfoil"):
        connection.Connection(Server("https://runs.test", "token")).call("any", None, wire.Begun)


@pytest.mark.parametrize("answer", [{"\ud800": 1}, {"partialSuccess": {"errorMessage": "\ud800"}}])
def test_a_collectors_answer_may_hold_a_lone_surrogate(answer):
    with pytest.raises(Malformed):
        protobuf_form.partial_success(answer)
