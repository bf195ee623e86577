"""`open_run` and `unfinished_runs`."""

import asyncio
import functools
import os
from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, NamedTuple

from counterfoil.capture.api.performing import in_worker, raise_instead
from counterfoil.capture.api.runs import AsyncRun, Run
from counterfoil.model.errors import BadInput

if TYPE_CHECKING:
    from counterfoil.capture.api.session import Session


class Options(NamedTuple):
    name: str
    turn: str | None
    budget: str | Decimal | int | None
    grant: "str | os.PathLike[str] | None"
    account: str | None
    policy: object
    deny: object
    ask: object
    allow: object
    caps: object
    wait: bool


class UnfinishedRun:
    """A run that `open_run(name, turn=turn)` would resume."""

    __slots__ = ("effects_in_doubt", "id", "name", "status", "turn")

    def __init__(self, *, id: str, name: str, turn: str | None, status: str, effects_in_doubt: int) -> None:
        self.id, self.name, self.turn, self.status, self.effects_in_doubt = (
            id,
            name,
            turn,
            status,
            effects_in_doubt,
        )

    def __repr__(self) -> str:
        return f"UnfinishedRun({', '.join(f'{name}={getattr(self, name)!r}' for name in self.__slots__)})"


class Opening:
    """`with` gives a Run, and `async with` an AsyncRun."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._session: Session | None = None

    def __enter__(self) -> Run:
        return Run(self._enter(_open(self._options)).root)

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        session = self._leave()
        try:
            if stopping := session.stop_model_calls():
                stopping.result()
        finally:
            raise_instead(session.close(failure), failure)

    async def __aenter__(self) -> AsyncRun:
        job = functools.partial(_open, self._options)
        session = await in_worker(job, lambda session: session.close(asyncio.CancelledError()))
        return AsyncRun(self._enter(session).root)

    async def __aexit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        session = self._leave()
        try:
            if stopping := session.stop_model_calls():
                await asyncio.shield(asyncio.wrap_future(stopping))
        finally:
            raise_instead(await in_worker(functools.partial(session.close, failure)), failure)

    def _enter(self, session: "Session") -> "Session":
        self._session = session
        session.root.__enter__()
        return session

    def _leave(self) -> "Session":
        assert self._session is not None
        self._session.root.__exit__()
        return self._session


def open_run(
    name: str,
    *,
    turn: str | None = None,
    budget: str | Decimal | int | None = None,
    grant: "str | os.PathLike[str] | None" = None,
    account: str | None = None,
    policy: "str | os.PathLike[str] | Sequence[str] | None" = None,
    deny: str | Sequence[str] = (),
    ask: str | Sequence[str] = (),
    allow: str | Sequence[str] = (),
    caps: str | Sequence[str] = (),
    wait: bool = True,
) -> Opening:
    """Open the run that has this name, for `with` or `async with`.

    The first use of a name starts a run, and a use after a crash resumes it. Once it has finished,
    it is replayed and nothing is sent, unless a new `turn` is named. `budget` is the most that its
    model calls may cost, in US dollars over all attempts. `grant` is the path of a grant file.

    The rest are as the options of `counterfoil run`. Unless it may `wait`, a call that needs
    approval raises `approval_pending`, and the run is opened again once a person has answered.
    """
    if not isinstance(name, str) or not name.strip():
        raise BadInput("A run needs a name that is the same after a restart, such as f'ticket-{number}'.")
    return Opening(Options(name, turn, budget, grant, account, policy, deny, ask, allow, caps, wait))


def unfinished_runs() -> list[UnfinishedRun]:
    """Each unfinished turn of the runs that no process has open, oldest first. It reads the disk."""
    from counterfoil.capture.api.starting import unfinished

    return [
        UnfinishedRun(
            id=run.id,
            name=run.name or "",
            turn=turn,
            status=str(run.status),
            effects_in_doubt=run.effects_in_doubt,
        )
        for run in unfinished()
        for turn in run.unfinished_turns
    ]


def _open(options: Options) -> "Session":
    from counterfoil.capture.api.starting import open_session

    return open_session(options)
