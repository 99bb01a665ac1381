"""Takes one cycle as far as it can go.

The loop is: ask ``next_action`` what the cycle needs, run that step, and log the event that comes
of it. A step that can't succeed raises, and ``take_step`` turns the exception into an event.
"""

import time
from collections.abc import Callable
from dataclasses import replace

from cyclegate import diagnostics
from cyclegate.config import limits
from cyclegate.engine import (
    admission,
    blaming,
    findings,
    landing,
    rebasing,
    reproducing,
    rounds,
    steps,
    waiting,
    writer,
)
from cyclegate.engine.context import Carryover, CycleContext, Plugins
from cyclegate.engine.project import Project
from cyclegate.errors import SetupError
from cyclegate.git import history, packing
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.log import Superseded
from cyclegate.lifecycle.next_action import Action, next_action
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Code, Delay, Held, Refusal, reason
from cyclegate.workspace import outputs

Step = Callable[[CycleContext, Carryover], ev.Event]

STEPS: dict[Action, Step] = {
    Action.BASELINE: lambda context, _: steps.baseline(context),
    Action.REPRODUCE: lambda context, left: steps.build(reproducing.within_tests(context), left),
    Action.FREEZE: lambda context, _: reproducing.freeze(context),
    Action.BUILD: steps.build,
    Action.BOUND: lambda context, _: steps.bound(context),
    Action.GATE: steps.gate,
    Action.BUILD_ROUND: rounds.build,
    Action.BOUND_ROUND: lambda context, _: rounds.bound(context),
    Action.JUDGE_ROUND: rounds.judge,
    Action.CONCLUDE: lambda context, _: rounds.conclude(context),
    Action.RECORD: lambda context, _: steps.record(context),
    Action.STAGE: lambda context, _: steps.stage(context),
    Action.VERIFY: lambda context, _: steps.verify(context),
    Action.DRAFT: lambda context, _: steps.draft(context),
    Action.LAND: lambda context, _: landing.land(context) or _rebase(context),
    Action.REBASE: lambda context, _: _rebase(context),
    Action.REPLAY: lambda context, _: rebasing.replay(context),
    Action.REAFFIRM: lambda *_: ev.Reaffirm(),
    Action.UNBLOCK: lambda *_: ev.Unblock(),
    Action.END_WAIT: lambda *_: ev.Wait(),
}


def _rebase(context: CycleContext) -> ev.Event:
    return rebasing.rebase(context, context.tip())


def drive(
    project: Project,
    cycle_id: str,
    plugins: Plugins,
    progress: Progress,
    *,
    jobs: int = 1,
    attended: bool = False,
    named: bool = False,
    commit: Oid | None = None,
) -> Status:
    """Drive a cycle until it rests, and return its status. The caller holds the cycle's lock.

    ``attended`` means that the owner is waiting for an approval to land, so the driver can sign
    commits. ``named`` means that the cycle was asked for by its id, so a waiting draft is replayed
    on a branch that has moved. ``commit`` is what the queue expects the cycle to land as.
    """
    outputs.sweep(project.repo)
    packing.pack_if_due(project.repo)
    try:
        while True:
            context = CycleContext.of(project, project.log.read()[cycle_id], plugins, progress)
            context = replace(context, jobs=jobs, attended=attended, commit=commit)
            carryover = Carryover()
            try:
                with carryover.resources:
                    _take_steps(context, carryover, named=named)
                return context.journal.status
            except Superseded:  # The owner decided something meanwhile. Start from that.
                diagnostics.debug("superseded", cycle=cycle_id)
    finally:
        progress.stopped(cycle_id)


def _take_steps(context: CycleContext, carryover: Carryover, *, named: bool) -> None:
    journal, replays = context.journal, 0
    is_foreign = writer.is_foreign(context.project, context.id)
    if is_foreign and _next_action(context, None, named=named):
        admission.admit(context)
        context = context.at(journal.status)
    elif is_foreign:
        return
    was_approved = context.status.approval is not None
    event: ev.Event | None = None
    while action := _next_action(context, event, named=named):
        event = take_step(action, context, carryover, is_first=event is None)
        if isinstance(event, ev.Replay | ev.Rebase) and (replays := replays + 1) > limits.REPLAYS:
            return  # The branch moves faster than the checks run. The next run carries on.
        if not isinstance(event, ev.Build | ev.Bound):
            carryover.release()
        if not _repeats_the_wait(journal.status, event):
            journal.append(event)
        if isinstance(event, ev.Wait | ev.Return):
            return
        if isinstance(event, ev.Build | ev.Drafted):
            waiting.forget(context.project, context.id)
        if was_approved and not journal.status.approval:
            return  # It has left the queue. Building it again now would hold up the others.
        context = context.at(journal.status)


def _next_action(context: CycleContext, last: ev.Event | None, *, named: bool) -> Action | None:
    project, status = context.project, context.status
    # The branch is read before a build and at the draft. Between them the checks are left to
    # finish, or a busy branch would keep any cycle from reaching a draft.
    reads_branch = last is None or isinstance(last, ev.Refuse | ev.Drafted)
    tip = project.target(status.branch) if reads_branch else status.base
    stopped = status.approval is None if context.attended else bool(project.log.ledger.paused)
    action = next_action(status, tip, stopped=stopped)
    if action is Action.REPLAY and status.state is State.DRAFTED and tip and not named:
        return next_action(status, tip, merges=rebasing.still_applies(context, tip))
    return action


def take_step(
    action: Action,
    context: CycleContext,
    carryover: Carryover | None = None,
    *,
    is_first: bool = False,
) -> ev.Event:
    """Run one step, and return the event for its success or its failure. The caller logs it."""
    started = time.monotonic()
    event = _outcome(action, context, carryover or Carryover(), is_first=is_first)
    _log_for_operator(context, action, event, time.monotonic() - started)
    return event


def _outcome(
    action: Action, context: CycleContext, carryover: Carryover, *, is_first: bool
) -> ev.Event:
    journal = context.journal
    try:
        if is_first and action is not Action.UNBLOCK:
            _require_objects(context)
        if action in (Action.RECORD, Action.STAGE):
            with blaming.sparing_verified_work(context):
                return STEPS[action](context, carryover)
        return STEPS[action](context, carryover)
    except Refusal as refusal:
        return _refused(context, refusal)
    except findings.NeedsRuling as needed:
        keys = tuple(dict.fromkeys(finding.key for finding in needed.findings))
        return ev.Block(findings=findings.store(context.git, needed.findings), keys=keys)
    except Delay as delay:
        held = delay.refusal if isinstance(delay, Held) else None
        # A commit that arrived during the checks may be the fix, so it mustn't be waited out.
        is_stale = held and context.project.target(context.status.branch) != context.base
        if delay.back_off and not is_stale:
            waiting.lengthen_backoff(context.project, journal.status)
        return ev.Wait(reason=delay.reason, refund=journal.attempt_is_open, held=held)
    except (SetupError, OSError) as error:
        waiting.lengthen_backoff(context.project, journal.status)
        # An OSError's file name would differ from run to run, and each wait would be logged again.
        text = str(error) if isinstance(error, SetupError) else f"{error.strerror or error}."
        refund = journal.attempt_is_open and not journal.status.carried
        return ev.Wait(reason=reason(Code.SETUP_ERROR, text), refund=refund)


def _refused(context: CycleContext, refusal: Refusal) -> ev.Event:
    """Send the work back for another build, or fail the cycle if it can't have one."""
    status = context.journal.status
    is_from_rounds = status.registration.rounds and not status.revision
    if refusal.final or status.is_owners_work or is_from_rounds:
        return ev.Fail(reason=refusal.reason)
    # Work that is drafted beside its rivals must expect to lose to one of them.
    is_overtaken = status.was_verified or refusal.reason.code is Code.CONFLICT
    is_free = context.policy.landing.overlap == "draft" and status.rebuilds < limits.REBUILDS
    if is_overtaken and is_free and status.attempts:
        return ev.Refuse(reason=refusal.reason, refund=True)
    is_last = status.attempts >= context.max_attempts
    return (ev.Fail if is_last else ev.Refuse)(reason=refusal.reason)


def _require_objects(context: CycleContext) -> None:
    """A clone has the log without the work, and git would read a missing tree as an empty one."""
    if None in history.look_up(context.git, sorted(context.status.needed_objects)):
        refs = f"refs/cyclegate/{context.id}/*"
        raise SetupError(
            "This repository has the cycle's log, but not its files. Fetch them from the "
            f"repository where it ran: `git fetch origin '{refs}:{refs}'`."
        )


def _repeats_the_wait(status: Status, event: ev.Event) -> bool:
    """A cycle that is waiting for the same reason as before adds nothing to the log."""
    if not isinstance(event, ev.Wait) or event.refund:
        return False
    return (event.reason, event.waiting_for) == (status.delay, status.waiting_for)


def _log_for_operator(
    context: CycleContext, action: Action, event: ev.Event, seconds: float
) -> None:
    why = getattr(event, "reason", None)
    outcome = why.code if why else "ok" if event.step == action else event.step
    diagnostics.log_step(
        context.project.repo.state, cycle=context.id, step=action, seconds=seconds, outcome=outcome
    )
