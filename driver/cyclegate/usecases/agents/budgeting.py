"""Keeping to the policy's limits while several drivers run at once, and any may be killed.

What is spent or promised is in the log. Who is at work right now is in locks, which die with
their holder. One more lock makes a single step of looking at both and taking a share.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path

from cyclegate.core import budgets
from cyclegate.core import events as ev
from cyclegate.core.reasons import Code, Delay
from cyclegate.core.recurrence import template_of
from cyclegate.core.spending import Allowance, Spend, runs
from cyclegate.core.states import State
from cyclegate.core.status import Status
from cyclegate.core.text import counted
from cyclegate.effects.locks import Busy, locked
from cyclegate.effects.sandbox import process
from cyclegate.usecases.driving.course import Course
from cyclegate.usecases.project import Project

_WITH_WORK = (
    *(State.BUILT, State.BOUNDED, State.GATED, State.RECORDED, State.STAGED, State.VERIFIED),
    *(State.DRAFTED, State.BLOCKED),
)


def take_place(course: Course) -> None:
    """Become one of the ``open_drafts``. Work on its way to a draft counts as one already."""
    cap, project = course.policy.limits.open_drafts, course.project
    if cap is None:
        return
    with _deciding(project):
        # The locks first: a build lets go of its lock only after its work is in the log.
        building = _holding(project, "building")
        family = template_of(course.id)  # A new instance takes an older one's place.
        others = [s for s in project.log.read().unfinished() if template_of(s.id) != family]
        if sum(other.id in building or _has_place(other) for other in others) >= cap:
            raise Delay(
                Code.BUDGET,
                f"limits.open_drafts is reached: it allows {counted(cap, 'draft')}, made or on "
                "the way. Decide one with `cyclegate review`.",
            )
        course.held.enter_context(locked(_lock(project, "building", course.id)))


def _has_place(status: Status) -> bool:
    is_replayed = status.carried and not status.uncounted and status.state is not State.FAILED
    return not status.approval and (status.state in _WITH_WORK or bool(is_replayed))


def require_room(course: Course, request: budgets.Request) -> None:
    """Raises Delay before a workspace is prepared for a run that couldn't start."""
    with _share(course, request):
        pass


@contextmanager
def allowed(course: Course, request: budgets.Request) -> Iterator[Allowance]:
    """Log the start of a run. Until the caller logs its cost, it counts as its whole allowance."""
    with ExitStack() as running:
        with _share(course, request) as allowance:
            running.enter_context(locked(_lock(course.project, "spending", course.id)))
            course.append(ev.Spent(spend=Spend(agent=request.agent, allowance=allowance)))
        yield allowance


@contextmanager
def _share(course: Course, request: budgets.Request) -> Iterator[Allowance]:
    """If running agents hold what this one needs of the day's money, wait for their bills."""
    project, limits = course.project, course.policy.limits
    earlier = runs(course.status.spending)
    while not process.cancelled.is_set():
        date = datetime.now(UTC).strftime("%Y-%m-%d")
        alone = budgets.allowance(limits, request, earlier, budgets.Day(date, 0, ()))
        if limits.usd_per_day is None:
            yield alone
            return
        with _deciding(project):
            running = _holding(project, "spending")
            try:
                share = budgets.allowance(limits, request, earlier, _day(project, date, running))
            except Delay:
                if not running:
                    raise
            else:
                if share == alone or not running:
                    yield share
                    return
        with suppress(Busy), locked(_lock(project, "spending", min(running)), wait=1):
            pass
    raise KeyboardInterrupt


def _day(project: Project, date: str, running: set[str]) -> budgets.Day:
    ledger = project.log.read()
    latest_first = map(ledger.__getitem__, reversed(list(ledger.finished)))
    ended = takewhile(lambda status: status.at >= date, latest_first)
    found = [
        run
        for status in sorted([*ended, *ledger.unfinished()], key=lambda status: status.seq)
        for run in runs(status.spending)
        if run.allowance and (run.allowance.day == date or (run.is_open and status.id in running))
    ]
    return budgets.Day(date, ledger.usd_by_day.get(date, 0), found)


def _deciding(project: Project) -> AbstractContextManager[None]:
    return locked(project.repo.locks / "budget.lock")


def _lock(project: Project, activity: str, cycle_id: str) -> Path:
    return project.repo.locks / activity / f"{cycle_id}.lock"


def _holding(project: Project, activity: str) -> set[str]:
    """The cycles that are at it now."""
    found = set()
    for path in (project.repo.locks / activity).glob("*.lock"):
        try:
            with locked(path, wait=0):
                pass
        except Busy:
            found.add(path.stem)
    return found
