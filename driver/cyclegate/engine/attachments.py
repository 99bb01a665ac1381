"""Keeps the files that came with a report, for its agent to read.

They may hold a customer's data. So they are plain files in the git directory, and not git objects:
no commit, log or push can carry them.
"""

from collections.abc import Mapping
from pathlib import Path

from cyclegate.engine.feedback import bullets
from cyclegate.engine.project import Project
from cyclegate.files import remove, write_atomically
from cyclegate.lifecycle.states import FINISHED

VARIABLE = "CYCLEGATE_ATTACHMENTS"


def folder(project: Project, cycle_id: str) -> Path:
    return _root(project) / cycle_id


def _root(project: Project) -> Path:
    return project.repo.locks / "attachments"


def store(project: Project, cycle_id: str, files: Mapping[str, bytes]) -> None:
    """Replace a cycle's attachments. Each key is a relative path."""
    remove(folder(project, cycle_id))
    for name, data in files.items():
        write_atomically(folder(project, cycle_id) / name, data)


def names(project: Project, cycle_id: str) -> list[str]:
    top = folder(project, cycle_id)
    return sorted(path.relative_to(top).as_posix() for path in top.rglob("*") if path.is_file())


def for_task(project: Project, cycle_id: str) -> dict[str, str]:
    """Return the ``folders`` of a task that is to read a cycle's attachments."""
    attached = folder(project, cycle_id)
    return {VARIABLE: str(attached)} if attached.is_dir() else {}


def for_prompt(project: Project, cycle_id: str) -> str:
    """Tell an agent about a cycle's attachments. It is empty if there are none."""
    heading = (
        f"These files came with the report, and are in the folder ${VARIABLE}. They may be "
        "private, so copy no more of them into the work than a test needs:"
    )
    return bullets(heading, *names(project, cycle_id))


def remove_finished(project: Project) -> None:
    """Remove the attachments of the cycles that no agent will work on again."""
    for path in _root(project).glob("*"):
        status = project.log.read().get(path.name)
        if status and status.state in FINISHED and not status.awaits_merge:
            remove(path)
