"""Measures memory: how much the machine has, and how much a command's processes and files use.

Only pages that the kernel can't drop are counted. Address space that is merely reserved, as by
Java, Go, Node.js and sanitizers, and files that are mapped from a disk, cost the machine nothing.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

from cyclegate.config import limits

_CGROUPS = "/sys/fs/cgroup"


class Pages(NamedTuple):
    """The bytes that some processes use. A page that several of them share counts once."""

    private: int
    shared: int
    """Shared memory, which includes any file in memory that they have mapped."""


@cache
def machine_size() -> int:
    """The machine's memory or, if it is less, the limit of the driver's container or service."""
    sizes = [psutil.virtual_memory().total]
    for path in _cgroup_limit_files():
        with suppress(OSError, ValueError):  # "max" means that there is no limit.
            sizes.append(int(path.read_text()))
    return min(sizes)


def _cgroup_limit_files() -> Iterator[Path]:
    for line in _read("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        for folder in (Path(group), *Path(group).parents):
            if not controllers:
                yield Path(f"{_CGROUPS}{folder}/memory.max")
            elif controllers == "memory":
                yield Path(f"{_CGROUPS}/memory{folder}/memory.limit_in_bytes")


def pages_of(processes: Sequence[psutil.Process]) -> Pages:
    private = shared = 0
    for process in processes:
        rollup = _read(f"/proc/{process.pid}/smaps_rollup")
        sizes = {name: int(kb) * limits.KB for name, kb in re.findall(r"(\w+): +(\d+) kB", rollup)}
        if "Pss_Anon" in sizes:
            private += sizes["Pss_Anon"] + sizes.get("SwapPss", 0)
            shared += sizes["Pss_Shmem"]
        else:
            private += resident_size([process])
    return Pages(private, shared)


def resident_size(processes: Sequence[psutil.Process]) -> int:
    """A quick upper bound of ``pages_of``, apart from swap. It counts shared pages many times."""
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def files_in_memory(processes: Sequence[psutil.Process]) -> int:
    """The size of the file systems in memory that these processes have, and the driver doesn't."""
    namespaces = {}
    for process in processes:
        with suppress(OSError):
            namespaces[os.readlink(f"/proc/{process.pid}/ns/mnt")] = process.pid
    seen, total = set(_memory_mounts("self")), 0
    for pid in namespaces.values():
        for device, path in _memory_mounts(str(pid)).items():
            with suppress(OSError):
                place = f"/proc/{pid}/root{path}"
                found = os.stat(place).st_dev  # Another mount may cover this one.
                if device not in seen and device == f"{os.major(found)}:{os.minor(found)}":
                    usage = os.statvfs(place)
                    total += (usage.f_blocks - usage.f_bfree) * usage.f_frsize
                    seen.add(device)
    return total


def _memory_mounts(process: str) -> dict[str, str]:
    """A mount point of each tmpfs that a process sees, by the number of its device."""
    mounts: dict[str, str] = {}
    for line in _read(f"/proc/{process}/mountinfo").splitlines():
        if " - tmpfs " in line:
            _, _, device, _, path, *_ = line.split(" ")
            mounts.setdefault(device, path)
    return mounts


def folder_size(top: str) -> int:
    """The space that a folder's files take. It may change while it is measured."""
    sizes, folders = {}, [top]
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    sizes[entry.inode()] = entry.stat(follow_symlinks=False).st_blocks * 512
    return sum(sizes.values())


def _read(path: str) -> str:
    with suppress(OSError):
        return Path(path).read_text(errors="replace")
    return ""
