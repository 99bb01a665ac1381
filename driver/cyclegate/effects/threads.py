"""Running work side by side."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from cyclegate.effects.sandbox.process import unwanted
from cyclegate.effects.sandbox.runner import cancel_all

Item = TypeVar("Item")
Answer = TypeVar("Answer")


@contextmanager
def in_background(
    work: Callable[[Item], Answer], items: Iterable[Item], jobs: int
) -> Iterator[list[Future[Answer]]]:
    """Leaving the block ends the commands that still run, and starts no more."""
    left = threading.Event()
    pool = ThreadPoolExecutor(jobs, initializer=unwanted.set, initargs=(left,))
    try:
        yield [pool.submit(work, item) for item in items]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        left.set()
        pool.shutdown()


def side_by_side(work: Callable[[Item], Answer], items: Iterable[Item], jobs: int) -> list[Answer]:
    """The answers, in order. Only the main thread hears a signal, so it ends every command."""
    with in_background(work, items, jobs) as futures:
        try:
            return [future.result() for future in futures]
        except (KeyboardInterrupt, SystemExit):
            cancel_all()
            raise
