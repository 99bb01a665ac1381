"""Reads what a command left behind, which may be anything.

Host paths are bytes, so that names mean the same under every locale.
"""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from cyclegate.core.changes import decode_path, encode_path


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
