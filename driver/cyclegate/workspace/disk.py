"""Finds the files that commands may have changed, and reads them safely.

The candidates come from an overlay's upper folder, or from comparing the checkout with an
inventory. Either method may list too much, but neither may miss anything; content is compared
later. Commands can leave anything behind, such as links, FIFOs and unreadable folders, so all
reading goes through ``Reader``. Host paths are bytes, so that names mean the same under every
locale.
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

_FolderStamp: TypeAlias = tuple[int, int, list[str]]
_FileStamp: TypeAlias = tuple[int, int, int]
Inventory: TypeAlias = dict[str, "_Listing"]


class Candidates(NamedTuple):
    """The paths that commands may have changed."""

    touched: dict[str, int]
    """Files of the checkout that may have changed or gone, with the sizes that they had."""
    new: list[str]
    """Files that the checkout didn't have, and folders to be taken as wholly new."""


class _Listing(NamedTuple):
    """One folder of a checkout, as it was before any command ran."""

    stamp: _FolderStamp
    packed: bytes
    """Its files' stamps, kept as bytes because most are only ever compared."""
    subfolders: list[str]

    def files(self, folder: str) -> dict[str, _FileStamp]:
        return {join(folder, decode_path(name)): each for name, each in marshal.loads(self.packed)}


class Reader(ExitStack):
    """Reads below a folder, without following symlinks or entering the paths in ``skip``.

    Unreadable files and folders are made readable until the reader is closed.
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

    def host_path(self, path: str) -> bytes:
        return self._prefix + encode_path(path)

    def stat(self, path: str) -> os.stat_result | None:
        if not path:
            return lstat(bytes(self.root))
        if path in self._skip or not self.enter(parent(path)):
            return None
        found = lstat(self.host_path(path))
        return None if found and is_whiteout(found) else found

    def enter(self, folder: str) -> bool:
        """Make a folder listable. Return False if the path isn't a real folder."""
        if folder not in self._folders:
            self._folders[folder] = is_folder(self.stat(folder))
            if self._folders[folder]:
                self._grant(folder, stat.S_IRUSR | stat.S_IXUSR)
        return self._folders[folder]

    def readable(self, path: str) -> bytes:
        """Make a regular file readable, and return its host path."""
        self._grant(path, stat.S_IRUSR)
        return self.host_path(path)

    def listing(self, folder: str) -> list[tuple[bytes, os.stat_result]]:
        if not self.enter(folder):
            return []
        location, skipped = self.host_path(folder), self._skipped_names.get(folder, ())
        fd = os.open(location, os.O_RDONLY | os.O_DIRECTORY)
        try:
            names = os.listdir(location)
            return [(name, os.lstat(name, dir_fd=fd)) for name in names if name not in skipped]
        finally:
            os.close(fd)

    def children(self, folder: str) -> Iterator[tuple[str, os.stat_result]]:
        return ((join(folder, decode_path(name)), found) for name, found in self.listing(folder))

    def leaves(self, folder: str) -> Iterator[tuple[str, os.stat_result]]:
        """Yield everything below a folder except folders, shallowest first."""
        folders = [folder]
        for each in folders:
            for path, found in self.children(each):
                if is_folder(found):
                    folders.append(path)
                else:
                    yield path, found

    def _grant(self, path: str, needed: int) -> None:
        location = self.host_path(path)
        mode = stat.S_IMODE(os.lstat(location).st_mode)
        if mode & needed != needed:
            os.chmod(location, mode | needed)
            self.callback(_restore_mode, location, mode)


def overlay_candidates(upper: Reader, lower: Reader) -> Candidates:
    """Find the candidates by walking an overlay's upper folder."""
    candidates = Candidates({}, [])
    folders = [""]
    for folder in folders:
        for path, now in upper.children(folder):
            was = lower.stat(path)
            if is_folder(was) and is_folder(now) and not _is_opaque(upper, path):
                folders.append(path)
                continue
            if is_folder(was):
                candidates.touched.update(
                    (leaf, found.st_size) for leaf, found in lower.leaves(path)
                )
            elif was:
                candidates.touched[path] = was.st_size
            if not is_whiteout(now) and (was is None or is_folder(was) or is_folder(now)):
                candidates.new.append(path)
    return candidates


def _is_opaque(upper: Reader, folder: str) -> bool:
    """Whether the folder was removed and made again, so that nothing shows through it."""
    upper.enter(folder)
    location, name = upper.host_path(folder), "user.overlay.opaque"
    return name in os.listxattr(location) and os.getxattr(location, name) == b"y"


def inventory_candidates(files: Reader, inventory: Inventory) -> Candidates:
    """Find the candidates by comparing each file's size, ctime and inode with the inventory."""
    candidates = Candidates({}, [])
    folders = [""]
    for folder in folders:
        was, now = inventory[folder], _list(files, folder)
        if now.packed != was.packed:
            old, new = was.files(folder), now.files(folder)
            candidates.touched.update({p: old[p][0] for p in old if new.get(p) != old[p]})
            candidates.new.extend(new.keys() - old.keys())
        intact = {path for path in was.subfolders if is_intact(files, inventory, path)}
        candidates.new.extend(path for path in now.subfolders if path not in intact)
        for path in set(was.subfolders) - intact:
            candidates.touched.update(_sizes_below(inventory, path))
        folders += intact
    return candidates


def is_intact(files: Reader, inventory: Inventory, folder: str) -> bool:
    """Whether a folder's own mode, group and attribute names are unchanged."""
    return is_folder(files.stat(folder)) and _folder_stamp(files, folder) == inventory[folder].stamp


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
    stamps, subfolders = [], []
    for name, found in files.listing(folder):
        if stat.S_ISDIR(found.st_mode):
            subfolders.append(join(folder, decode_path(name)))
        else:  # A command can set a file's mtime, but every change moves its ctime.
            stamps.append((name, (found.st_size, found.st_ctime_ns, found.st_ino)))
    # Later versions of marshal may write equal values differently.
    return _Listing(_folder_stamp(files, folder), marshal.dumps(stamps, 2), subfolders)


def _folder_stamp(files: Reader, folder: str) -> _FolderStamp:
    location = files.host_path(folder)
    found = os.lstat(location)
    try:
        attributes = sorted(os.listxattr(location))
    except (AttributeError, OSError):  # Not every system, nor every file system, has them.
        attributes = []
    return found.st_mode, found.st_gid, attributes


def await_clock_tick(probe: Path) -> None:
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


def host_path(root: Path, path: str) -> bytes:
    return bytes(root) + b"/" + encode_path(path) if path else bytes(root)


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def parent(path: str) -> str:
    return path.rpartition("/")[0]


def lstat(location: bytes) -> os.stat_result | None:
    try:
        return os.lstat(location)
    except (FileNotFoundError, NotADirectoryError):
        return None


def is_folder(found: os.stat_result | None) -> bool:
    return found is not None and stat.S_ISDIR(found.st_mode)


def is_storable(found: os.stat_result) -> bool:
    return stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode)


def is_whiteout(found: os.stat_result) -> bool:
    """Whether this is an overlay's mark for a deletion."""
    return stat.S_ISCHR(found.st_mode) and not found.st_rdev


def _restore_mode(location: bytes, mode: int) -> None:
    with suppress(FileNotFoundError):
        os.chmod(location, mode)
