"""Judging a tree by the criterion and the gates."""

from collections.abc import Iterator
from contextlib import closing

from msgspec.structs import replace

from cyclegate.core import commands, limits
from cyclegate.core.changes import Oid
from cyclegate.core.errors import SetupError
from cyclegate.core.reasons import Code, Refusal
from cyclegate.core.reports import REPORT, lost_tests
from cyclegate.core.text import listed
from cyclegate.core.verdicts import CRITERION, Finding, Result, Verdict
from cyclegate.effects.git import trees
from cyclegate.effects.matching import is_found
from cyclegate.effects.outputs import tail
from cyclegate.usecases.driving.course import Course
from cyclegate.usecases.driving.dispatch import run_checks, run_copy, workers_for
from cyclegate.usecases.driving.findings import Unruled, ruled, settle
from cyclegate.usecases.running.checking import Check, Checked, gates_of, run_check
from cyclegate.usecases.running.copies import Copy
from cyclegate.usecases.running.tasks import Task, task
from cyclegate.usecases.running.workshop import Bench


def criterion(course: Course) -> Check:
    acceptance = course.cycle.acceptance
    return Check(task(CRITERION, acceptance.run, acceptance), acceptance.junit)


def checks(course: Course) -> list[Check]:
    """``judge`` puts the work to the gates that are agents afterwards."""
    rulings, each = course.rulings, [criterion(course), *gates_of(course.policy)]
    return [replace(check, task=check.task.told(rulings)) for check in each]


def take_baseline(course: Course, bench: Bench) -> Result:
    """Show that the criterion gives ``before`` without the work."""
    acceptance = course.cycle.acceptance
    checked = run_check(bench, criterion(course).task)
    course.earlier[bench.tree, CRITERION] = checked
    result = checked.result
    if result.verdict is Verdict.ERROR and not acceptance.written:
        raise SetupError(
            f"The criterion couldn't run on the base: {result.cause}. "
            f"See `cyclegate logs {course.id}`."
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
    bench.workshop.outputs.blame(checked.output)
    code = Code.TIMEOUT if result.timed_out else Code.BASELINE_MISMATCH
    raise Refusal(code, f"The criterion {problem}.", final=not acceptance.written)


def criterion_tree(course: Course) -> Oid:
    """The base with the criterion's files, frozen or written, and nothing else of the work."""
    written = course.cycle.acceptance.written
    if not written:
        return course.start
    supplied = trees.entries(course.git, course.work.tree, written)
    if missing := [path for path in written if path not in supplied]:
        message = f"The work must supply its criterion, and lacks {listed(missing)}."
        raise Refusal(Code.BASELINE_MISMATCH, message, missing)
    return trees.edit(course.git, course.start, supplied)


def judge(course: Course, bench: Bench, *, staged: bool) -> tuple[Result, ...]:
    """Every check's result, if all are clear. The first that isn't refuses the work."""
    results: list[Result] = []
    unruled: list[Finding] = []
    rulings = course.rulings
    with closing(run_checks(course, bench, checks(course))) as runs:
        for check, checked in runs:
            result = _with_tests(course, check, checked)
            result, waiting = settle(result, checked.findings, rulings, course.work.tree)
            unruled += waiting
            if not _may_go_on(result):
                raise _refusal(course, bench, result, checked, staged)
            results.append(result)
    if unruled:
        raise Unruled(unruled)
    if all(result.verdict is Verdict.NOT_APPLICABLE for result in results[1:]):
        code = Code.STAGED_CHECK_FAILED if staged else Code.GATE_FAILED
        raise Refusal(code, "No gate was applicable, and nothing checked is not a pass.")
    return (*results, *_reviews(course, staged))


def _may_go_on(result: Result) -> bool:
    if result.verdict is Verdict.NOT_APPLICABLE:
        return result.name != CRITERION
    return result.verdict in (Verdict.PASS, Verdict.NEEDS_ADJUDICATION)


def _with_tests(course: Course, check: Check, checked: Checked) -> Result:
    """Exit 0 is no pass if tests that ran without the work have vanished or are skipped."""
    result = checked.result
    tests = checked.report.tests if checked.report else None
    if not _may_go_on(result):
        return result
    if tests is None and check.junit:
        return replace(result, verdict=Verdict.FAIL, cause="it wrote no JUnit report")
    tree = criterion_tree(course) if result.name == CRITERION else course.base
    if tests is None and not _may_write_junit(course, check.task, checked, tree):
        return result
    report = _without_work(course, check, tree).report
    if report is None or report.tests is None:
        return result
    lost = lost_tests(report.tests, tests, course.cycle.acceptance.drops)
    return replace(result, verdict=Verdict.FAIL, cause=lost) if lost else result


def _may_write_junit(course: Course, task: Task, checked: Checked, tree: Oid) -> bool:
    """Whether a check that wrote no JUnit report may write one without the work."""
    if (tree, task.name) in course.earlier:
        return True
    if task.name == CRITERION and course.status.baseline:
        return course.status.baseline.tests is not None
    if checked.report:
        return False
    texts = [commands.written(task.command), *course.policy.workspace.env.values()]
    scripts = (
        trees.read(course.git, course.start, path) for path in commands.scripts(task.command)
    )
    return any(REPORT in text for text in texts) or any(
        script and REPORT.encode() in script for script in scripts
    )


def _without_work(course: Course, check: Check, tree: Oid) -> Checked:
    task = check.task
    if (tree, task.name) not in course.earlier:
        copy = Copy(label="base", tree=trees.tree_of(course.git, tree), check=task)
        checked = run_copy(course.workshop(0), workers_for(course, check), copy)
        if checked.result.timed_out:
            raise SetupError(f"{task.name} {checked.result.cause} on the base. Give it more time.")
        course.earlier[tree, task.name] = checked
    return course.earlier[tree, task.name]


def _reviews(course: Course, staged: bool) -> Iterator[Result]:
    """The gates that are agents. They come last: they cost most, and can only object."""
    for gate in (gate for gate in course.policy.gates if gate.agent):
        from cyclegate.usecases.agents import reviewing

        rulings = course.rulings
        result, keys, findings = reviewing.review(course, gate, rulings)
        result = ruled(result, keys, rulings) if keys else result
        if result.verdict is Verdict.NEEDS_ADJUDICATION:
            raise Unruled([finding for finding in findings if finding.key not in rulings])
        if result.verdict is not Verdict.PASS:
            course.workshop().outputs.blame(None)
            code = Code.STAGED_CHECK_FAILED if staged else Code.GATE_FAILED
            raise Refusal(code, f"The gate {gate.name} gave {result}.")
        yield result


def _refusal(
    course: Course, bench: Bench, result: Result, checked: Checked, staged: bool
) -> Refusal:
    bench.workshop.outputs.blame(checked.output)
    is_criterion = result.name == CRITERION
    code = Code.ACCEPTANCE_FAILED if is_criterion else Code.GATE_FAILED
    message = "The criterion" if is_criterion else f"The gate {result.name}"
    message += f" gave {result}"
    if staged:
        code = Code.STAGED_CHECK_FAILED
        message += " in a clean checkout of the staged tree"
    sentences, paths = [f"{message}.", *result.notes], checked.modified
    if course.work.ignored and bench is not course.bench:
        paths += course.work.ignored
        sentences.append(
            f"The work made {listed(course.work.ignored)}, which git ignores and no commit holds."
        )
    hint = bench.workshop.unshared(tail(checked.output))
    return Refusal(Code.TIMEOUT if result.timed_out else code, " ".join(sentences) + hint, paths)
