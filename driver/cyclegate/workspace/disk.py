"""Finds where commands have been: from an overlay's upper folder, or against an inventory.

Either may name too much, and neither may miss anything. Content is compared later.

Reads what a command left behind, which may be anything.

Host paths are bytes, so that names mean the same under every locale.
"""

import marshal
import os
import stat
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, TypeAlias

from cyclegate.config import limits
from cyclegate.errors import SetupError
from cyclegate.trust.changes import decode_path, encode_path, folders_above


def host(root: Path, path: str) -> bytes:
    return bytes(root) + b"/" + encode_path(path) if path else bytes(root)


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def lstat(place: bytes) -> os.stat_result | None:
    try:
        return os.lstat(place)
    except (FileNotFoundError, NotADirectoryError):
        return None


def is_folder(found: os.stat_result | None) -> bool:
    return found is not None and stat.S_ISDIR(found.st_mode)


def is_storable(found: os.stat_result) -> bool:
    return stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)


def is_whiteout(found: os.stat_result) -> bool:
    """Whether this is an overlay's mark for a deletion."""
    return stat.S_ISCHR(found.st_mode) and not found.st_rdev


class Reader(ExitStack):
    """Looks below a folder, through no symlink and at nothing in ``skip``.

    What is unreadable is made readable until the reader is closed.
    """

    def __init__(self, root: Path, skip: Collection[str] = ()) -> None:
        super().__init__()
        self.root = root
        self._skip = skip
        self._prefix = bytes(root) + b"/"
        self._folders: dict[str, bool] = {}
        self._skipped_names: dict[str, set[bytes]] = {}
        for folder, _, name in (path.rpartition("/") for path in skip):
            self._skipped_names.setdefault(folder, set()).add(encode_path(name))

    def place(self, path: str) -> bytes:
        return self._prefix + encode_path(path)

    def stat(self, path: str) -> os.stat_result | None:
        if not path:
            return lstat(bytes(self.root))
        if path in self._skip or not self.enter(parent(path)):
            return None
        found = lstat(self.place(path))
        return None if found and is_whiteout(found) else found

    def enter(self, folder: str) -> bool:
        """Whether this is a real folder, which can from now on be listed."""
        if folder not in self._folders:
            self._folders[folder] = is_folder(self.stat(folder))
            if self._folders[folder]:
                self._grant(folder, stat.S_IRUSR | stat.S_IXUSR)
        return self._folders[folder]

    def readable(self, path: str) -> bytes:
        """The host path of what ``stat`` found to be a regular file."""
        self._grant(path, stat.S_IRUSR)
        return self.place(path)

    def listing(self, folder: str) -> list[tuple[bytes, os.stat_result]]:
        if not self.enter(folder):
            return []
        place, skipped = self.place(folder), self._skipped_names.get(folder, ())
        fd = os.open(place, os.O_RDONLY | os.O_DIRECTORY)
        try:
            names = os.listdir(place)
            return [(name, os.lstat(name, dir_fd=fd)) for name in names if name not in skipped]
        finally:
            os.close(fd)

    def children(self, folder: str) -> Iterator[tuple[str, os.stat_result]]:
        return ((join(folder, decode_path(name)), found) for name, found in self.listing(folder))

    def leaves(self, folder: str) -> Iterator[tuple[str, os.stat_result]]:
        """All below a folder that isn't a folder, the shallowest first."""
        folders = [folder]
        for each in folders:
            for path, found in self.children(each):
                if is_folder(found):
                    folders.append(path)
                else:
                    yield path, found

    def _grant(self, path: str, needed: int) -> None:
        place = self.place(path)
        mode = stat.S_IMODE(os.lstat(place).st_mode)
        if mode & needed != needed:
            os.chmod(place, mode | needed)
            self.callback(_put_back, place, mode)


def _put_back(place: bytes, mode: int) -> None:
    with suppress(FileNotFoundError):
        os.chmod(place, mode)


_FolderMark: TypeAlias = tuple[int, int, list[str]]
_FileMark: TypeAlias = tuple[int, int, int]
Inventory: TypeAlias = dict[str, "_Listing"]


class _Listing(NamedTuple):
    """One folder of a checkout, as it was made."""

    mark: _FolderMark
    packed: bytes
    """Its files' marks. Most are only ever compared, so they are kept as bytes."""
    subfolders: list[str]

    def files(self, folder: str) -> dict[str, _FileMark]:
        return {join(folder, decode_path(name)): mark for name, mark in marshal.loads(self.packed)}


class Traces(NamedTuple):
    touched: dict[str, int]
    """Files of the checkout that may have changed or gone, with the sizes that they had."""
    new: list[str]
    """Files that the checkout didn't have, and folders to be taken as wholly new."""


def in_overlay(upper: Reader, lower: Reader) -> Traces:
    traces = Traces({}, [])
    folders = [""]
    for folder in folders:
        for path, now in upper.children(folder):
            was = lower.stat(path)
            if is_folder(was) and is_folder(now) and not _is_opaque(upper, path):
                folders.append(path)
                continue
            if is_folder(was):
                traces.touched.update((leaf, found.st_size) for leaf, found in lower.leaves(path))
            elif was:
                traces.touched[path] = was.st_size
            if not is_whiteout(now) and (was is None or is_folder(was) or is_folder(now)):
                traces.new.append(path)
    return traces


def _is_opaque(upper: Reader, folder: str) -> bool:
    """Whether the folder was removed and made again, so that nothing shows through it."""
    upper.enter(folder)
    place, name = upper.place(folder), "user.overlay.opaque"
    return name in os.listxattr(place) and os.getxattr(place, name) == b"y"


def against_inventory(files: Reader, inventory: Inventory) -> Traces:
    traces = Traces({}, [])
    folders = [""]
    for folder in folders:
        was, now = inventory[folder], _list(files, folder)
        if now.packed != was.packed:
            old, new = was.files(folder), now.files(folder)
            traces.touched.update((p, mark[0]) for p, mark in old.items() if new.get(p) != mark)
            traces.new.extend(new.keys() - old.keys())
        intact = {path for path in was.subfolders if is_intact(files, inventory, path)}
        traces.new.extend(path for path in now.subfolders if path not in intact)
        for path in set(was.subfolders) - intact:
            traces.touched.update(_sizes_below(inventory, path))
        folders += intact
    return traces


def is_intact(files: Reader, inventory: Inventory, folder: str) -> bool:
    """Whether the folder itself, apart from what it holds, is as it was made."""
    return is_folder(files.stat(folder)) and _folder_mark(files, folder) == inventory[folder].mark


def _sizes_below(inventory: Inventory, folder: str) -> Iterator[tuple[str, int]]:
    listing = inventory[folder]
    yield from ((path, size) for path, (size, _, _) in listing.files(folder).items())
    for path in listing.subfolders:
        yield from _sizes_below(inventory, path)


def take_inventory(files: Reader, before: Inventory, written: Collection[str]) -> Inventory:
    """Bring an inventory up to date with the files, and whole folders, that were written."""
    stale = {"", *(folder for path in written for folder in folders_above(path))}
    inventory: Inventory = {}
    folders = [("", "" in written)]
    for folder, fresh in folders:
        known = folder in before and not fresh and folder not in stale
        inventory[folder] = before[folder] if known else _list(files, folder)
        folders += ((path, fresh or path in written) for path in inventory[folder].subfolders)
    return inventory


def _list(files: Reader, folder: str) -> _Listing:
    marks, subfolders = [], []
    for name, found in files.listing(folder):
        if stat.S_ISDIR(found.st_mode):
            subfolders.append(join(folder, decode_path(name)))
        else:  # A command can set a file's mtime, but every change moves its ctime.
            marks.append((name, (found.st_size, found.st_ctime_ns, found.st_ino)))
    # Later versions of marshal may write equal values differently.
    return _Listing(_folder_mark(files, folder), marshal.dumps(marks, 2), subfolders)


def _folder_mark(files: Reader, folder: str) -> _FolderMark:
    place = files.place(folder)
    found = os.lstat(place)
    try:
        attributes = sorted(os.listxattr(place))
    except (AttributeError, OSError):  # Not every system, nor every file system, has them.
        attributes = []
    return found.st_mode, found.st_gid, attributes


def await_tick(probe: Path) -> None:
    """Wait for the file system's clock to move, so that any later write gets a later ctime."""
    probe.touch()
    first = probe.stat().st_ctime_ns
    deadline = time.monotonic() + limits.LOCK_WAIT_SECONDS
    while time.monotonic() < deadline:
        probe.touch()
        if probe.stat().st_ctime_ns > first:
            return
        time.sleep(0.001)
    raise SetupError(
        f"Workspaces can't be kept in {probe.parent}: its file system doesn't record when a file "
        "changes. Set CYCLEGATE_HOME to a folder on a local disk."
    )
