"""Saves the files of a build whose driver is killed, so that its cycle's next attempt sees them.

A killed driver can't snapshot anything, but its workspace stays on disk. So before a build starts,
a record says where its files are and what they started from. Whoever next wants that workspace, or
that cycle, first moves the files out to lie beside the record.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cyclegate.files import remove
from cyclegate.git.repository import Repository
from cyclegate.state_files import StateFile, read_state, write_state
from cyclegate.trust.changes import Oid


class Files(StateFile, frozen=True):
    """Where a workspace keeps what its commands write."""

    folder: bytes = b""
    is_overlay: bool = False
    """Whether the folder has only what differs from the tree."""
    skipped: tuple[bytes, ...] = ()
    """The paths in it that are never work, such as installed packages."""


class Build(StateFile, frozen=True):
    """A build that has started, and hasn't handed in its work."""

    files: Files = Files()
    number: int = 0
    """How many attempts and rounds its cycle has had, with this one."""
    latest: Oid | None = None
    """The cycle's latest work before it."""
    start: Oid = ""
    first: Oid = ""
    """The tree that it builds on: the start, or the draft that it revises."""
    prepared: Oid = ""
    """What its workspace held as it began: without sealed files, and with what `setup` made."""
    checked_out: Oid = ""


@contextmanager
def insured(repo: Repository, cycle_id: str, build: Build) -> Iterator[None]:
    """Keep the build's files if a signal ends the driver before the block ends."""
    place = _place(repo, cycle_id)
    remove(place)
    write_state(place / "record", build)
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        _move_out(place, build)  # The workspace is about to be emptied.
        raise
    except BaseException:
        remove(place)
        raise
    remove(place)


def move_out_of(repo: Repository, slot: Path) -> None:
    """Move any build's files out of a workspace that is about to be emptied."""
    for record in repo.state.glob("builds/*/record"):
        build = read_state(record, Build)
        if Path(os.fsdecode(build.files.folder)).is_relative_to(slot):
            _move_out(record.parent, build)


def find(repo: Repository, cycle_id: str) -> tuple[Build, Path] | None:
    """Return a cycle's interrupted build and its files. The caller holds the cycle's lock."""
    place = _place(repo, cycle_id)
    build = read_state(place / "record", Build)
    _move_out(place, build)
    return (build, place / "files") if build.number and (place / "files").is_dir() else None


def forget(repo: Repository, cycle_id: str) -> None:
    remove(_place(repo, cycle_id))


def _place(repo: Repository, cycle_id: str) -> Path:
    return repo.state / "builds" / cycle_id


def _move_out(place: Path, build: Build) -> None:
    # Once they are moved, their old path may belong to another workspace.
    if not (place / "files").exists():
        with suppress(OSError):  # Another driver may have just moved them.
            os.rename(build.files.folder, place / "files")
