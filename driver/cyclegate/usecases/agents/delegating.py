"""An agent as the build. What it leaves is the work, whatever it says or exits with."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from cyclegate.core import events as ev
from cyclegate.core import limits
from cyclegate.core.changes import FILE, PROGRAM
from cyclegate.core.patterns import matches_any
from cyclegate.core.presets import PRESETS
from cyclegate.core.reasons import Code, Delay, Refusal
from cyclegate.core.spending import Stopped
from cyclegate.core.verdicts import Verdict
from cyclegate.effects.git import trees
from cyclegate.usecases.agents import sessions
from cyclegate.usecases.driving import feedback, judging
from cyclegate.usecases.driving.course import Course
from cyclegate.usecases.running.checking import run_check
from cyclegate.usecases.running.tasks import task
from cyclegate.usecases.running.workshop import Bench


def admit(course: Course, name: str) -> ev.Attempt:
    """The attempt to log, if the ceiling and the budget let the agent start."""
    assert course.cycle.build
    if problems := sessions.problems(course.cycle, course.policy):
        raise Delay(Code.SETUP_ERROR, problems[0])
    ceiling = sessions.forecast(course.project, course.policy, name, course.cycle)
    if not ceiling.permits:
        raise Delay(Code.CEILING, ceiling.sentence)
    sessions.require_room(course, name, task(name, (), course.cycle.build))
    override = ceiling.override if ceiling.is_exceeded else None
    return ev.Attempt(number=course.status.attempts + 1, override=override)


def run_agent(
    course: Course,
    bench: Bench,
    attempt: ev.Attempt,
    notes: list[str],
    take: Callable[[Sequence[str]], ev.Work],
) -> ev.Work:
    """``take`` gives the work that is in the workspace, which may hold none of these secrets."""
    build, outputs = course.cycle.build, bench.workshop.outputs
    assert build and build.agent
    sessions.require_ready(course, bench, build.agent)
    order = replace(
        task(f"agent {build.agent}", (), build),
        stdin=feedback.build_task(course).encode(),
        inputs={"CYCLEGATE_FEEDBACK": feedback.feedback(course).encode()},
    )
    files = _editable(course, build.agent)
    with sessions.session(course, bench, build.agent, order, files=files, attempt=attempt) as run:
        notes += run.notes
        if run.ran.outcome.timed_out:
            outputs.blame(run.ran.output)
            is_capped = run.ran.task.timeout < build.timeout
            cause = ", the rest of limits.time_per_cycle" if is_capped else ""
            raise Refusal(Code.TIMEOUT, f"The agent {run.name} {run.ran.ending}{cause}.")
        try:
            work = take(run.secrets)
        except Refusal:
            outputs.blame(None)
            raise
        has_changed = work.tree != work.start
        run.stopped = _stopped(run, has_changed)
        is_excused = run.stopped is Stopped.AT_ONCE or (run.stopped and _has_refunds(course))
    if is_excused and not (has_changed and _is_done(course, bench)):
        raise run.delay(course.id)
    outputs.blame(run.ran.output if run.ran.failed and not has_changed else None)
    if run.ran.failed:
        notes.append(f"The agent ended with {run.ran.ending}.")
        if not has_changed and course.status.registration.every:
            # No change would pass for "nothing to do".
            raise Refusal(Code.BUILD_FAILED, "The work changed nothing.")
    return work


def _stopped(run: sessions.Session, has_changed: bool) -> Stopped | None:
    said = run.account
    if said.obstacle is None:
        return None
    if has_changed or said.worked:
        return None if said.guessed else Stopped.MIDWAY
    return Stopped.APPARENTLY if said.guessed else Stopped.AT_ONCE


def _has_refunds(course: Course) -> bool:
    doubtful = (Stopped.MIDWAY, Stopped.APPARENTLY)
    return (
        sum(spend.stopped in doubtful for spend in course.status.spending) < limits.DOUBTFUL_REFUNDS
    )


def _is_done(course: Course, bench: Bench) -> bool:
    """Whether work that was cut short had got far enough to be worth judging."""
    acceptance = course.cycle.acceptance
    if acceptance.before == "pass":
        return False  # Half a refactoring would pass too.
    return run_check(bench, judging.criterion(course).task).result.verdict is Verdict.PASS


def _editable(course: Course, name: str) -> list[str]:
    preset = course.policy.agents[name].preset
    if not preset or not PRESETS[preset].takes_files:
        return []
    off_limits = course.off_limits()
    return [
        path
        for path, _, entry in course.changes(trees.empty_tree(course.git), course.start)
        if entry
        and entry.mode in (FILE, PROGRAM)
        and matches_any(course.cycle.allow, path)
        and not off_limits.why(path)
    ]
