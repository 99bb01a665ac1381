"""The first run of the checks, which keeps the work's code apart from its edits to the tests.

The *test side* of a tree is what judges the code: tests, helpers, fixtures, snapshots and the
checkers' settings. The *start* is the base with the frozen or written test.

=====================  ===================================  ======================================
Test side              With the base's code                 With the work's code
=====================  ===================================  ======================================
The base's             the kept run                         what fails is a *changed expectation*
The start's            what newly fails is the criterion    the first run, so edits can't help it
The work's             the criterion must still fail        the second run, on the staged tree
=====================  ===================================  ======================================

The runs in the top right and the bottom left are made only if those tests differ from the start's.
"""

from contextlib import closing
from typing import NamedTuple

from cyclegate.config.commands import CRITERION
from cyclegate.config.patterns import matches_any
from cyclegate.engine import expectations, inner_programs, judging, test_faults
from cyclegate.engine.checking import Checked
from cyclegate.engine.evaluation import evaluate
from cyclegate.engine.judging import CheckFailed, Judged, Place
from cyclegate.engine.under_test import WorkUnderTest
from cyclegate.git import trees
from cyclegate.lifecycle import events as ev
from cyclegate.text import listed
from cyclegate.trust.bounds import Violation, out_of_bounds
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Code, Refusal, loggable
from cyclegate.trust.verdicts import Result, Verdict, may_continue
from cyclegate.workspace.workspace import Workspace


class FirstRun(NamedTuple):
    results: tuple[Result, ...]
    tests: ev.TestFindings


def first_run(tested: WorkUnderTest, workspace: Workspace | None = None) -> FirstRun:
    """Judge the work's code by the start's tests, and find the expectations that it changes.

    ``workspace`` is the build's own, if that holds exactly ``tested.first_tree``. This raises as
    ``judging.judge`` does, and TestAtFault if no fix could have passed.
    """
    terms, edited = tested.terms, tested.edited_tests
    edits_frozen_test = not set(edited).isdisjoint(terms.definition.frozen_paths)
    if edits_frozen_test:
        _require_test_intact(tested)
    try:
        judged, broken = _judge(tested, workspace)
    except CheckFailed as failed:
        raise test_faults.attribute(tested, failed) from None
    inner_programs.require_under_test(tested)
    if edited and not edits_frozen_test and terms.definition.reproduction:
        _require_test_intact(tested)
    run_by_gate = test_faults.require_run_by_a_gate(tested, judged)
    if not (terms.builder_may_change_expectations(tested.work) or tested.work.is_revised):
        _require_old_tests_intact(tested, judged)
    changed = [*broken, *expectations.changed_by_tests(tested, judged)]
    findings = ev.TestFindings(
        expectations=loggable(dict.fromkeys(changed)),
        run_by_gate=run_by_gate,
        failed_discards=tuple(test_faults.failed_discards(tested)),
    )
    return FirstRun(judged.results, findings)


def second_run(
    tested: WorkUnderTest, tree: Oid, place: Place, first: ev.TestFindings
) -> tuple[Result, ...]:
    """Judge the staged tree, which has the work's own tests. It raises as ``first_run`` does."""
    try:
        judged = judging.judge(tested, tree, place)
    except CheckFailed as failed:
        raise test_faults.attribute(tested, failed) from None
    if first.run_by_gate == "listed":
        test_faults.require_still_listed(tested, judged)
    return judged.results


def _judge(tested: WorkUnderTest, workspace: Workspace | None) -> tuple[Judged, list[str]]:
    """Return the verdicts, and the tests of the start that pass only with the work's edits."""
    tree = tested.first_tree
    place = Place.BUILD if workspace else Place.CHECKOUT
    if not (tested.edited_tests and tested.terms.builder_may_change_expectations(tested.work)):
        return judging.judge(tested, tree, place, workspace), []
    # If the work has only edits to tests, the gates would run on the start, and show nothing.
    checks = tested.checks if tree != tested.start else tested.checks[:1]
    made: list[Checked] = []
    with closing(evaluate(tested.base, tree, checks, "workspace")) as runs:
        for checked in runs:
            made.append(checked)
            if _is_failed_criterion(checked) and not _may_help_criterion(tested):
                return judging.judge(tested, tree, place, made=made), []
    if checks == tested.checks and all(may_continue(each.result) for each in made):
        return judging.judge(tested, tree, place, made=made), []
    judged = judging.judge(tested, tested.work.tree, place)
    broken = expectations.newly_broken(tested, checks, made)
    _require_allowed(tested, broken)
    return judged, [each.name for each in broken]


def _is_failed_criterion(checked: Checked) -> bool:
    return checked.result.name == CRITERION and not may_continue(checked.result)


def _may_help_criterion(tested: WorkUnderTest) -> bool:
    """Whether the cycle is about the tests that it edits, so that its criterion may need them.

    A frozen test must pass by the code alone, unless the owner named each edited file.
    """
    terms = tested.terms
    return not terms.definition.frozen_paths or set(terms.allow).issuperset(tested.edited_tests)


def _require_allowed(tested: WorkUnderTest, broken: list[expectations.Broken]) -> None:
    """Refuse work that breaks a test outside its bounds, and hides that by editing a helper."""
    terms = tested.terms
    allow = [*terms.allow, *terms.cycle.acceptance.written, *terms.definition.frozen_paths]
    hidden = [each for each in broken if each.file and not matches_any(allow, each.file)]
    if hidden:
        message = (
            f"The work breaks {listed([each.name for each in hidden])}, which it may not change. "
            f"That passes only with its edits to {listed(tested.edited_tests)}."
        )
        raise Refusal(Code.GATE_FAILED, message, tested.edited_tests, output=hidden[0].output)


def _require_test_intact(tested: WorkUnderTest) -> None:
    """Refuse edits to the test side that make the frozen test pass without any fix."""
    terms = tested.terms
    if terms.criterion is None or terms.cycle.acceptance.before != "fail":
        return
    tree = terms.with_test_side(terms.start, tested.work.tree)
    [checked] = evaluate(tested.base.without_work, tree, [terms.criterion], "without the fix")
    if checked.result.verdict is Verdict.PASS:
        why = "with these edits, the frozen test passes without a fix"
        raise out_of_bounds("The work is", [Violation(path, why) for path in tested.edited_tests])


def _require_old_tests_intact(tested: WorkUnderTest, judged: Judged) -> None:
    """In a report's cycle, only the test's writer may change what an old test checks."""
    changes = trees.changes(tested.terms.git, tested.first_tree, tested.work.tree)
    weakened = expectations.weakened(tested, changes, judged.cases)
    weakened += expectations.weakened_in_code(tested)
    if weakened:
        found = [Violation(path, f"it changes what {name} checks") for name, path in weakened]
        raise out_of_bounds("The work is", found)
