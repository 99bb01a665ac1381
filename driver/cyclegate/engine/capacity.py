"""Enforces ``limits.open_drafts`` while several drivers run at once."""

from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from cyclegate.engine.project import Project
from cyclegate.lifecycle.recurrence import template_of
from cyclegate.lifecycle.states import PINNED, State
from cyclegate.lifecycle.status import Status
from cyclegate.locks import Busy, locked
from cyclegate.text import counted
from cyclegate.trust.reasons import Code, Delay


def reserve_draft(project: Project, cycle_id: str, cap: int | None, locks: ExitStack) -> None:
    """Count a cycle as an open draft until ``locks`` is closed. Raises Delay at the ``cap``.

    Finished work is counted from the log. Work in progress is counted from locks, which the kernel
    frees when their holder is killed.
    """
    if cap is None:
        return
    with deciding(project):
        # Read the locks first: a build releases its lock only after its work is in the log.
        building = busy_cycles(project, "building")
        family = template_of(cycle_id)  # A new instance replaces an older one.
        others = [s for s in project.log.read().unfinished() if template_of(s.id) != family]
        if sum(other.id in building or _is_open_draft(other) for other in others) >= cap:
            raise Delay(
                Code.BUDGET,
                f"limits.open_drafts is reached: it allows {counted(cap, 'draft')}, made or on "
                "the way. Decide one with `cyclegate review`.",
            )
        locks.enter_context(locked(activity_lock(project, "building", cycle_id)))


def _is_open_draft(status: Status) -> bool:
    if status.delay and status.delay.code is Code.BASE_FAILING:
        return False  # Or held work could keep out the very cycle that would fix the base.
    if status.waits_for_step:
        return False  # Likewise, it could keep out the step that it waits for.
    carried = status.candidates.carried
    is_replayed = carried and carried.is_counted and status.state is not State.FAILED
    is_between_rounds = status.round > 1 and status.state is State.BASELINED
    is_built = status.state in (*PINNED, State.BLOCKED) and status.state is not State.BASELINED
    return not status.approval and bool(is_built or is_replayed or is_between_rounds)


def deciding(project: Project) -> AbstractContextManager[None]:
    """Hold this while you check a cap and reserve your share, so that two runs can't both pass."""
    return locked(project.repo.locks / "budget.lock")


def activity_lock(project: Project, activity: str, cycle_id: str) -> Path:
    return project.repo.locks / activity / f"{cycle_id}.lock"


def busy_cycles(project: Project, activity: str) -> set[str]:
    """Return the ids of the cycles that hold the lock for this activity now."""
    found = set()
    for path in (project.repo.locks / activity).glob("*.lock"):
        try:
            with locked(path, wait=0):
                pass
        except Busy:
            found.add(path.stem)
    return found
