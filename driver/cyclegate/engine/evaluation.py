"""``evaluate``, the one way to run checks. It knows no cycle, only a base and a tree.

It decides where each check runs, and how many run at once. What a failure means is for its
callers to decide: see ``judging``.
"""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec import Struct, field

from cyclegate.config.commands import CRITERION
from cyclegate.engine.checking import Check, Checked, Copy, RemoteRunner, check_copy, run_check
from cyclegate.engine.outside import Outside
from cyclegate.engine.runs import RunKey, Runs, key_of_run
from cyclegate.errors import SetupError
from cyclegate.git import trees
from cyclegate.git.command import Git
from cyclegate.lifecycle.values import replace
from cyclegate.sandbox.runner import in_background, result_of, wait_for
from cyclegate.state_files import StateFile
from cyclegate.trust.changes import Oid
from cyclegate.trust.reports import REPORT, Report
from cyclegate.trust.verdicts import Result, Verdict
from cyclegate.workspace import changed_paths
from cyclegate.workspace.workspace import Task, Workspace, WorkspaceFactory


class Base(Struct, frozen=True):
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
    outside: Outside = field(default_factory=Outside)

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

    def stamp(self, check: Check) -> str | None:
        return self.outside.stamp(self.factory, check.task)


def evaluate(
    base: Base,
    tree: Oid,
    checks: Sequence[Check],
    label: str,
    *,
    workspace: Workspace | None = None,
    change: Task | None = None,
) -> "Evaluation":
    """Run checks on a tree. Iterating gives each one's verdict, tests and output, in order.

    The gates share one clean checkout, as the steps of a CI job do, and each starts only when its
    result is asked for. The criterion has a checkout of its own, because no CI job will run it
    first. A ``parallel`` check needs nothing that another leaves behind, so it can have its own
    too, here or on a worker.

    Args:
        base: What git shows the checks as the commit that the tree changes.
        tree: A tree, or a commit.
        checks: The checks to run.
        label: Names the run in progress reports and in the files of output.
        workspace: A checkout of the tree that is already open. The criterion and the gates then
            share that one.
        change: A command that changes the checkout first. Each check then gets its own copy.

    Raises:
        SetupError: A check couldn't be run, through no fault of the tree.
        Spoiled: The ``change`` failed, or changed nothing.
    """
    return Evaluation(base, trees.tree_of(base.git, tree), checks, label, workspace, change)


class Evaluation(Struct):
    """The checks of one ``evaluate``. Closing it ends those that are still running."""

    base: Base
    tree: Oid
    checks: Sequence[Check]
    label: str
    workspace: Workspace | None
    """The checkout that the gates share, while one is open."""
    change: Task | None
    _checkout: ExitStack = field(default_factory=ExitStack)
    _background: ExitStack = field(default_factory=ExitStack)

    def __iter__(self) -> Iterator[Checked]:
        side_by_side = _checks_to_run_apart(self.base, self.checks)
        if self.change:
            side_by_side = list(self.checks)
        futures: Sequence[Future[Checked]] = ()
        with closing(self):
            for check in self.checks:
                if check not in side_by_side:
                    wait_for(futures)
                    yield self._run_in_order(check, check)
                elif len(side_by_side) == 1:
                    yield self._run_in_copy(check)
                else:
                    if not futures:
                        running = in_background(self._run_in_copy, side_by_side, self.base.jobs)
                        futures = self._background.enter_context(running)
                    yield result_of(futures[side_by_side.index(check)])

    def again(self, check: Check, variant: Check | None = None) -> Checked:
        """Run a check again, or a ``variant`` in its place, without what its last run left.

        The shared checkout is replaced, so the later gates see only what this run leaves.
        """
        self._checkout.close()
        self.workspace = None
        if check.parallel:
            return self._run_in_copy(variant or check)
        return self._run_in_order(check, variant or check)

    def close(self) -> None:
        with self._checkout:
            self._background.close()

    def _run_in_order(self, check: Check, variant: Check) -> Checked:
        if not self.workspace:
            if check.task.name == CRITERION or check.earlier:
                return self._run_in_copy(variant)
            opened = self.base.factory.open(self.tree, self.label)
            self.workspace = self._checkout.enter_context(opened)
            for earlier in gates_before(check, self.checks):  # It may need the files they leave.
                run_check(self.workspace, _task_of(self.base, earlier, self.tree))
        return run_check(self.workspace, _task_of(self.base, variant, self.tree))

    def _run_in_copy(self, check: Check) -> Checked:
        base, task = self.base, _task_of(self.base, check, self.tree)
        copy = Copy(label=self.label, tree=self.tree, change=self.change, check=task)
        copy = replace(copy, earlier=check.earlier)
        if base.workers and check.parallel:
            return base.workers(base.factory, copy)
        return check_copy(base.factory, copy)


def gates_before(check: Check, checks: Sequence[Check]) -> list[Check]:
    """Return the gates that run before a check, and may leave files for it."""
    earlier = checks[: checks.index(check)]
    return [each for each in earlier if not each.parallel and each.task.name != CRITERION]


def _checks_to_run_apart(base: Base, checks: Sequence[Check]) -> list[Check]:
    parallel = [check for check in checks if check.parallel]
    would_be_quicker = base.workers or min(base.jobs, len(parallel)) > 1
    return parallel if would_be_quicker else []


def _task_of(base: Base, check: Check, tree: Oid) -> Task:
    """Give a check the changed paths only if it is known to use them.

    Otherwise a run that they had narrowed could be kept as the base's whole list of tests.
    """
    uses_them = check.uses(changed_paths.CHANGED, base.factory, tree)
    return replace(check.task, gets_changed_paths=uses_them)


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
    stamp = base.stamp(check) if checked.listing else None
    base.runs.add_recent(base.key(check, tree, label), checked, stamp)
    if not label:
        keep_run(base, check, tree, checked)
    return checked


def earlier_run(base: Base, check: Check, tree: Oid, label: str = "") -> Checked | None:
    """Return what ``run_without_work`` would, if that takes no new run."""
    if recent := base.runs.recent(base.key(check, tree, label)):
        checked, stamp = recent
        if stamp is None or stamp == base.stamp(check):
            return checked
    if base.uses_kept_runs and not label:
        return kept_pass(base, check, tree)
    return None


class _Pass(StateFile, frozen=True):
    result: Result | None = None
    report: Report | None = None
    stamp: str = ""


def kept_pass(base: Base, check: Check, tree: Oid) -> Checked | None:
    """Return a gate's pass on a tree from an earlier tick, if one was kept."""
    if check.task.name == CRITERION:
        return None
    found = base.runs.kept(base.key(check, tree), _Pass)
    if found.result is None or found.stamp != base.stamp(check):
        return None
    return Checked(found.result, Path(os.devnull), found.report)


def keep_run(base: Base, check: Check, tree: Oid, checked: Checked) -> None:
    """Keep a gate's run if it is a complete pass that holds for any change. Else drop the last."""
    if check.task.name == CRITERION:
        return
    key = base.key(check, tree)
    # If a gate might have written a report, it is also worth knowing that it wrote none.
    is_silent = not (check.junit or checked.report) and check.uses(REPORT, base.factory, tree)
    is_complete = is_silent or not checked.incomplete
    is_pass = checked.result.verdict is Verdict.PASS and not checked.result.known_failures
    may_be_kept = is_pass and is_complete and key.holds_for_any_change and key.is_repeatable
    if may_be_kept and (stamp := base.stamp(check)):
        base.runs.keep(key, _Pass(checked.result, checked.report, stamp))
    else:
        base.runs.discard(key)
