"""Compares the tests that a check ran with those that it runs without the work.

The rules are in ``trust.test_lists``. This module makes the runs that they need.
"""

import dataclasses
import posixpath
import re

from msgspec.structs import replace

from cyclegate.config import commands, limits
from cyclegate.config.commands import CRITERION
from cyclegate.engine import memory
from cyclegate.engine.checking import Check, Checked, Copy, run_copy
from cyclegate.engine.context import CycleContext
from cyclegate.errors import SetupError
from cyclegate.git import trees
from cyclegate.text import listed
from cyclegate.trust.changes import Oid, is_test
from cyclegate.trust.early_stops import PYTEST_KEEPS_GOING, without_early_stop
from cyclegate.trust.junit import Case, Listing, Mark
from cyclegate.trust.reports import REPORT, require_junit
from cyclegate.trust.test_lists import Comparison, Files, compare
from cyclegate.trust.verdicts import Result, Verdict, may_continue
from cyclegate.workspace.outputs import tail


def compare_tests(context: CycleContext, check: Check, checked: Checked, tree: Oid) -> Result:
    """Fail a passing check if tests that ran on ``tree`` have vanished or are skipped.

    Raises SetupError if there is no way to get the complete list of those tests.
    """
    result = require_junit(checked.result, checked.report) if check.junit else checked.result
    if not may_continue(result):
        return result
    # A kept run can clear the work. Only a new one can count against it.
    if kept := memory.recall_pass(context, check, tree):
        runs = context.base_runs.assuming(tree, check.task.name, kept)
        with_kept = dataclasses.replace(context, base_runs=runs)
        if may_continue(compared := _compare_runs(with_kept, check, checked, result, tree)):
            return compared
    return _compare_runs(context, check, checked, result, tree)


def _compare_runs(
    context: CycleContext, check: Check, checked: Checked, result: Result, tree: Oid
) -> Result:
    if checked.listing:
        return _compare_listings(context, check, result, checked.listing, tree)
    if _may_write_junit(context, check, checked, tree):
        base = run_without_work(context, check, tree)
        if base.listing:
            cause = "it wrote no JUnit report, though it did before the work"
            return replace(result, verdict=Verdict.FAIL, cause=cause)
        crashed = base.result.verdict is Verdict.ERROR and not base.report
        if crashed and result.name != CRITERION and memory.mentions(context, check, REPORT):
            raise _no_list_error(context, check, base)
    return result


def run_without_work(context: CycleContext, check: Check, tree: Oid, label: str = "") -> Checked:
    """Run a check on a tree that lacks the work, or return its earlier result there.

    A ``label`` asks for a further run, which is remembered apart from the first.
    """
    task, changed = check.task, context.changed_paths
    name = f"{task.name} {label}".strip()
    if checked := context.base_runs.get(tree, name, changed):
        return checked
    copy = Copy(label=label or "base", tree=trees.tree_of(context.git, tree), check=task)
    checked = run_copy(context.factory(0), context.workers_for(check), copy)
    if checked.result.timed_out:
        raise SetupError(f"{task.name} {checked.result.cause} on the base. Give it more time.")
    context.base_runs.add(tree, name, changed, checked)
    if not label:
        memory.remember_run(context, check, tree, checked)
    return checked


def _compare_listings(
    context: CycleContext, check: Check, result: Result, after: Listing, tree: Oid
) -> Result:
    if "*" in context.cycle.acceptance.drops:
        return result
    found = _compare_with_tree(context, check, after, tree)
    if found.unlisted and not found.lost:
        # The work edited a test module that doesn't load on the base. Its old text may load now.
        edited = [change.path for change in context.work_changes if is_test(change.path)]
        old = trees.edit(context.git, context.work.tree, trees.entries(context.git, tree, edited))
        if old != context.work.tree:
            second = _compare_with_tree(context, check, after, old)
            found = found._replace(lost=second.lost, unlisted=second.unlisted)
    if found.lost:
        cause = "these tests vanished or were skipped, and acceptance.drops lacks them"
        return replace(result, verdict=Verdict.FAIL, cause=f"{cause}: {listed(found.lost)}")
    remarks = {
        "Skipped, in modules that didn't load without the work": found.accepted_skips,
        "Changed, with no earlier list of their tests to compare": found.unlisted,
        "Flaky, and passed on the runner's own rerun": [c.label for c in after.cases if c.flaky],
    }
    notes = (f"{remark}: {listed(names)}." for remark, names in remarks.items() if names)
    return replace(result, notes=(*result.notes, *notes))


def _compare_with_tree(
    context: CycleContext, check: Check, after: Listing, tree: Oid
) -> Comparison:
    before, files = _list_tests(context, check, tree, "base"), Files()
    if unloaded := {case.file for case in before.cases if case.mark is Mark.UNLOADED}:
        after = _without_early_exits(context, after, unloaded)
        files = Files(context.all_paths(context.work.tree), [c.path for c in context.work_changes])
    drops = context.cycle.acceptance.drops
    found = compare(before, after, drops, files)
    if not found.may_be_renamed:
        return found
    return compare(before, after, drops, files, _list_tests(context, check, tree, "base again"))


def _list_tests(context: CycleContext, check: Check, tree: Oid, label: str) -> Listing:
    """List every test that runs without the work. Raises SetupError if that can't be done."""
    first = run_without_work(context, check, tree, "" if label == "base" else label)
    if first.result.verdict is Verdict.ERROR:
        if check.task.name == CRITERION and context.cycle.acceptance.written:
            return Listing()  # Its program may be part of the work.
        raise _no_list_error(context, check, first)
    if first.listing is None:
        if first.result.exit == 0 or check.task.name == CRITERION:
            return Listing()  # Nothing is reported yet, or the criterion failed as it must.
        return _list_without_broken_files(context, check, tree, first, label)
    if not first.incomplete:
        return first.listing
    whole = run_without_work(
        context, _without_early_stop(context, check), tree, f"{label}, to the end"
    )
    if whole.incomplete or whole.listing is None:
        raise _no_list_error(context, check, whole)
    return whole.listing


def _without_early_stop(context: CycleContext, check: Check) -> Check:
    """Return the check without the options that stop a runner at a failure."""
    task, name = check.task, "PYTEST_ADDOPTS"
    options = without_early_stop(f" {context.policy.workspace.env.get(name, '')}")
    env = {name: f"{options} {PYTEST_KEEPS_GOING}"}
    command = without_early_stop(commands.written(task.command))
    return replace(check, task=replace(task, command=command, env={**task.env, **env}))


def _list_without_broken_files(
    context: CycleContext, check: Check, tree: Oid, failed: Checked, label: str
) -> Listing:
    """List the tests of a base on which one test that doesn't compile stops them all.

    The test files that the output names are left out, and count as modules that didn't load.
    """
    tests = list(filter(is_test, context.all_paths(tree)))
    if not tests and not any(change.old for change in context.work_changes):
        return Listing()  # A new project.
    named = set(re.findall(r"[\w.-]+\.\w+", tail(failed.output, limits.OUTPUT_BYTES)))
    if broken := [path for path in tests if posixpath.basename(path) in named]:
        rest = trees.edit(context.git, tree, dict.fromkeys(broken))
        run = run_without_work(context, check, rest, f"{label}, without broken tests")
        if run.listing and not run.incomplete:
            modules = (Case(label=p, name=p, file=p, mark=Mark.UNLOADED) for p in broken)
            return replace(run.listing, cases=(*run.listing.cases, *modules))
    raise _no_list_error(context, check, failed)


def _without_early_exits(context: CycleContext, listing: Listing, modules: set[str]) -> Listing:
    """Leave out the modules that Node reports as passed although none of their tests ran."""

    def exited_early(case: Case) -> bool:
        if case.mark is not Mark.PASSED or case.name not in modules:
            return False
        return b"node:test" in (trees.read(context.git, context.work.tree, case.name) or b"")

    return replace(listing, cases=tuple(c for c in listing.cases if not exited_early(c)))


def _no_list_error(context: CycleContext, check: Check, run: Checked) -> SetupError:
    return SetupError(
        f"The driver can't tell whether the work removes tests, because {check.task.name} gave no "
        f"complete list of them on the base: {run.incomplete}. Make it run to the end there. "
        f"See `cyclegate logs {context.id}`."
    )


def _may_write_junit(context: CycleContext, check: Check, checked: Checked, tree: Oid) -> bool:
    """Whether a check that wrote no JUnit report with the work might write one without it."""
    if context.base_runs.get(tree, check.task.name, context.changed_paths):
        return True
    if check.task.name == CRITERION and context.status.baseline:
        return context.status.baseline.tests is not None
    return not checked.report and memory.mentions(context, check, REPORT)
