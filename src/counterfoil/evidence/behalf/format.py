"""The three kinds of line in an export, and the hashes between them."""

import base64
import contextlib
import hashlib
import json
import re
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

import msgspec

from counterfoil import jsonio
from counterfoil.evidence import versions
from counterfoil.evidence.authority import logins
from counterfoil.evidence.authority.in_receipts import Members, is_spelling_of, members_of
from counterfoil.evidence.authority.logins import Login
from counterfoil.evidence.authority.tokens import token_ref
from counterfoil.evidence.keys import PublicKey
from counterfoil.evidence.receipts import pae
from counterfoil.jsonio import as_object

FORMAT = versions.BEHALF
HEAD_TYPE = "application/vnd.behalf.chain-head+json"
# behalf ignores members that it does not know, so the evidence of a login can travel in the header.
LOGINS_MEMBER = "counterfoil_logins"

_SPACE = re.compile(r"[ \t\r\n]*")
_KINDS = {str: "a string", int: "an unsigned integer", list: "a list"}
_SKIP = json.JSONDecoder(parse_constant=jsonio.refuse_constant, parse_int=str, parse_float=str)


class Header(NamedTuple):
    origin: str
    keys: dict[str, str]
    tokens: dict[str, str]
    logins: dict[str, Login]


class Leaf(msgspec.Struct, gc=False):
    position: int
    # What is hashed and signed: the receipt's bytes, after their type and length.
    message: bytes
    key_id: str
    signature: bytes
    stated_hash: str
    # None where the receipt has a key twice, so that readers could differ on what it says.
    members: Members | None


class Head(NamedTuple):
    receipts: int
    chain: str
    span: bytes
    key_id: str
    signature: bytes


class _Signature(msgspec.Struct, gc=False):
    keyid: str
    sig: bytes


class _UsualLeaf(
    msgspec.Struct, gc=False, tag_field="kind", tag="leaf", rename={"payload_type": "payloadType"}
):
    index: Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
    payload_type: str
    payload: dict[str, msgspec.Raw]
    sig: _Signature
    leaf_hash: str


_decode_usual, _encode = msgspec.json.Decoder(_UsualLeaf).decode, msgspec.json.Encoder().encode


def chain_start(origin: str) -> bytes:
    return hashlib.sha256(b"behalf.sh/chain/v1\n" + origin.encode(errors="surrogatepass")).digest()


def chain_next(chain: bytes, leaf_hash: bytes) -> bytes:
    return hashlib.sha256(chain + leaf_hash).digest()


def parse_header(line: bytes) -> Header:
    """Like the others here, it raises ValueError with the cause."""
    members = _Object(line.decode())
    if members.get("kind", str) != "header" or members.get("format", str) != FORMAT:
        raise ValueError(f"it is not a header of the format {FORMAT}")
    keys: dict[str, str] = {}
    members.get("keys", list)
    for listed in jsonio.loads_signed(members.span("keys").encode()):
        key = PublicKey.from_jwk(as_object(listed).get("jwk"))
        if key is None or key.id != listed.get("jkt") or key.id in keys:
            raise ValueError("a key is not Ed25519, has the wrong jkt or is listed twice")
        keys[key.id] = key.text
    tokens = members.optional("tokens", {})
    if not isinstance(tokens, dict) or any(
        not isinstance(text, str) or token_ref(text) != ref for ref, text in tokens.items()
    ):
        raise ValueError("a token is not under its own hash")
    found = (
        logins.read_login(jsonio.dumps(login))
        for login in jsonio.as_objects(members.optional(LOGINS_MEMBER, []))
    )
    return Header(
        members.get("log_origin", str), keys, tokens, {login.ref: login for login in found if login}
    )


def parse_line(line: bytes) -> Leaf | Head:
    # Nearly every line is spelt as it would be written, and so repeats no member.
    try:
        usual = _decode_usual(line)
    except (ValueError, msgspec.DecodeError, RecursionError):
        usual = None
    if usual is None or not is_spelling_of(usual, line):
        return _parse_any_spelling(_Object(line.decode()))
    message, signed = pae(usual.payload_type, _encode(usual.payload)), usual.sig
    return Leaf(usual.index, message, signed.keyid, signed.sig, usual.leaf_hash, usual.payload)


def _parse_any_spelling(line: "_Object") -> Leaf | Head:
    kind = line.get("kind", str)
    if kind not in ("leaf", "head"):
        raise ValueError("its kind is neither leaf nor head")
    signed = _Object(line.span("sig"))
    key_id, signature = signed.get("keyid", str), _from_base64(signed.get("sig", str))
    if kind == "head":
        head = _Object(line.span("head"))
        return Head(
            head.get("count", int), head.get("chain", str), line.span("head").encode(), key_id, signature
        )
    span, members = line.span("payload").encode(), None
    with contextlib.suppress(ValueError):
        members = members_of(span)
    return Leaf(
        line.get("index", int),
        pae(line.get("payloadType", str), span),
        key_id,
        signature,
        line.get("leaf_hash", str),
        members,
    )


def _from_base64(text: str) -> bytes:
    """The bytes, or none if `text` is not their one spelling."""
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        return b""
    return data if base64.b64encode(data) == text.encode() else b""


class _Object:
    """A JSON object whose members keep their exact text, repeats included."""

    def __init__(self, text: str) -> None:
        self._spans: dict[str, list[str]] = {}
        try:
            if not isinstance(_SKIP.decode(text), dict):
                raise ValueError("a JSON object is expected")
            for name, span in _members(text):
                self._spans.setdefault(name, []).append(span)
        except RecursionError:
            raise ValueError("it is nested too deeply") from None

    def span(self, name: str) -> str:
        if len(spans := self._spans.get(name, [])) != 1:
            raise ValueError(f"{name} is {'given twice' if spans else 'missing'}")
        return spans[0]

    def get(self, name: str, kind: type) -> Any:
        value = json.loads(self.span(name))
        if type(value) is not kind or (isinstance(value, int) and not 0 <= value < 2**64):
            raise ValueError(f"{name} is not {_KINDS[kind]}")
        return value

    def optional(self, name: str, otherwise: object) -> Any:
        value = json.loads(self._spans[name][-1]) if name in self._spans else None
        return otherwise if value is None else value


def _members(text: str) -> Iterator[tuple[str, str]]:
    """The text is known to be a valid object, so only the places of its members are sought."""

    def after_space(position: int) -> int:
        space = _SPACE.match(text, position)
        return space.end() if space else position

    position = after_space(after_space(0) + 1)
    while text[position : position + 1] == '"':
        name, position = _SKIP.raw_decode(text, position)
        start = after_space(after_space(position) + 1)
        _, end = _SKIP.raw_decode(text, start)
        yield name, text[start:end]
        position = after_space(after_space(end) + 1)
