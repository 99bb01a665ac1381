"""Work that goes on while its caller waits for one answer after another, and may lose interest."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from cyclegate.effects.sandbox.process import unwanted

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
