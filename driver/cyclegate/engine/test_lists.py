"""Comparing the tests that a check ran with those that it runs without the work."""

from msgspec.structs import replace

from cyclegate.config import commands
from cyclegate.config.commands import CRITERION
from cyclegate.engine.checking import Check, Checked, Copy, run_copy
from cyclegate.engine.context import CycleContext
from cyclegate.engine.dispatch import workers_for
from cyclegate.errors import SetupError
from cyclegate.git import trees
from cyclegate.trust.changes import Oid
from cyclegate.trust.reports import REPORT, lost_tests, require_junit
from cyclegate.trust.verdicts import Result, Verdict, may_continue
from cyclegate.workspace.workspace import Task


def compare_tests(context: CycleContext, check: Check, checked: Checked, tree: Oid) -> Result:
    """Fail a passing check if tests that ran on ``tree`` have vanished or are skipped."""
    result = require_junit(checked.result, checked.report) if check.junit else checked.result
    if not may_continue(result):
        return result
    tests = checked.report.tests if checked.report else None
    if tests is None and not _may_write_junit(context, check.task, checked, tree):
        return result
    report = run_without_work(context, check, tree).report
    if report is None or report.tests is None:
        return result
    lost = lost_tests(report.tests, tests, context.cycle.acceptance.drops)
    return replace(result, verdict=Verdict.FAIL, cause=lost) if lost else result


def _may_write_junit(context: CycleContext, task: Task, checked: Checked, tree: Oid) -> bool:
    """Whether a check that wrote no JUnit report with the work might write one without it."""
    if (tree, task.name) in context.base_runs:
        return True
    if task.name == CRITERION and context.status.baseline:
        return context.status.baseline.tests is not None
    if checked.report:
        return False
    texts = [commands.written(task.command), *context.policy.workspace.env.values()]
    scripts = (trees.read(context.git, context.start, p) for p in commands.scripts(task.command))
    return any(REPORT in text for text in texts) or any(
        script and REPORT.encode() in script for script in scripts
    )


def run_without_work(context: CycleContext, check: Check, tree: Oid) -> Checked:
    """Run a check on a tree that lacks the work, or return how it ended there before."""
    task = check.task
    if (tree, task.name) not in context.base_runs:
        copy = Copy(label="base", tree=trees.tree_of(context.git, tree), check=task)
        checked = run_copy(context.factory(0), workers_for(context, check), copy)
        if checked.result.timed_out:
            raise SetupError(f"{task.name} {checked.result.cause} on the base. Give it more time.")
        context.base_runs[tree, task.name] = checked
    return context.base_runs[tree, task.name]
