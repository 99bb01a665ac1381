"""Takes one cycle as far as it can go, and logs what comes of each step."""

from cyclegate.config import limits
from cyclegate.diagnostics import debug
from cyclegate.engine import findings, landing, waiting
from cyclegate.engine.context import CycleContext
from cyclegate.engine.project import Project
from cyclegate.engine.steps import STEPS
from cyclegate.errors import SetupError
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.log import Superseded
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.states import PINNED, State
from cyclegate.lifecycle.status import Status
from cyclegate.trust.reasons import Code, Delay, Refusal, reason
from cyclegate.workspace import outputs


def drive(
    project: Project, cycle_id: str, progress: Progress, *, jobs: int = 1, attended: bool = False
) -> Status:
    """The caller holds the cycle's lock.

    ``attended`` is for an owner who waits on an approval: it can sign, and never starts a build.
    """
    outputs.sweep(project.repo)
    try:
        while True:
            context = CycleContext(project, project.log.read()[cycle_id], progress, jobs)
            try:
                with context.held:
                    _follow(context, attended)
                return context.status
            except Superseded:
                debug("superseded", cycle=cycle_id)
    finally:
        progress.stopped(cycle_id)


def _follow(context: CycleContext, attended: bool) -> None:
    replays = 0
    last: ev.Event | None = None
    while event := _outcome(context, last, attended):
        if isinstance(event, ev.Replay) and (replays := replays + 1) > limits.REPLAYS:
            return  # The branch moves faster than the checks run. The next run goes on.
        if not isinstance(event, ev.Build | ev.Bound):
            context.release()
        if not _is_known(context.status, event):
            context.append(event)
        if isinstance(event, ev.Wait | ev.Return):
            return
        if isinstance(event, ev.Build | ev.Drafted):
            waiting.clear_backoff(context.project, context.id)
        last = event


def _is_known(status: Status, event: ev.Event) -> bool:
    """A cycle that waits as it did before adds nothing to the log."""
    if not isinstance(event, ev.Wait) or event.refund:
        return False
    return (event.reason, event.waiting_for) == (status.delay, status.waiting_for)


def _outcome(context: CycleContext, last: ev.Event | None, attended: bool) -> ev.Event | None:
    try:
        return _step(context, last, attended)
    except Refusal as refusal:
        is_last = refusal.final or context.status.attempts >= context.max_attempts
        return (ev.Fail if is_last else ev.Refuse)(reason=refusal.reason)
    except findings.Unruled as unruled:
        keys = tuple(dict.fromkeys(finding.key for finding in unruled.findings))
        return ev.Block(findings=findings.store(context.git, unruled.findings), keys=keys)
    except Delay as delay:
        if delay.back_off:
            waiting.lengthen_backoff(context.project, context.status)
        return ev.Wait(reason=delay.reason, refund=context.counted)
    except (SetupError, OSError) as error:
        waiting.lengthen_backoff(context.project, context.status)
        # A file's name in the message would change from run to run, and each would be logged.
        text = str(error) if isinstance(error, SetupError) else f"{error.strerror or error}."
        refund = context.counted and not context.status.carried
        return ev.Wait(reason=reason(Code.SETUP_ERROR, text), refund=refund)


def _step(context: CycleContext, last: ev.Event | None, attended: bool) -> ev.Event | None:
    status = context.status
    if status.state is State.APPROVED:
        return landing.land(context, attended=attended)
    if status.approval is None if attended else context.project.log.ledger.paused:
        return None
    # A move in the midst of the checks is noticed at the draft, and one before a build at once.
    if status.state in PINNED and (last is None or isinstance(last, ev.Refuse | ev.Drafted)):
        tip = context.project.tip(status.branch)
        if tip != status.base:
            context.project.rules(tip)  # A broken policy changes nothing, and costs no draft.
            return ev.Replay()
    if status.state is State.DRAFTED:
        if status.approval:
            return ev.Reaffirm()
        return ev.Wait() if status.delay else None
    if status.state is State.BLOCKED:
        return None if status.unruled else ev.Unblock()
    step = STEPS.get(status.state)
    return step(context) if step else None
