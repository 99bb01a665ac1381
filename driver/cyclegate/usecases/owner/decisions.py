"""The owner's other decisions. Each is one event, which a running driver meets at its next step."""

from msgspec.structs import replace

from cyclegate.core import events as ev
from cyclegate.core import limits
from cyclegate.core.errors import BadInput
from cyclegate.core.status import Status, WrongState
from cyclegate.core.text import well_formed
from cyclegate.effects.log import person
from cyclegate.usecases.project import Project


def reject(project: Project, cycle_id: str, reason: str) -> Status:
    if not reason.strip():
        raise BadInput("--reason is empty. Say what is wrong: the next attempt is told.")
    return decide(project, cycle_id, ev.Reject(note=as_note(reason)))


def retry(project: Project, cycle_id: str, note: str | None = None) -> Status:
    return decide(project, cycle_id, ev.Retry(note=note and as_note(note)))


def withdraw(project: Project, cycle_id: str, reason: str | None = None) -> Status:
    from cyclegate.usecases.driving.landing import is_on_branch

    project.clear_locks()
    with project.landing():
        status = project.log.read()[cycle_id]
        if status.approval and not status.landed and is_on_branch(project, status):
            raise WrongState(f"{status.id} is on its branch already. Run `cyclegate run`.")
        return decide(project, cycle_id, ev.Withdraw(note=reason and as_note(reason)))


def set_paused(project: Project, paused: bool, reason: str | None = None) -> None:
    if bool(project.log.read().paused) != paused:
        event = ev.Pause(note=reason and as_note(reason)) if paused else ev.Resume()
        project.log.append("", replace(event, actor=person(project.repo)))


def decide(project: Project, cycle_id: str, event: ev.Event) -> Status:
    cycle_id = project.log.read()[cycle_id].id
    project.clear_locks()
    return project.log.append(cycle_id, replace(event, actor=person(project.repo)))[cycle_id]


def as_note(text: str) -> str:
    if len(text) > limits.NOTE_LENGTH:
        raise BadInput(f"The note is too long: the limit is {limits.NOTE_LENGTH:,} characters.")
    return well_formed(text).strip()
