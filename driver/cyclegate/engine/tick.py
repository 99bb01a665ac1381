"""One tick: drive every cycle that has something to do.

Registering the instances of recurring cycles, as they fall due.
"""

import functools
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext, suppress
from typing import NamedTuple

from cyclegate.diagnostics import debug
from cyclegate.engine import waiting
from cyclegate.engine.project import Project
from cyclegate.errors import CyclegateError, SetupError
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.ledger import Ledger
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.recurrence import due_instance, is_template, template_of
from cyclegate.lifecycle.states import WORKING, State
from cyclegate.lifecycle.status import Status, WrongState
from cyclegate.locks import Busy
from cyclegate.schedule import heartbeat, notices
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Code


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


class Driven(NamedTuple):
    before: Status
    status: Status
    fault: CyclegateError | None = None
    """What stopped it, where that couldn't be logged."""

    @property
    def exit_code(self) -> int:
        if self.fault:
            return self.fault.exit_code
        if self.status.state is State.FAILED and self.before.state is not State.FAILED:
            return 1
        return 3 if self.status.delay and self.status.delay.code is Code.SETUP_ERROR else 0


def tick(
    project: Project, ids: Sequence[str] = (), *, jobs: int = 1, progress: Progress | None = None
) -> list[Driven]:
    """Named cycles are tried at once, whatever their back-off. A template names its instances."""
    named = {project.log.ledger[name].id for name in ids}
    with nullcontext() if named else heartbeat.beating(project):
        project.clear_locks()
        driven = _renew(project, named)
        driven += _drive_all(project, named, jobs, progress or Progress())
    notices.notify(project)
    return driven


def _renew(project: Project, named: set[str]) -> list[Driven]:
    """Gives the recurring cycles whose instance couldn't be registered."""
    ledger, stopped = project.log.ledger, []
    for status in ledger.unfinished():
        if (not named or status.id in named) and due(ledger, status):
            try:
                renew(project, status.id)
            except Exception as error:
                stopped.append(Driven(status, status, _fault(status, error)))
    return stopped


def _drive_all(project: Project, named: set[str], jobs: int, progress: Progress) -> list[Driven]:
    driven: dict[str, Driven] = {}
    seen: set[tuple[str, int]] = set()
    one = functools.partial(_drive, project, progress, jobs)
    while batch := _next_batch(project, named, driven, seen):
        seen |= {(status.id, status.seq) for status in batch}
        for each in filter(None, _side_by_side(one, batch, jobs)):
            first = driven.get(each.status.id, each)
            driven[each.status.id] = each._replace(before=first.before)
    return list(driven.values())


def _next_batch(
    project: Project, named: set[str], driven: dict[str, Driven], seen: set[tuple[str, int]]
) -> list[Status]:
    """Landings come first, one at a time; then drafts, which may hold others; then the rest."""
    ledger = project.log.read() if seen else project.log.ledger
    if ledger.paused:
        return []
    tip = functools.cache(project.repo.tip)
    due = [
        status
        for status in ledger.unfinished()
        if (not named or status.id in named or template_of(status.id) in named)
        and (status.id, status.seq) not in seen
        # Once in a tick, unless another cycle's progress may have freed it.
        and (status.id not in driven or status.waiting_for or _was_overtaken(status, driven))
        and _is_due(project, status, tip)
        and (named or not waiting.is_backing_off(project, status, tip(status.branch)))
    ]
    approved = sorted((status for status in due if status.approval), key=lambda each: each.seq)
    return approved[:1] or [status for status in due if status.state is State.DRAFTED] or due


def _was_overtaken(status: Status, driven: dict[str, Driven]) -> bool:
    landings = (each.status for each in driven.values() if each.status.state is State.LANDED)
    return status.state is State.DRAFTED and any(each.seq > status.seq for each in landings)


def _is_due(project: Project, status: Status, tip: Callable[[str], Oid | None]) -> bool:
    """Decided from the log and the branch's tip alone, so that an idle tick is quick."""
    if is_template(status):
        return False  # Only its instances are driven.
    match status.state:
        case State.REGISTERED if status.waiting_for:
            return waiting.unlanded(project, status) != status.waiting_for
        case State.BASELINED if status.registration.builder == "submit":
            return status.carried is not None
        case State.BOUNDED if status.waiting_for:
            others = map(project.log.ledger.__getitem__, status.waiting_for)
            return not all(waiting.may_hold(other, status) for other in others)
        case State.BLOCKED:
            return not status.unruled
        case State.DRAFTED:
            return bool(status.approval or status.delay) or tip(status.branch) != status.base
    return status.state in (*WORKING, State.APPROVED)


def _drive(project: Project, progress: Progress, jobs: int, status: Status) -> Driven | None:
    """None if another run holds the cycle. One cycle's fault never stops the others."""
    from cyclegate.engine.driver import drive

    try:
        with project.driving(status.id):
            return Driven(status, drive(project, status.id, progress, jobs=jobs))
    except Busy:
        return None
    except Exception as error:
        return Driven(status, project.log.ledger[status.id], _fault(status, error))


def _fault(status: Status, error: Exception) -> CyclegateError:
    if isinstance(error, CyclegateError):
        return error
    debug("fault", cycle=status.id, exc_info=True)
    return SetupError(f"The driver stopped: {type(error).__name__}: {error}")


def _side_by_side(
    drive: Callable[[Status], Driven | None], batch: Sequence[Status], jobs: int
) -> list[Driven | None]:
    if jobs == 1 or len(batch) == 1:
        return [drive(status) for status in batch]
    from cyclegate.sandbox.runner import side_by_side

    return side_by_side(drive, batch, jobs)
