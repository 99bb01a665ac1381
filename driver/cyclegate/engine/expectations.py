"""Finds *changed expectations*: old tests that a change breaks, or that now check less.

The checks can't refuse these, because the change has edited the tests to suit. Maintainers do that
all the time, so the review names them, and the owner decides.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cyclegate.config.commands import CRITERION
from cyclegate.engine.checking import Check, Checked
from cyclegate.engine.evaluation import earlier_run, evaluate, kept_pass, run_without_work
from cyclegate.engine.judging import Judged
from cyclegate.engine.under_test import WorkUnderTest
from cyclegate.git import trees
from cyclegate.lifecycle.values import replace
from cyclegate.trust import reproductions, test_edits
from cyclegate.trust.changes import Change, Oid, decode_path, is_test
from cyclegate.trust.junit import Case, Listing
from cyclegate.trust.test_lists import compare, files_of
from cyclegate.trust.verdicts import Verdict, may_continue


class Broken(NamedTuple):
    """An old test, or a whole check that lists none, that fails with the work's code."""

    name: str
    file: str | None
    output: str


def changed_by_tests(tested: WorkUnderTest, judged: Judged) -> list[str]:
    """Return the expectations that the change's edits to the test side may hide."""
    terms = tested.terms
    changes = trees.changes(terms.git, terms.base, tested.work.tree)
    on_test_side = [change for change in changes if terms.is_test_side(change.path)]
    if not on_test_side:
        return []
    edited = [change for change in on_test_side if change.old]
    in_start = trees.changed_paths(terms.git, terms.base, tested.start)
    names = []
    # The first run already had the old version of every file that the start leaves alone.
    if paths := [change.path for change in edited if change.path in in_start]:
        names += [each.name for each in _run_old_tests(tested, judged, paths)]
    names += _no_longer_run(tested, judged)
    names += [name for name, _ in weakened(tested, edited, judged.cases)]
    return names


def _run_old_tests(tested: WorkUnderTest, judged: Judged, paths: list[str]) -> list[Broken]:
    """Run the base's tests on the work's code: only the edited files, if nothing else uses them."""
    terms = tested.terms
    tree = terms.with_test_side(tested.work.tree, terms.base)
    narrow = terms.command_for_files(paths)
    if narrow and _all_hold_tests(tested, judged, paths):
        [checked] = evaluate(tested.base, tree, [narrow], "old tests")
        if checked.result.verdict is Verdict.PASS:
            return []
        if checked.listing and checked.listing.failed:
            before = run_without_work(tested.base, narrow, terms.base)
            return list(_broken_in(tested, checked, before))
    runs = list(evaluate(tested.base, tree, tested.gates, "old tests"))
    return newly_broken(tested, tested.gates, runs)


def _all_hold_tests(tested: WorkUnderTest, judged: Judged, paths: list[str]) -> bool:
    """Whether none of these files is a helper, a fixture or a setting."""
    in_start = trees.changed_paths(tested.terms.git, tested.terms.base, tested.start)
    if holders := set(files_of(judged.cases, in_start).values()):
        return holders.issuperset(paths)
    # This runner doesn't say which file a test is in.
    look_like_tests = all(is_test(posixpath.basename(path)) for path in paths)
    return look_like_tests and reproductions.runnable(paths) == paths


def newly_broken(
    tested: WorkUnderTest, checks: Sequence[Check], runs: Sequence[Checked]
) -> list[Broken]:
    """Return what fails in these runs, apart from what a gate fails on the base too."""
    base = tested.base
    found: list[Broken] = []
    for check, checked in zip(checks, runs, strict=True):
        if may_continue(checked.result):
            continue
        before = None
        if check.task.name != CRITERION:
            before = kept_pass(base, check, base.commit)
            before = before or run_without_work(base, check, base.commit)
        found += _broken_in(tested, checked, before)
    return found


def _broken_in(tested: WorkUnderTest, checked: Checked, before: Checked | None) -> Iterator[Broken]:
    output, name = checked.last_lines, checked.result.name
    if checked.listing and checked.listing.failed:
        old = (before and before.listing) or Listing()
        cases = reproductions.newly_failing(old, checked.listing)
        files = files_of(cases, trees.all_paths(tested.terms.git, tested.start))
        for case in cases:
            # The criterion may need the work's edits to tests, or we wouldn't have got this far.
            yield Broken(case.label, files.get(case) if before else None, output)
    elif before is None:
        yield Broken("the criterion", None, output)
    elif may_continue(before.result):
        yield Broken(f"the gate {name}", None, output)


def _no_longer_run(tested: WorkUnderTest, judged: Judged) -> Iterator[str]:
    """Yield the tests that have gone, or are now skipped. Judging them listed the base's."""
    base = replace(tested.base, uses_kept_runs=True)
    for check, checked in judged.runs:
        before = earlier_run(base, check, base.commit)
        if check.task.name != CRITERION and before and before.listing and checked.listing:
            again = earlier_run(base, check, base.commit, "base again")
            second = again.listing if again else None
            yield from compare(before.listing, checked.listing, again=second).lost


def weakened(
    tested: WorkUnderTest, changes: Sequence[Change], cases: Sequence[Case]
) -> list[tuple[str, str]]:
    """Return the tests that these edits take something from, each with its file."""
    edited = [change for change in changes if change.old and change.new]
    if not edited:
        return []
    files = files_of(cases, [change.path for change in edited])
    found = []
    for path, old, new in edited:
        assert old and new
        # Take every test if the runner doesn't say which file each is in.
        own = [case for case in cases if files.get(case) == path] if files else cases
        labels = {re.split(r"[\[/]", case.name)[0]: case.label.partition("[")[0] for case in own}
        names = test_edits.weakened(_text(tested, old.oid), _text(tested, new.oid), labels)
        found += [(labels[name], path) for name in sorted(names)]
    return found


def weakened_in_code(tested: WorkUnderTest) -> list[tuple[str, str]]:
    """Return the test of `add --failing`, with its file, if it is in the code and now checks less.

    No run can have the old text of such a test beside the new code, so this reads the edit.
    """
    terms, failing = tested.terms, tested.terms.definition.registration.failing
    if not (failing and terms.definition.has_failing_test):
        return []
    _, _, full_name = failing
    name = re.split(r"[\[/]", full_name)[0].rpartition("::")[2]
    found = []
    for path, old, new in tested.changes:
        if old and new and not terms.is_test_side(path):
            before, after = _text(tested, old.oid), _text(tested, new.oid)
            # A name that is there twice may also be that of the function which needs the fix.
            is_only_a_test = re.findall(r"\w+", before).count(name) == 1
            if is_only_a_test and test_edits.weakened(before, after, [name]):
                found.append((full_name, path))
    return found


def _text(tested: WorkUnderTest, blob: Oid) -> str:
    return decode_path(trees.read_blobs(tested.terms.git, [blob])[0])
