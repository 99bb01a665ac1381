"""Takes one cycle as far as it can go.

The loop asks ``next_action`` what the cycle needs, runs that step, and logs the event that it
returns. A step that can't succeed raises, and the exception becomes an event too.
"""

import time

from cyclegate import diagnostics
from cyclegate.config import limits
from cyclegate.engine import (
    admission,
    broken_setup,
    findings,
    landing,
    moved_base,
    provenance,
    refusals,
    reproduction,
    rounds,
    second_opinion,
    stacks,
    steps,
    waiting,
)
from cyclegate.engine.context import Carryover, CycleContext, Plugins
from cyclegate.engine.project import Project
from cyclegate.errors import SetupError
from cyclegate.git import history, packing
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.log import Superseded
from cyclegate.lifecycle.next_action import Action, next_action
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.status import Status
from cyclegate.lifecycle.values import replace
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Code, Delay, Held, Refusal, reason
from cyclegate.workspace import outputs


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
    """Drive a cycle until it has nothing to do, and return its status. The caller holds its lock.

    ``attended`` means that the owner is waiting for an approval to land, so the driver can sign
    commits. ``named`` means that the cycle was asked for by its id, so a waiting draft is replayed
    on a branch that has moved. ``commit`` is the commit that the queue expects it to land as.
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
    journal = context.journal
    if provenance.is_foreign(context.project, context.id):
        if not _next_action(context, None, named=named):
            return
        admission.admit(context.project, journal)
        context = context.at(journal.status)
    was_approved, replays = context.status.approval is not None, 0
    event: ev.Event | None = None
    while action := _next_action(context, event, named=named):
        event = take_step(action, context, carryover, is_first=event is None)
        replays += isinstance(event, ev.Replay | ev.Rebase)
        if replays > limits.REPLAYS:
            return  # The branch moves faster than the checks run. The next run carries on.
        if not isinstance(event, ev.Build | ev.Bound):
            carryover.release()  # The build's workspace is needed only as far as the gate.
        if not _is_same_wait(journal.status, event):
            journal.append(event)
        if isinstance(event, ev.Wait | ev.Return):
            return
        if isinstance(event, ev.Build | ev.Drafted):
            waiting.forget(context.project, context.id)
        if was_approved and not journal.status.approval:
            return  # It has left the queue. Building it again now would delay the others.
        context = context.at(journal.status)


def _next_action(context: CycleContext, last: ev.Event | None, *, named: bool) -> Action | None:
    project, status = context.project, context.status
    # The branch is read before a build and at the draft. Between them the checks are left to
    # finish, or a busy branch would keep any cycle from reaching a draft.
    reads_branch = last is None or isinstance(last, ev.Refuse | ev.Drafted)
    footing = stacks.footing_of(project, status) if reads_branch else stacks.Footing(status.base)
    tip = footing.commit
    return next_action(
        status,
        tip,
        must_wait=stacks.must_wait(project, status, footing),
        # `approve` ignores a pause, but does only what lands approved work.
        paused=status.approval is None if context.attended else bool(project.log.ledger.paused),
        still_merges=lambda: bool(tip and not named and moved_base.still_merges(context, tip)),
    )


def _run(action: Action, context: CycleContext, carryover: Carryover) -> ev.Event:
    match action:
        case Action.BASELINE:
            return steps.baseline(context)
        case Action.BUILD:
            return steps.build(context, carryover)
        case Action.BOUND:
            return steps.bound(context)
        case Action.GATE:
            return steps.gate(context, carryover)
        case Action.RECORD:
            return steps.record(context)
        case Action.STAGE:
            return steps.stage(context)
        case Action.VERIFY:
            return steps.verify(context)
        case Action.DRAFT if second_opinion.is_due(context.terms, context.status):
            return second_opinion.beside_first_fix(context)
        case Action.DRAFT:
            return steps.draft(context)
        case Action.LAND:
            return landing.land(context) or moved_base.rebase(context, context.tip())

        case Action.REBASE:
            return moved_base.rebase(context, context.tip())
        case Action.REPLAY:
            return moved_base.replay(context)
        case Action.REAFFIRM:
            return ev.Reaffirm()
        case Action.UNBLOCK:
            return ev.Unblock()
        case Action.WAIT_FOR_STEP:
            assert context.status.registration.on
            return ev.Wait(waiting_for=(context.status.registration.on,))
        case Action.END_WAIT:
            return ev.Wait()

        case Action.REPRODUCE:
            return steps.build(context, carryover)
        case Action.FREEZE:
            return reproduction.freeze(context)
        case Action.CONSULT:
            return second_opinion.in_place_of_first_fix(context)

        case Action.BUILD_ROUND:
            return rounds.build(context, carryover)
        case Action.BOUND_ROUND:
            return rounds.bound(context)
        case Action.JUDGE_ROUND:
            return rounds.judge(context, carryover)
        case Action.CONCLUDE:
            return rounds.conclude(context)


def take_step(
    action: Action,
    context: CycleContext,
    carryover: Carryover | None = None,
    *,
    is_first: bool = False,
) -> ev.Event:
    """Run one step, and return the event for its success or its failure. The caller logs it."""
    started = time.monotonic()
    try:
        if is_first and action is not Action.UNBLOCK:
            _require_objects(context)
        with broken_setup.blaming_the_work(context):
            event = _run(action, context, carryover or Carryover())
    except Refusal as refusal:
        event = refusals.event_for(context.terms, context.journal.status, refusal)
    except findings.NeedsRuling as needed:
        event = ev.Block(findings=needed.store(context.project.git), keys=needed.keys)
    except Delay as delay:
        event = _on_delay(context, delay)
    except (SetupError, OSError) as error:
        event = _on_machine_error(context, error)
    _log_for_operator(context, action, event, time.monotonic() - started)
    return event


def _on_delay(context: CycleContext, delay: Delay) -> ev.Wait:
    held, output = None, None
    if isinstance(delay, Held):
        held, output = delay.refusal.reason, context.project.store_output(delay.refusal.output)
    # A commit that arrived during the checks may be the fix, so the next run tries it at once.
    footing = stacks.footing_of(context.project, context.status)
    may_be_fixed = held and footing.commit != context.terms.base
    if delay.back_off and not may_be_fixed:
        waiting.lengthen_backoff(context.project, context.status)
    refund = context.journal.attempt_is_open
    return ev.Wait(reason=delay.reason, refund=refund, held=held, output=output)


def _on_machine_error(context: CycleContext, error: SetupError | OSError) -> ev.Wait:
    waiting.lengthen_backoff(context.project, context.status)
    # An OSError's file name would differ from run to run, and each wait would be logged again.
    text = str(error) if isinstance(error, SetupError) else f"{error.strerror or error}."
    refund = context.journal.attempt_is_open and not context.journal.status.candidates.carried
    return ev.Wait(reason=reason(Code.SETUP_ERROR, text), refund=refund)


def _require_objects(context: CycleContext) -> None:
    """Raise SetupError if this clone lacks the work. Git would read a missing tree as empty."""
    if not history.has_all(context.project.git, sorted(context.status.needed_objects)):
        refs = f"refs/cyclegate/{context.id}/*"
        raise SetupError(
            "This repository has the cycle's log, but not its files. Fetch them from the "
            f"repository where it ran: `git fetch origin '{refs}:{refs}'`."
        )


def _is_same_wait(status: Status, event: ev.Event) -> bool:
    """Whether the event only repeats the cycle's current wait, and so needn't be logged."""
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
