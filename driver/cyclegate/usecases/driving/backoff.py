"""How long a cycle is left alone after a fault that isn't the work's.

This is in the state folder and not in the log: to lose it costs one early try.
"""

import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from cyclegate.core import limits
from cyclegate.core.changes import Oid
from cyclegate.core.status import Status
from cyclegate.effects.files import write_whole
from cyclegate.usecases.project import Project


class _Pause(Struct):
    since: float
    seconds: float
    tip: Oid | None


def _path(project: Project, cycle_id: str) -> Path:
    return project.repo.state / "backoff" / cycle_id


def _read(project: Project, cycle_id: str) -> _Pause | None:
    with suppress(OSError, msgspec.MsgspecError):
        return msgspec.json.decode(_path(project, cycle_id).read_bytes(), type=_Pause)
    return None


def lengthen(project: Project, status: Status) -> None:
    last = _read(project, status.id)
    seconds = 2 * last.seconds if last else limits.BACKOFF_FIRST_SECONDS
    tip = project.repo.tip(status.branch)
    pause = _Pause(time.time(), min(seconds, limits.BACKOFF_LONGEST_SECONDS), tip)
    with suppress(OSError):
        write_whole(_path(project, status.id), msgspec.json.encode(pause))


def clear(project: Project, cycle_id: str) -> None:
    with suppress(OSError):
        _path(project, cycle_id).unlink()


def is_resting(project: Project, status: Status, tip: Oid | None) -> bool:
    """A new commit on the branch may be the cure, so it ends the rest."""
    pause = _read(project, status.id) if status.delay else None
    return pause is not None and pause.tip == tip and 0 <= time.time() - pause.since < pause.seconds
