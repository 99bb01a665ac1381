"""Registering the instances of recurring cycles, as they fall due."""

import time
from contextlib import ExitStack, suppress

from cyclegate.core import events as ev
from cyclegate.core.ledger import Ledger
from cyclegate.core.recurrence import due_instance, is_template, template_of
from cyclegate.core.states import State
from cyclegate.core.status import Status, WrongState
from cyclegate.effects.locks import Busy
from cyclegate.usecases.project import Project


def due(ledger: Ledger, status: Status) -> str | None:
    """The instance that this cycle is to have now, if it is a template."""
    every = status.registration.every
    if not (every and is_template(status) and status.state is State.REGISTERED) or ledger.paused:
        return None
    return due_instance(status.id, every, ledger.latest_instance.get(status.id), time.time())


def renew(project: Project, template_id: str) -> None:
    """Where another run or the owner is at work on it, the next tick looks again.

    So a build that outlasts the period is never withdrawn from under itself.
    """
    with suppress(Busy, WrongState), project.driving(template_id), ExitStack() as held:
        ledger = project.log.read()
        template = ledger[template_id]
        if (instance := due(ledger, template)) is None:
            return
        older = [each for each in ledger.unfinished() if _is_superseded(each, template_id)]
        for status in older:
            held.enter_context(project.driving(status.id))
        for status in older:
            withdrawal = ev.Withdraw(note=f"{instance} takes its place.")
            project.log.append(status.id, withdrawal, seen=status)
        project.log.append(instance, ev.Register(registration=template.registration))


def _is_superseded(status: Status, template_id: str) -> bool:
    """An approval outlives a replay, so it is the approval that counts and not the state."""
    is_decided = status.approval is not None or status.state is State.REJECTED
    return status.id != template_id and template_of(status.id) == template_id and not is_decided
