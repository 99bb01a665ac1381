"""Judging a tree by the criterion and the gates."""

from collections.abc import Iterator
from contextlib import closing

from msgspec.structs import replace

from cyclegate.config import commands, limits
from cyclegate.engine.checking import Check, Checked, Copy, gates_of, is_found, run_check
from cyclegate.engine.context import CycleContext
from cyclegate.engine.dispatch import run_checks, run_copy, workers_for
from cyclegate.engine.findings import Unruled, ruled, settle
from cyclegate.errors import SetupError
from cyclegate.git import trees
from cyclegate.text import listed
from cyclegate.trust.changes import Oid
from cyclegate.trust.reasons import Code, Refusal
from cyclegate.trust.reports import REPORT, lost_tests
from cyclegate.trust.verdicts import CRITERION, Finding, Result, Verdict
from cyclegate.workspace.outputs import tail
from cyclegate.workspace.workspace import Task, Workspace, task


def criterion(context: CycleContext) -> Check:
    acceptance = context.cycle.acceptance
    return Check(task(CRITERION, acceptance.run, acceptance), acceptance.junit)


def checks(context: CycleContext) -> list[Check]:
    """``judge`` puts the work to the gates that are agents afterwards."""
    rulings, each = context.rulings, [criterion(context), *gates_of(context.policy)]
    return [replace(check, task=check.task.told(rulings)) for check in each]


def take_baseline(context: CycleContext, workspace: Workspace) -> Result:
    """Show that the criterion gives ``before`` without the work."""
    acceptance = context.cycle.acceptance
    checked = run_check(workspace, criterion(context).task)
    context.earlier[workspace.tree, CRITERION] = checked
    result = checked.result
    if result.verdict is Verdict.ERROR and not acceptance.written:
        raise SetupError(
            f"The criterion couldn't run on the base: {result.cause}. "
            f"See `cyclegate logs {context.id}`."
        )
    failing = (Verdict.FAIL, Verdict.NEEDS_ADJUDICATION)
    expected = failing if acceptance.before == "fail" else (Verdict.PASS,)
    pattern = acceptance.before_matches
    if result.verdict not in expected or checked.modified:
        problem = f"must {acceptance.before} without the work, and gave {result}"
    elif pattern and not is_found(pattern, tail(checked.output, limits.OUTPUT_BYTES)):
        problem = f"gave {result} without the work, but its output doesn't match {pattern!r}"
    else:
        return result
    workspace.factory.outputs.blame(checked.output)
    code = Code.TIMEOUT if result.timed_out else Code.BASELINE_MISMATCH
    raise Refusal(code, f"The criterion {problem}.", final=not acceptance.written)


def criterion_tree(context: CycleContext) -> Oid:
    """The base with the criterion's files, frozen or written, and nothing else of the work."""
    written = context.cycle.acceptance.written
    if not written:
        return context.start
    supplied = trees.entries(context.git, context.work.tree, written)
    if missing := [path for path in written if path not in supplied]:
        message = f"The work must supply its criterion, and lacks {listed(missing)}."
        raise Refusal(Code.BASELINE_MISMATCH, message, missing)
    return trees.edit(context.git, context.start, supplied)


def judge(context: CycleContext, workspace: Workspace, *, staged: bool) -> tuple[Result, ...]:
    """Every check's result, if all are clear. The first that isn't refuses the work."""
    results: list[Result] = []
    unruled: list[Finding] = []
    rulings = context.rulings
    with closing(run_checks(context, workspace, checks(context))) as runs:
        for check, checked in runs:
            result = _with_tests(context, check, checked)
            result, waiting = settle(result, checked.findings, rulings, context.work.tree)
            unruled += waiting
            if not _may_go_on(result):
                raise _refusal(context, workspace, result, checked, staged)
            results.append(result)
    if unruled:
        raise Unruled(unruled)
    if all(result.verdict is Verdict.NOT_APPLICABLE for result in results[1:]):
        code = Code.STAGED_CHECK_FAILED if staged else Code.GATE_FAILED
        raise Refusal(code, "No gate was applicable, and nothing checked is not a pass.")
    return (*results, *_reviews(context, staged))


def _may_go_on(result: Result) -> bool:
    if result.verdict is Verdict.NOT_APPLICABLE:
        return result.name != CRITERION
    return result.verdict in (Verdict.PASS, Verdict.NEEDS_ADJUDICATION)


def _with_tests(context: CycleContext, check: Check, checked: Checked) -> Result:
    """Exit 0 is no pass if tests that ran without the work have vanished or are skipped."""
    result = checked.result
    tests = checked.report.tests if checked.report else None
    if not _may_go_on(result):
        return result
    if tests is None and check.junit:
        return replace(result, verdict=Verdict.FAIL, cause="it wrote no JUnit report")
    tree = criterion_tree(context) if result.name == CRITERION else context.base
    if tests is None and not _may_write_junit(context, check.task, checked, tree):
        return result
    report = _without_work(context, check, tree).report
    if report is None or report.tests is None:
        return result
    lost = lost_tests(report.tests, tests, context.cycle.acceptance.drops)
    return replace(result, verdict=Verdict.FAIL, cause=lost) if lost else result


def _may_write_junit(context: CycleContext, task: Task, checked: Checked, tree: Oid) -> bool:
    """Whether a check that wrote no JUnit report may write one without the work."""
    if (tree, task.name) in context.earlier:
        return True
    if task.name == CRITERION and context.status.baseline:
        return context.status.baseline.tests is not None
    if checked.report:
        return False
    texts = [commands.written(task.command), *context.policy.workspace.env.values()]
    scripts = (
        trees.read(context.git, context.start, path) for path in commands.scripts(task.command)
    )
    return any(REPORT in text for text in texts) or any(
        script and REPORT.encode() in script for script in scripts
    )


def _without_work(context: CycleContext, check: Check, tree: Oid) -> Checked:
    task = check.task
    if (tree, task.name) not in context.earlier:
        copy = Copy(label="base", tree=trees.tree_of(context.git, tree), check=task)
        checked = run_copy(context.factory(0), workers_for(context, check), copy)
        if checked.result.timed_out:
            raise SetupError(f"{task.name} {checked.result.cause} on the base. Give it more time.")
        context.earlier[tree, task.name] = checked
    return context.earlier[tree, task.name]


def _reviews(context: CycleContext, staged: bool) -> Iterator[Result]:
    """The gates that are agents. They come last: they cost most, and can only object."""
    for gate in (gate for gate in context.policy.gates if gate.agent):
        from cyclegate.agents import reviewer

        rulings = context.rulings
        result, keys, findings = reviewer.review(context, gate, rulings)
        result = ruled(result, keys, rulings) if keys else result
        if result.verdict is Verdict.NEEDS_ADJUDICATION:
            raise Unruled([finding for finding in findings if finding.key not in rulings])
        if result.verdict is not Verdict.PASS:
            context.factory().outputs.blame(None)
            code = Code.STAGED_CHECK_FAILED if staged else Code.GATE_FAILED
            raise Refusal(code, f"The gate {gate.name} gave {result}.")
        yield result


def _refusal(
    context: CycleContext, workspace: Workspace, result: Result, checked: Checked, staged: bool
) -> Refusal:
    workspace.factory.outputs.blame(checked.output)
    is_criterion = result.name == CRITERION
    code = Code.ACCEPTANCE_FAILED if is_criterion else Code.GATE_FAILED
    message = "The criterion" if is_criterion else f"The gate {result.name}"
    message += f" gave {result}"
    if staged:
        code = Code.STAGED_CHECK_FAILED
        message += " in a clean checkout of the staged tree"
    sentences, paths = [f"{message}.", *result.notes], checked.modified
    if context.work.ignored and workspace is not context.workspace:
        paths += context.work.ignored
        sentences.append(
            f"The work made {listed(context.work.ignored)}, which git ignores and no commit holds."
        )
    hint = workspace.factory.unshared(tail(checked.output))
    return Refusal(Code.TIMEOUT if result.timed_out else code, " ".join(sentences) + hint, paths)
