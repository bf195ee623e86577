"""Checks blocks in other processes, which end with the one that started them, however it ends."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from counterfoil.evidence.behalf.blocks import BlockChecker, Checked
from counterfoil.evidence.behalf.format import Header
from counterfoil.evidence.lines import Stretch
from counterfoil.model.errors import Error
from counterfoil.pooling import CONTEXT, become_worker

_checker: BlockChecker


def check_apart(header: Header, blocks: Iterable[bytes | Stretch], cores: int) -> Iterator[Checked]:
    """In the order of `blocks`."""
    try:
        with ProcessPoolExecutor(cores, CONTEXT, initializer=_start, initargs=(header,)) as pool:
            # Only a few blocks are out at once, which is what keeps memory flat.
            pending: deque[Future[Checked]] = deque()
            for block in blocks:
                pending.append(pool.submit(_check, block))
                if len(pending) > 3 * cores:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)
    except BrokenProcessPool:
        raise Error(
            "A process that was checking the file was killed, perhaps for want of memory. Try again."
        ) from None


def _start(header: Header) -> None:
    global _checker
    become_worker()
    _checker = BlockChecker(header)


def _check(block: bytes | Stretch) -> Checked:
    return _checker.check(block)
