"""What the holder of a token may ask of `serve`'s procedures. A text after "bytes:" is sent as bytes."""

import asyncio
import contextlib
from types import SimpleNamespace
from unittest import mock

import msgspec
from msgspec import inspect

from counterfoil.gate.requests import CallAsk, ModelAsk, StartRun, StepRequest
from counterfoil.jsonio import as_text
from counterfoil.model.access import Caller, Role
from counterfoil.model.content import Content
from counterfoil.model.entries import AttemptStarted, RunStarted
from counterfoil.model.errors import Error
from counterfoil.model.pricing import InputBound
from counterfoil.records.remote import wire
from counterfoil.records.remote.connection import PREFIX
from counterfoil.records.remote.serving import SERVED
from counterfoil.server import gate_routes, record_routes
from counterfoil.server.gating import asker
from counterfoil.server.routes import Visit
from fuzz.scratch import new_home, one_of
from fuzz.seeds import lines
from fuzz.signing import objects_in
from tests.support.prp_commands import invoke
from tests.support.workbench import PRICE, done, used

_ROUTES = {each.path.removeprefix(PREFIX): each for each in (*gate_routes.ROUTES, *record_routes.ROUTES)}
_TICKET, _ONCE, _BYTES = "ticket", "0" * 16, "bytes:"
_RUN = wire.digest_of(_TICKET)
_READINGS = (f"show {_RUN}", f"show {_RUN} --json", f"show {_RUN}:0", "runs", "cost", "verify")


def ask(data: bytes) -> None:
    """Whatever was taken must leave a home that can be read."""
    with new_home() as opened, mock.patch.object(asyncio, "to_thread", _at_once):
        try:
            asyncio.run(_ask_each(Visit(Caller("someone", Role.ADMIN), opened.home), objects_in(data)))
        finally:
            asker.close_homes()
        with opened.store.read() as reader:
            if not reader.run(_RUN):
                return
        try:
            assert invoke(*one_of(_READINGS, data).split())[0] == 0
        except Error as cause:
            if "has no step" not in str(cause):
                raise AssertionError("What was taken cannot be read.") from cause


async def _at_once(function, *arguments):
    """A hang is caught only in the main thread."""
    return function(*arguments)


async def _ask_each(visit: Visit, calls: list[dict]) -> None:
    for call in calls:
        try:
            route, body = _ROUTES[as_text(call.get("to"))], wire.encode(_with_bytes(call.get("body")))
        except (KeyError, RecursionError):
            continue
        with contextlib.suppress(Error):
            await route.handler(SimpleNamespace(read=lambda body=body: asyncio.sleep(0, body)), visit)


def _mapped(value, change):
    if isinstance(value, dict):
        return {name: _mapped(each, change) for name, each in value.items()}
    return [_mapped(each, change) for each in value] if isinstance(value, list) else change(value)


def _with_bytes(value):
    def change(leaf):
        is_bytes = isinstance(leaf, str) and leaf.startswith(_BYTES)
        return leaf.removeprefix(_BYTES).encode(errors="surrogatepass") if is_bytes else leaf

    return _mapped(value, change)


def _call(name: str, body) -> dict:
    plain = msgspec.msgpack.decode(wire.encode(body))
    return {"to": name, "body": _mapped(plain, lambda v: _BYTES + v.decode() if isinstance(v, bytes) else v)}


def _of_gate(procedure: wire.Procedure, what) -> dict:
    return _call(procedure.name, wire.Call(msgspec.Raw(wire.encode(what)), _RUN, 1, _TICKET, 0))


def _sample(kind: inspect.Type, name: str = ""):
    """A value with every member that its type allows."""
    match kind:
        case inspect.StructType():
            tag = {kind.tag_field: kind.tag} if kind.tag_field else {}
            return tag | {each.encode_name: _sample(each.type, each.name) for each in kind.fields}
        case inspect.NamedTupleType():
            return [_sample(each.type, each.name) for each in kind.fields]
        case inspect.TupleType():
            return [_sample(each) for each in kind.item_types]
        case inspect.CollectionType():
            return [_sample(kind.item_type)]
        case inspect.DictType():
            return {"input": _sample(kind.value_type)}
        case inspect.UnionType():
            return _sample(kind.types[0], name)
        case inspect.EnumType():
            return next(iter(kind.cls)).value
        case inspect.LiteralType():
            return kind.values[0]
        case inspect.StrType():
            return (
                _ONCE
                if kind.pattern
                else _RUN
                if name.startswith(("run", "ref"))
                else _WORDS.get(name, "hook")
            )
    return _PLAIN.get(type(kind))


_WORDS = {"per": "day", "format": "otlp", "status": "ok", "kind": "tool_call", "media": "application/json"}
_PLAIN = {inspect.IntType: 1, inspect.BoolType: False, inspect.BytesType: b"{}", inspect.FloatType: 1.0}


def calls():
    command, asked = {"command": Content(b'{"argv":["agent"]}')}, {"input": Content(b'{"command":"ls"}')}
    start = StartRun(RunStarted("agent", "name"), AttemptStarted(budget=10**9, gateway=True), command)
    priced = {
        "price": PRICE,
        "bound": InputBound(9),
        "output_asked": 9,
        "output_ceiling": 9,
        "output_floor": 1,
    }
    model = ModelAsk(api="test", billing="billed", **priced)
    effect = CallAsk(target="desk/send", payload=b"{}", effect=True, key="k", key_lifetime_ms=1000)
    thinking = StepRequest(id="a", origin="gateway", kind="llm", name="m", model=model, contents=asked)
    sending = StepRequest(id="b", origin="api", kind="tool_call", name="send", call=effect, contents=asked)
    begun = [_of_gate(wire.START, start), _of_gate(wire.ADMIT, thinking), _of_gate(wire.ADMIT, sending)]
    settled = [_of_gate(wire.SETTLE, ("1" * 16, 0, used(5, 2))), _of_gate(wire.SETTLE, (_ONCE, 1, done()))]
    stated = _of_gate(wire.STATE, (_ONCE, "api", "plan", {"source": "todo_list"}, asked, None))
    of_gate = (each for each in vars(wire).values() if isinstance(each, wire.Procedure))
    others = [
        *(_of_gate(each, _sample(inspect.type_info(each.types[0]))) for each in of_gate),
        *(_call(name, _sample(inspect.type_info(each.arguments_type()))) for name, each in SERVED.items()),
    ]
    return [lines(*begun, *settled, stated), *(lines(*begun, each) for each in others)]
