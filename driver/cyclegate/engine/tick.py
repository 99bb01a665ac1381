"""One tick of the loop: start the recurring cycles that are due, then drive whatever can move."""

import functools
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from msgspec import Struct

from cyclegate.diagnostics import debug
from cyclegate.engine import stacks, waiting
from cyclegate.engine.project import Project
from cyclegate.errors import CyclegateError, Refused, SetupError
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.ledger import Ledger
from cyclegate.lifecycle.next_action import next_action
from cyclegate.lifecycle.recurrence import due_instance, is_template, template_of
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status, WrongState
from cyclegate.lifecycle.values import replace
from cyclegate.locks import Busy
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Code

Drive = Callable[[str], Status]
"""Calls ``driver.drive`` for an id. It is passed in, so that an idle tick never loads that."""
Land = Callable[[Sequence[Status]], Status]
"""Calls ``Queue.land``, which drives the first of these approved cycles."""


class Driven(Struct, frozen=True):
    """What a tick did to one cycle."""

    before: Status
    status: Status
    fault: CyclegateError | None = None
    """The error that stopped the cycle, if it couldn't be logged."""

    @property
    def exit_code(self) -> int:
        if self.fault:
            return self.fault.exit_code
        if self.status.state is State.FAILED and self.before.state is not State.FAILED:
            return Refused.exit_code
        if self.status.delay and self.status.delay.code is Code.SETUP_ERROR:
            return SetupError.exit_code
        return 0


def tick(project: Project, drive: Drive, land: Land, named: set[str], jobs: int) -> list[Driven]:
    """Drive every cycle that has something to do, up to ``jobs`` at a time.

    If any cycles are ``named``, only they are driven, and their back-off is ignored. Naming a
    recurring cycle names its instances.
    """
    project.clear_locks()
    not_started = _start_due_instances(project, named)
    driven: dict[str, Driven] = {}
    seen: set[tuple[str, int]] = set()  # A cycle is tried only once from each of its events.
    drive_one = functools.partial(_drive_locked, project, drive)
    at_start: dict[str, Status] = {}
    while batch := _next_batch(project, named, driven, seen):
        if batch[0].approval:
            results = [_drive_locked(project, lambda _: land(batch), batch[0])]
            # If another run has the first, those behind it keep their places until the next tick.
            tried = batch[:1] if results[0] else batch
        else:
            results, tried = _drive_batch(drive_one, batch, jobs), batch
        seen |= {(status.id, status.seq) for status in tried}
        for each in filter(None, results):
            driven[each.status.id] = each
            at_start.setdefault(each.status.id, each.before)
    return [*not_started, *(replace(each, before=at_start[name]) for name, each in driven.items())]


def _next_batch(
    project: Project, named: set[str], driven: dict[str, Driven], seen: set[tuple[str, int]]
) -> list[Status]:
    """Return the cycles to drive next.

    One branch's queue comes first, because a landing moves everyone's base. Then come the drafts,
    which other work may be waiting for, and then the rest.
    """
    ledger = project.log.read() if seen else project.log.ledger
    if ledger.paused:
        return []
    tip = functools.cache(lambda branch: waiting.expected_target(project, branch))
    due = [
        status
        for status in ledger.unfinished()
        if (not named or status.id in named or template_of(status.id) in named)
        and (status.id, status.seq) not in seen
        and (status.id not in driven or _may_go_further(status, driven))
        and _is_due(project, status, tip(status.branch), is_named=bool(named))
    ]
    due_ids = {status.id for status in due}
    if approved := [status for status in ledger.queue() if status.id in due_ids]:
        return [status for status in approved if status.lands_on == approved[0].lands_on]
    drafts = [status for status in due if status.state is State.DRAFTED]
    return ledger.with_stacks_together(drafts or due)


def _is_due(project: Project, status: Status, tip: Oid | None, *, is_named: bool) -> bool:
    footing = stacks.footing_of(project, status) if status.registration.on else stacks.Footing(tip)

    def still_merges() -> bool:
        return not is_named and waiting.is_known_to_merge(project, status, footing.commit)

    must_wait = stacks.must_wait(project, status, footing)
    if not next_action(status, footing.commit, must_wait=must_wait, still_merges=still_merges):
        return False
    if waiting.is_waiting_for_others(project, status):
        return False
    return is_named or not waiting.is_backing_off(project, status, tip)


def _may_go_further(status: Status, driven: dict[str, Driven]) -> bool:
    """Whether to drive a cycle again in one tick.

    That is worth doing if it waits for other cycles, if it has dropped out of the queue, or if it
    is a draft and another cycle has landed since, or the step under it has moved.
    """
    if status.waiting_for or (driven[status.id].before.approval and not status.approval):
        return True
    later = [each.status for each in driven.values() if each.status.seq > status.seq]
    has_moved = any(x.state is State.LANDED or x.id == status.registration.on for x in later)
    return status.state is State.DRAFTED and has_moved


def _drive_batch(
    drive_one: Callable[[Status], Driven | None], batch: Sequence[Status], jobs: int
) -> list[Driven | None]:
    if jobs == 1 or len(batch) == 1:
        return [drive_one(status) for status in batch]
    from cyclegate.sandbox.runner import side_by_side  # An idle tick doesn't load the sandbox.

    return side_by_side(drive_one, batch, jobs)


def _drive_locked(project: Project, drive: Drive, status: Status) -> Driven | None:
    """Returns None if another run holds the cycle. One cycle's error never stops the others."""
    try:
        with project.driving(status.id):
            return Driven(status, drive(status.id))
    except Busy:
        return None
    except Exception as error:
        return Driven(status, project.log.ledger[status.id], _as_fault(status, error))


def _as_fault(status: Status, error: Exception) -> CyclegateError:
    if isinstance(error, CyclegateError):
        return error
    debug("fault", cycle=status.id, exc_info=True)
    return SetupError(f"The driver stopped: {type(error).__name__}: {error}")


def _start_due_instances(project: Project, named: set[str]) -> list[Driven]:
    """Register the instances that are due. Returns the recurring cycles for which that failed."""
    ledger, failed = project.log.ledger, []
    for status in ledger.unfinished():
        if (not named or status.id in named) and _due_instance(ledger, status):
            try:
                _start_instance(project, status.id)
            except Exception as error:
                failed.append(Driven(status, status, _as_fault(status, error)))
    return failed


def _due_instance(ledger: Ledger, status: Status) -> str | None:
    """Return the id of the instance that a recurring cycle should have now, if it lacks one."""
    every = status.registration.every
    if not (every and is_template(status) and status.state is State.REGISTERED) or ledger.paused:
        return None
    due = due_instance(status.id, every, ledger.latest_instance.get(status.id), time.time())
    return None if due and ledger.get(due) else due  # A wrong clock may have used this id.


def _start_instance(project: Project, template_id: str) -> None:
    """Register a new instance, and withdraw the undecided ones that it replaces.

    If another run or the owner is busy with any of them, this is left to the next tick. So a build
    that takes longer than the period is never withdrawn while it runs.
    """
    from cyclegate.engine import writer  # An idle tick doesn't load it.

    with suppress(Busy, WrongState), project.driving(template_id), ExitStack() as locks:
        ledger = project.log.read()
        template = ledger[template_id]
        if (instance := _due_instance(ledger, template)) is None:
            return
        writer.require_own(project, template)
        older = [each for each in ledger.unfinished() if _is_superseded(each, template_id)]
        for status in older:
            locks.enter_context(project.driving(status.id))
        for status in older:
            withdrawal = ev.Withdraw(note=f"{instance} takes its place.")
            project.log.append(status.id, withdrawal, seen=status)
        project.log.append(instance, ev.Register(registration=template.registration))


def _is_superseded(status: Status, template_id: str) -> bool:
    """Whether a new instance replaces this one. A person's decision or edit is never dropped."""
    if status.id == template_id or template_of(status.id) != template_id:
        return False
    # An approved cycle can be in any working state while it is replayed, so look at the approval.
    is_decided = status.approval is not None or status.state is State.REJECTED
    return not is_decided and not status.decision.edits
