"""Where checks run, and how many at once.

A check that is ``parallel`` needs nothing that another leaves behind, so it can have a copy of the
tree to itself, here or on a worker. The others share one workspace, and each runs alone.
"""

from collections.abc import Generator, Sequence
from concurrent.futures import wait
from functools import partial

from cyclegate.core.errors import SetupError
from cyclegate.core.schema.workers import Workers
from cyclegate.core.verdicts import Verdict, worst
from cyclegate.effects.threads import in_background
from cyclegate.usecases.driving.course import Course
from cyclegate.usecases.running.checking import Check, Checked, run_check
from cyclegate.usecases.running.copies import Copy, check_copy
from cyclegate.usecases.running.workshop import Bench, Workshop


def run_checks(
    course: Course, bench: Bench, checks: Sequence[Check]
) -> Generator[tuple[Check, Checked], None, None]:
    """In order. The caller stops at the first that isn't clear, which ends those after it."""
    workers = course.policy.workers
    apart = [number for number, check in enumerate(checks) if check.parallel]
    if not workers and min(course.jobs, len(apart)) < 2:
        apart = []
    first = apart[0] if apart else len(checks)
    for check in checks[:first]:
        yield check, run_check(bench, check.task)
    if not apart:
        return
    tree = course.work.tree if bench is course.bench else bench.tree
    copies = [Copy(label=bench.phase, tree=tree, check=checks[number].task) for number in apart]
    with in_background(partial(run_copy, bench.workshop, workers), copies, course.jobs) as futures:
        answers = iter(futures)
        for check in checks[first:]:
            if check.parallel:
                yield check, _as_in_workspace(course, bench, check, next(answers).result())
            else:
                wait(futures)
                yield check, run_check(bench, check.task)


def run_copy(workshop: Workshop, workers: Workers | None, copy: Copy) -> Checked:
    if workers is None:
        return check_copy(workshop, copy)
    from cyclegate.usecases.remote.sending import check_on_worker

    return check_on_worker(workshop, workers, copy)


def workers_for(course: Course, check: Check) -> Workers | None:
    return course.policy.workers if check.parallel else None


def _as_in_workspace(course: Course, bench: Bench, check: Check, checked: Checked) -> Checked:
    """A copy lacks the ignored files that the build left, and a gate may have failed for that.

    Then it passes in the build's workspace and fails on the staged tree, where the refusal names
    those files. On the staged tree no check gets a second try.
    """
    verdict = checked.result.verdict
    if verdict is Verdict.PASS or bench is not course.bench or not course.work.ignored:
        return checked
    try:
        again = run_check(bench, check.task)
    except SetupError:  # Only the workers may have its program.
        return checked
    return checked if worst(verdict, again.result.verdict) is again.result.verdict else again
