"""Finds where commands have been: from an overlay's upper folder, or against an inventory.

Either may name too much, and neither may miss anything. Content is compared later.
"""

import os
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple, TypeAlias

from cyclegate.core import limits
from cyclegate.core.changes import folders_above
from cyclegate.core.errors import SetupError
from cyclegate.effects.workspace.disk import Reader, is_folder, is_whiteout

_FileMark: TypeAlias = tuple[int, int, int]
_FolderMark: TypeAlias = tuple[int, int, list[str]]
Inventory: TypeAlias = dict[str, tuple[_FolderMark, dict[str, _FileMark], set[str]]]
"""For each folder of a checkout: its mark, its files' marks, and its subfolders."""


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
        _, marks, subfolders = inventory[folder]
        unseen, replaced = dict(marks), set(subfolders)
        for path, now in files.children(folder):
            if marks.get(path) == _file_mark(now):
                del unseen[path]
            elif path in subfolders and is_intact(files, inventory, path):
                replaced.remove(path)
                folders.append(path)
            elif path not in marks or is_folder(now):
                traces.new.append(path)
        traces.touched.update((path, size) for path, (size, _, _) in unseen.items())
        for path in replaced:
            traces.touched.update(_sizes_below(inventory, path))
    return traces


def is_intact(files: Reader, inventory: Inventory, folder: str) -> bool:
    """Whether the folder itself, apart from what it holds, is as it was made."""
    now = files.stat(folder)
    mark = inventory[folder][0]
    return now is not None and now.st_mode == mark[0] and _folder_mark(files, folder) == mark


def _sizes_below(inventory: Inventory, folder: str) -> Iterator[tuple[str, int]]:
    _, marks, subfolders = inventory[folder]
    yield from ((path, size) for path, (size, _, _) in marks.items())
    for path in subfolders:
        yield from _sizes_below(inventory, path)


def take_inventory(files: Reader, before: Inventory, written: Collection[str]) -> Inventory:
    """Bring an inventory up to date with the files, and whole folders, that were written."""
    stale = {"", *(folder for path in written for folder in folders_above(path))}
    inventory: Inventory = {}
    folders = [("", "" in written)]
    for folder, fresh in folders:
        if fresh or folder in stale or folder not in before:
            found = dict(files.children(folder))
            marks = {path: _file_mark(now) for path, now in found.items() if not is_folder(now)}
            inventory[folder] = _folder_mark(files, folder), marks, found.keys() - marks.keys()
        else:
            inventory[folder] = before[folder]
        folders += ((path, fresh or path in written) for path in inventory[folder][2])
    return inventory


def _file_mark(found: os.stat_result) -> _FileMark:
    # A command can set a file's mtime, but every change moves its ctime.
    return found.st_size, found.st_ctime_ns, found.st_ino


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
