"""Where checks run, and how many at once.

A check that is ``parallel`` needs nothing that another leaves behind, so it can have a copy of the
tree to itself, here or on a worker. The others share one workspace, and each runs alone.
"""

from collections.abc import Generator, Sequence
from concurrent.futures import wait
from functools import partial

from cyclegate.config.policy import Workers
from cyclegate.engine.checking import Check, Checked, Copy, check_copy, run_check
from cyclegate.engine.context import CycleContext
from cyclegate.errors import SetupError
from cyclegate.sandbox.runner import in_background
from cyclegate.trust.verdicts import Verdict, worst
from cyclegate.workspace.workspace import Workspace, WorkspaceFactory


def run_checks(
    context: CycleContext, workspace: Workspace, checks: Sequence[Check]
) -> Generator[tuple[Check, Checked], None, None]:
    """In order. The caller stops at the first that isn't clear, which ends those after it."""
    workers = context.policy.workers
    apart = [number for number, check in enumerate(checks) if check.parallel]
    if not workers and min(context.jobs, len(apart)) < 2:
        apart = []
    first = apart[0] if apart else len(checks)
    for check in checks[:first]:
        yield check, run_check(workspace, check.task)
    if not apart:
        return
    tree = context.work.tree if workspace is context.workspace else workspace.tree
    copies = [Copy(label=workspace.phase, tree=tree, check=checks[number].task) for number in apart]
    with in_background(
        partial(run_copy, workspace.factory, workers), copies, context.jobs
    ) as futures:
        answers = iter(futures)
        for check in checks[first:]:
            if check.parallel:
                yield check, _as_in_workspace(context, workspace, check, next(answers).result())
            else:
                wait(futures)
                yield check, run_check(workspace, check.task)


def run_copy(factory: WorkspaceFactory, workers: Workers | None, copy: Copy) -> Checked:
    if workers is None:
        return check_copy(factory, copy)
    from cyclegate.workers.client import check_on_worker

    return check_on_worker(factory, workers, copy)


def workers_for(context: CycleContext, check: Check) -> Workers | None:
    return context.policy.workers if check.parallel else None


def _as_in_workspace(
    context: CycleContext, workspace: Workspace, check: Check, checked: Checked
) -> Checked:
    """A copy lacks the ignored files that the build left, and a gate may have failed for that.

    Then it passes in the build's workspace and fails on the staged tree, where the refusal names
    those files. On the staged tree no check gets a second try.
    """
    verdict = checked.result.verdict
    if verdict is Verdict.PASS or workspace is not context.workspace or not context.work.ignored:
        return checked
    try:
        again = run_check(workspace, check.task)
    except SetupError:  # Only the workers may have its program.
        return checked
    return checked if worst(verdict, again.result.verdict) is again.result.verdict else again
