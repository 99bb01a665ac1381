"""The level for machines that block user namespaces. Landlock denies access, but can't mount."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

import landlockpy
from landlockpy import AccessFS, AccessNet, Ruleset, Scope
from msgspec.structs import replace

from cyclegate.sandbox.environment import HARDWARE
from cyclegate.sandbox.job import Job
from cyclegate.sandbox.mounts import Access, Layout
from cyclegate.sandbox.process import NotStarted
from cyclegate.sandbox.toolchains import list_folder, within
from cyclegate.sandbox.unmounted import Call, Unmounted, readable_paths

# The first version of the Landlock ABI that can deny each of these.
_TRUNCATION, _TCP, _UNIX_SOCKETS, _UDP = 3, 4, 9, 10

_READ = AccessFS.EXECUTE | AccessFS.READ_FILE | AccessFS.READ_DIR
_WRITE = landlockpy.fs_for_abi(_UDP) & ~(AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK)
_ON_FILES = (
    AccessFS.EXECUTE
    | AccessFS.READ_FILE
    | AccessFS.WRITE_FILE
    | AccessFS.TRUNCATE
    | AccessFS.IOCTL_DEV
)
_KERNEL = ("/proc", "/sys/fs/cgroup", *HARDWARE)
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/shm")


class Landlock(Unmounted):
    level = "landlock"
    _confines_reads = True

    def __init__(self, state: Path) -> None:
        super().__init__(state)
        try:
            abi = landlockpy.abi_version()
        except OSError:
            abi = 0
        if abi < _TRUNCATION:
            raise NotStarted("the kernel has no Landlock, or one from before Linux 6.2")
        self.shuts_network = abi >= _UDP
        self.isolates = abi >= _UNIX_SOCKETS
        gaps = {"TCP": _TCP, "UDP": _UDP, "the host's Unix sockets": _UNIX_SOCKETS}
        reachable = " and ".join(name for name, needs in gaps.items() if abi < needs)
        self.guarantees = (
            "Commands open only the workspace, the system and their toolchains, but can change "
            "the modes and times of your files, and "
            + (f"can use {reachable}." if reachable else "are kept off the network by port alone.")
        )

    def _confine(self, call: Call, job: Job, layout: Layout, stack: ExitStack) -> Call:
        ruleset = stack.enter_context(
            Ruleset(
                handled_net=AccessNet.CONNECT_TCP | AccessNet.CONNECT_SEND_UDP,
                scoped=Scope.ABSTRACT_UNIX_SOCKET | Scope.SIGNAL,
            )
        )
        excluded = [
            layout.owner,
            *(each.source for each in layout.mounts.values() if each.access is Access.HIDE),
        ]
        for folder in (*_KERNEL, *readable_paths(call, layout)):
            for path in _excluding(folder, excluded):
                _allow(ruleset, path, _READ)
        for folder in _DEVICES:
            for path in _excluding(folder, [*excluded, *layout.hidden]):
                _allow(ruleset, path, _WRITE)
        for path in call.writable:
            _allow(ruleset, path, _WRITE)
        if job.stdin:
            _allow(ruleset, str(job.stdin), _READ)
        for port in call.ports:
            ruleset.allow_port(port, AccessNet.CONNECT_TCP)
        return replace(super()._confine(call, job, layout, stack), ruleset=ruleset.fileno())


def _excluding(path: str, excluded: list[str]) -> Iterator[str]:
    """Yield paths that cover ``path`` except the excluded ones, since a rule is recursive."""
    below = [other for other in excluded if other != path and within(other, path)]
    if not below:
        yield path
        return
    for entry in list_folder(path):
        if not entry.is_symlink() and entry.path not in below:
            yield from _excluding(entry.path, below)


def _allow(ruleset: Ruleset, path: str, access: AccessFS) -> None:
    with suppress(FileNotFoundError, PermissionError):
        ruleset.allow_path(path, access if os.path.isdir(path) else access & _ON_FILES)
