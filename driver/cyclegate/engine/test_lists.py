"""Compares the tests that a check ran with those that it runs without the work.

The rules are in ``trust.test_lists``. This module makes the runs that they need.
"""

import posixpath
import re

from cyclegate.config import commands, limits
from cyclegate.config.commands import CRITERION
from cyclegate.engine.checking import Check, Checked
from cyclegate.engine.evaluation import earlier_run, kept_pass, run_without_work
from cyclegate.engine.under_test import WorkUnderTest
from cyclegate.errors import SetupError
from cyclegate.git import trees
from cyclegate.lifecycle.values import replace
from cyclegate.text import listed
from cyclegate.trust.changes import Oid, is_test
from cyclegate.trust.early_stops import PYTEST_KEEPS_GOING, without_early_stop
from cyclegate.trust.junit import Case, Listing, Mark, Printed
from cyclegate.trust.reports import REPORT, require_junit
from cyclegate.trust.test_lists import Comparison, Files, compare
from cyclegate.trust.verdicts import Result, Verdict, may_continue
from cyclegate.workspace.outputs import tail

CUT_SHORT = "these test programs seem to exit early, as they no longer print what they ended with"
_RUNS_PROGRAMS = re.compile(r"\bctest\b|\bmeson test\b")
"""To these runners a test is a program, and one that exits early with 0 has passed."""


def compare_tests(tested: WorkUnderTest, check: Check, checked: Checked, tree: Oid) -> Result:
    """Fail a passing check if tests that ran on ``tree`` have vanished or are skipped.

    Raises SetupError if there is no way to get the complete list of those tests.
    """
    result = require_junit(checked.result, checked.report) if check.junit else checked.result
    if not may_continue(result):
        return result
    # A kept run can clear the work. Only a new one can count against it.
    if kept_pass(tested.base, check, tree):
        base = replace(tested.base, uses_kept_runs=True)
        with_kept = replace(tested, base=base)
        if may_continue(compared := _compare_runs(with_kept, check, checked, result, tree)):
            return compared
    return _compare_runs(tested, check, checked, result, tree)


def _compare_runs(
    tested: WorkUnderTest, check: Check, checked: Checked, result: Result, tree: Oid
) -> Result:
    if checked.listing:
        return _compare_listings(tested, check, result, checked.listing, tree)
    if _may_write_junit(tested, check, checked, tree):
        base = run_without_work(tested.base, check, tree)
        if base.listing:
            cause = "it wrote no JUnit report, though it did before the work"
            return replace(result, verdict=Verdict.FAIL, cause=cause)
        crashed = base.result.verdict is Verdict.ERROR and not base.report
        if crashed and result.name != CRITERION and check.uses(REPORT, tested.base.factory, tree):
            raise _no_list_error(tested, check, base)
    return result


def _compare_listings(
    tested: WorkUnderTest, check: Check, result: Result, after: Listing, tree: Oid
) -> Result:
    if "*" in tested.terms.cycle.acceptance.drops:
        return result
    found = _compare_with_tree(tested, check, after, tree)
    runs_programs = _RUNS_PROGRAMS.search(commands.written(check.task.command))
    if runs_programs and found.cut_short:
        cause = f"{CUT_SHORT}: {listed(found.cut_short)}"
        return replace(result, verdict=Verdict.FAIL, cause=cause)
    if found.unlisted and not found.lost:
        # The work edited a test module that doesn't load on the base. Its old text may load now.
        edited = [change.path for change in tested.changes if is_test(change.path)]
        old = trees.edit(
            tested.base.git, tested.work.tree, trees.entries(tested.base.git, tree, edited)
        )
        if old != tested.work.tree:
            second = _compare_with_tree(tested, check, after, old)
            found = found._replace(lost=second.lost, unlisted=second.unlisted)
    if found.lost:
        cause = "these tests vanished or were skipped, and acceptance.drops lacks them"
        return replace(result, verdict=Verdict.FAIL, cause=f"{cause}: {listed(found.lost)}")
    remarks = {
        "Skipped, in modules that didn't load without the work": found.accepted_skips,
        "Changed, with no earlier list of their tests to compare": found.unlisted,
        "Flaky, and passed on the runner's own rerun": [c.label for c in after.cases if c.flaky],
    }
    if runs_programs:
        passed = (case for case in after.cases if case.mark is Mark.PASSED)
        silent = [case.name for case in passed if case.printed is Printed.NOTHING]
        remarks["Silent programs, whose early exit can't be noticed"] = silent
    notes = (f"{remark}: {listed(names)}." for remark, names in remarks.items() if names)
    return replace(result, notes=(*result.notes, *notes))


def _compare_with_tree(
    tested: WorkUnderTest, check: Check, after: Listing, tree: Oid
) -> Comparison:
    before, files = _list_tests(tested, check, tree, "base"), Files()
    if unloaded := {case.file for case in before.cases if case.mark is Mark.UNLOADED}:
        after = _without_early_exits(tested, after, unloaded)
        files = Files(
            trees.all_paths(tested.base.git, tested.work.tree), [c.path for c in tested.changes]
        )
    drops = tested.terms.cycle.acceptance.drops
    found = compare(before, after, drops, files)
    if not found.may_be_renamed:
        return found
    return compare(before, after, drops, files, _list_tests(tested, check, tree, "base again"))


def _list_tests(tested: WorkUnderTest, check: Check, tree: Oid, label: str) -> Listing:
    """List every test that runs without the work. Raises SetupError if that can't be done."""
    first = run_without_work(tested.base, check, tree, "" if label == "base" else label)
    if first.result.verdict is Verdict.ERROR:
        if check.task.name == CRITERION and tested.terms.cycle.acceptance.written:
            return Listing()  # Its program may be part of the work.
        raise _no_list_error(tested, check, first)
    if first.listing is None:
        if first.result.exit == 0 or check.task.name == CRITERION:
            return Listing()  # Nothing is reported yet, or the criterion failed as it must.
        return _list_without_broken_files(tested, check, tree, first, label)
    if not first.incomplete:
        return first.listing
    whole = run_without_work(
        tested.base, _without_early_stop(tested, check), tree, f"{label}, to the end"
    )
    if whole.incomplete or whole.listing is None:
        raise _no_list_error(tested, check, whole)
    return whole.listing


def _without_early_stop(tested: WorkUnderTest, check: Check) -> Check:
    """Return the check without the options that stop a runner at a failure."""
    task, name = check.task, "PYTEST_ADDOPTS"
    options = without_early_stop(f" {tested.base.factory.settings.env.get(name, '')}")
    env = {name: f"{options} {PYTEST_KEEPS_GOING}"}
    command = without_early_stop(commands.written(task.command))
    return replace(check, task=replace(task, command=command, env={**task.env, **env}))


def _list_without_broken_files(
    tested: WorkUnderTest, check: Check, tree: Oid, failed: Checked, label: str
) -> Listing:
    """List the tests of a base on which one test that doesn't compile stops them all.

    The test files that the output names are left out, and count as modules that didn't load.
    """
    tests = list(filter(is_test, trees.all_paths(tested.base.git, tree)))
    if not tests and not any(change.old for change in tested.changes):
        return Listing()  # A new project.
    named = set(re.findall(r"[\w.-]+\.\w+", tail(failed.output, limits.OUTPUT_BYTES)))
    if broken := [path for path in tests if posixpath.basename(path) in named]:
        rest = trees.edit(tested.base.git, tree, dict.fromkeys(broken))
        run = run_without_work(tested.base, check, rest, f"{label}, without broken tests")
        if run.listing and not run.incomplete:
            modules = (Case(label=p, name=p, file=p, mark=Mark.UNLOADED) for p in broken)
            return replace(run.listing, cases=(*run.listing.cases, *modules))
    raise _no_list_error(tested, check, failed)


def _without_early_exits(tested: WorkUnderTest, listing: Listing, modules: set[str]) -> Listing:
    """Leave out the modules that Node reports as passed although none of their tests ran."""

    def exited_early(case: Case) -> bool:
        if case.mark is not Mark.PASSED or case.name not in modules:
            return False
        return b"node:test" in (trees.read(tested.base.git, tested.work.tree, case.name) or b"")

    return replace(listing, cases=tuple(c for c in listing.cases if not exited_early(c)))


def _no_list_error(tested: WorkUnderTest, check: Check, run: Checked) -> SetupError:
    return SetupError(
        f"The driver can't tell whether the work removes tests, because {check.task.name} gave no "
        f"complete list of them on the base: {run.incomplete}. Make it run to the end there. "
        f"See `cyclegate logs {tested.terms.id}`."
    )


def _may_write_junit(tested: WorkUnderTest, check: Check, checked: Checked, tree: Oid) -> bool:
    """Whether a check that wrote no JUnit report with the work might write one without it."""
    if earlier_run(tested.base, check, tree):
        return True
    if check.task.name == CRITERION and tested.baseline:
        return tested.baseline.tests is not None
    return not checked.report and check.uses(REPORT, tested.base.factory, tree)
