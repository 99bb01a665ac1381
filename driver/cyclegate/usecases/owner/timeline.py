"""What has happened to one cycle, and what its commands are printing."""

from typing import NamedTuple

from cyclegate.core.events import Event
from cyclegate.core.status import Status
from cyclegate.effects.log import events
from cyclegate.effects.outputs import Outputs, label_of, tail
from cyclegate.usecases.project import Project


class Output(NamedTuple):
    label: str
    text: str


def timeline(project: Project, status: Status) -> list[Event]:
    """The log is read only from the cycle's first event on."""
    ledger = project.log.ledger
    assert ledger.tip
    before = project.repo.resolve(f"{ledger.tip}~{ledger.seq - status.opened + 1}")
    since = (each.event for each in events(project.git, ledger.tip, before, status.opened - 1))
    return [event for event in since if event.cycle == status.id and event.seq <= status.seq]


def latest_output(project: Project, status: Status) -> Output | None:
    """The end of what the command that runs now, or ran last, has printed."""
    files = Outputs(project.repo, status.id).files()
    return Output(label_of(files[-1]), tail(files[-1])) if files else None
