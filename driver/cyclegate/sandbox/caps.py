"""Stops a command that uses too much memory, or has too many processes.

The kernel's limits don't fit: ``RLIMIT_AS`` is for one process and breaks Java, Node.js and Go,
``RLIMIT_NPROC`` doesn't bind root, and few users may create a cgroup. So the driver measures.
"""

import time

import psutil

from cyclegate.config import limits
from cyclegate.sandbox import memory
from cyclegate.sandbox.job import Interrupted, Job

_PAUSE_FOR_EACH_SECOND_OF_LISTING = 20


class Meter:
    """Measures everything below one process, against a job's caps."""

    def __init__(self, pid: int, job: Job, tmp: str | None) -> None:
        """``tmp`` is the job's temporary folder, if that isn't a mount of the sandbox's own."""
        self._pid, self._job, self._tmp = pid, job, tmp
        self._cap = job.max_memory or int(memory.machine_size() * limits.MEMORY_SHARE)
        self._tmp_size, self._tmp_due = 0, 0.0

    def excess(self) -> str:
        """Describe the cap that is exceeded, if any.

        Raises ``Interrupted`` if the machine runs out of memory before the default cap is reached.
        """
        machine = psutil.virtual_memory()
        is_short = machine.available < machine.total * limits.MEMORY_RESERVE
        in_use = machine.total - machine.available
        could_be_over = is_short or in_use + self._temporary_files() > self._cap
        if not (could_be_over or self._job.max_processes):
            return ""  # This is the usual case, and it saves listing the machine's processes.
        try:
            processes = psutil.Process(self._pid).children(recursive=True)
        except psutil.NoSuchProcess:
            return ""

        max_count = self._job.max_processes
        if max_count and len(processes) > max_count:
            return f"it had more than {max_count:,} processes, the policy's max_processes"
        if self._uses_more_than(self._cap, processes):
            source = "the policy's" if self._job.max_memory else "the default for"
            return (
                f"it used more than {self._cap / 1e6:,.0f} MB of memory and temporary files, "
                f"{source} max_memory"
            )
        if is_short and not self._job.max_memory:
            self._stop_if_large(processes, machine.total)
        return ""

    def _stop_if_large(self, processes: list[psutil.Process], total: int) -> None:
        """Other programs share the blame for a shortage, so it is no failure of the command."""
        if self._uses_more_than(int(total * limits.MEMORY_WORTH_FREEING), processes):
            raise Interrupted(
                "A command was stopped, because the machine had almost no memory left. Close "
                "other programs, use fewer --jobs, or set [workspace] max_memory in the policy."
            )

    def _uses_more_than(self, size: int, processes: list[psutil.Process]) -> bool:
        files = memory.files_in_memory(processes) + self._temporary_files()
        if memory.resident_size(processes) + files <= size:
            return False
        pages = memory.pages_of(processes)
        # A file that a process has mapped is in both of these.
        return pages.private + max(pages.shared, files) > size

    def _temporary_files(self) -> int:
        """The size of ``tmp``. The longer that it takes to list, the less often that is done."""
        began = time.monotonic()
        if self._tmp and began >= self._tmp_due:
            self._tmp_size = memory.folder_size(self._tmp)
            self._tmp_due = began + (time.monotonic() - began) * _PAUSE_FOR_EACH_SECOND_OF_LISTING
        return self._tmp_size
