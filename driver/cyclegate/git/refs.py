"""Move refs, and remove the lock files that a killed git leaves behind.

Before git runs, the locks that it will take are listed in a journal file. Callers hold the log's
lock, so a journal that is still there afterwards can only have been left by a crash.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from cyclegate.config import limits
from cyclegate.git.command import Git, GitFailed, nul_terminated
from cyclegate.git.repository import Repository
from cyclegate.trust.changes import Oid, encode_path

ABSENT = "absent"


class Move(Struct, frozen=True):
    """An update of one ref."""

    ref: str
    new: Oid | None
    """The new value, or None to delete the ref."""
    old: Oid | None = None
    """The value that the ref must have now: an id, ``ABSENT``, or None for any value."""


def move(
    repo: Repository,
    moves: Sequence[Move],
    *,
    why: str,
    git: Git | None = None,
    also_locks: Sequence[Path] = (),
) -> None:
    """Apply the moves in one transaction. Git makes the updates in order, then the deletions."""
    clear_stale_locks(repo)
    locks = [repo.common / os.fsdecode(encode_path(f"{each.ref}.lock")) for each in moves]
    locks += [*also_locks, repo.common / "reftable"]
    if any(each.new is None for each in moves):
        locks += [repo.common / "packed-refs.lock", repo.common / "packed-refs.new"]
    journal = _journal_path(repo)
    journal.write_bytes(b"\0".join(map(os.fsencode, locks)))
    request = ["start", *(field for each in moves for field in _update_ref_fields(each)), "commit"]
    try:
        with (git or repo.git).batch("update-ref", "-m", why, "-z", "--stdin") as transaction:
            transaction.ask(nul_terminated(request))  # "start: ok"
            transaction.line()  # "commit: ok"
    except GitFailed as error:
        if not error.was_killed:  # A git that exited by itself has removed its locks.
            journal.unlink(missing_ok=True)
        raise
    journal.unlink(missing_ok=True)


def _update_ref_fields(each: Move) -> tuple[str, ...]:
    if each.new is None:
        return f"delete {each.ref}", ""
    if each.old == ABSENT:
        return f"create {each.ref}", each.new
    return f"update {each.ref}", each.new, each.old or ""


def _journal_path(repo: Repository) -> Path:
    return repo.locks / "moving-refs"


def was_interrupted(repo: Repository) -> bool:
    """Return whether a crash interrupted an earlier move."""
    return _journal_path(repo).exists()


def _journalled_locks(journal: Path) -> Iterator[Path]:
    """Yield the lock files that the journal lists.

    A folder stands for all the locks in it, because compacting a reftable takes one for each table.
    """
    for name in filter(None, journal.read_bytes().split(b"\0")):
        path = Path(os.fsdecode(name))
        yield from list(path.glob("*.lock")) if path.is_dir() else [path]


def clear_stale_locks(repo: Repository) -> None:
    """Remove the locks that an interrupted move left behind."""
    journal = _journal_path(repo)
    if not journal.exists():
        return
    for lock in _journalled_locks(journal):
        # Git holds a ref's lock only briefly, so a lock that lasts has been abandoned.
        with suppress(FileNotFoundError, NotADirectoryError):
            while abs(time.time() - lock.stat().st_mtime) < limits.STALE_LOCK_SECONDS:
                time.sleep(0.02)
            lock.unlink()
    journal.unlink()
