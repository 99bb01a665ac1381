"""Finds the faults of a frozen test that no fix can mend, so that the builder doesn't pay for them.

They show in the runs that judge a fix. Further runs are made only once there is cause for doubt.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from cyclegate.config.commands import CRITERION
from cyclegate.engine.checking import Check, Checked
from cyclegate.engine.evaluation import (
    earlier_run,
    evaluate,
    gates_before,
    kept_pass,
    run_without_work,
)
from cyclegate.engine.judging import CheckFailed, Judged
from cyclegate.engine.terms import Terms
from cyclegate.engine.under_test import WorkUnderTest
from cyclegate.git import history, trees
from cyclegate.lifecycle.values import replace
from cyclegate.text import listed
from cyclegate.trust import reproductions
from cyclegate.trust.changes import Oid
from cyclegate.trust.junit import Case, Listing, Mark
from cyclegate.trust.reasons import Code, Refusal, TestAtFault
from cyclegate.trust.verdicts import Verdict, may_continue


def attribute(tested: WorkUnderTest, failed: CheckFailed) -> Refusal:
    """Return the refusal for a failed check: TestAtFault if the frozen test causes it by itself."""
    terms, checked = tested.terms, failed.checked
    has_frozen_test = bool(trees.changes(terms.git, terms.base, terms.start))
    if not has_frozen_test or checked.result.name == CRITERION or checked.result.timed_out:
        return failed
    [gate] = [each for each in tested.gates if each.task.name == checked.result.name]
    if checked.listing and checked.listing.failed:
        return _by_failed_tests(tested, gate, failed)
    if may_continue(checked.result):  # It passed, and was refused for the tests that it lost.
        return failed
    return _by_exit_code(tested, gate, failed)


def _by_failed_tests(tested: WorkUnderTest, gate: Check, failed: CheckFailed) -> Refusal:
    """Blame the test if it breaks old tests, in the same way with the fix as without it."""
    terms, base, listing = tested.terms, tested.base, failed.checked.listing
    before = run_without_work(base, gate, base.commit).listing
    if not (listing and before):
        return failed
    passed = {case.identity for case in before.cases if case.mark is Mark.PASSED}
    broken = {case.identity: case for case in listing.cases if case.failed}
    old_tests = [case for identity, case in broken.items() if identity in passed]
    # If the test edits existing files, it may mean those tests to fail until the code is fixed.
    edits_old_files = any(each.old for each in trees.changes(terms.git, terms.base, terms.start))
    if not old_tests or (edits_old_files and terms.definition.is_test_a_persons):
        return failed
    on_start = _run_in_order(tested, gate, terms.start).listing or Listing()
    failing = {case.identity for case in on_start.cases if case.failed}
    if not all(case.identity in failing for case in old_tests):
        return failed
    names = listed([case.label for case in old_tests])
    message = f"The frozen test breaks {names} in the gate {gate.task.name}, with or without a fix."
    return _fault(tested, message, failed.output, unless_meant=failed if edits_old_files else None)


def _by_exit_code(tested: WorkUnderTest, gate: Check, failed: CheckFailed) -> Refusal:
    """Blame the test if a gate says the same without the fix, and passes without the test."""
    terms = tested.terms
    on_start = _run_in_order(tested, gate, terms.start)
    if may_continue(on_start.result) or not _is_same_complaint(terms, failed.checked, on_start):
        return failed
    fix_alone = terms.with_test_side(tested.work.tree, terms.base)
    if not may_continue(_run_in_order(tested, gate, fix_alone).result):
        return failed
    message = f"The frozen test fails the gate {gate.task.name}, with or without a fix."
    return _fault(tested, message, on_start.last_lines)


def _is_same_complaint(terms: Terms, first: Checked, second: Checked) -> bool:
    """Whether two outputs are the same but for numbers, or share a line about a frozen file."""
    ours, theirs = (
        set(re.sub(r"\d+", "0", run.last_lines).splitlines()) for run in (first, second)
    )
    paths = [re.sub(r"\d+", "0", path) for path in terms.definition.frozen_paths]
    return ours == theirs or any(path in line for line in ours & theirs for path in paths)


def require_run_by_a_gate(
    tested: WorkUnderTest, judged: Judged
) -> Literal["listed", "fails", "unknown"] | None:
    """Raise TestAtFault unless a gate runs a report's test. Otherwise it would never run again.

    Returns what shows it, or None if there is no such test. If no gate lists its tests, it takes
    no further run to find out, and the answer is unknown.
    """
    reproduction = tested.terms.definition.reproduction
    if not reproduction:
        return None
    if not any(run.listing for _, run in judged.runs[1:]):
        return "unknown"
    if _is_listed(tested, judged):
        return "listed"
    # A gate may give the test another name, or none. If it runs it, it fails without the fix.
    if any(_notices_the_test(tested, gate) for gate in tested.gates):
        return "fails"
    message = (
        "No gate runs the frozen test, so it would never run again once it had landed. "
        "Put it where the project's test suite collects it."
    )
    raise _fault(tested, message, "")


def require_still_listed(tested: WorkUnderTest, judged: Judged) -> None:
    """Raise unless a gate still runs the test on the tree that will land."""
    if _is_listed(tested, judged):
        return
    if edited := tested.edited_tests:
        message = f"With the work's edits to {listed(edited)}, no gate runs the frozen test."
        raise Refusal(Code.GATE_FAILED, message, edited)
    raise _fault(tested, f"On the newer {tested.terms.branch}, no gate runs the frozen test.", "")


def _is_listed(tested: WorkUnderTest, judged: Judged) -> bool:
    """Whether a gate's list has a test that the criterion ran or, failing that, any new test."""
    reproduction = tested.terms.definition.reproduction
    (_, criterion), *gates = judged.runs
    cases = []
    if reproduction and reproduction.selection and criterion.listing:
        cases = reproduction.selection.among(criterion.listing)
    is_listed = False
    for gate, run in gates:
        if run.listing is None:
            continue
        _require_new_names(tested, gate, run.listing)
        if cases:
            is_listed |= any(reproductions.is_listed(case, run.listing) for case in cases)
        else:
            is_listed |= _has_new_tests(tested, gate, run.listing)
    return is_listed


def _tests_on_base(tested: WorkUnderTest, gate: Check) -> Counter[reproductions.Identity] | None:
    """Count a gate's tests in its earlier run on the base. None if no such run listed them."""
    base = replace(tested.base, uses_kept_runs=True)
    before = earlier_run(base, gate, base.commit)
    if before is None or before.listing is None:
        return None
    return Counter(case.identity for case in before.listing.cases)


def _has_new_tests(tested: WorkUnderTest, gate: Check, listing: Listing) -> bool:
    before = _tests_on_base(tested, gate)
    return before is not None and any(case.identity not in before for case in listing.cases)


def _require_new_names(tested: WorkUnderTest, gate: Check, listing: Listing) -> None:
    """Raise if the branch has gained a test of the same name, so that only one of the two runs."""
    before = _tests_on_base(tested, gate) or Counter()
    now = Counter(case.identity for case in listing.cases)
    clashing = [case for case in listing.cases if now[case.identity] <= before[case.identity]]
    require_no_clash(tested.terms, clashing)


def require_no_clash(terms: Terms, on_base: Sequence[Case]) -> None:
    """Raise TestAtFault if the frozen test defines again any of these tests of the base."""
    reproduction = terms.definition.reproduction
    if not (reproduction and reproduction.selection):
        return
    files = reproduction.runner_files
    if files and not trees.entries(terms.git, terms.base, files):
        return  # One test replaces another only inside a file, and these are new.
    added = set(reproduction.selection.added)
    if names := [case.label for case in on_base if case.identity in added]:
        message = (
            f"{terms.branch} now has a test called {listed(names)} too, and one would take the "
            "other's place. Give the frozen test another name."
        )
        raise TestAtFault(Code.CONFLICT, message, terms.definition.frozen_paths)


def _notices_the_test(tested: WorkUnderTest, gate: Check) -> bool:
    base = tested.base
    on_start = _run_in_order(tested, gate, tested.terms.start)
    if may_continue(on_start.result):
        return False
    before = kept_pass(base, gate, base.commit) or _run_in_order(tested, gate, base.commit)
    if before.listing and on_start.listing and before.listing.failed:
        return bool(reproductions.newly_failing(before.listing, on_start.listing))
    return may_continue(before.result)


def failed_discards(tested: WorkUnderTest) -> Iterator[int]:
    """Yield the number of each discarded test that the fix fails. That test may have been right."""
    terms = tested.terms
    for number, discarded in enumerate(terms.definition.discarded):
        if not history.has_all(terms.git, [discarded.work.tree]):
            continue  # It stayed in the clone that wrote it.
        fix_alone = terms.with_test_side(tested.work.tree, terms.base)
        test = trees.changes(terms.git, discarded.work.start, discarded.work.tree)
        tree = trees.edit(terms.git, fix_alone, {change.path: change.new for change in test})
        check = terms.criterion_of(discarded.reproduction)
        [checked] = evaluate(tested.base, tree, [check], "discarded test")
        if checked.result.verdict is not Verdict.PASS:
            yield number


def _run_in_order(tested: WorkUnderTest, gate: Check, tree: Oid) -> Checked:
    """Run a gate after those whose files it may need, or return its recent run on this tree."""
    base = tested.base
    key = base.key(gate, tree, "after the earlier gates")
    if recent := base.runs.recent(key):
        return recent[0]
    checks = [*gates_before(gate, tested.gates), gate]
    *_, checked = evaluate(base.without_work, tree, checks, "finding the cause")
    base.runs.add_recent(key, checked)
    return checked


def _fault(
    tested: WorkUnderTest, message: str, output: str, unless_meant: Refusal | None = None
) -> TestAtFault:
    fault = TestAtFault(
        Code.GATE_FAILED, message, tested.terms.definition.frozen_paths, output=output
    )
    fault.unless_meant = unless_meant
    return fault
