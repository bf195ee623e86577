"""Brings the agent to where it can take a turn. Each step is done once, and reported."""

from collections.abc import Awaitable, Callable

from counterfoil.capture.drivers.driver import Driver
from counterfoil.capture.prp.answers import Rejected
from counterfoil.capture.stage import Stage
from counterfoil.formats.prp import identities, words
from counterfoil.formats.prp.events import Projection
from counterfoil.jsonio import JsonObject
from counterfoil.model.errors import Error


def capabilities_of(driver: Driver) -> JsonObject:
    able = driver.abilities
    # A rule can ask for approval wherever the gate sees a call first, which for a plain command is the proxy.
    requests = able.requests or driver.hooked or driver.name == Driver.name
    return identities.capabilities(
        driver.name, steer=able.steer, interrupt=True, resume=able.resume, requests=requests
    )


class Preparation:
    def __init__(self, stage: Stage, projection: Projection, give_up: Callable[[], None]) -> None:
        self._stage, self._projection, self._give_up = stage, projection, give_up
        self._report = stage.recorder.report_event
        self._is_started = self._is_open = False

    async def prepare(self) -> JsonObject:
        if not self._is_started:
            await self._report("runtime.phase.changed", {"phase": "workspace_preparing"})
            await self._report("workspace.ready", {"path": str(self._stage.driver.invocation.folder)})
            await self._report("harness.starting", {"driver": self._stage.driver.name})
            await self._or_give_up(self._stage.start())
            self._is_started = True
            await self._report(words.HARNESS_READY, self._described())
        return self._described()

    async def open(self) -> JsonObject:
        stage = self._stage
        if not self._is_open:
            # After a restart, the controller has no cause to prepare the run again.
            if not self._is_started and self._projection.phase == "queued":
                raise Rejected("The run is not prepared. Send run.prepare first.", "run_not_prepared")
            await self.prepare()
            await self._report("session.resuming" if stage.resumes_session else "session.starting", {})
            await self._or_give_up(stage.open())
            self._is_open = True
            await self._report(
                "session.resumed" if stage.resumes_session else "session.started", self._session()
            )
            await self._report("runtime.phase.changed", {"phase": "executing"})
        return self._session()

    async def _or_give_up(self, step: Awaitable[None]) -> None:
        try:
            await step
        except Error:
            self._give_up()
            raise

    def _described(self) -> JsonObject:
        return {"identity": self._projection.identity, "capabilities": capabilities_of(self._stage.driver)}

    def _session(self) -> JsonObject:
        own = self._stage.audience.session
        ours = {"driverSessionId": self._projection.identity["driverSessionId"]}
        return ours | ({"providerSessionId": own} if own else {})
