"""Find the worktree that has a branch checked out, and lock its index during a landing."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from cyclegate.errors import Refused
from cyclegate.git.command import Git
from cyclegate.git.repository import Repository
from cyclegate.trust.changes import decode_path

_OPERATIONS = {
    "MERGE_HEAD": "a merge",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
    "rebase-merge": "a rebase",
    "rebase-apply": "a rebase",
}
_SCRATCH = "cyclegate-landing"
_OUR_LOCK = b"cyclegate is landing a commit. If it was killed, `cyclegate run` finishes that.\n"


class Obstructed(Refused):
    """The state of the owner's checkout prevents a landing. Nothing was written."""

    code = "conflict"

    def __init__(self, message: str, paths: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.paths = paths


class Worktree(Struct, frozen=True):
    git: Git
    directory: Path
    """This worktree's own git directory."""


def find_worktree(repo: Repository, branch: str) -> Worktree | None:
    """Return the worktree that has this branch checked out, if any.

    Raises Obstructed if a merge, rebase or similar operation is in progress there.
    """
    for head_name in (
        *repo.common.glob("rebase-*/head-name"),
        *repo.common.glob("worktrees/*/rebase-*/head-name"),
    ):
        if decode_path(head_name.read_bytes()).strip() == f"refs/heads/{branch}":
            raise Obstructed(f"{branch} is being rebased. Finish or abort that first.")
    for folder, attributes in _list_worktrees(repo).items():
        if f"branch refs/heads/{branch}" in attributes:
            return _open_worktree(repo, folder)
    return None


def folders(repo: Repository) -> list[Path]:
    """Return the folder of every worktree."""
    return list(_list_worktrees(repo))


def _list_worktrees(repo: Repository) -> dict[Path, list[str]]:
    """Map each worktree's folder to the other lines that git lists for it."""
    output = repo.git.run("worktree", "list", "--porcelain", "-z")
    records = (record.partition(b"\0") for record in output.split(b"\0\0")[:-1])
    return {
        Path(os.fsdecode(first.removeprefix(b"worktree "))): decode_path(rest).split("\0")
        for first, _, rest in records
    }


def _open_worktree(repo: Repository, folder: Path) -> Worktree:
    # For a submodule or a separate git directory, git lists the directory as the worktree.
    git = Git(repo.root if folder == repo.common else folder)
    if not git.folder.is_dir():
        raise Obstructed(f"The worktree {folder} is gone. Run `git worktree prune` first.")
    directory = Path(os.fsdecode(git.run("rev-parse", "--absolute-git-dir")[:-1]))
    for name, operation in _OPERATIONS.items():
        if (directory / name).exists():
            raise Obstructed(f"{git.folder} is in {operation}. Finish or abort that first.")
    return Worktree(git, directory)


def stale_index_locks(repo: Repository) -> list[Path]:
    """Return the index locks that cyclegate created. They are stale unless a landing is running.

    They are recognised by their content: git's own locks hold an index, and ours a sentence.
    """
    candidates = (repo.common / "index.lock", *repo.common.glob("worktrees/*/index.lock"))
    return [lock for lock in candidates if _is_ours(lock)]


def clear_index_locks(repo: Repository) -> None:
    """Remove what an interrupted landing left behind. The caller must hold the landing lock."""
    for lock in stale_index_locks(repo):
        shutil.rmtree(lock.with_name(_SCRATCH), ignore_errors=True)
        lock.unlink()


def _is_ours(lock: Path) -> bool:
    try:
        with lock.open("rb") as file:
            return file.read(len(_OUR_LOCK)) == _OUR_LOCK
    except OSError:
        return False


def require_unlocked(worktree: Worktree) -> None:
    """Raise Obstructed if another git process has locked the index."""
    lock = worktree.directory / "index.lock"
    if lock.exists() and not _is_ours(lock):
        raise Obstructed(
            f"Another git holds {lock}. Wait for it, or delete the file if no git is running."
        )


@contextmanager
def index_locked(worktree: Worktree) -> Iterator[Path]:
    """Lock the index the way git does, and yield a scratch folder on the same file system."""
    lock, scratch = worktree.directory / "index.lock", worktree.directory / _SCRATCH
    require_unlocked(worktree)
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir()
    try:
        if not _is_ours(lock):
            (scratch / "lock").write_bytes(_OUR_LOCK)
            _create_lock(scratch / "lock", lock)
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        if _is_ours(lock):
            lock.unlink()


def _create_lock(source: Path, lock: Path) -> None:
    """Create the lock as a hard link, so that it appears together with its content.

    On a file system without hard links, the lock is briefly empty.
    """
    try:
        try:
            lock.hardlink_to(source)
        except PermissionError:
            with lock.open("xb") as file:
                file.write(_OUR_LOCK)
    except FileExistsError:
        raise Obstructed(f"Another git has just taken {lock}. Try again.") from None
