"""Runs a cycle's criterion without the work, to show that the work is what makes it pass."""

from cyclegate.config import limits
from cyclegate.engine import fixers, sealing, test_faults
from cyclegate.engine.checking import Check, Checked, gates_of, is_found
from cyclegate.engine.evaluation import Base, evaluate, run_without_work
from cyclegate.engine.terms import Terms
from cyclegate.engine.under_test import WorkUnderTest
from cyclegate.errors import SetupError
from cyclegate.git import trees
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Code, Delay, Refusal
from cyclegate.trust.verdicts import Result, Verdict, meets_baseline
from cyclegate.workspace.outputs import tail
from cyclegate.workspace.workspace import Workspace


def before_work(terms: Terms, base: Base, *, was_met: bool = False) -> Result | None:
    """Check that work could start on this base, and take the baseline if there is a criterion yet.

    ``was_met`` means that the cycle has work, and its baseline was as expected on an earlier base.
    """
    sealing.require_sealable(terms)
    with base.without_work.factory.open(terms.start, "baseline") as workspace:
        _require_programs(terms, base, workspace)
        if terms.cycle.acceptance.written or terms.definition.is_reproducing:
            return None
        return _take(terms, base, terms.start, workspace, was_met=was_met)


def after_work(tested: WorkUnderTest) -> Result | None:
    """Take the baseline once the work exists, in a checkout that has only its criterion."""
    if tested.terms.cycle.acceptance.written:
        was_met = tested.was_verified
    else:
        was_met = tested.baseline is not None
    return _take(tested.terms, tested.base, tested.start, None, was_met=was_met)


def _require_programs(terms: Terms, base: Base, workspace: Workspace) -> None:
    """Raise SetupError for a gate's or a fixer's missing program, before a build is paid for."""
    for gate in gates_of(terms.policy):
        if not (gate.parallel and base.workers):
            workspace.require_program(gate.task)
    for fixer in fixers.tasks(terms.policy):
        workspace.require_program(fixer)


def _take(
    terms: Terms, base: Base, tree: Oid, workspace: Workspace | None, *, was_met: bool
) -> Result | None:
    """Run the criterion on a tree without the work. Raises Refusal unless it matches ``before``."""
    acceptance, criterion = terms.cycle.acceptance, terms.criterion
    if criterion is None:
        return None
    checked = _run_criterion(criterion, acceptance.before, base, tree, workspace)
    base.runs.add_recent(base.key(criterion, tree), checked)
    result, pattern = checked.result, acceptance.before_matches
    if result.verdict is Verdict.ERROR and not acceptance.written:
        raise SetupError(
            f"The criterion couldn't run on the base: {result.cause}. "
            f"See `cyclegate logs {terms.id}`."
        )
    if not meets_baseline(result.verdict, acceptance.before) or checked.modified:
        problem = f"must {acceptance.before} without the work, but it {result.ending}"
    elif pattern and not is_found(pattern, tail(checked.output, limits.OUTPUT_BYTES)):
        problem = f"{result.ending} without the work, but its output doesn't match {pattern!r}"
    else:
        return result
    if terms.definition.reproduction and result.verdict is Verdict.PASS:
        _require_own_names(terms, base)
    if was_met and result.verdict is not Verdict.PASS:
        message = (
            f"The criterion {problem}. It was as expected on an earlier base, so the work is "
            f"kept, and it goes on when {terms.branch} is fixed."
        )
        raise Delay(Code.BASE_FAILING, message, back_off=True)
    code = Code.TIMEOUT if result.timed_out else Code.BASELINE_MISMATCH
    raise Refusal(
        code, f"The criterion {problem}.", final=not acceptance.written, output=checked.last_lines
    )


def _require_own_names(terms: Terms, base: Base) -> None:
    """Raise TestAtFault if a test of the same name has landed, and replaces the report's."""
    assert terms.definition.reproduction
    files = trees.entries(terms.git, terms.base, terms.definition.reproduction.runner_files)
    if files and (
        listing := run_without_work(base, terms.test_command([*files]), base.commit).listing
    ):
        test_faults.require_no_clash(terms, listing.cases)


def _run_criterion(
    criterion: Check, before: str, base: Base, tree: Oid, workspace: Workspace | None
) -> Checked:
    """Run the criterion, and again if the base shows a gain over itself.

    A sound test does that by chance, at the rate of its alpha. One that always does is broken.
    """
    must_fail = before == "fail"
    for _ in range(limits.BASELINE_DRAWS):
        [checked] = evaluate(base.without_work, tree, [criterion], "baseline", workspace=workspace)
        shows_gain = checked.result.gain and checked.result.verdict is Verdict.PASS
        if not (must_fail and shows_gain):
            break
    return checked
