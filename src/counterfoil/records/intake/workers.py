"""The processes that an import spreads its files over. They end with the one that started them, however it ends."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from counterfoil.home import Home
from counterfoil.model.errors import Error
from counterfoil.pooling import CONTEXT, become_worker
from counterfoil.records.intake.storing import Options, Storer
from counterfoil.records.writing import open_home

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_LOOK_AGAIN_S = 0.2
_ITEMS_PER_TASK_MAX = 16
_storer: Storer


class Workers:
    def __init__(self, own: Storer, jobs: int, count_steps: Callable[[int], None]) -> None:
        self._own, self._jobs, self._count_steps = own, jobs, count_steps
        self._steps, self._steps_told = CONTEXT.Value("q", 0), 0
        stopped, self._stop = CONTEXT.Pipe(duplex=False)
        arguments = own.opened.home, own.options, self._steps, stopped
        self._pool = ProcessPoolExecutor(jobs, CONTEXT, initializer=_start, initargs=arguments)

    def map(self, task: Callable[[Storer, _Item], _Result], items: Sequence[_Item]) -> Iterator[_Result]:
        """Results come in the order of `items`."""
        size = max(1, min(_ITEMS_PER_TASK_MAX, len(items) // (self._jobs * 64)))
        # The first task forks the workers, and a connection must not be carried across that.
        self._own.opened.store.close()
        try:
            futures = [
                self._pool.submit(_do, task, items[start : start + size])
                for start in range(0, len(items), size)
            ]
            for future in futures:
                while True:
                    is_done = bool(wait([future], _LOOK_AGAIN_S).done)
                    steps = self._steps.get_obj().value
                    self._count_steps(steps - self._steps_told)
                    self._steps_told = steps
                    if is_done:
                        break
                yield from future.result()
        except BrokenProcessPool:
            raise Error(
                "A worker was killed, perhaps for want of memory. Import again with fewer --jobs: "
                "what is already stored is not read twice."
            ) from None

    def close(self) -> None:
        """At once, since whatever a worker has half written is never seen."""
        self._stop.send(None)
        self._pool.shutdown(cancel_futures=True)


def _start(home: Home, options: Options, steps: Any, stopped: Any) -> None:
    global _storer
    become_worker(stopped)

    def count_steps(more: int) -> None:
        with steps.get_lock():
            steps.value += more

    _storer = Storer(open_home(home), options, count_steps)


def _do(task: Callable[[Storer, _Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    return [task(_storer, item) for item in items]
