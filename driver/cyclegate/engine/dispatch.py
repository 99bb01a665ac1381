"""Decides where each check runs, and how many run at once."""

from collections.abc import Generator, Sequence
from concurrent.futures import wait
from enum import Enum, auto
from functools import partial

from cyclegate.engine.checking import Check, Checked, Copy, run_check, run_copy
from cyclegate.engine.context import CycleContext
from cyclegate.errors import SetupError
from cyclegate.sandbox.runner import in_background
from cyclegate.trust.verdicts import Verdict, worst
from cyclegate.workspace.workspace import Workspace


class Place(Enum):
    """The kind of workspace that a set of checks runs in."""

    BUILD = auto()
    """The build's own workspace, which also has the ignored files that the build left."""
    CHECKOUT = auto()
    """A clean checkout of the work."""
    STAGED = auto()
    """A clean checkout of the staged tree."""


def run_checks(
    context: CycleContext, workspace: Workspace, place: Place, checks: Sequence[Check]
) -> Generator[tuple[Check, Checked], None, None]:
    """Yield each check's outcome, in order. Closing the generator ends those still running.

    A ``parallel`` check needs nothing that another leaves behind, so it can have its own copy of
    the tree, here or on a worker. The other checks share the workspace, and run one at a time.
    """
    workers = context.workers
    parallel = [check for check in checks if check.parallel]
    if not workers and min(context.jobs, len(parallel)) < 2:
        parallel = []
    first = checks.index(parallel[0]) if parallel else len(checks)
    for check in checks[:first]:
        yield check, run_check(workspace, check.task)
    if not parallel:
        return
    copies = [_copy(context, workspace, place, check) for check in parallel]
    lacks_files = place is Place.BUILD and bool(context.work.ignored)
    run = partial(run_copy, workspace.factory, workers)
    with in_background(run, copies, context.jobs) as futures:
        pending = iter(futures)
        for check in checks[first:]:
            if check.parallel:
                checked = next(pending).result()
                yield check, _retry_in_build(workspace, check, checked) if lacks_files else checked
            else:
                wait(futures)
                yield check, run_check(workspace, check.task)


def run_again(context: CycleContext, workspace: Workspace, place: Place, check: Check) -> Checked:
    """Repeat a check. A parallel one gets a new copy, which may be on a worker."""
    if not check.parallel:
        return run_check(workspace, check.task)
    return run_copy(workspace.factory, context.workers, _copy(context, workspace, place, check))


def _copy(context: CycleContext, workspace: Workspace, place: Place, check: Check) -> Copy:
    tree = context.work.tree if place is Place.BUILD else workspace.tree
    return Copy(label=workspace.phase, tree=tree, check=check.task)


def _retry_in_build(workspace: Workspace, check: Check, checked: Checked) -> Checked:
    """Repeat a failed check in the build's workspace, which has files that its copy lacked.

    If those ignored files were the cause, the check passes here and then fails on the staged tree,
    where the refusal names them. No check gets a second try on the staged tree.
    """
    verdict = checked.result.verdict
    if verdict is Verdict.PASS:
        return checked
    try:
        again = run_check(workspace, check.task)
    except SetupError:  # Perhaps only the workers have its program.
        return checked
    return checked if worst(verdict, again.result.verdict) is again.result.verdict else again
