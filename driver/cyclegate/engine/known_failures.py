"""Finds the failures that a gate tolerates, and makes the gate's variants that select tests."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.engine.checking import Check, Checked
from cyclegate.git import trees
from cyclegate.git.command import Git
from cyclegate.text import counted, listed
from cyclegate.trust import blame, selection
from cyclegate.trust.changes import Oid
from cyclegate.trust.junit import Case, Mark
from cyclegate.trust.reasons import loggable
from cyclegate.trust.same_failure import Likeness, failed_subtests, likeness
from cyclegate.trust.selection import Selection
from cyclegate.trust.single_runner import single_runner, with_arguments
from cyclegate.trust.verdicts import Result
from cyclegate.workspace.outputs import tail
from cyclegate.workspace.workspace import WorkspaceFactory


def is_tolerant(git: Git, tree: Oid, check: Check) -> bool:
    """Whether the policy tolerates this check's known failures, and its command allows that."""
    return check.tolerant and _runner_of(git, tree, check) is not None


def can_tolerate(git: Git, tree: Oid, check: Check, checked: Checked) -> bool:
    """Whether the check is known to be able to run without the tests that failed in this run."""
    call = _runner_of(git, tree, check)
    if not (check.tolerant and call and checked.listing):
        return False
    failed = [case for case in checked.listing.cases if case.failed]
    return checked.result.exit == 0 or any(selection.without(call, failed, checked.listing))


def _runner_of(git: Git, tree: Oid, check: Check) -> str | None:
    return single_runner(check.task.command, partial(trees.read, git, tree))


def compare(work: Checked, base: Sequence[Checked], tests: Collection[str]) -> dict[str, Likeness]:
    """Say for each test whether it fails with the work as it does in both runs on the base."""
    ours, theirs = _cases(work), [_cases(each) for each in base]
    new_subtests = _subtests(work) - _subtests(base[0])
    found = {}
    for test in tests:
        case = ours[test]
        found[test] = likeness(case.failure, [cases[test].failure for cases in theirs])
        if any(subtest.endswith(f"::{case.name}") for subtest in new_subtests):
            found[test] = Likeness.DIFFERENT
    return found


def _cases(checked: Checked) -> dict[str, Case]:
    assert checked.listing
    return blame.cases_by_id(checked.listing)


def _subtests(checked: Checked) -> frozenset[str]:
    return failed_subtests(tail(checked.output, limits.OUTPUT_BYTES))


def only(
    factory: WorkspaceFactory, tree: Oid, check: Check, checked: Checked, tests: Collection[str]
) -> Check | None:
    """Return the check for only these tests of a run, or None if its runner can't be told that."""
    call = _runner_of(factory.repo.git, tree, check)
    cases = [case for test, case in _cases(checked).items() if test in tests]
    chosen = selection.only(call, cases) if call and cases else None
    return _with_selection(factory, check, chosen) if chosen else None


def without(
    factory: WorkspaceFactory, tree: Oid, check: Check, checked: Checked, tests: Collection[str]
) -> Iterator[Check]:
    """Yield the variants of a check that may leave out these tests of a run. None is sure to."""
    call = _runner_of(factory.repo.git, tree, check)
    assert call and checked.listing
    cases = [case for test, case in _cases(checked).items() if test in tests]
    selections = list(selection.without(call, cases, checked.listing))
    for chosen in selections:
        yield _with_selection(factory, check, chosen)
    if not selections:
        names = "".join(f"{case.label}\n" for case in cases).encode(errors="replace")
        inputs = {**check.task.inputs, selection.SKIP: names}
        yield replace(check, task=replace(check.task, inputs=inputs))


def _with_selection(factory: WorkspaceFactory, check: Check, chosen: Selection) -> Check:
    task, name = check.task, "PYTEST_ADDOPTS"
    if chosen.pytest_options:
        env = {**factory.settings.env, **task.env}
        options = f"{env.get(name, '')} {chosen.pytest_options}"
        return replace(check, task=replace(task, env={**task.env, name: options}))
    command = with_arguments(task.command, chosen.arguments, chosen.after)
    return replace(check, task=replace(task, command=command))


def tolerated(checked: Checked, known: Collection[str], rest: Result) -> Checked:
    """Turn a run with known failures into a pass. ``rest`` is the passing result without them."""
    report = checked.report
    assert report and report.listing
    names = sorted(known)
    cause = f"{counted(len(names), 'known failure')} tolerated: {listed(names)}"
    result = replace(
        checked.result,
        verdict=rest.verdict,
        cause="; ".join(filter(None, [rest.cause, cause])),
        flaky=rest.flaky,
        known_failures=loggable(names),
    )
    # The comparison of test lists must still notice any other test that vanished or was skipped.
    cases = (replace(c, mark=Mark.PASSED) if c.failed else c for c in report.listing.cases)
    listing = replace(report.listing, cases=tuple(cases), failed=False)
    return replace(checked, result=result, report=replace(report, listing=listing))
