"""Keeps what is slow to make: the outputs of ``setup`` and ``cache``, and copies of the history.

An entry is a folder that appears by one rename, once it has been made in full, and whose files
never change. Whoever uses it holds a shared lock on the folder, which protects it from eviction.
filelock has no shared lock on a folder, so this module calls ``flock`` itself.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.files import remove
from cyclegate.git.repository import Repository
from cyclegate.locks import Busy, locked
from cyclegate.sandbox.process import require_wanted
from cyclegate.state_files import StateFile, boot_id, read_state, write_state
from cyclegate.workspace.copies import walk


class _Record(StateFile, frozen=True):
    paths: tuple[str, ...] = ()
    origin: str = ""
    size: int = 0
    boot: str = ""


class Stored(NamedTuple):
    """The outputs of one successful command."""

    files: Path
    """A folder that has each output at its path in a workspace."""
    paths: tuple[str, ...]
    origin: str
    """The workspace in which they were made, which no longer exists."""
    size: int


class Store:
    """The entries of one repository, by key."""

    def __init__(self, repo: Repository, name: str = "environments", kept: int = 0) -> None:
        self._folder = repo.state / name
        self._kept = kept or limits.ENVIRONMENTS_KEPT
        self._locks = repo.locks

    def hold(self, key: str, stack: ExitStack) -> Stored | None:
        """Return an entry, if there is a complete one, and lock it until ``stack`` is closed."""
        entry = self._folder / key
        with ExitStack() as holding, suppress(FileNotFoundError):
            fd = holding.enter_context(_flocked(entry, fcntl.LOCK_SH))
            record = read_state(entry / "record", _Record)
            is_same = os.path.samestat(os.fstat(fd), entry.stat())
            if is_same and record.origin and _is_complete(entry, record):
                os.utime(entry)
                stack.push(holding.pop_all())
                return Stored(entry / "files", record.paths, record.origin, record.size)
        return None

    def keys(self, prefix: str = "") -> list[str]:
        """The keys that start with a prefix, the most recently used first."""
        used = {}
        for entry in self._folder.glob(f"{prefix}*"):
            with suppress(FileNotFoundError):
                used[entry.name] = entry.stat().st_mtime_ns
        return sorted(used, key=used.__getitem__, reverse=True)

    @contextmanager
    def fill_lock(self, key: str) -> Iterator[None]:
        """Wait until no other driver or thread is filling this key."""
        name = key.partition("-")[0] + "-" + key[-2:]  # This bounds the number of lock files.
        with ExitStack() as stack:
            while True:
                require_wanted()
                with suppress(Busy):
                    stack.enter_context(locked(self._locks / f"{name}.lock", wait=1))
                    break
            yield

    def add(self, key: str, made: Path, paths: list[str], origin: Path, stack: ExitStack) -> Stored:
        """Move in a folder that has the outputs under ``files``, and hold it as ``hold`` does."""
        entry = self._folder / key
        record = _Record(tuple(paths), os.path.realpath(origin), _size(made), boot_id())
        write_state(made / "record", record)
        stack.enter_context(_flocked(made, fcntl.LOCK_SH))
        self._folder.mkdir(parents=True, exist_ok=True)
        remove(entry)
        made.rename(entry)
        self._evict()
        return Stored(entry / "files", record.paths, record.origin, record.size)

    def _evict(self) -> None:
        """Delete the least recently used entries beyond the limits, unless they are in use."""
        total = 0
        for number, key in enumerate(self.keys()):
            entry = self._folder / key
            total += read_state(entry / "record", _Record).size
            if number >= self._kept or total > limits.ENVIRONMENT_BYTES:
                with suppress(OSError), _flocked(entry, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    remove(entry / "record")  # First, so that half an entry is never used.
                    remove(entry)


@contextmanager
def _flocked(folder: Path, operation: int) -> Iterator[int]:
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(fd, operation)
        yield fd
    finally:
        os.close(fd)


def _is_complete(entry: Path, record: _Record) -> bool:
    """A power failure can leave recently written files empty, so check the size after a reboot."""
    if record.boot != boot_id():
        if _size(entry) != record.size:
            return False
        write_state(entry / "record", replace(record, boot=boot_id()))
    return True


def _size(entry: Path) -> int:
    return sum(found.st_size for _, found in walk(entry / "files"))
