"""Moving a branch, and the checkout that has it, without ever losing a byte of the owner's.

``git merge`` writes files in place, so a kill leaves a short file, and a lock that can't be told
from the owner's own. Here git writes the new files and the new index to one side, and each is
renamed into place: files, then the index, then the branch. At any moment every path is wholly old
or wholly new, and a landing that finds either carries on.
"""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from cyclegate.core.changes import (
    FOLDER,
    SUBMODULE,
    Change,
    Entry,
    Oid,
    decode_path,
    encode_path,
    folders_above,
)
from cyclegate.core.errors import Refused
from cyclegate.core.text import listed
from cyclegate.effects.git import checkout, refs, trees
from cyclegate.effects.git.checkout import kind, on_disk
from cyclegate.effects.git.command import Git
from cyclegate.effects.git.repository import Repository

_OPERATIONS = {
    "MERGE_HEAD": "a merge",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
    "rebase-merge": "a rebase",
    "rebase-apply": "a rebase",
}
SCRATCH = "cyclegate-landing"
_OUR_LOCK = b"cyclegate is landing a commit. If it was killed, `cyclegate run` finishes that.\n"


class Obstructed(Refused):
    """The owner's checkout is in the way. Nothing was written."""

    code = "conflict"

    def __init__(self, message: str, paths: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.paths = paths


class Checkout(NamedTuple):
    git: Git
    directory: Path
    """Its own git directory."""


class Landing(NamedTuple):
    branch: str
    base: Oid
    commit: Oid
    contained: Sequence[Oid] = ()
    """Trees that went into the commit. A local file that equals one of theirs holds no news."""


def find_checkout(repo: Repository, branch: str) -> Checkout | None:
    """The worktree that has this branch. Raises Obstructed if git is at work on it."""
    for head_name in (
        *repo.common.glob("rebase-*/head-name"),
        *repo.common.glob("worktrees/*/rebase-*/head-name"),
    ):
        if decode_path(head_name.read_bytes()).strip() == f"refs/heads/{branch}":
            raise Obstructed(f"{branch} is being rebased. Finish or abort that first.")
    folder = ""
    for line in repo.git.fields("worktree", "list", "--porcelain", "-z"):
        key, _, value = line.partition(" ")
        folder = value if key == "worktree" else folder
        if line == f"branch refs/heads/{branch}":
            return _open_checkout(repo, Path(os.fsdecode(encode_path(folder))))
    return None


def _open_checkout(repo: Repository, folder: Path) -> Checkout:
    # For a submodule or a separate git directory, git lists the directory as the worktree.
    git = Git(repo.root if folder == repo.common else folder)
    if not git.folder.is_dir():
        raise Obstructed(f"The worktree {folder} is gone. Run `git worktree prune` first.")
    directory = Path(os.fsdecode(git.run("rev-parse", "--absolute-git-dir")[:-1]))
    for name, operation in _OPERATIONS.items():
        if (directory / name).exists():
            raise Obstructed(f"{git.folder} is in {operation}. Finish or abort that first.")
    return Checkout(git, directory)


def check(repo: Repository, landing: Landing) -> None:
    """Raise Obstructed if this landing would."""
    if place := find_checkout(repo, landing.branch):
        _require_unlocked(place)
        _plan(place.git, landing)


def land(
    repo: Repository,
    landing: Landing,
    *,
    intend: Callable[[], object],
    exclusive: Callable[[], AbstractContextManager[None]],
) -> bool:
    """Land, or give False if the branch has left the base. Callers hold the landing lock.

    ``intend`` is called once nothing is in the way, and before anything is written.
    """
    move = [refs.Move(f"refs/heads/{landing.branch}", landing.commit, landing.base)]
    place = find_checkout(repo, landing.branch)
    if place is None:
        if repo.tip(landing.branch) != landing.base:
            return False
        intend()
        with exclusive():
            refs.move(repo, move, why="cyclegate: land")
        return True
    with _index_locked(place) as scratch:
        head = place.git.line("rev-parse", "HEAD", "--symbolic-full-name", "HEAD").split("\n")
        if head != [landing.base, move[0].ref]:
            return False
        plan = _plan(place.git, landing)
        _prepare(place, landing, plan, scratch)
        intend()
        _put_in_place(place.git.folder, plan, scratch / "files")
        (scratch / "index").replace(place.directory / "index")
        with exclusive():
            head_lock = [place.directory / "HEAD.lock"]
            refs.move(repo, move, why="cyclegate: land", git=place.git, also_locks=head_lock)
    return True


def stale_index_locks(repo: Repository) -> list[Path]:
    """Ours, if no landing is under way: git's own hold an index, and not a sentence."""
    candidates = (repo.common / "index.lock", *repo.common.glob("worktrees/*/index.lock"))
    return [lock for lock in candidates if _is_ours(lock)]


def _is_ours(lock: Path) -> bool:
    try:
        with lock.open("rb") as file:
            return file.read(len(_OUR_LOCK)) == _OUR_LOCK
    except OSError:
        return False


def _require_unlocked(place: Checkout) -> None:
    lock = place.directory / "index.lock"
    if lock.exists() and not _is_ours(lock):
        raise Obstructed(
            f"Another git holds {lock}. Let it end, or delete that if none is running."
        )


@contextmanager
def _index_locked(place: Checkout) -> Iterator[Path]:
    """Keep the owner's git out, as git itself would. Gives a folder on the same file system."""
    lock, scratch = place.directory / "index.lock", place.directory / SCRATCH
    _require_unlocked(place)
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        if not _is_ours(lock):
            (scratch / "lock").write_bytes(_OUR_LOCK)
            _create_from(scratch / "lock", lock)
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        if _is_ours(lock):
            lock.unlink()


def _create_from(source: Path, lock: Path) -> None:
    """A hard link appears with its content. Where there are none, the lock is empty a moment."""
    try:
        try:
            lock.hardlink_to(source)
        except PermissionError:
            with lock.open("xb") as file:
                file.write(_OUR_LOCK)
    except FileExistsError:
        raise Obstructed(f"Another git has just taken {lock}. Try again.") from None


class _Plan(NamedTuple):
    unstage: Mapping[str, Entry | None]
    """Index entries to put back to the base's, so that git sees nothing to lose."""
    delete: Sequence[str]
    leave: Mapping[str, Entry]
    """Files that already have their new content."""


def _plan(git: Git, landing: Landing) -> _Plan:
    changes = trees.changes(git, landing.base, landing.commit)
    paths = [change.path for change in changes]
    index, skipped = checkout.index_entries(git)
    like = {change.path: entry for change in changes if (entry := change.old or change.new)}
    disk = checkout.file_entries(git, paths, like, store=False)
    contained = [trees.entries(git, tree, paths) for tree in landing.contained]
    deleted = {change.path for change in changes if change.new is None}
    folders = {above for path in index.keys() - deleted for above in folders_above(path)}
    blocked = []
    for change in changes:
        path = change.path
        known = {change.old, change.new, *(tree[path] for tree in contained if path in tree)}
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
    return _Plan(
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
        found += _files(root, on_disk(root, path))
    return [each for each in found if each not in deleted]


def _files(root: Path, folder: Path) -> Iterator[str]:
    """Everything below a folder but the folders that hold something."""
    for child in folder.iterdir():
        if child.is_dir() and not child.is_symlink() and any(child.iterdir()):
            yield from _files(root, child)
        else:
            yield decode_path(os.fsencode(child.relative_to(root)))


def _prepare(place: Checkout, landing: Landing, plan: _Plan, scratch: Path) -> None:
    """Have git update a copy of the index, and write the changed files into an empty folder."""
    files = scratch / "files"
    files.mkdir()
    # The copy keeps its time, by which git knows the entries that it must not trust.
    shutil.copy2(place.directory / "index", scratch / "index")
    git = Git(files).using(
        GIT_DIR=place.directory, GIT_WORK_TREE=files, GIT_INDEX_FILE=scratch / "index"
    )
    if plan.unstage:
        checkout.set_entries(git, plan.unstage, len(landing.base))
    git.run("-c", "core.splitIndex=false", "read-tree", "-m", "-u", landing.base, landing.commit)
    if plan.leave:  # Their entries have the size of git's copies, which may differ in line ends.
        checkout.set_entries(git, plan.leave, len(landing.base))


def _put_in_place(root: Path, plan: _Plan, files: Path) -> None:
    for path in plan.delete:
        if kind(root, path) != stat.S_IFDIR:
            on_disk(root, path).unlink()
        for folder in reversed([*folders_above(path), path]):
            with suppress(OSError):
                on_disk(root, folder).rmdir()
    for path in list(_files(files, files)):
        source, target = on_disk(files, path), on_disk(root, path)
        if kind(files, path) == stat.S_IFDIR:  # A submodule, which is the owner's to update.
            if kind(root, path) in (stat.S_IFREG, stat.S_IFLNK):
                target.unlink()
            target.mkdir(parents=True, exist_ok=True)
        elif path not in plan.leave:
            target.parent.mkdir(parents=True, exist_ok=True)
            _rename(source, target)


def _rename(source: Path, target: Path) -> None:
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
