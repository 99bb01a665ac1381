"""The landing queue: approved drafts land one at a time, in order, but are verified side by side.

Each draft is verified on the commit that the one ahead of it will land as. That is a guess, so
nothing is logged yet. The events are kept in memory until the draft's turn, and are logged only
if the branch's tip is then that very commit. Otherwise they are thrown away, whether they passed
or failed, and the draft is verified again. So the log never names a base that the branch didn't
have, no draft is blamed for one that didn't land, and a kill costs only the runs in progress.
"""

from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import partial
from typing import NamedTuple

from cyclegate.engine import driver, landing, moved_base, provenance, stacks, waiting
from cyclegate.engine.context import CycleContext, Plugins
from cyclegate.engine.project import Project
from cyclegate.errors import CyclegateError
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.fold import apply
from cyclegate.lifecycle.log import Superseded
from cyclegate.lifecycle.next_action import Action, may_rebase
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.lifecycle.values import replace
from cyclegate.locks import Busy
from cyclegate.sandbox.runner import cancel_all, in_background, result_of
from cyclegate.trust.changes import Oid


class _Trial(NamedTuple):
    """A draft that is being verified before its turn."""

    context: CycleContext
    """The cycle as it will be once ``events`` are logged."""
    events: Sequence[ev.Event]
    commit: Oid
    """The commit that it will land as, which is the base of the next trial."""
    outcome: Future[ev.Event]
    running: ExitStack
    """Closing this ends the checks."""

    def is_valid(self, status: Status, base: Oid | None) -> bool:
        """Whether it was started on this base, and the cycle has had no event since."""
        return (self.context.journal.status, self.context.terms.base) == (status, base)


class Queue:
    """Lands approved drafts, and verifies up to ``jobs`` of them at once. Close it after use."""

    def __init__(self, project: Project, plugins: Plugins, progress: Progress, jobs: int) -> None:
        self._project, self._plugins, self._progress, self._jobs = project, plugins, progress, jobs
        self._trials: dict[str, list[_Trial]] = {}
        """For each branch, the trials in order. Each one is based on the one before."""

    def close(self) -> None:
        for trials in self._trials.values():
            _cancel(trials)

    def land(self, queued: Sequence[Status]) -> Status:
        """Drive the first of these cycles, whose lock the caller holds, and start on the others."""
        project, first = self._project, queued[0]
        trials = self._trials.setdefault(first.lands_on, [])
        if self._jobs > 1 and (trials or len(queued) > 1):
            ledger = project.log.read()
            self._refill(trials, [ledger[status.id] for status in queued[: self._jobs]])
        commit = None
        if trials:
            commit = self._log_outcome(trials[0])
            trials.pop(0).running.close()
            status = project.log.read()[first.id]
            if not status.approval or (commit and status.delay):
                return status
        return driver.drive(
            project, first.id, self._plugins, self._progress, jobs=self._jobs, commit=commit
        )

    def _refill(self, trials: list[_Trial], queued: Sequence[Status]) -> None:
        """Cancel the trials that are no longer valid, and start the missing ones."""
        base, count = self._project.target(queued[0].branch), 0
        for status in queued:
            if not (trials[count:] and trials[count].is_valid(status, base)):
                _cancel(trials, count)
                if not (base and (trial := self._start(status, base))):
                    break
                trials.append(trial)
            base, count = trials[count].commit, count + 1
        _cancel(trials, count)

    def _start(self, status: Status, base: Oid) -> _Trial | None:
        """Stage a draft on a base and start its checks, or return None if it must wait its turn."""
        was_in_line = status.state is State.APPROVED and not status.evidence.has_passed_alone
        is_ready = status.base == base and not was_in_line
        needs_rebase = may_rebase(status) and not is_ready and not status.is_landing
        if not needs_rebase or status.lands_on != status.branch:
            return None
        if stacks.footing_of(self._project, status).step:
            return None
        if provenance.is_foreign(self._project, status.id):
            return None
        context = CycleContext.of(self._project, status, self._plugins, self._progress)
        with suppress(CyclegateError):  # The error will recur, and be logged, at the draft's turn.
            context, events = _staged_on(replace(context, jobs=self._jobs), base)
            if events and (commit := landing.commit_in_advance(context)):
                verify, running = partial(driver.take_step, Action.VERIFY), ExitStack()
                [outcome] = running.enter_context(in_background(verify, [context], 1))
                return _Trial(context, events, commit, outcome, running)
        return None

    def _log_outcome(self, trial: _Trial) -> Oid | None:
        """Wait for a trial, and if its base is now the tip, log it and return its commit."""
        try:
            outcome = result_of(trial.outcome)
        except (KeyboardInterrupt, SystemExit):
            cancel_all()
            raise
        context = trial.context
        self._progress.stopped(context.id)
        if context.tip() == context.terms.base:
            with suppress(Superseded):
                for event in (*trial.events, outcome):
                    context.journal.append(event)
                return trial.commit
        return None


def _staged_on(context: CycleContext, base: Oid) -> tuple[CycleContext, list[ev.Event]]:
    """Take approved work as far as ``staged``, in memory. Returns no events if it can't be done."""
    events: list[ev.Event] = []
    later = (partial(driver.take_step, action) for action in (Action.RECORD, Action.STAGE))
    for step in (partial(moved_base.rebase, base=base), *later):
        event = step(context)
        if not isinstance(event, ev.Rebase | ev.Record | ev.Stage):
            return context, []
        events.append(event)
        context = context.at(apply(context.status, event))
    approval = context.status.approval
    is_approved = approval and approval.digest == context.content().digest()
    return context, events if is_approved else []


def _cancel(trials: list[_Trial], keep: int = 0) -> None:
    while len(trials) > keep:
        trial = trials.pop()
        trial.running.close()
        trial.context.progress.stopped(trial.context.id)


def land_in_turn(project: Project, cycle_id: str, plugins: Plugins, progress: Progress) -> Status:
    """Land a cycle while the owner waits, after the approved cycles that are ahead of it."""
    tried: set[str] = set()
    while first := next((s for s in _up_to(project, cycle_id) if s.id not in tried), None):
        with ExitStack() as lock:
            try:
                lock.enter_context(project.driving(first.id, wait=1))
            except Busy:  # Another run is landing it. Look again, in case it has dropped out.
                continue
            tried.add(first.id)
            # A fault of a cycle ahead is for `run` to report, and mustn't stop this one.
            with suppress(*([] if first.id == cycle_id else [CyclegateError])):
                driver.drive(project, first.id, plugins, progress, attended=True)
    return project.log.ledger[cycle_id]


def _up_to(project: Project, cycle_id: str) -> list[Status]:
    """Return the cycles that can land before this one, and then itself, if it is still queued."""
    ledger = project.log.read()
    own, queue = ledger[cycle_id], ledger.queue()
    if own not in queue:
        return []
    tip = project.target(own.branch)
    ahead = [
        status
        for status in queue[: queue.index(own)]
        if status.lands_on == own.lands_on and not waiting.is_backing_off(project, status, tip)
    ]
    return [*ahead, own]
