"""Judges a piece of work by its criterion and the gates that are commands.

``evaluate`` runs them. For each one, ``blaming`` decides what a failure means, ``test_lists``
checks that no test has gone, and the owner's rulings settle any findings.
"""

from collections.abc import Sequence
from contextlib import closing
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from cyclegate.config.commands import CRITERION
from cyclegate.config.policy import Policy
from cyclegate.engine import blaming
from cyclegate.engine.checking import Check, Checked
from cyclegate.engine.evaluation import evaluate, keep_run
from cyclegate.engine.findings import NeedsRuling
from cyclegate.engine.test_lists import CUT_SHORT, compare_tests
from cyclegate.engine.under_test import WorkUnderTest
from cyclegate.errors import SetupError
from cyclegate.git import trees
from cyclegate.lifecycle.values import replace
from cyclegate.text import listed
from cyclegate.trust.changes import Oid
from cyclegate.trust.junit import Case
from cyclegate.trust.reasons import Code, Refusal
from cyclegate.trust.rulings import apply_rulings
from cyclegate.trust.verdicts import Finding, Result, Verdict, may_continue, overall, worst
from cyclegate.workspace.workspace import Workspace


class Place(Enum):
    """Where a set of checks runs. It decides what a refusal says."""

    BUILD = auto()
    """The build's own workspace, which also has the ignored files that the build left."""
    CHECKOUT = auto()
    """A clean checkout of the work."""
    STAGED = auto()
    """A clean checkout of the staged tree."""
    UNTRIED = auto()
    """The same, if that tree has a base or tests that the first run didn't have."""

    @property
    def is_staged(self) -> bool:
        return self in (Place.STAGED, Place.UNTRIED)

    @property
    def gate_code(self) -> Code:
        """The reason code for a gate that fails here."""
        return Code.STAGED_CHECK_FAILED if self is Place.STAGED else Code.GATE_FAILED


class Judged(NamedTuple):
    """The checks of work that has passed."""

    results: tuple[Result, ...]
    """One for the criterion and for each gate that is a command, even if it didn't apply."""
    runs: list[tuple[Check, Checked]]

    @property
    def cases(self) -> list[Case]:
        """Every test that any of the runs listed."""
        return [case for _, run in self.runs if run.listing for case in run.listing.cases]


class CheckFailed(Refusal):
    """Raised when a check fails, and neither the base nor the machine is the cause."""

    checked: Checked


def judge(
    tested: WorkUnderTest,
    tree: Oid,
    place: Place,
    workspace: Workspace | None = None,
    *,
    made: Sequence[Checked] = (),
) -> Judged:
    """Run the criterion and the gates on a tree that has the work, and return their results.

    ``workspace`` is the build's own, if the checks are to run there. ``made`` are the checks'
    first runs on this tree, if the caller already has them.

    Raises:
        CheckFailed: The work is at fault. No later check has run.
        Held: A check failed, and the work may not be at fault.
        NeedsRuling: Every check has run, and the owner must rule on their findings.
    """
    results: list[Result] = []
    passed: list[tuple[Check, Checked]] = []
    unruled: list[Finding] = []
    base, checks, refusal = tested.base, tested.checks, partial(_refusal, tested, tree, place)
    label = "staged" if place.is_staged else "workspace"
    if workspace:  # It was opened before anybody knew which paths would change.
        workspace = replace(workspace, factory=base.factory)
    with closing(evaluate(base, tree, checks, label, workspace=workspace)) as runs:
        for check, first in zip(checks, made or runs, strict=True):
            if check.parallel and workspace and tested.work.ignored:
                first = _with_ignored_files(tested, workspace, check, first)
            checked = blaming.resolve(tested, check, first, partial(runs.again, check), refusal)
            result = _with_tests_compared(tested, check, checked)
            result, findings = apply_rulings(
                result, checked.findings, tested.rulings, tested.work.tree
            )
            if not may_continue(result):
                raise refusal(result, checked)
            results.append(blaming.with_earlier_flakes(tested.first_run, result))
            passed.append((check, checked))
            unruled += findings
            if place.is_staged:  # This tree may be the next base.
                keep_run(base, check, tree, checked)
    if unruled:
        raise NeedsRuling(unruled)
    if overall(results) is not Verdict.PASS:
        raise Refusal(place.gate_code, "No gate was applicable, so nothing checked the work.")
    return Judged(with_skipped(tested.terms.policy, results), passed)


def _with_tests_compared(tested: WorkUnderTest, check: Check, checked: Checked) -> Result:
    """Fail a check that has lost tests, unless it was the frozen test that removed them."""
    if check.task.name == CRITERION:
        return compare_tests(tested, check, checked, tested.start)
    base, start = tested.base, tested.terms.start
    result = compare_tests(tested, check, checked, base.commit)
    if CUT_SHORT in result.cause:
        return result  # The frozen test may crash that program, so the start can't excuse it.
    has_lost_tests = checked.listing and may_continue(checked.result) and not may_continue(result)
    if has_lost_tests and trees.changes(base.git, base.commit, start):
        return compare_tests(tested, check, checked, start)
    return result


def _with_ignored_files(
    tested: WorkUnderTest, workspace: Workspace, check: Check, checked: Checked
) -> Checked:
    """Repeat a failed check in the build's workspace, which has files that a copy may have lacked.

    If those ignored files were the cause, the check passes here and then fails on the staged tree,
    where the refusal names them. No check gets a second try on the staged tree.
    """
    verdict, base = checked.result.verdict, tested.base
    may_have_run_apart = base.workers or base.jobs > 1
    if verdict is Verdict.PASS or not may_have_run_apart:
        return checked
    here = [replace(check, parallel=False)]
    try:
        [again] = evaluate(base, tested.work.tree, here, workspace.phase, workspace=workspace)
    except SetupError:  # Perhaps only the workers have its program.
        return checked
    is_no_better = worst(verdict, again.result.verdict) is again.result.verdict
    return checked if is_no_better else again


def with_skipped(policy: Policy, results: Sequence[Result]) -> tuple[Result, ...]:
    """Add a result for each gate that is a command and didn't apply, in the policy's order."""
    ran = {result.name: result for result in results}
    names = [CRITERION, *(gate.name for gate in policy.gates if gate.run)]
    return tuple(ran.get(name) or skipped(name) for name in names)


def skipped(name: str) -> Result:
    cause = "the change touches none of its paths"
    if name == CRITERION:
        cause = "the change has no test of its own"
    return Result(name=name, verdict=Verdict.NOT_APPLICABLE, exit=0, seconds=0, cause=cause)


def _refusal(
    tested: WorkUnderTest, tree: Oid, place: Place, result: Result, checked: Checked
) -> Refusal:
    subject, code, where = f"The gate {result.name}", place.gate_code, ""
    if result.name == CRITERION:
        subject = "The criterion"
        if place is not Place.STAGED:
            code = Code.ACCEPTANCE_FAILED
    if place is Place.STAGED:
        where = " in a clean checkout of the staged tree"
    if result.timed_out:
        code = Code.TIMEOUT
    sentences, paths = [f"{subject} {result.ending}{where}.", *result.notes], checked.modified
    if (ignored := tested.work.ignored) and place is not Place.BUILD:
        paths += ignored
        sentences.append(f"The work made {listed(ignored)}, which git ignores and no commit holds.")
    output = checked.last_lines
    if tested.edited_tests and not place.is_staged and tree == tested.first_tree:
        sentences.append(
            f"It ran without the work's edits to {listed(tested.edited_tests)}, which the "
            "policy's `tests` counts as tests."
        )
    message = " ".join(sentences) + tested.base.factory.missing_share_advice(output)
    failed = CheckFailed(code, message, paths, output=output, gain=result.gain)
    failed.checked = checked
    return failed
