"""Stands between an MCP client and its server, whatever the transport: admits each call, and settles it."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from counterfoil import jsonio
from counterfoil.capture import waiting
from counterfoil.capture.mcp.catalogue import Catalogue
from counterfoil.capture.mcp.membership import Membership
from counterfoil.capture.mcp.open_tasks import OpenTasks
from counterfoil.capture.mcp.outcomes import outcome_of, without_reply
from counterfoil.capture.replay import mcp_answers
from counterfoil.capture.replay.link import Link
from counterfoil.formats.mcp import messages, tasks
from counterfoil.formats.mcp.messages import Call, RequestId
from counterfoil.gate import effects
from counterfoil.gate.requests import (
    Admitted,
    CallAsk,
    Lease,
    Outcome,
    Pending,
    Refused,
    Replayed,
    StepRequest,
)
from counterfoil.jsonio import JsonObject, as_object
from counterfoil.model.content import Content, text_content
from counterfoil.model.entries import Noted, StepRef
from counterfoil.model.errors import Error
from counterfoil.model.vocabulary import Kind, NoteCode, Origin, StepCode, StepStatus

OPEN_REQUESTS_MAX = 10_000

# Request ids are unique only within a channel, such as one HTTP session.
Ticket = tuple[str, RequestId]
# How the channel of an HTTP request with no session begins. No session's id does.
SESSIONLESS = " "


class Routed(NamedTuple):
    """What becomes of a client's message: it goes on to the server, or is answered here, or neither."""

    onward: bytes | None = None
    answer: bytes | None = None
    # The messages that go on, decoded, and the requests among them.
    members: tuple[JsonObject, ...] = ()
    tickets: tuple[Ticket, ...] = ()
    # For a call that waits for approval: blocks until there is an answer, and says what then becomes of it.
    parked: "Callable[[], Routed] | None" = None
    is_rewritten: bool = False


@dataclass
class _Open:
    request: JsonObject
    step: StepRef | None = None
    is_effect: bool = False
    lease: Lease | None = None
    # The step is settled as unanswered, and only a late success can change that.
    given_up: bool = False
    is_parked: bool = False

    @property
    def is_subscription(self) -> bool:
        """It is answered only when its server shuts down, if at all."""
        return self.request.get("method") == messages.LISTEN


class Mediator:
    """Safe to call from several threads. A reply is on record before it is handed back for the client."""

    def __init__(self, membership: Membership, catalogue: Catalogue, tell: Callable[[str], None]) -> None:
        self.catalogue = catalogue
        self._membership, self._gate, self._tell = membership, membership.opened.gate, tell
        self._lock = threading.RLock()
        self._open: dict[Ticket, _Open] = {}
        self._tasks = OpenTasks(self._settle)
        self._junk_noted = self._closed = False
        self.replay: Link | None = None

    @property
    def awaits_effects(self) -> bool:
        with self._lock:
            return self._tasks.awaits_effects or any(each.is_effect for each in self._open.values())

    @property
    def awaits_replies(self) -> bool:
        with self._lock:
            return any(
                not (each.given_up or each.is_parked or each.is_subscription) for each in self._open.values()
            )

    def is_open(self, ticket: Ticket) -> bool:
        return ticket in self._open

    def from_client(self, raw: bytes, channel: str = "") -> Routed:
        # What we cannot read, the server might, so it never gets there.
        if (members := messages.parse(raw)) is None:
            return _answered(messages.parse_error())
        requests = {
            (channel, request_id): message
            for message in members
            if "method" in message and (request_id := messages.id_of(message)) is not None
        }
        calls = [call for message in members if (call := messages.call_of(message))]
        is_batch = raw.lstrip().startswith(b"[")
        with self._lock:
            if problem := self._against(requests, bool(calls), is_batch):
                errors = [messages.error(ticket[1], messages.INVALID_REQUEST, problem) for ticket in requests]
                return _answered(errors if is_batch else errors[0]) if errors else Routed()
            if calls and self.replay is not None:
                server = self._membership.identity.label
                if recorded := mcp_answers.answer_call(self.replay, server, members[0], calls[0]):
                    return _answered(recorded)
            if calls:
                return self._admit(next(iter(requests)), members[0], raw, calls[0])
            for message in members:
                if message.get("method") == messages.CANCELLED:
                    self._cancel(channel, messages.id_of(messages.params_of(message), "requestId"))
            self._open.update({ticket: _Open(message) for ticket, message in requests.items()})
            return Routed(raw, None, tuple(members), tuple(requests))

    def from_server(self, members: list[JsonObject], channel: str = "", *, resumed: bool = False) -> None:
        """`resumed` says that the client is still listening, though its first stream was cut."""
        with self._lock:
            for message in members:
                request_id = messages.id_of(message)
                if message.get("method") == messages.TOOLS_CHANGED:
                    self.catalogue.doubt_hints()
                elif message.get("method") == messages.CANCELLED:
                    self._end_subscription(channel, messages.id_of(messages.params_of(message), "requestId"))
                elif request_id is not None and messages.is_response(message):
                    self._take_reply((channel, request_id), message, resumed)
                else:
                    self._tasks.hear(_session_of(channel), tasks.in_notification(message), was_asked=False)

    def give_up(self, ticket: Ticket, code: str, why: str, *, for_good: bool = True) -> bytes | None:
        """The reply is lost. Returns the answer for a client that is still waiting."""
        with self._lock:
            if (unanswered := self._open.get(ticket)) is None:
                return None
            told, unanswered.given_up = unanswered.given_up, True
            if for_good or not unanswered.is_effect:
                del self._open[ticket]
            if told:
                return None
            self._tasks.miss(_session_of(ticket[0]), tasks.asked_about(unanswered.request))
            if unanswered.step is not None:
                self._settle(unanswered.step, without_reply(unanswered.is_effect, code))
            if unanswered.is_effect and unanswered.step is not None:
                label = f"{unanswered.step.run[:8]}:{unanswered.step.step}"
                why, code = f"{why} {effects.advice_on_doubt('This call', label)}", effects.IN_DOUBT
            return jsonio.dumps(messages.refusal(unanswered.request, code, why))

    def give_up_all(self, code: str, why: str, *, for_good: bool = True) -> list[bytes]:
        with self._lock:
            self._tasks.give_up_all(code)
            answers = [self.give_up(ticket, code, why, for_good=for_good) for ticket in list(self._open)]
            return [answer for answer in answers if answer is not None]

    def never_sent(self, ticket: Ticket, why: str) -> bytes | None:
        """The server certainly did not act on the request. Returns the answer for the client."""
        with self._lock:
            if (unanswered := self._open.pop(ticket, None)) is None:
                return None
            self._tasks.miss(_session_of(ticket[0]), tasks.asked_about(unanswered.request))
            if unanswered.step is not None:
                contents = {"reason": text_content(why)}
                outcome = Outcome(
                    status=StepStatus.ERROR, code=StepCode.NOT_SENT, first_hand=True, contents=contents
                )
                self._settle(unanswered.step, outcome)
            return jsonio.dumps(messages.refusal(unanswered.request, StepCode.NOT_SENT, why))

    def note_junk(self) -> None:
        with self._lock:
            if not self._junk_noted and self._membership.has_run:
                self._junk_noted = True
                self._record(
                    lambda: self._gate.note(
                        self._membership.lease(), Origin.PROXY, Noted(NoteCode.SERVER_JUNK)
                    )
                )

    def stop_admitting(self) -> None:
        with self._lock:
            self._closed = True

    def _against(self, requests: dict[Ticket, JsonObject], has_calls: bool, is_batch: bool) -> str | None:
        if has_calls and (is_batch or not requests):
            return (
                "A tool call or a resource read must be a request of its own, with an id, and not in a batch."
            )
        if any(ticket in self._open and not self._open[ticket].given_up for ticket in requests):
            return "A request with this id is still open."
        if requests and len(self._open) + len(requests) > OPEN_REQUESTS_MAX:
            return f"{OPEN_REQUESTS_MAX} requests are open, which is the limit. Wait for some to end."
        if has_calls and len(self._tasks) >= OPEN_REQUESTS_MAX:
            return f"{OPEN_REQUESTS_MAX} tasks are open, which is the limit. Fetch the results of some."
        return "The proxy is shutting down, so this was not sent." if requests and self._closed else None

    def _admit(
        self, ticket: Ticket, request: JsonObject, raw: bytes, call: Call, asked: StepRequest | None = None
    ) -> Routed:
        """`asked` is what was put to the gate before the call was parked."""
        is_effect = (
            asked.call.effect
            if asked and asked.call
            else not call.reads_resource and self.catalogue.is_effect(call.name)
        )
        key_argument = self.catalogue.key_argument(call.name) if is_effect else None
        try:
            lease = self._membership.lease()
            step_request = asked or self._step_request(call, is_effect, key_argument)
            decision = self._gate.admit(lease, step_request)
        except Error as failure:
            self._tell(str(failure))
            decision = Refused(
                None, failure.code, f"This call was not sent, as it could not be recorded. {failure}"
            )
        if isinstance(decision, Pending):
            waiting.announce(self._membership.opened.masker, lease, step_request, decision, self._tell)
            parked = self._open[ticket] = _Open(request, StepRef(lease.run, decision.step), is_parked=True)
            again = functools.partial(self._admit, ticket, request, raw, call, step_request)
            return Routed(
                tickets=(ticket,),
                parked=functools.partial(self._wait, ticket, parked, lease, decision, again),
            )
        if isinstance(decision, Refused):
            return _answered(messages.refusal(request, decision.code, decision.message))
        if isinstance(decision, Replayed):
            return _answered(self._replayed(request, call, decision))
        assert isinstance(decision, Admitted)
        for warning in decision.warnings:
            self._tell(warning)
        is_rewritten = False
        if key_argument is not None and decision.key is not None and _key_in(call, key_argument) is None:
            request = messages.with_argument(request, key_argument, decision.key)
            raw, is_rewritten = jsonio.dumps(request), True
        self._open[ticket] = _Open(request, StepRef(lease.run, decision.step), is_effect, lease)
        return Routed(raw, None, (request,), (ticket,), is_rewritten=is_rewritten)

    def _wait(
        self, ticket: Ticket, parked: _Open, lease: Lease, pending: Pending, again: Callable[[], Routed]
    ) -> Routed:
        with contextlib.suppress(Error):
            while self._open.get(ticket) is parked and not self._gate.is_answered(lease, pending):
                time.sleep(waiting.LOOK_AGAIN_S)
        with self._lock:
            if self._open.get(ticket) is not parked or self._closed:
                return Routed()
            del self._open[ticket]
            routed = again()
        return routed.parked() if routed.parked else routed

    def _step_request(self, call: Call, is_effect: bool, key_argument: str | None) -> StepRequest:
        membership = self._membership
        payload = {name: value for name, value in call.arguments.items() if name != key_argument}
        ask = CallAsk(
            target=f"{membership.scope}/{call.name}",
            payload=jsonio.canonical(payload),
            effect=is_effect,
            key=None if key_argument is None else _key_in(call, key_argument),
            key_lifetime_ms=None if key_argument is None else self.catalogue.rules.key_lifetime_ms,
            sender=membership.sender,
        )
        return StepRequest(
            id=membership.opened.ambient.new_id(8),
            origin=Origin.PROXY,
            kind=Kind.TOOL_CALL,
            name=call.name,
            call_id=call.call_id,
            argument_names=tuple(call.arguments),
            call=ask,
            facts={"server": membership.identity.label},
            contents={"input": Content(jsonio.dumps(call.arguments))},
        )

    def _replayed(self, request: JsonObject, call: Call, replayed: Replayed) -> JsonObject:
        source = replayed.source
        recorded = None if replayed.output is None else jsonio.loads(replayed.output)
        result, remark = as_object(recorded), "this is its recorded result"
        if recorded is not None and not replayed.resolved and messages.needs_task(request):
            # It will be an error, which has only its words.
            remark = f"its result was {jsonio.dumps(recorded).decode()}"
        elif replayed.resolved or recorded is None:
            result, remark = {}, "its result is not on record"
            if recorded is not None:
                remark = f"its result was given as {jsonio.dumps(recorded).decode()}"
                result = {"structuredContent": recorded} if isinstance(recorded, dict) else {}
            # A client rejects a success that lacks the structured result which the tool promises.
            result["isError"] = not result and bool(self.catalogue.schema(call.name, "outputSchema"))
        remark = (
            f"This call was not sent again. It happened as step {source.run[:8]}:{source.step}, and {remark}."
        )
        remark += " Make it again only if it is meant to happen a second time."
        meta = {"counterfoil/replayed": {"run": source.run, "step": source.step}}
        return messages.answer(request, result, remark, meta)

    def _cancel(self, channel: str, request_id: RequestId | None) -> None:
        if request_id is not None:
            self.give_up((channel, request_id), "client_cancelled", "", for_good=False)

    def _end_subscription(self, channel: str, request_id: RequestId | None) -> None:
        """Any other id that a server cancels is that of a request of its own."""
        ended = None if request_id is None else self._open.get((channel, request_id))
        if request_id is not None and ended is not None and ended.is_subscription:
            del self._open[channel, request_id]

    def _take_reply(self, ticket: Ticket, reply: JsonObject, resumed: bool) -> None:
        if (answered := self._open.pop(ticket, None)) is None:
            return
        if answered.request.get("method") == messages.TOOL_LIST:
            self.catalogue.learn(messages.listed_tools(reply))
        session = _session_of(ticket[0])
        if answered.step is None:
            self._tasks.hear(session, tasks.in_reply(answered.request, reply), was_asked=True)
            self._record(lambda: self._membership.note_description(answered.request, reply))
            return
        if not answered.is_parked and (started := tasks.started_by(answered.request, reply)) is not None:
            self._note_task(answered, reply)
            is_abandoned = answered.given_up and not resumed
            self._tasks.start(session, started, answered.step, answered.is_effect, is_abandoned=is_abandoned)
            return
        outcome = outcome_of(reply, answered.is_effect, heard_late=answered.given_up and resumed)
        # A server answers a cancellation with an error, whatever the call had done by then.
        if resumed or not answered.given_up or outcome.status == StepStatus.OK:
            self._settle(answered.step, outcome)

    def _note_task(self, call: _Open, reply: JsonObject) -> None:
        """Whoever must resolve the call will need its handle."""
        assert call.lease is not None and call.step is not None
        lease, step, contents = call.lease, call.step.step, {"reply": Content(jsonio.dumps(reply["result"]))}
        self._record(
            lambda: self._gate.note(lease, Origin.PROXY, Noted(NoteCode.TASK_ACCEPTED), step, contents)
        )

    def _settle(self, sent: StepRef, outcome: Outcome) -> None:
        self._record(lambda: self._gate.settle(sent.run, sent.step, outcome))

    def _record(self, write: Callable[[], object]) -> None:
        """What has happened is passed on even if it cannot be written. Its step then ends in doubt."""
        try:
            write()
        except Error as failure:
            self._tell(str(failure))


def _session_of(channel: str) -> str:
    return "" if channel.startswith(SESSIONLESS) else channel


def _key_in(call: Call, argument: str) -> str | None:
    value = call.arguments.get(argument)
    return (
        None if value in (None, "") else value if isinstance(value, str) else jsonio.canonical(value).decode()
    )


def _answered(answer: object) -> Routed:
    return Routed(answer=jsonio.dumps(answer))
