"""What a landing has to do to a checkout, and what of the owner's stands in its way."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from cyclegate.core.changes import FOLDER, SUBMODULE, Change, Entry, Oid, decode_path, folders_above
from cyclegate.core.text import listed
from cyclegate.effects.git import checkout, trees
from cyclegate.effects.git.checkout import kind, on_disk
from cyclegate.effects.git.command import Git
from cyclegate.effects.git.worktrees import Obstructed


class Plan(NamedTuple):
    unstage: Mapping[str, Entry | None]
    """Index entries to put back to the base's, so that git sees nothing to lose."""
    delete: Sequence[str]
    leave: Mapping[str, Entry]
    """Files that already have their new content."""


def plan_landing(git: Git, base: Oid, commit: Oid, contained: Sequence[Oid]) -> Plan:
    """Raises Obstructed, with the paths, if anything of the owner's would be lost."""
    changes = trees.changes(git, base, commit)
    paths = [change.path for change in changes]
    index, skipped = checkout.index_entries(git)
    like = {change.path: entry for change in changes if (entry := change.old or change.new)}
    disk = checkout.file_entries(git, paths, like, store=False)
    versions = [trees.entries(git, tree, paths) for tree in contained]
    deleted = {change.path for change in changes if change.new is None}
    folders = {above for path in index.keys() - deleted for above in folders_above(path)}
    blocked = []
    for change in changes:
        path = change.path
        known = {change.old, change.new, *(tree[path] for tree in versions if path in tree)}
        off_disk = _is_submodule(disk.get(path)) or (path in skipped and path not in disk)
        if index.get(path) not in known or not (off_disk or disk.get(path) in known):
            blocked.append(path)
        elif change.new:
            blocked += [path] if path in folders else []
            blocked += [above for above in folders_above(path) if _stays(above, index, deleted)]
            blocked += _in_the_way(git.folder, change, deleted)
    if blocked := sorted(set(blocked)):
        raise Obstructed(
            f"Landing would overwrite your own changes to {listed(blocked)}. "
            "Commit, stash or move them first.",
            blocked,
        )
    return Plan(
        {change.path: change.old for change in changes if index.get(change.path) != change.old},
        [path for path in deleted if path in disk],
        {path: new for path, _, new in changes if new and new == disk.get(path)},
    )


def _is_submodule(entry: Entry | None) -> bool:
    return entry is not None and entry.mode in (SUBMODULE, FOLDER)


def _stays(path: str, index: Mapping[str, Entry], deleted: set[str]) -> bool:
    return path in index and path not in deleted


def _in_the_way(root: Path, change: Change, deleted: set[str]) -> list[str]:
    """Files where a folder must go, and a folder's files where a file must. Ignored ones too."""
    path = change.path
    found = [above for above in folders_above(path) if kind(root, above) not in (0, stat.S_IFDIR)]
    if kind(root, path) not in (0, stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
        found.append(path)
    if kind(root, path) == stat.S_IFDIR and not _is_submodule(change.new):
        found += leaves(root, on_disk(root, path))
    return [each for each in found if each not in deleted]


def leaves(root: Path, folder: Path) -> Iterator[str]:
    """Everything below a folder but the folders that hold something."""
    for child in folder.iterdir():
        if child.is_dir() and not child.is_symlink() and any(child.iterdir()):
            yield from leaves(root, child)
        else:
            yield decode_path(os.fsencode(child.relative_to(root)))
