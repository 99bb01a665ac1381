"""Private copies of folders, for sandboxes that have no overlays.

A copy is kept between workspaces, and only the files that changed on either side are copied again.
A command can set a file's size and mtime, so changes are found by inode and ctime.
"""

import hashlib
import marshal
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from cyclegate.config import limits
from cyclegate.files import remove
from cyclegate.sandbox.toolchains import within, within_any
from cyclegate.workspace.disk import host_path, is_folder, is_storable, lstat


class Move(NamedTuple):
    """A folder's old and new paths. Installers write absolute paths into scripts and links."""

    old: bytes
    new: bytes


def walk(top: Path) -> Iterator[tuple[bytes, os.stat_result]]:
    """Yield a path and everything below it, parents first. Each name is relative to ``top``.

    The name of ``top`` is empty, and the others start with a slash.
    """
    pending = [b""]
    for name in pending:
        path = bytes(top) + name
        yield name, (found := os.lstat(path))
        if is_folder(found):
            pending += (name + b"/" + child for child in os.listdir(path))


def refresh(source: Path, folder: Path, name: str, move: Move | None = None) -> Path:
    """Make ``name`` in ``folder`` an exact copy of ``source``, and return its path."""
    target = Path(os.fsdecode(host_path(folder, name)))
    record = folder.parent / f"stamps-{hashlib.sha256(bytes(target)).hexdigest()[:16]}"
    known = marshal.loads(record.read_bytes()) if record.exists() else {}
    record.unlink(missing_ok=True)
    _make_parents(folder, name)
    wanted, stamps = dict(walk(source)), {}
    for each, found in wanted.items():
        old, new = bytes(source) + each, bytes(target) + each
        if is_folder(found):
            _make_folder(new, stat.S_IMODE(found.st_mode) | stat.S_IRWXU)
            for child in os.listdir(new):
                if each + b"/" + child not in wanted:
                    remove(new + b"/" + child)
        elif is_storable(found) and known.get(each) == _stamp(found, new):
            stamps[each] = known[each]
        else:
            remove(new)
            _copy(old, new, found, move)
            stamps[each] = _stamp(found, new)
    record.write_bytes(marshal.dumps(stamps))
    return target


def copy_shares(
    root: Path, names: Sequence[str], folder: Path, hidden: Sequence[Path]
) -> dict[str, Path]:
    """Copy the shared folders. Skip any that is too large, or contains a hidden path."""
    forbidden = [os.path.realpath(path) for path in hidden]
    copied: dict[str, Path] = {}
    for name in sorted(names):
        source = os.path.realpath(root / name)
        is_hidden = within_any(source, forbidden) or any(within(p, source) for p in forbidden)
        if os.path.isdir(source) and not is_hidden and not within_any(name, copied):
            with suppress(PermissionError, FileNotFoundError):  # The owner may be changing it.
                sizes = accumulate(found.st_size for _, found in walk(Path(source)))
                if all(size <= limits.SHARE_COPY_BYTES for size in sizes):
                    copied[name] = refresh(Path(source), folder, name)
    return copied


def _stamp(source: os.stat_result, copy: bytes) -> tuple[int, ...]:
    found = (source, lstat(copy))
    return tuple(number for each in found if each for number in (each.st_ino, each.st_ctime_ns))


def _make_parents(folder: Path, name: str) -> None:
    parts = name.split("/")
    for depth in range(len(parts)):
        _make_folder(host_path(folder, "/".join(parts[:depth])), stat.S_IRWXU)


def _make_folder(path: bytes, mode: int) -> None:
    """Make a real folder, in place of any link or file that a command left there."""
    if not is_folder(found := lstat(path)):
        remove(path)
        os.mkdir(path)
    if not found or found.st_mode != stat.S_IFDIR | mode:
        os.chmod(path, mode)


def _copy(source: bytes, target: bytes, found: os.stat_result, move: Move | None) -> None:
    if stat.S_ISLNK(found.st_mode):
        link = os.readlink(source)
        os.symlink(link.replace(*move) if move else link, target)
    elif stat.S_ISREG(found.st_mode):
        shutil.copyfile(source, target)
        if move and found.st_size <= limits.MB:
            file = Path(os.fsdecode(target))
            if move.old in (data := file.read_bytes()) and b"\0" not in data:
                file.write_bytes(data.replace(*move))
        shutil.copystat(source, target)
