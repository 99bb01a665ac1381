"""Locks between processes and threads. The kernel frees them, so a crash leaves none behind."""

import fcntl
import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cyclegate.config import limits
from cyclegate.errors import Refused


class Busy(Refused):
    """Another process or thread holds the lock."""

    code = "busy"


@contextmanager
def locked(path: Path, wait: float = limits.LOCK_WAIT_SECONDS) -> Iterator[None]:
    """Hold an exclusive lock. Raises Busy if it isn't free within ``wait`` seconds."""
    from filelock import FileLock, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    # A soft lock would outlive kill -9.
    lock = FileLock(path, fallback_to_soft=False)
    try:
        lock.acquire(timeout=wait, poll_interval=0.005)
    except Timeout:
        raise Busy(
            f"Another cyclegate holds {path.stem}. Try again when it has finished."
        ) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def first_free(folder: Path, name: str) -> Iterator[int]:
    """Hold the lowest-numbered free lock of a series, and yield its number."""
    with ExitStack() as stack:
        for number in itertools.count():
            with suppress(Busy):
                stack.enter_context(locked(folder / f"{name}-{number}.lock", wait=0))
                break
        yield number


@contextmanager
def marked(path: Path) -> Iterator[None]:
    """Show other processes that something is under way, for as long as the block runs.

    They ask with ``is_marked``, which can't make this fail, as probing a lock could. The kernel
    removes the mark if the process is killed, so it can't go stale.
    """
    with ExitStack() as held:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(held.enter_context(path.open("ab")), fcntl.LOCK_SH)
        yield


def is_marked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
