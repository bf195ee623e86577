"""The station that a wire serves: commands are recorded and done once, and events come from the journal."""

import contextlib
from datetime import datetime

from counterfoil.capture.prp import answers
from counterfoil.capture.prp.actions import Actions
from counterfoil.capture.prp.answers import Rejected
from counterfoil.capture.prp.outbox import Outbox
from counterfoil.capture.prp.station import Answer, Status
from counterfoil.capture.recorder import Recorder
from counterfoil.formats.prp import words
from counterfoil.formats.prp.validation import check_command
from counterfoil.gate.commands import OUT_OF_ORDER, CommandLog
from counterfoil.jsonio import JsonObject, as_object
from counterfoil.model.errors import Coded, Error, StoreError
from counterfoil.records.writing import OpenHome

# With this many events unacknowledged the agent is held up, until half of them are taken.
BACKLOG_MAX = 1000
# Once the run is over, these have nothing left to do.
_DONE_BY_THE_END = ("runner.shutdown", "runner.suspend", "runner.drain", "session.close", "session.destroy")


class Runner:
    def __init__(self, opened: OpenHome, outbox: Outbox, actions: Actions, given: JsonObject) -> None:
        self.outbox = actions.outbox = outbox
        self._log, self._actions, self._now_us = (
            CommandLog(opened.journal, outbox.projection.run.id),
            actions,
            opened.journal.ambient.now_us,
        )
        self._projection = self.outbox.projection
        # A run may move to a new lease, which is in none of its events.
        self.identity = self._projection.identity | given

    @property
    def produced(self) -> int:
        return self._projection.count

    @property
    def commands_answered(self) -> int:
        return len(self._projection.run.commands)

    async def handle(self, command: object) -> Answer:
        if findings := check_command(command):
            problem = {
                "code": findings[0].code,
                "pointer": findings[0].pointer,
                "message": findings[0].message,
            }
            return Answer(Status.REJECTED, problem, is_fault=True)
        valid = as_object(command)
        try:
            earlier = self._log.receive(valid)
        except Coded as fault:
            expected = {"expectedSeq": self.commands_answered + 1} if fault.code == OUT_OF_ORDER else {}
            return Answer(Status.REJECTED, _problem(fault) | expected, is_fault=True)
        if earlier is not None and earlier.status is not None:
            return Answer(earlier.status, earlier.result, is_repeat=True)
        self.outbox.catch_up()
        status, result = await self._do(valid) if earlier is None else _LOST
        result = self._log.answer(valid, status, result)
        self.outbox.catch_up()
        return Answer(status, result, is_repeat=earlier is not None)

    async def events_after(self, seq: int) -> list[JsonObject]:
        return await self.outbox.events_after(seq)

    def acknowledge(self, seq: int) -> None:
        self.outbox.acknowledge(seq)

    async def controller_closed(self) -> None:
        await self._stop_out_of_turn(words.CONTROLLER_CLOSED, {})

    async def suspend(self) -> None:
        await self._stop_out_of_turn(words.SUSPENDED, {})

    async def stop_early(self, command: JsonObject, waiting: int) -> None:
        if check_command(command) or command.keys() & {"precondition", "deadlineAt"}:
            return
        if 0 < command["controllerSeq"] - self.commands_answered <= waiting:
            await self._stop_out_of_turn(words.STOP_BY_COMMAND[command["type"]], command["payload"])

    async def _stop_out_of_turn(self, code: str, payload: JsonObject) -> None:
        with contextlib.suppress(Error):
            await self._actions.stop(code, payload)

    async def follow(self, recorder: Recorder) -> None:
        """Turn new entries into events while the attempt lasts, and hold the agent to the controller's pace."""
        recorder.after_commit = self.outbox.look_soon
        try:
            while True:
                await self.outbox.until_stale()
                self.outbox.catch_up()
                backlog, has_room = self.outbox.backlog, recorder.room.is_set()
                if self._actions.is_over or not (
                    backlog >= BACKLOG_MAX if has_room else backlog <= BACKLOG_MAX // 2
                ):
                    continue
                (recorder.room.clear if has_room else recorder.room.set)()
                await recorder.report_event(
                    "runner.backpressure", {"active": has_room, "unacknowledged": backlog}
                )
        except Error as failure:
            recorder.fail(failure)

    async def _do(self, command: JsonObject) -> tuple[str, JsonObject]:
        try:
            self._require_timely(command)
            if command["type"] == "session.snapshot":
                return Status.COMPLETED, self._state()
            return Status.COMPLETED, await self._actions.perform(command["type"], command["payload"])
        except Rejected as refusal:
            if refusal.code == answers.RUN_ENDED and command["type"] in _DONE_BY_THE_END:
                return Status.COMPLETED, {}
            return Status.REJECTED, _problem(refusal)
        except StoreError:
            raise
        except Error as failure:
            return Status.FAILED, _problem(failure)

    def _require_timely(self, command: JsonObject) -> None:
        if "deadlineAt" in command and _microseconds(command["deadlineAt"]) < self._now_us():
            raise Rejected("Its /deadlineAt has passed.", "deadline_exceeded")
        state, wanted = self._state(), command.get("precondition", {})
        for name in ("runnerState", "runState", "sessionState", "activeTurnId"):
            if name in wanted and state[name] not in (
                [wanted[name]] if name == "activeTurnId" else wanted[name]
            ):
                raise Rejected(
                    f"/precondition/{name} does not hold: it is {state[name]}.", "precondition_failed"
                )

    def _state(self) -> JsonObject:
        projection = self._projection
        return {
            "run": projection.run.id,
            "runnerState": "draining" if self._actions.is_draining else "running",
            "runState": projection.phase,
            "sessionState": projection.session_state,
            "turnState": projection.turn_state,
            "activeTurnId": projection.turn_id if projection.turn_state == "running" else None,
            "pendingRequestIds": list(projection.requests.open),
            "lastSourceSeq": projection.count,
            "terminal": projection.terminal,
        }


_LOST = (
    Status.INDETERMINATE,
    {"code": "runner_died", "message": "The runner died while doing this, and will not try it again."},
)


def _problem(error: Error) -> JsonObject:
    return {"code": error.code, "message": str(error)}


def _microseconds(time: str) -> float:
    try:
        return datetime.fromisoformat(time.upper()).timestamp() * 10**6
    except (ValueError, OverflowError):
        raise Rejected("Its /deadlineAt is no time that can be compared.", answers.INVALID) from None
