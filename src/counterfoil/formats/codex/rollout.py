"""Walks one rollout's records."""

import re
from collections.abc import Iterator

from counterfoil.formats.codex import events
from counterfoil.formats.codex.calls import CALL_TYPES, OUTPUT_TYPES, Calls
from counterfoil.formats.codex.heading import Heading, is_bare
from counterfoil.formats.codex.items import output_text
from counterfoil.formats.codex.replies import Replies
from counterfoil.formats.codex.thread import Thread
from counterfoil.formats.logs.happenings import Claimed, Happening, NotUnderstood, Result
from counterfoil.formats.logs.log_file import LogFile
from counterfoil.formats.logs.times import microseconds
from counterfoil.formats.logs.unique_ids import is_unique
from counterfoil.jsonio import JsonObject, as_count, as_object, as_objects, as_text
from counterfoil.model.errors import BadInput
from counterfoil.model.vocabulary import Kind, StepStatus
from counterfoil.spilling import SpillingMap

_BOOKKEEPING = ("world_state", "inter_agent_communication_metadata", "inter_agent_communication")
_CONTEXT_ITEMS = ("additional_tools", "ghost_snapshot", "compaction", "compaction_summary")
_INJECTED = ("<environment_context>", "<user_instructions>", "# AGENTS.md instructions")
# Such an id begins with the time at which it was made.
_ORDERED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")
THREAD_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ENDINGS = {"completed": StepStatus.OK, "failed": StepStatus.ERROR, "aborted": StepStatus.INTERRUPTED}


class RolloutReading:
    def __init__(self, heading: Heading, dispatched_by: str | None, seen: SpillingMap[str, bool]) -> None:
        lineage = as_text(heading.meta.get("forked_from_id")) or heading.thread
        self._thread = Thread(heading, dispatched_by, seen, lineage)
        self._replies, self._calls = Replies(self._thread), Calls(self._thread)
        self._claim: Claimed | None = None
        self._is_bare = False
        self._mode = self._turn = self._label = ""
        self._headings = self._prompts = self._compactions = 0

    def read(self, log: LogFile) -> Iterator[tuple[list[Happening], list[tuple[str, str]]]]:
        """What it finds, a model call or more at a time, and the subagents that were started meanwhile."""
        thread, self._is_bare, self._label = self._thread, is_bare(log), log.label
        for record in log.lines():
            thread.records += 1
            if not isinstance(record, dict) or not self._take(record):
                given = as_object(record)
                kind = as_text(as_object(given.get("payload")).get("type")) or as_text(given.get("type"))
                thread.found.append(NotUnderstood(f"unknown:{thread.place()}", kind or "untyped", record))
            if (thread.found or thread.started) and not self._replies.is_open:
                yield thread.found, thread.started
                thread.found, thread.started = [], []
        self._replies.close()
        self._calls.end()
        if thread.subagent is None:
            thread.found.append(self._claim or Claimed("unknown", self._replies.last_text or None))
        yield thread.found, thread.started

    def _take(self, record: JsonObject) -> bool:
        thread, kind = self._thread, record.get("type")
        if not isinstance(payload := record.get("payload"), dict):
            is_heading = thread.records == 1 or "record_type" in record
            return self._is_bare and (is_heading or self._take_item(record))
        thread.at = microseconds(record.get("timestamp")) or thread.at
        if thread.heading.is_fork:
            self._follow_copy(record, payload)
        if kind == "session_meta":
            # A fork opens with its own heading, then those of its ancestors.
            self._headings, named = self._headings + 1, as_text(payload.get("id"))
            if self._headings == thread.records > 1:
                thread.lineage = named or thread.lineage
            elif self._headings > 1 and self._is_stranger(named):
                raise BadInput(
                    f"{self._label} holds more than one rollout, from record {thread.records} on. "
                    "Import their files, or their folder."
                )
        elif kind == "turn_context":
            self._take_settings(payload)
        elif thread.copying and thread.subagent is not None:
            self._replies.token_count(as_object(payload.get("info")), counts=False)
        elif kind == "response_item":
            return self._take_item(payload)
        elif kind == "event_msg":
            return self._take_event(as_text(payload.get("type")), payload)
        elif kind == "token_usage_record":
            self._replies.usage_record(payload)
        elif kind == "compacted":
            self._replies.asked_anew()
            self._compactions += 1
            shared = thread.likeness("compaction", self._turn, self._compactions)
            thread.happened(thread.act(Kind.COMPACTION, "context"), shared, payload.get("message") or None)
        else:
            return kind in _BOOKKEEPING
        return True

    def _is_stranger(self, named: str) -> bool:
        """A thread may restate its own heading, and a copy of another's history may hold any."""
        heading = self._thread.heading
        has_copy = heading.is_fork or heading.parent is not None or self._thread.lineage != heading.thread
        are_ids = all(map(THREAD_ID.fullmatch, (named, heading.thread)))
        return are_ids and named != heading.thread and not has_copy

    def _follow_copy(self, record: JsonObject, payload: JsonObject) -> None:
        """A copy's times may be old or new, but a turn that is older than the thread is another's."""
        heading, turn = self._thread.heading, as_text(payload.get("turn_id"))
        if heading.own_from is not None and (ordinal := as_count(record.get("ordinal"))) is not None:
            self._thread.copying = ordinal < heading.own_from
        elif _ORDERED_ID.match(turn) and _ORDERED_ID.match(heading.thread):
            self._thread.copying = turn[:13] < heading.thread[:13]

    def _take_item(self, item: JsonObject) -> bool:
        kind = as_text(item.get("type"))
        if kind in CALL_TYPES:
            self._calls.asked(item, self._replies.item(item))
        elif kind in OUTPUT_TYPES:
            self._replies.given_output()
            return self._calls.answered(item)
        elif kind == "reasoning" or (kind == "message" and item.get("role") == "assistant"):
            self._replies.item(item)
        elif kind in ("message", "agent_message"):
            self._replies.given_output()
            # Where there are events, they tell what a person typed from what the client put in.
            text = output_text(item.get("content"))
            if self._is_bare and item.get("role") == "user" and not text.startswith(_INJECTED):
                self._take_prompt(text, "")
        else:
            return kind in _CONTEXT_ITEMS
        return True

    def _take_event(self, kind: str, event: JsonObject) -> bool:
        if kind == "token_count":
            self._replies.token_count(as_object(event.get("info")), counts=True)
        elif kind in events.PASSED_OVER:
            pass
        elif kind == "user_message":
            self._take_prompt(as_text(event.get("message")), "")
        elif kind in ("task_started", "turn_started"):
            self._replies.asked_anew()
            self._claim, self._turn = None, as_text(event.get("turn_id"))
        elif kind in ("task_complete", "turn_complete", "turn_aborted"):
            status = "aborted" if kind == "turn_aborted" else "failed" if event.get("error") else "completed"
            error = as_text(as_object(event.get("error")).get("message"))
            self._end_task(Claimed(status, as_text(event.get("last_agent_message")) or error or None))
        elif kind == "thread_settings_applied":
            self._take_settings(as_object(event.get("thread_settings")))
        elif kind == "error":
            act = self._thread.act(Kind.MESSAGE, "api_error", given=event.get("message"))
            act.result = Result(status=StepStatus.ERROR, at=self._thread.at)
            self._thread.found.append(act)
        elif (item := events.ended_item(kind, event)) is None:
            return False
        else:
            self._take_ended(item)
        return True

    def _take_ended(self, item: JsonObject) -> None:
        match item.get("type"):
            case "UserMessage":
                parts = as_objects(item.get("content"))
                text = output_text([part for part in parts if "text" in part])
                self._take_prompt(text, as_text(item.get("id")))
            case "SubAgentActivity":
                self._calls.dispatched(item.get("id"), item.get("agent_thread_id"))
            case _:
                self._calls.completed(item)

    def _take_prompt(self, text: str, item_id: str) -> None:
        thread, self._claim, self._replies.last_text = self._thread, None, ""
        self._replies.asked_anew()
        self._prompts += 1
        if thread.subagent is None:
            alike = thread.likeness("prompt", self._turn, self._prompts, text)
            shared = f"line:{item_id}" if is_unique(item_id) else alike
            thread.happened(thread.act(Kind.PROMPT, "user", given=text), shared)

    def _take_settings(self, settings: JsonObject) -> None:
        thread, replies = self._thread, self._replies
        replies.close()
        replies.model = as_text(settings.get("model")) or replies.model
        if "service_tier" in settings or "model_provider_id" in settings:
            replies.tier = as_text(settings.get("service_tier"))
        mode = as_text(settings.get("approval_policy"))
        if mode in ("untrusted", "on-failure", "on-request", "never") and mode != self._mode:
            if self._mode and thread.subagent is None:
                act = thread.act(Kind.MODE_CHANGE, mode)
                act.facts = {"from": self._mode, "to": mode}
                thread.happened(act, thread.likeness("mode", self._turn, self._prompts, mode))
            self._mode = mode

    def _end_task(self, claim: Claimed) -> None:
        thread, self._claim = self._thread, claim
        self._replies.close()
        if thread.task is not None:
            ending = Result(
                key=thread.task, status=_ENDINGS[claim.status], at=thread.at, output=claim.summary
            )
            thread.found.append(ending)
            thread.task = None
