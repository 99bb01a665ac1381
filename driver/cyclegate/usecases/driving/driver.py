"""Takes one cycle as far as it can go, and logs what comes of each step."""

from cyclegate.core import events as ev
from cyclegate.core import limits
from cyclegate.core.errors import SetupError
from cyclegate.core.reasons import Code, Delay, Refusal, reason
from cyclegate.core.states import PINNED, State
from cyclegate.core.status import Status
from cyclegate.effects import outputs
from cyclegate.effects.diagnostics import debug
from cyclegate.effects.log import Superseded
from cyclegate.usecases.driving import backoff, findings, landing
from cyclegate.usecases.driving.course import Course
from cyclegate.usecases.driving.steps import STEPS
from cyclegate.usecases.progress import Progress
from cyclegate.usecases.project import Project


def drive(
    project: Project, cycle_id: str, progress: Progress, *, jobs: int = 1, attended: bool = False
) -> Status:
    """The caller holds the cycle's lock.

    ``attended`` is for an owner who waits on an approval: it can sign, and never starts a build.
    """
    outputs.sweep(project.repo)
    try:
        while True:
            course = Course(project, project.log.read()[cycle_id], progress, jobs)
            try:
                with course.held:
                    _follow(course, attended)
                return course.status
            except Superseded:
                debug("superseded", cycle=cycle_id)
    finally:
        progress.stopped(cycle_id)


def _follow(course: Course, attended: bool) -> None:
    replays = 0
    last: ev.Event | None = None
    while event := _outcome(course, last, attended):
        if isinstance(event, ev.Replay) and (replays := replays + 1) > limits.REPLAYS:
            return  # The branch moves faster than the checks run. The next run goes on.
        if not isinstance(event, ev.Build | ev.Bound):
            course.release()
        if not _is_known(course.status, event):
            course.append(event)
        if isinstance(event, ev.Wait | ev.Return):
            return
        if isinstance(event, ev.Build | ev.Drafted):
            backoff.clear(course.project, course.id)
        last = event


def _is_known(status: Status, event: ev.Event) -> bool:
    """A cycle that waits as it did before adds nothing to the log."""
    if not isinstance(event, ev.Wait) or event.refund:
        return False
    return (event.reason, event.waiting_for) == (status.delay, status.waiting_for)


def _outcome(course: Course, last: ev.Event | None, attended: bool) -> ev.Event | None:
    try:
        return _step(course, last, attended)
    except Refusal as refusal:
        is_last = refusal.final or course.status.attempts >= course.max_attempts
        return (ev.Fail if is_last else ev.Refuse)(reason=refusal.reason)
    except findings.Unruled as unruled:
        keys = tuple(dict.fromkeys(finding.key for finding in unruled.findings))
        return ev.Block(findings=findings.store(course.git, unruled.findings), keys=keys)
    except Delay as delay:
        if delay.back_off:
            backoff.lengthen(course.project, course.status)
        return ev.Wait(reason=delay.reason, refund=course.counted)
    except (SetupError, OSError) as error:
        backoff.lengthen(course.project, course.status)
        # A file's name in the message would change from run to run, and each would be logged.
        text = str(error) if isinstance(error, SetupError) else f"{error.strerror or error}."
        refund = course.counted and not course.status.carried
        return ev.Wait(reason=reason(Code.SETUP_ERROR, text), refund=refund)


def _step(course: Course, last: ev.Event | None, attended: bool) -> ev.Event | None:
    status = course.status
    if status.state is State.APPROVED:
        return landing.land(course, attended=attended)
    if status.approval is None if attended else course.project.log.ledger.paused:
        return None
    # A move in the midst of the checks is noticed at the draft, and one before a build at once.
    if status.state in PINNED and (last is None or isinstance(last, ev.Refuse | ev.Drafted)):
        tip = course.project.tip(status.branch)
        if tip != status.base:
            course.project.rules(tip)  # A broken policy changes nothing, and costs no draft.
            return ev.Replay()
    if status.state is State.DRAFTED:
        if status.approval:
            return ev.Reaffirm()
        return ev.Wait() if status.delay else None
    if status.state is State.BLOCKED:
        return None if status.unruled else ev.Unblock()
    step = STEPS.get(status.state)
    return step(course) if step else None
