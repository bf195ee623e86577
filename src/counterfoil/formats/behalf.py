"""Reads a behalf export as a run. Each line is kept whole, so that it can be exported again to the byte."""

import hashlib
from collections.abc import Callable, Iterator

from counterfoil import jsonio
from counterfoil.evidence.authority.in_receipts import Members, captured_at_s, member
from counterfoil.evidence.behalf import format as behalf
from counterfoil.evidence.behalf.verifier import read_header
from counterfoil.evidence.lines import LineFile
from counterfoil.jsonio import as_object, as_text
from counterfoil.model.content import Content, Draft
from counterfoil.model.entries import Noted, RunStarted, StepOpened, StepSettled
from counterfoil.model.errors import BadInput
from counterfoil.model.vocabulary import Kind, NoteCode, StepStatus

Identifier = Callable[[str], str]

_TOOL_KINDS = ("tool_call", "resource_read", "denial", "orphan_intent")
_STATUS_BY_KIND = {"denial": StepStatus.DENIED, "orphan_intent": StepStatus.IN_DOUBT}


def run_id_of(chain_head: str, file: LineFile) -> str:
    """The same export always becomes the same run."""
    return hashlib.sha256(
        b"counterfoil/import/v1\n%s\n%s" % (chain_head.encode(), file.first.text)
    ).hexdigest()[:32]


def read_run(file: LineFile, identifier: Identifier, chain_head: str | None) -> Iterator[Draft]:
    """`chain_head` is what verifying this file gave. Raises BadInput if it is no longer that file."""
    header = read_header(file)
    chain = behalf.chain_start(header.origin)
    for index, line in enumerate(file.lines()):
        try:
            parsed = behalf.parse_line(line.text)
        except ValueError as cause:
            raise BadInput(
                f"{file.path}, line {line.number}, changed while it was being read. Try again."
            ) from cause
        members = parsed.members or {} if isinstance(parsed, behalf.Leaf) else {}
        if index == 0:
            yield _started(file, members, identifier)
        if isinstance(parsed, behalf.Head):
            if chain_head not in (None, chain.hex()):
                break
            yield Draft(Noted(NoteCode.IMPORT_ENDED), contents={"head": Content(line.text, signed=True)})
            return
        yield from _step(index, members, line.text, identifier)
        chain = behalf.chain_next(chain, hashlib.sha256(parsed.message).digest())
    if chain_head is not None:
        raise BadInput(f"{file.path} changed while it was being read. Try again.")


def _started(file: LineFile, first: Members, identifier: Identifier) -> Draft:
    name = as_text(member(first, "run_id"))
    name = identifier(name.replace(":", "-")) if name not in ("", "last") else ""
    started = RunStarted("behalf", name or None, imported=behalf.FORMAT, at=_time(first))
    return Draft(started, contents={"header": Content(file.first.text, signed=True)})


def _step(index: int, members: Members, line: bytes, identifier: Identifier) -> Iterator[Draft]:
    kind, operation = as_text(member(members, "kind")), as_object(member(members, "operation"))
    outcome = as_object(operation.get("outcome"))
    opened = StepOpened(
        kind=Kind.TOOL_CALL if kind in _TOOL_KINDS else Kind.RECEIPT,
        name=identifier(as_text(operation.get("name"))),
        request=str(index),
        at=_time(members),
        facts={"receipt": identifier(kind), "risk": identifier(as_text(member(members, "risk_class")))},
    )
    asked = {name: operation[name] for name in ("target", "idempotency_key") if name in operation}
    yield Draft(opened, index, {"input": Content(jsonio.dumps(asked)), "leaf": Content(line, signed=True)})
    status = _STATUS_BY_KIND.get(kind, StepStatus.OK if outcome.get("status") == "ok" else StepStatus.ERROR)
    yield Draft(StepSettled(status), index, {"output": Content(jsonio.dumps(outcome))})


def _time(members: Members) -> int | None:
    seconds = captured_at_s(members)
    return None if seconds is None or not 0 <= seconds < 2**33 else seconds * 10**6
