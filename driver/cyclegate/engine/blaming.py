"""Decides what a failed check means: a refusal, a wait, or a pass that the policy excuses.

The rules are in ``trust.blame``. This module makes the further runs that they need as evidence.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import PurePosixPath

from msgspec.structs import replace

from cyclegate.config.commands import CRITERION
from cyclegate.engine.checking import Check, Checked
from cyclegate.engine.evaluation import evaluate, gates_before, kept_pass, run_without_work
from cyclegate.engine.under_test import WorkUnderTest
from cyclegate.git import trees
from cyclegate.git.command import Git
from cyclegate.text import counted, listed
from cyclegate.trust import blame
from cyclegate.trust.blame import Fault, Run
from cyclegate.trust.changes import Oid
from cyclegate.trust.junit import Listing, Mark
from cyclegate.trust.reasons import Code, Held, Refusal, loggable
from cyclegate.trust.reports import require_junit
from cyclegate.trust.single_runner import is_single_runner
from cyclegate.trust.verdicts import Result, Verdict


def run_of(checked: Checked, *, junit: bool = False) -> Run:
    """Reduce a finished check to the facts that decide blame."""
    report = checked.report
    result = require_junit(checked.result, report) if junit else checked.result
    if report is None:
        return Run(result)
    if report.listing is None:
        findings = frozenset(f"{each.item} {each.text}".strip() for each in report.findings)
        return Run(result, findings, gives_verdict=True)
    marks = _marks_by_id(report.listing)
    failed = frozenset(name for name, mark in marks.items() if mark >= Mark.FAILED)
    passed = frozenset(name for name, mark in marks.items() if mark is Mark.PASSED)
    has_gaps = checked.incomplete or checked.modified or Mark.UNLOADED in marks.values()
    return Run(result, failed, passed, is_complete=not has_gaps)


def _marks_by_id(listing: Listing) -> dict[str, Mark]:
    """Give each test an id of its own, which includes its file if the report names one."""
    labels = Counter(case.label for case in listing.cases)
    seen: Counter[str] = Counter()
    marks = {}
    for case in listing.cases:
        name = case.label if labels[case.label] == 1 else f"{case.suite} {case.label}".strip()
        if case.file and PurePosixPath(case.file).stem not in name:
            name = f"{case.file} {name}"
        seen[name] += 1
        marks[name if seen[name] == 1 else f"{name} #{seen[name]}"] = case.mark
    return marks


def is_tolerant(git: Git, tree: Oid, check: Check) -> bool:
    """Whether the policy tolerates this check's known failures, and its command allows that."""
    return check.tolerant and is_single_runner(check.task.command, partial(trees.read, git, tree))


def tolerate(tested: WorkUnderTest, check: Check, checked: Checked) -> Checked:
    """Turn a failure into a pass if the policy tolerates every test that failed."""
    run, report = run_of(checked), checked.report
    if not (report and report.listing and run.failed):
        return checked
    if not is_tolerant(tested.base.git, tested.work.tree, check):
        return checked
    if not blame.may_tolerate(run, _on_base(tested, check)):
        return checked
    known = sorted(run.failed)
    cause = f"{counted(len(known), 'known failure')} tolerated: {listed(known)}"
    result = replace(run.result, verdict=Verdict.PASS, cause=cause, known_failures=loggable(known))
    # The comparison of test lists must still notice any other test that vanished or was skipped.
    cases = (replace(c, mark=Mark.PASSED) if c.failed else c for c in report.listing.cases)
    listing = replace(report.listing, cases=tuple(cases), failed=False)
    return replace(checked, result=result, report=replace(report, listing=listing))


def resolve(
    tested: WorkUnderTest,
    check: Check,
    first: Checked,
    run_again: Callable[[], Checked],
    refusal: Callable[[Result, Checked], Refusal],
) -> Checked:
    """Return a run of the check that didn't fail, or whose failure the policy excuses.

    Otherwise, raise the ``refusal`` if the work is at fault, and Held if it may not be.
    """
    runs: list[Run] = []

    def add_run(checked: Checked) -> Checked:
        runs.append(run_of(excused := tolerate(tested, check, checked), junit=check.junit))
        return excused

    checked = add_run(first)
    while not runs[-1].passes and len(runs) <= check.reruns and _may_rerun(tested, check, runs):
        checked = add_run(run_again())
    if runs[-1].passes:
        return _as_flaky(checked, runs) if len(runs) > 1 else checked
    refused = refusal(runs[-1].result, checked)
    if tested.is_hold_overruled:
        raise refused
    base, was_verified = _base_for(tested, check), tested.was_verified
    while (fault := blame.fault_of(runs, base, was_verified=was_verified)) is Fault.UNCONFIRMED:
        add_run(run_again())
    if fault is Fault.WORK:
        raise refused
    if fault is Fault.UNSTEADY:
        raise unsteady(tested, refused)
    assert base
    raise _base_failing(tested, check, fault, base, refused)


def _may_rerun(tested: WorkUnderTest, check: Check, runs: list[Run]) -> bool:
    base = None
    if runs[-1].failed:
        kept = kept_pass(tested.base, check, tested.base.commit)
        base = run_of(kept) if kept else _on_base(tested, check)
    changes = trees.changes(tested.base.git, tested.base.commit, tested.work.tree)
    return blame.may_rerun(runs[-1], base, changes, tolerant=check.tolerant)


def _as_flaky(checked: Checked, runs: list[Run]) -> Checked:
    result = checked.result
    failed = {name for run in runs for name in run.failed}.difference(result.known_failures)
    names = sorted(failed) or [result.name]
    cause = f"flaky: {listed(names)} failed, and passed on run {len(runs)}"
    causes = "; ".join(filter(None, [cause, result.cause]))
    return replace(checked, result=replace(result, cause=causes, flaky=loggable(names)))


def with_earlier_flakes(first_run: Sequence[Result], result: Result) -> Result:
    """Add a gate's flaky run in the workspace to its result on the staged tree, for the review."""
    for earlier in first_run:
        if earlier.name == result.name and earlier.flaky and not result.flaky:
            note = f"In the workspace, it was {earlier.cause}."
            return replace(result, flaky=earlier.flaky, notes=(*result.notes, note))
    return result


def _base_for(tested: WorkUnderTest, check: Check) -> Run | None:
    """Return the run that shows whether the base could have caused this check's failure.

    The criterion is meant to fail on the base, so for it, only a gate that fails there is evidence.
    New work doesn't get that benefit, because its purpose may be to fix the gate.
    """
    if tested.first_run and tested.work.ignored and not tested.was_verified:
        return None  # It has just passed on this base, with ignored files that are now gone.
    if check.task.name != CRITERION:
        return _on_base(tested, check)
    if tested.was_verified:
        for gate in tested.gates:
            if not (run := _on_base(tested, gate)).passes:
                return run
    return None


def _on_base(tested: WorkUnderTest, check: Check) -> Run:
    """Run a gate on the base, or return its earlier result there."""
    base, gates = tested.base, tested.gates
    key = base.key(check, base.commit, "in order")
    if in_order := base.runs.recent(key):
        return run_of(in_order, junit=check.junit)
    checked = run_without_work(base, check, base.commit)
    earlier = gates_before(check, gates)
    if earlier and not check.parallel and not run_of(checked).passes:
        # On the work it ran after the earlier gates, and it may need the files that they leave.
        *_, checked = evaluate(base.without_work, base.commit, [*earlier, check], "base")
        base.runs.add_recent(key, checked)
    return run_of(checked, junit=check.junit)


def _base_failing(
    tested: WorkUnderTest, check: Check, fault: Fault, base: Run, refused: Refusal
) -> Held:
    name, branch = base.result.name, tested.terms.branch
    if fault is Fault.BASE:
        why = f"The gate {name} also fails on {branch}, in {listed(sorted(base.failed))}."
        if check.tolerant and not is_tolerant(tested.base.git, tested.work.tree, check):
            why += " Known failures aren't tolerated, because its command isn't a single runner."
    else:
        known = "Its reports can't be compared" if base.failed else "Only its exit code is known"
        why = (
            f"Without the work, on {branch}, the gate {name} {base.result.ending}. "
            f"{known}, so the work may or may not be at fault too."
        )
    return _hold(tested, Code.BASE_FAILING, f"{why} It goes on when {branch} is fixed.", refused)


@contextmanager
def holding_verified_work(tested: WorkUnderTest) -> Iterator[None]:
    """Hold verified work instead of refusing it, if a record or a control fails on a new base.

    The base has the files that a record adds to and the code that a control edits.
    """
    try:
        yield
    except Refusal as refused:
        codes = (Code.BUILD_FAILED, Code.CONTROL_FAILED, Code.TIMEOUT)
        if not tested.was_verified or refused.reason.code not in codes:
            raise
        why = f"The same work passed before, so it goes on when {tested.terms.branch} is fixed."
        raise _hold(tested, Code.BASE_FAILING, why, refused) from None


def unsteady(tested: WorkUnderTest, refused: Refusal) -> Held:
    """Return the wait for a check that gave different results, or couldn't finish."""
    why = "The check is flaky or couldn't finish, which is no evidence against the work."
    return _hold(tested, Code.SETUP_ERROR, f"{why} A later run checks it again.", refused)


def _hold(tested: WorkUnderTest, code: Code, why: str, refused: Refusal) -> Held:
    """Return the wait that replaces a refusal."""
    advice = f"The work is kept. To build again instead, run `cyclegate retry {tested.terms.id}`."
    return Held(code, f"{refused.reason.message} {why} {advice}", refused)
