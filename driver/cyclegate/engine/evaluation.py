"""``evaluate``, the one way to run checks. It knows no cycle, only a base and a tree.

It decides where each check runs, and how many run at once. What a failure means is for its
callers to decide: see ``judging``.
"""

import os
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from msgspec import structs

from cyclegate.config.commands import CRITERION
from cyclegate.engine.checking import Check, Checked, Copy, RemoteRunner, check_copy, run_check
from cyclegate.engine.runs import RunKey, Runs, key_of_run
from cyclegate.errors import SetupError
from cyclegate.git import trees
from cyclegate.git.command import Git
from cyclegate.sandbox.runner import in_background
from cyclegate.state_files import StateFile
from cyclegate.trust.changes import Oid
from cyclegate.trust.reports import REPORT, Report
from cyclegate.trust.verdicts import Result, Verdict
from cyclegate.workspace import changed_paths
from cyclegate.workspace.workspace import Task, Workspace, WorkspaceFactory


@dataclass(frozen=True)
class Base:
    """A commit that trees are checked against, with the means to run checks on them.

    It can be any commit: a branch's tip, another cycle's draft, or the rounds that were kept.
    """

    factory: WorkspaceFactory
    runs: Runs
    workers: RemoteRunner | None = None
    jobs: int = 1
    """How many checks may run side by side."""
    uses_kept_runs: bool = False
    """Whether a kept pass may stand in for a run. Then nothing may be held against the work."""

    @classmethod
    def of(cls, factory: WorkspaceFactory) -> "Base":
        """Return the factory's base, for running checks on this machine, one at a time."""
        return cls(factory, Runs(factory.repo))

    @property
    def commit(self) -> Oid:
        return self.factory.base

    @property
    def git(self) -> Git:
        return self.factory.repo.git

    @property
    def without_work(self) -> "Base":
        """The same base, for a run that belongs to no attempt."""
        return replace(self, factory=replace(self.factory, attempt=0, round=0, candidates=0))

    def key(self, check: Check, tree: Oid, label: str = "") -> RunKey:
        return key_of_run(self.factory, check, tree, label, has_workers=bool(self.workers))


def evaluate(
    base: Base,
    tree: Oid,
    checks: Sequence[Check],
    label: str,
    *,
    workspace: Workspace | None = None,
    change: Task | None = None,
) -> Generator[Checked, None, None]:
    """Run checks on a tree, and yield each one's verdict, tests and output, in order.

    The checks share one clean checkout, and each starts only when its result is asked for. A
    ``parallel`` check needs nothing that another leaves behind, so it can have a copy of its own,
    here or on a worker. Closing the generator ends those that are still running.

    Args:
        base: What git shows the checks as the commit that the tree changes.
        tree: A tree, or a commit.
        checks: The checks to run.
        label: Names the run in progress reports and in the files of output.
        workspace: A checkout of the tree that is already open, to use in place of a clean one.
        change: A command that changes the checkout first. Each check then gets its own copy.

    Raises:
        SetupError: A check couldn't be run, through no fault of the tree.
        Spoiled: The ``change`` failed, or changed nothing.
    """
    tree = trees.tree_of(base.git, tree)
    apart = list(checks) if change else _checks_to_run_apart(base, checks)
    futures: Sequence[Future[Checked]] = ()
    pending: Iterator[Future[Checked]] = iter(())
    run_apart = partial(_run_in_copy, base, tree, label, change)
    with ExitStack() as stack:
        for check in checks:
            if check not in apart:
                wait(futures)
                workspace = workspace or stack.enter_context(base.factory.open(tree, label))
                yield run_check(workspace, _task_of(base, check, tree))
            elif len(apart) == 1:
                yield run_apart(check)
            else:
                if not futures:
                    futures = stack.enter_context(in_background(run_apart, apart, base.jobs))
                    pending = iter(futures)
                yield next(pending).result()


def _checks_to_run_apart(base: Base, checks: Sequence[Check]) -> list[Check]:
    parallel = [check for check in checks if check.parallel]
    would_be_quicker = base.workers or min(base.jobs, len(parallel)) > 1
    return parallel if would_be_quicker else []


def _run_in_copy(base: Base, tree: Oid, label: str, change: Task | None, check: Check) -> Checked:
    copy = Copy(label=label, tree=tree, change=change, check=_task_of(base, check, tree))
    if base.workers and check.parallel:
        return base.workers(base.factory, copy)
    return check_copy(base.factory, copy)


def _task_of(base: Base, check: Check, tree: Oid) -> Task:
    """Give a check the changed paths only if it is known to use them.

    Otherwise a run that they had narrowed could be kept as the base's whole list of tests.
    """
    uses_them = check.uses(changed_paths.CHANGED, base.factory, tree)
    return structs.replace(check.task, gets_changed_paths=uses_them)


def run_without_work(base: Base, check: Check, tree: Oid, label: str = "") -> Checked:
    """Run a check on a tree that lacks the work, or return its earlier result there.

    A ``label`` asks for a further run, which is remembered apart from the first.
    """
    if earlier := earlier_run(base, check, tree, label):
        return earlier
    [checked] = evaluate(base.without_work, tree, [check], label or "base")
    if checked.result.timed_out:
        raise SetupError(
            f"{check.task.name} {checked.result.cause} on the base. Give it more time."
        )
    base.runs.add_recent(base.key(check, tree, label), checked)
    if not label:
        keep_run(base, check, tree, checked)
    return checked


def earlier_run(base: Base, check: Check, tree: Oid, label: str = "") -> Checked | None:
    """Return what ``run_without_work`` would, if that takes no new run."""
    if recent := base.runs.recent(base.key(check, tree, label)):
        return recent
    if base.uses_kept_runs and not label:
        return kept_pass(base, check, tree)
    return None


class _Pass(StateFile, frozen=True):
    result: Result | None = None
    report: Report | None = None


def kept_pass(base: Base, check: Check, tree: Oid) -> Checked | None:
    """Return a gate's pass on a tree from an earlier tick, if one was kept."""
    if check.task.name == CRITERION:
        return None
    found = base.runs.kept(base.key(check, tree), _Pass)
    return Checked(found.result, Path(os.devnull), found.report) if found.result else None


def keep_run(base: Base, check: Check, tree: Oid, checked: Checked) -> None:
    """Keep a gate's run if it is a complete pass that holds for any change. Else drop the last."""
    if check.task.name == CRITERION:
        return
    key = base.key(check, tree)
    # If a gate might have written a report, it is also worth knowing that it wrote none.
    is_silent = not (check.junit or checked.report) and check.uses(REPORT, base.factory, tree)
    is_complete = is_silent or not checked.incomplete
    is_pass = checked.result.verdict is Verdict.PASS and not checked.result.known_failures
    if is_pass and is_complete and key.holds_for_any_change:
        base.runs.keep(key, _Pass(checked.result, checked.report))
    else:
        base.runs.discard(key)
