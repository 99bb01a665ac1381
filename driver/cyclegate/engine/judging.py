"""Runs a cycle's checks: the criterion on the base, and the criterion and the gates on the work."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial

from msgspec.structs import replace

from cyclegate.config import limits
from cyclegate.config.commands import CRITERION
from cyclegate.engine import blaming, memory
from cyclegate.engine.checking import Check, Checked, gates_of, is_found, run_check
from cyclegate.engine.context import CycleContext
from cyclegate.engine.dispatch import Place, run_again, run_checks
from cyclegate.engine.findings import NeedsRuling
from cyclegate.engine.test_lists import compare_tests
from cyclegate.errors import SetupError
from cyclegate.git import trees
from cyclegate.text import listed
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Code, Delay, Refusal
from cyclegate.trust.rulings import apply_rulings, ruled_result
from cyclegate.trust.verdicts import (
    Finding,
    Result,
    Verdict,
    may_continue,
    meets_baseline,
    overall,
)
from cyclegate.workspace.outputs import tail
from cyclegate.workspace.workspace import Workspace, task


def criterion(context: CycleContext) -> Check:
    acceptance = context.cycle.acceptance
    return Check(task(CRITERION, acceptance.run, acceptance), acceptance.junit)


def checks(context: CycleContext, *, every: bool = False) -> list[Check]:
    """Return the criterion and the gates that are commands, in the order in which they run.

    A gate whose ``paths`` the change doesn't touch is left out, unless ``every`` is set.
    """
    gates = gates_of(context.policy, None if every else context.changed_paths)
    rulings, ordered = context.rulings, [criterion(context), *gates]
    return [replace(check, task=check.task.with_rulings(rulings)) for check in ordered]


def with_skipped(context: CycleContext, results: Sequence[Result]) -> tuple[Result, ...]:
    """Add a result for each gate that is a command and didn't apply, in the policy's order."""
    ran = {result.name: result for result in results}
    names = [CRITERION, *(gate.name for gate in context.policy.gates if gate.run)]
    return tuple(ran.get(name) or _skipped(name) for name in names)


def _skipped(name: str) -> Result:
    cause = "the change touches none of its paths"
    return Result(name=name, verdict=Verdict.NOT_APPLICABLE, exit=0, seconds=0, cause=cause)


def take_baseline(context: CycleContext, workspace: Workspace) -> Result:
    """Run the criterion without the work. Raises Refusal unless it matches ``before``."""
    acceptance = context.cycle.acceptance
    checked = _run_on_base(context, workspace)
    context.base_runs.add(workspace.tree, CRITERION, context.changed_paths, checked)
    result, pattern = checked.result, acceptance.before_matches
    if result.verdict is Verdict.ERROR and not acceptance.written:
        raise SetupError(
            f"The criterion couldn't run on the base: {result.cause}. "
            f"See `cyclegate logs {context.id}`."
        )
    if not meets_baseline(result.verdict, acceptance.before) or checked.modified:
        problem = f"must {acceptance.before} without the work, but it {result.ending}"
    elif pattern and not is_found(pattern, tail(checked.output, limits.OUTPUT_BYTES)):
        problem = f"{result.ending} without the work, but its output doesn't match {pattern!r}"
    else:
        return result
    workspace.factory.outputs.blame(checked.output)
    status = context.status
    was_met_before = status.was_verified if acceptance.written else status.baseline
    if was_met_before and status.work and result.verdict is not Verdict.PASS:
        message = (
            f"The criterion {problem}. It was as expected on an earlier base, so the work is "
            f"kept, and it goes on when {status.branch} is fixed."
        )
        raise Delay(Code.BASE_FAILING, message, back_off=True)
    code = Code.TIMEOUT if result.timed_out else Code.BASELINE_MISMATCH
    raise Refusal(code, f"The criterion {problem}.", final=not acceptance.written)


def _run_on_base(context: CycleContext, workspace: Workspace) -> Checked:
    """Run the criterion on the base, and again if the base shows a gain over itself.

    A sound test does that by chance, at the rate of its alpha. One that always does is broken.
    """
    must_fail = context.cycle.acceptance.before == "fail"
    for _ in range(limits.BASELINE_DRAWS):
        checked = run_check(workspace, criterion(context).task)
        if not (must_fail and checked.result.gain and checked.result.verdict is Verdict.PASS):
            break
    return checked


def take_written_baseline(context: CycleContext) -> Result | None:
    """Take the baseline of a criterion that the work writes. Returns None for any other."""
    return take_late_baseline(context) if context.cycle.acceptance.written else None


def take_late_baseline(context: CycleContext) -> Result:
    """Take the baseline once the work exists, in a checkout that has only its criterion."""
    with context.factory(0).open(criterion_tree(context), "baseline") as workspace:
        return take_baseline(context, workspace)


def criterion_tree(context: CycleContext) -> Oid:
    """Return the base with the criterion's files, frozen or written, and no other work."""
    written = context.cycle.acceptance.written
    if not written:
        return context.start
    supplied = trees.entries(context.git, context.work.tree, written)
    if missing := [path for path in written if path not in supplied]:
        message = f"The work must supply its criterion, and lacks {listed(missing)}."
        raise Refusal(Code.BASELINE_MISMATCH, message, missing)
    return trees.edit(context.git, context.start, supplied)


def judge(context: CycleContext, workspace: Workspace, place: Place) -> tuple[Result, ...]:
    """Run every check, and return the results if all pass.

    Reviewing agents come last, because they cost most and can only object. At the first check
    that fails, raises Refusal if the work is at fault and Held if it may not be. Raises NeedsRuling
    for findings that the owner must rule on.
    """
    return (*run_commands(context, workspace, place), *_run_reviewers(context, place))


def run_commands(context: CycleContext, workspace: Workspace, place: Place) -> tuple[Result, ...]:
    """Run every check but the reviewing agents, and return the results if all pass."""
    results: list[Result] = []
    unruled: list[Finding] = []
    rulings = context.rulings
    # The build's workspace was opened before anybody knew which paths would change.
    workspace = dataclasses.replace(workspace, factory=context.factory())
    refusal = partial(_refusal, context, workspace, place)
    with closing(run_checks(context, workspace, place, checks(context))) as runs:
        for check, first in runs:
            again = partial(run_again, context, workspace, place, check)
            checked = blaming.resolve(context, check, first, again, refusal)
            before = criterion_tree(context) if check.task.name == CRITERION else context.base
            result = compare_tests(context, check, checked, before)
            result, findings = apply_rulings(result, checked.findings, rulings, context.work.tree)
            if not may_continue(result):
                raise refusal(result, checked)
            results.append(blaming.with_earlier_flakes(context, result))
            unruled += findings
            if workspace.tree == context.status.staged:  # It may be the next base.
                memory.remember_run(context, check, workspace.tree, checked)
    if unruled:
        raise NeedsRuling(unruled)
    if overall(results) is not Verdict.PASS:
        raise Refusal(_gate_code(place), "No gate was applicable, so nothing checked the work.")
    return with_skipped(context, results)


def _run_reviewers(context: CycleContext, place: Place) -> Iterator[Result]:
    for gate in (gate for gate in context.policy.gates if gate.agent):
        if not gate.applies_to(context.changed_paths):
            yield _skipped(gate.name)
            continue
        rulings = context.rulings
        result, keys, findings = context.plugins.reviewer().review(context, gate, rulings)
        result = ruled_result(result, keys, rulings) if keys else result
        if result.verdict is Verdict.NEEDS_ADJUDICATION:
            raise NeedsRuling([finding for finding in findings if finding.key not in rulings])
        if result.verdict is not Verdict.PASS:
            context.factory().outputs.blame(None)
            raise Refusal(_gate_code(place), f"The gate {gate.name} {result.ending}.")
        yield result


def _gate_code(place: Place) -> Code:
    return Code.STAGED_CHECK_FAILED if place is Place.STAGED else Code.GATE_FAILED


def _refusal(
    context: CycleContext, workspace: Workspace, place: Place, result: Result, checked: Checked
) -> Refusal:
    workspace.factory.outputs.blame(checked.output)
    is_criterion, is_staged = result.name == CRITERION, place is Place.STAGED
    code = Code.ACCEPTANCE_FAILED if is_criterion and not is_staged else _gate_code(place)
    subject = "The criterion" if is_criterion else f"The gate {result.name}"
    where = " in a clean checkout of the staged tree" if is_staged else ""
    sentences, paths = [f"{subject} {result.ending}{where}.", *result.notes], checked.modified
    if (ignored := context.work.ignored) and place is not Place.BUILD:
        paths += ignored
        sentences.append(f"The work made {listed(ignored)}, which git ignores and no commit holds.")
    hint = workspace.factory.unshared(tail(checked.output))
    refusal = Refusal(Code.TIMEOUT if result.timed_out else code, " ".join(sentences) + hint, paths)
    refusal.gain = result.gain
    return refusal
