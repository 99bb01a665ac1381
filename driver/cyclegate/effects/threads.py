"""Running work side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from cyclegate.effects.sandbox.runner import cancel_all

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def side_by_side(work: Callable[[Item], Answer], items: Iterable[Item], jobs: int) -> list[Answer]:
    """The answers, in order. Only the main thread hears a signal, so it ends the commands."""
    pool = ThreadPoolExecutor(jobs)
    try:
        return list(pool.map(work, items))
    except (KeyboardInterrupt, SystemExit):
        cancel_all()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
