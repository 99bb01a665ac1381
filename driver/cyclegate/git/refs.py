"""Moving refs, and clearing the lock files that a killed git leaves behind.

Callers hold the log's lock, so a note of the locks that git is about to take can only outlive its
writer by a crash.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cyclegate.config import limits
from cyclegate.git.command import Git, GitFailed, nul_terminated
from cyclegate.git.repository import Repository
from cyclegate.trust.changes import Oid, encode_path


class Move(NamedTuple):
    ref: str
    new: Oid | None
    """None deletes the ref."""
    old: Oid | None = None
    """The value that it must have, or ``ABSENT``; None takes any."""


ABSENT = "absent"


def move(
    repo: Repository,
    moves: Sequence[Move],
    *,
    why: str,
    git: Git | None = None,
    also_locks: Sequence[Path] = (),
) -> None:
    """Git makes the updates, in order, before the deletions."""
    clear_stale_locks(repo)
    locks = [repo.common / os.fsdecode(encode_path(f"{each.ref}.lock")) for each in moves]
    locks += [*also_locks, repo.common / "reftable"]
    if any(each.new is None for each in moves):
        locks += [repo.common / "packed-refs.lock", repo.common / "packed-refs.new"]
    note = _note(repo)
    note.write_bytes(b"\0".join(map(os.fsencode, locks)))
    request = ["start", *(field for each in moves for field in _fields(each)), "commit"]
    try:
        with (git or repo.git).dialogue("update-ref", "-m", why, "-z", "--stdin") as transaction:
            transaction.ask(nul_terminated(request))  # "start: ok"
            transaction.line()  # "commit: ok"
    except GitFailed as error:
        if not error.was_killed:  # Then it took its locks away.
            note.unlink(missing_ok=True)
        raise
    note.unlink(missing_ok=True)


def _fields(each: Move) -> tuple[str, ...]:
    if each.new is None:
        return f"delete {each.ref}", ""
    if each.old == ABSENT:
        return f"create {each.ref}", each.new
    return f"update {each.ref}", each.new, each.old or ""


def _note(repo: Repository) -> Path:
    return repo.locks / "moving-refs"


def was_interrupted(repo: Repository) -> bool:
    return _note(repo).exists()


def _noted(note: Path) -> Iterator[Path]:
    """A folder stands for the locks in it: a reftable's compaction takes one for each table."""
    for name in filter(None, note.read_bytes().split(b"\0")):
        path = Path(os.fsdecode(name))
        yield from list(path.glob("*.lock")) if path.is_dir() else [path]


def clear_stale_locks(repo: Repository) -> None:
    note = _note(repo)
    if not note.exists():
        return
    for lock in _noted(note):
        # Git holds a ref's lock for a moment, so one that lasts has no holder.
        with suppress(FileNotFoundError, NotADirectoryError):
            while abs(time.time() - lock.stat().st_mtime) < limits.STALE_LOCK_SECONDS:
                time.sleep(0.02)
            lock.unlink()
    note.unlink()
