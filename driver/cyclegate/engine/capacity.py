"""Keeping to ``limits.open_drafts`` while several drivers run at once, and any may be killed.

Finished work is in the log. Work in progress is shown by locks, which the kernel frees when their
holder dies. One more lock makes it a single step to count both and take a place. Agents' budgets
are shared out under the same locks.
"""

from contextlib import AbstractContextManager
from pathlib import Path

from cyclegate.engine.context import Carryover, CycleContext
from cyclegate.engine.project import Project
from cyclegate.lifecycle.recurrence import template_of
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.locks import Busy, locked
from cyclegate.text import counted
from cyclegate.trust.reasons import Code, Delay

_WITH_WORK = (
    *(State.BUILT, State.BOUNDED, State.GATED, State.RECORDED, State.STAGED, State.VERIFIED),
    *(State.DRAFTED, State.BLOCKED),
)


def take_place(context: CycleContext, carryover: Carryover) -> None:
    """Count this cycle as an open draft while it builds. Raises Delay if the limit is reached."""
    cap, project = context.policy.limits.open_drafts, context.project
    if cap is None:
        return
    with deciding(project):
        # Read the locks first: a build releases its lock only after its work is in the log.
        building = busy_cycles(project, "building")
        family = template_of(context.id)  # A new instance takes an older one's place.
        others = [s for s in project.log.read().unfinished() if template_of(s.id) != family]
        if sum(other.id in building or _has_place(other) for other in others) >= cap:
            raise Delay(
                Code.BUDGET,
                f"limits.open_drafts is reached: it allows {counted(cap, 'draft')}, made or on "
                "the way. Decide one with `cyclegate review`.",
            )
        carryover.resources.enter_context(locked(activity_lock(project, "building", context.id)))


def _has_place(status: Status) -> bool:
    if status.delay and status.delay.code is Code.BASE_FAILING:
        return False  # Or held work could keep out the very cycle that would fix the base.
    is_replayed = status.carried and not status.uncounted and status.state is not State.FAILED
    is_between_rounds = status.round > 1 and status.state is State.BASELINED
    return not status.approval and bool(
        status.state in _WITH_WORK or is_replayed or is_between_rounds
    )


def deciding(project: Project) -> AbstractContextManager[None]:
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
