"""Move a branch, and update the checkout that has it, without losing any of the owner's changes.

``git merge`` writes files in place, so killing it leaves a truncated file, and a lock that looks
the same as one of the owner's. Here git writes the new files and the new index in a scratch folder,
and they are renamed into place: the files, then the index, and then the branch moves. At any moment
each path is entirely old or entirely new, and a later landing can resume from either.
"""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

from cyclegate.git import checkout, refs, trees
from cyclegate.git.checkout import kind, on_disk
from cyclegate.git.command import Git
from cyclegate.git.repository import Repository
from cyclegate.git.worktrees import (
    Obstructed,
    Worktree,
    find_worktree,
    index_locked,
    require_unlocked,
)
from cyclegate.text import listed
from cyclegate.trust.changes import (
    FOLDER,
    SUBMODULE,
    Change,
    Entry,
    Oid,
    decode_path,
    folders_above,
)


class Landing(NamedTuple):
    """A request to move a branch from ``base`` to ``commit``."""

    branch: str
    base: Oid
    commit: Oid
    contained: Sequence[Oid] = ()
    """Trees that went into the commit. A local file equal to one of theirs is safe to replace."""


class Plan(NamedTuple):
    """What a landing must do to a checkout, besides writing the new files."""

    unstage: Mapping[str, Entry | None]
    """Index entries to reset to the base, so that git doesn't refuse to overwrite them."""
    delete: Sequence[str]
    leave: Mapping[str, Entry]
    """Files that already have their new content."""


def check(repo: Repository, landing: Landing) -> None:
    """Raise Obstructed if the landing would be blocked. Nothing is changed."""
    if worktree := find_worktree(repo, landing.branch):
        require_unlocked(worktree)
        _plan_landing(worktree.git, landing)


def land(
    repo: Repository,
    landing: Landing,
    *,
    intend: Callable[[], object],
    exclusive: Callable[[], AbstractContextManager[None]],
) -> bool:
    """Land the commit, or return False if the branch is no longer at the base.

    The caller must hold the landing lock. ``intend`` is called once nothing is in the way, and
    before anything is written. The ref is moved inside ``exclusive``.
    """
    move = [refs.Move(f"refs/heads/{landing.branch}", landing.commit, landing.base)]
    worktree = find_worktree(repo, landing.branch)
    if worktree is None:
        if repo.tip(landing.branch) != landing.base:
            return False
        intend()
        with exclusive():
            refs.move(repo, move, why="cyclegate: land")
        return True
    with index_locked(worktree) as scratch:
        head = worktree.git.line("rev-parse", "HEAD", "--symbolic-full-name", "HEAD").split("\n")
        if head != [landing.base, move[0].ref]:
            return False
        plan = _plan_landing(worktree.git, landing)
        _prepare_in_scratch(worktree, landing, plan, scratch)
        intend()
        _move_into_place(worktree.git.folder, plan, scratch / "files")
        (scratch / "index").replace(worktree.directory / "index")
        with exclusive():
            head_lock = [worktree.directory / name for name in ("HEAD.lock", "reftable")]
            refs.move(repo, move, why="cyclegate: land", git=worktree.git, also_locks=head_lock)
    return True


def _plan_landing(git: Git, landing: Landing) -> Plan:
    """Plan the update. Raises Obstructed, with the paths, if local work would be lost."""
    changes = trees.changes(git, landing.base, landing.commit)
    paths = [change.path for change in changes]
    index, skipped = checkout.index_entries(git)
    like = {change.path: entry for change in changes if (entry := change.old or change.new)}
    disk = checkout.file_entries(git, paths, like, store=False)
    versions = [trees.entries(git, tree, paths) for tree in landing.contained]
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
            if path in folders:
                blocked.append(path)
            for above in folders_above(path):
                if above in index and above not in deleted:
                    blocked.append(above)
            blocked += _blocking_paths(git.folder, change, deleted)
    if blocked := sorted(set(blocked)):
        raise Obstructed(
            f"Landing would overwrite your own changes to {listed(blocked)}. "
            "Commit, stash or move them first.",
            blocked,
        )
    return Plan(
        unstage={path: old for path, old, _ in changes if index.get(path) != old},
        delete=[path for path in deleted if path in disk],
        leave={path: new for path, _, new in changes if new and new == disk.get(path)},
    )


def _is_submodule(entry: Entry | None) -> bool:
    return entry is not None and entry.mode in (SUBMODULE, FOLDER)


def _blocking_paths(root: Path, change: Change, deleted: set[str]) -> list[str]:
    """Return the files, even ignored ones, that block a change.

    These are files where a folder must go, and the contents of a folder where a file must go.
    """
    path = change.path
    found = [above for above in folders_above(path) if kind(root, above) not in (0, stat.S_IFDIR)]
    if kind(root, path) not in (0, stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
        found.append(path)
    if kind(root, path) == stat.S_IFDIR and not _is_submodule(change.new):
        found += _leaves(root, on_disk(root, path))
    return [each for each in found if each not in deleted]


def _leaves(root: Path, folder: Path) -> Iterator[str]:
    """Yield every file, symlink and empty folder below a folder, relative to ``root``."""
    for child in folder.iterdir():
        if child.is_dir() and not child.is_symlink() and any(child.iterdir()):
            yield from _leaves(root, child)
        else:
            yield decode_path(os.fsencode(child.relative_to(root)))


def _prepare_in_scratch(worktree: Worktree, landing: Landing, plan: Plan, scratch: Path) -> None:
    """Have git update a copy of the index, and write the changed files into an empty folder."""
    files = scratch / "files"
    files.mkdir()
    # Keep the index's mtime: git uses it to decide which entries' cached stats it can't trust.
    shutil.copy2(worktree.directory / "index", scratch / "index")
    git = Git(files).using(
        GIT_DIR=worktree.directory, GIT_WORK_TREE=files, GIT_INDEX_FILE=scratch / "index"
    )
    if plan.unstage:
        checkout.set_entries(git, plan.unstage, len(landing.base))
    git.run("-c", "core.splitIndex=false", "read-tree", "-m", "-u", landing.base, landing.commit)
    # These entries now have the sizes of git's copies, whose line endings may differ.
    if plan.leave:
        checkout.set_entries(git, plan.leave, len(landing.base))


def _move_into_place(root: Path, plan: Plan, files: Path) -> None:
    """Delete the removed files, and rename the prepared ones into the checkout."""
    for path in plan.delete:
        if kind(root, path) != stat.S_IFDIR:
            on_disk(root, path).unlink()
        for folder in reversed([*folders_above(path), path]):
            with suppress(OSError):
                on_disk(root, folder).rmdir()
    for path in list(_leaves(files, files)):
        source, target = on_disk(files, path), on_disk(root, path)
        if kind(files, path) == stat.S_IFDIR:  # A submodule: the owner updates its contents.
            if kind(root, path) in (stat.S_IFREG, stat.S_IFLNK):
                target.unlink()
            target.mkdir(parents=True, exist_ok=True)
        elif path not in plan.leave:
            target.parent.mkdir(parents=True, exist_ok=True)
            _rename(source, target)


def _rename(source: Path, target: Path) -> None:
    """Replace the target atomically, even if it is on another file system."""
    if target.is_dir() and not target.is_symlink():
        for folder, _, _ in os.walk(target, topdown=False):
            os.rmdir(folder)
    try:
        source.replace(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        beside = target.with_name(".cyclegate-landing")
        beside.unlink(missing_ok=True)
        shutil.copy2(source, beside, follow_symlinks=False)
        beside.replace(target)
