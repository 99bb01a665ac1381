"""``cyclegate run``: runs one tick, records the heartbeat, and sends notifications."""

import functools
from collections.abc import Sequence
from contextlib import ExitStack, closing, nullcontext
from typing import TYPE_CHECKING

from cyclegate.engine.project import Project
from cyclegate.engine.tick import Driven, tick
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.status import Status
from cyclegate.schedule import heartbeat, notices

if TYPE_CHECKING:
    from cyclegate.engine.queue import Queue


def run(
    project: Project, ids: Sequence[str] = (), *, jobs: int = 1, progress: Progress | None = None
) -> list[Driven]:
    """Drive the cycles with these ids, or else all. Only a run of all counts as a heartbeat."""
    named = {project.log.ledger[name].id for name in ids}
    progress = progress or Progress()

    def drive(cycle_id: str) -> Status:
        # Imported here so that an idle tick doesn't load them.
        from cyclegate.engine import driver
        from cyclegate.plugins import PLUGINS

        return driver.drive(project, cycle_id, PLUGINS, progress, jobs=jobs, named=bool(named))

    @functools.cache
    def queue() -> "Queue":
        from cyclegate.engine.queue import Queue
        from cyclegate.plugins import PLUGINS

        return resources.enter_context(closing(Queue(project, PLUGINS, progress, jobs)))

    with nullcontext() if named else heartbeat.beating(project), ExitStack() as resources:
        driven = tick(project, drive, lambda approved: queue().land(approved), named, jobs)
        _try_plans(project, named)
    notices.notify(project)
    return driven


def _try_plans(project: Project, named: set[str]) -> None:
    """Test each plan as a whole if its steps have changed, or if they were named."""
    ledger = project.log.ledger
    if ledger.paused:
        return
    for name, status in list(ledger.plans.items()):
        is_named = not named.isdisjoint(status.plan.steps)
        is_wanted = is_named if named else status.is_due
        if status.plan.accept and is_wanted and ledger.drafted_steps(status.plan):
            from cyclegate.engine import plans  # An idle tick doesn't load it.

            plans.try_plan(project, name, again=is_named)
