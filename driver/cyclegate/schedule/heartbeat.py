"""Records when the loop last ran, so that ``status`` can warn if it has stopped.

This is kept in the state folder, because an idle tick must not write to the log.
"""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec import Struct

from cyclegate.engine.project import Project
from cyclegate.locks import is_marked, marked
from cyclegate.state_files import StateFile, read_state, write_state

TICKS_KEPT = 10
MISSED_TICKS = 3
GRACE_SECONDS = 600
UNKNOWN_PERIOD_SECONDS = 8 * 3600


class _Beats(StateFile, frozen=True):
    times: tuple[float, ...] = ()


class _Schedule(StateFile, frozen=True):
    since: float = 0
    every: float | None = None


class Heartbeat(Struct, frozen=True):
    last: float | None
    running: bool
    every: float | None
    """The period of the schedule that was installed."""
    stopped: bool
    """Whether a tick is long overdue, while there is a schedule or an open cycle."""


@contextmanager
def beating(project: Project) -> Iterator[None]:
    """Mark a tick as running, and record when it ends."""
    with marked(project.repo.state / "running"):
        try:
            yield
        finally:
            earlier = read_state(project.repo.state / "heartbeat", _Beats).times
            _write(project, "heartbeat", _Beats((*earlier, time.time())[-TICKS_KEPT:]))


def expect(project: Project, every: float | None) -> None:
    """Record the period of a newly installed schedule, or None if it was removed."""
    _write(project, "schedule", _Schedule(time.time(), every))


def read(project: Project) -> Heartbeat:
    times = read_state(project.repo.state / "heartbeat", _Beats).times
    schedule = read_state(project.repo.state / "schedule", _Schedule)
    running = is_marked(project.repo.state / "running")
    last = times[-1] if times else None
    period = schedule.every or _estimate_period(times)
    since = max(last or 0, schedule.since if schedule.every else 0)
    is_late = bool(since) and time.time() - since > max(MISSED_TICKS * period, GRACE_SECONDS)
    is_needed = bool(schedule.every or project.log.ledger.open)
    return Heartbeat(last, running, schedule.every, is_late and is_needed and not running)


def _estimate_period(times: tuple[float, ...]) -> float:
    """Estimate the period from recent ticks, for a crontab line that was added by hand."""
    if len(times) < TICKS_KEPT:
        return UNKNOWN_PERIOD_SECONDS
    return max(later - earlier for earlier, later in itertools.pairwise(times))


def _write(project: Project, name: str, value: StateFile) -> None:
    with suppress(OSError):
        write_state(project.repo.state / name, value)
