"""Watches how much memory a command uses, and how many processes it has.

The kernel's limits don't fit: ``RLIMIT_AS`` is for one process and breaks Java, Node.js and Go,
``RLIMIT_NPROC`` doesn't bind root, and few users may create a cgroup. So the driver measures.
"""

import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from cyclegate.config import limits
from cyclegate.sandbox.job import Job


class Meter:
    """Measures everything below one process, against a job's caps."""

    def __init__(self, pid: int, job: Job) -> None:
        self.excess = ""
        """Describes the cap that was exceeded, if any."""
        self._pid, self._job, self._due = pid, job, 0.0

    def is_over(self) -> bool:
        if not self.excess and time.monotonic() >= self._due:
            with suppress(psutil.NoSuchProcess):
                self.excess = self._measure(psutil.Process(self._pid).children(recursive=True))
            self._due = time.monotonic() + limits.METER_SECONDS
        return bool(self.excess)

    def _measure(self, processes: list[psutil.Process]) -> str:
        max_count, memory = self._job.max_processes, self._job.max_memory
        if max_count and len(processes) > max_count:
            return f"it had more than {max_count:,} processes, the policy's max_processes"
        # The first sum is quick, but counts shared pages many times. The second confirms it.
        if memory and all(
            _total(processes, size) > memory for size in (_resident_size, _proportional_size)
        ):
            return f"it used more than {memory / 1e6:,.0f} MB, the policy's max_memory"
        return ""


def _total(processes: list[psutil.Process], size: Callable[[psutil.Process], int]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += size(process)
    return total


def _resident_size(process: psutil.Process) -> int:
    return process.memory_info().rss


def _proportional_size(process: psutil.Process) -> int:
    with suppress(psutil.AccessDenied, AttributeError):  # Only Linux reports it.
        return process.memory_full_info().pss
    return _resident_size(process)
