"""How long a cycle is left alone after a fault that isn't the work's.

This is in the state folder and not in the log: to lose it costs one early try.
"""

import time
from contextlib import suppress
from pathlib import Path

from cyclegate.core import limits
from cyclegate.core.changes import Oid
from cyclegate.core.status import Status
from cyclegate.effects.memos import Memo, keep, recall
from cyclegate.usecases.project import Project


class _Pause(Memo, frozen=True):
    since: float = 0
    seconds: float = 0
    tip: Oid | None = None


def _path(project: Project, cycle_id: str) -> Path:
    return project.repo.state / "backoff" / cycle_id


def lengthen(project: Project, status: Status) -> None:
    seconds = 2 * recall(_path(project, status.id), _Pause).seconds or limits.BACKOFF_FIRST_SECONDS
    tip = project.repo.tip(status.branch)
    pause = _Pause(time.time(), min(seconds, limits.BACKOFF_LONGEST_SECONDS), tip)
    with suppress(OSError):
        keep(_path(project, status.id), pause)


def clear(project: Project, cycle_id: str) -> None:
    with suppress(OSError):
        _path(project, cycle_id).unlink()


def is_resting(project: Project, status: Status, tip: Oid | None) -> bool:
    """A new commit on the branch may be the cure, so it ends the rest."""
    pause = recall(_path(project, status.id), _Pause) if status.delay else _Pause()
    return pause.tip == tip and 0 <= time.time() - pause.since < pause.seconds
