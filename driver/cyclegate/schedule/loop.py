"""``cyclegate run``: a tick of the engine, with the heartbeat around it and notices after it."""

from collections.abc import Sequence
from contextlib import nullcontext

from cyclegate.engine.project import Project
from cyclegate.engine.tick import Driven, tick
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.status import Status
from cyclegate.schedule import heartbeat, notices


def run(
    project: Project, ids: Sequence[str] = (), *, jobs: int = 1, progress: Progress | None = None
) -> list[Driven]:
    """Drive the cycles with these ids, or else all. Only a run of all counts as a heartbeat."""

    def drive(cycle_id: str) -> Status:
        # Imported here because an idle tick has no time to load them.
        from cyclegate.engine import driver
        from cyclegate.plugins import PLUGINS

        return driver.drive(project, cycle_id, PLUGINS, progress or Progress(), jobs=jobs)

    named = {project.log.ledger[name].id for name in ids}
    with nullcontext() if named else heartbeat.beating(project):
        driven = tick(project, drive, named, jobs)
    notices.notify(project)
    return driven
