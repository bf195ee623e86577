"""Finds the call that started each subagent, and makes the subagent a step beneath it."""

from collections import defaultdict

from counterfoil.formats.claude_code import layout
from counterfoil.formats.claude_code.refusals import response_text
from counterfoil.formats.claude_code.thread import Call, Thread
from counterfoil.formats.claude_code.tools import DEFAULT_AGENT_TYPE, DISPATCH_TOOLS
from counterfoil.formats.logs.happenings import Act, Happening, Result
from counterfoil.formats.logs.log_file import LogFile
from counterfoil.formats.logs.times import microseconds
from counterfoil.jsonio import JsonObject, as_object, as_text
from counterfoil.model.vocabulary import Kind, StepStatus
from counterfoil.spilling import SpillingMap


class Subagents:
    def __init__(self, found: list[Happening], logs: dict[str, LogFile]) -> None:
        self._found, self._unread = found, dict(logs)
        self._filed = frozenset(logs)
        # Those whose call has just ended, so that their files are to be read next.
        self.due: list[tuple[str, Call]] = []
        # Older clients write a subagent's lines among the main agent's, the oldest with no id but the chain of lines.
        self.inline: dict[str, Thread] = {}
        self._agent_by_line: SpillingMap[str, str] = SpillingMap()
        self._claimed: set[str] = set()
        # Calls that named no subagent, by their prompts. They failed, never ended, or are an old client's.
        self._unmatched: dict[str, list[Call]] = defaultdict(list)

    def dispatched(self, thread: Thread, call: Call, details: JsonObject) -> None:
        agent = as_text(details.get("agentId"))
        if agent in self._unread:
            self.due.append((agent, call))
        elif not agent:
            # Only a file that is still unread can be matched with it.
            if self._unread:
                self._unmatched[_prompt(call)].append(call)
        elif agent not in self._filed and agent not in self.inline and details.get("status") == "completed":
            # Its lines are lost. The result's token counts are left out: they are not the sum of its calls.
            act = self._act(agent, call, details, call.at)
            act.shared = call.shared("agent")
            act.result = Result(status=StepStatus.OK, at=thread.at)
            self._found.append(act)

    def next_due(self) -> tuple[LogFile, Thread] | None:
        while self.due:
            agent, call = self.due.pop()
            if agent in self._unread:
                return self._from_file(agent, call)
        return None

    def next_unread(self) -> tuple[LogFile, Thread] | None:
        if (due := self.next_due()) is not None or not self._unread:
            return due
        return self._from_file(next(iter(self._unread)), None)

    def inline_thread(self, main: Thread, line: JsonObject) -> Thread:
        agent = (
            as_text(line.get("agentId"))
            or self._agent_by_line.get(as_text(line.get("parentUuid")))
            or f"sidechain-{main.lines}"
        )
        if (thread := self.inline.get(agent)) is None:
            waiting = (call for call in main.calls.values() if self._is_free(call))
            call = next((call for call in waiting if _prompt(call) == _text(line)), None)
            thread = self.inline[agent] = self._start(agent, call, {}, line)
        if "agentId" not in line:
            self._agent_by_line.put(as_text(line.get("uuid")), agent)
        thread.lines += 1
        return thread

    def ended(self, thread: Thread) -> None:
        for call in filter(self._is_free, thread.calls.values()):
            self._unmatched[_prompt(call)].append(call)
        if thread.parent is not None and (answer := thread.answer) is not None and not answer.calls:
            output = "".join(answer.texts)
            self._found.append(Result(key=thread.parent, status=StepStatus.OK, at=answer.at, output=output))

    def _is_free(self, call: Call) -> bool:
        return call.name in DISPATCH_TOOLS and call.key not in self._claimed

    def _from_file(self, agent: str, call: Call | None) -> tuple[LogFile, Thread]:
        log = self._unread.pop(agent)
        meta = layout.subagent_meta(log)
        first = layout.first_line(log)
        if call is None:
            alike = list(filter(self._is_free, self._unmatched.get(_text(first), ())))
            named = (call for call in alike if call.key == f"call:{as_text(meta.get('toolUseId'))}")
            call = next(named, alike[0] if alike else None)
        return log, self._start(agent, call, meta, first)

    def _start(self, agent: str, call: Call | None, meta: JsonObject, first: JsonObject) -> Thread:
        at = microseconds(first.get("timestamp"))
        act = self._act(agent, call, {"agentType": first.get("attributionAgent")} | meta, at)
        act.input = _text(first) or None
        if call is not None:
            self._claimed.add(call.key)
        elif call_id := as_text(meta.get("toolUseId")):
            act.parent = f"call:{call_id}"
        self._found.append(act)
        return Thread(self._found, agent, act.key, at=at)

    def _act(self, agent: str, call: Call | None, details: JsonObject, at: int | None) -> Act:
        asked = as_text(as_object(call.arguments).get("subagent_type")) if call else ""
        return Act(
            key=f"agent:{agent}",
            kind=Kind.AGENT,
            name=as_text(details.get("agentType")) or asked or DEFAULT_AGENT_TYPE,
            at=at,
            parent=call.key if call else None,
            subagent=agent,
        )


def _prompt(call: Call) -> str:
    return as_text(as_object(call.arguments).get("prompt"))


def _text(line: JsonObject) -> str:
    return response_text(as_object(line.get("message")).get("content")) if line.get("type") == "user" else ""
