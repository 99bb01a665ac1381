"""Judging a tree by the criterion and the gates."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing

import msgspec
from msgspec.structs import replace

from cyclegate.core import commands, limits
from cyclegate.core.changes import Oid
from cyclegate.core.errors import SetupError
from cyclegate.core.reasons import Code, Refusal
from cyclegate.core.reports import lost_tests
from cyclegate.core.rulings import BENIGN, Ruling, keyed, parse_rulings
from cyclegate.core.text import counted, listed
from cyclegate.core.verdicts import CRITERION, Finding, Result, Verdict
from cyclegate.effects.git import trees
from cyclegate.effects.matching import is_found
from cyclegate.effects.outputs import tail
from cyclegate.usecases.agents import reviewing
from cyclegate.usecases.driving.course import Course
from cyclegate.usecases.driving.dispatch import run_checks, run_copy, workers_for
from cyclegate.usecases.running.checking import Check, Checked, run_check
from cyclegate.usecases.running.copies import Copy
from cyclegate.usecases.running.workshop import REPORT, Bench, Task, task


class Unruled(Exception):
    """Findings wait for a person."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        self.findings = findings


def criterion(course: Course) -> Check:
    acceptance = course.cycle.acceptance
    return Check(task(CRITERION, acceptance.run, acceptance), acceptance.junit)


def gates(course: Course) -> list[Check]:
    """Those that are commands. ``judge`` puts the work to the agents among them afterwards."""
    return [
        Check(task(gate.name, gate.run, gate), gate.junit, gate.parallel)
        for gate in course.policy.gates
        if gate.run
    ]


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
    whole = limits.OUTPUT_HEAD_BYTES + limits.OUTPUT_TAIL_BYTES + limits.KB
    if result.verdict not in expected or checked.modified:
        problem = f"must {acceptance.before} without the work, and gave {result}"
    elif pattern and not is_found(pattern, tail(checked.output, whole)):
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
    checks = _told_of_rulings(course, [criterion(course), *gates(course)])
    with closing(run_checks(course, bench, checks)) as runs:
        for check, checked in runs:
            result = _with_tests(course, check, checked)
            if result.verdict is Verdict.NEEDS_ADJUDICATION or _is_by_ruling(
                course, result, checked
            ):
                result = _with_rulings(course, result, checked, unruled)
            if not _may_go_on(result):
                raise _refusal(course, bench, result, checked, staged)
            results.append(result)
    if unruled:
        raise Unruled(unruled)
    if all(result.verdict is Verdict.NOT_APPLICABLE for result in results[1:]):
        code = Code.STAGED_CHECK_FAILED if staged else Code.GATE_FAILED
        raise Refusal(code, "No gate was applicable, and nothing checked is not a pass.")
    return (*results, *_reviews(course, staged))


def _told_of_rulings(course: Course, checks: list[Check]) -> list[Check]:
    """A script that stopped at a check's findings must get past them, or its rest is never run."""
    keys = [key for key, each in _rulings(course).items() if each.ruling == "benign"]
    if not keys:
        return checks
    inputs = {BENIGN: "\n".join(keys).encode()}
    return [replace(check, task=replace(check.task, inputs=inputs)) for check in checks]


def _is_by_ruling(course: Course, result: Result, checked: Checked) -> bool:
    """Whether a check has passed on findings that it was told are ruled on."""
    keys = {finding.key for finding in checked.report.findings} if checked.report else set()
    return result.verdict is Verdict.PASS and bool(keys) and keys <= _rulings(course).keys()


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


def standing_rulings(course: Course) -> list[Ruling]:
    """Those on the base, which the work can't touch."""
    path = course.layout.adjudications
    return parse_rulings(trees.read(course.git, course.base, path), path)


def _rulings(course: Course) -> dict[str, Ruling]:
    return {each.key: each for each in (*standing_rulings(course), *course.status.rulings)}


def _with_rulings(
    course: Course, result: Result, checked: Checked, unruled: list[Finding]
) -> Result:
    assert checked.report
    findings = keyed(checked.report.findings, result.name, course.work.tree)
    rulings = _rulings(course)
    unruled += [finding for finding in findings if finding.key not in rulings]
    return _ruled(result, [finding.key for finding in findings], rulings)


def _ruled(result: Result, keys: Sequence[str], rulings: Mapping[str, Ruling]) -> Result:
    ruled = [rulings[key] for key in keys if key in rulings]
    if real := [each.reason.rstrip(".") for each in ruled if each.ruling == "real"]:
        cause = f"the owner ruled {counted(len(real), 'finding')} real: {listed(real)}"
        return replace(result, verdict=Verdict.FAIL, cause=cause)
    if len(ruled) < len(keys):
        return replace(result, verdict=Verdict.NEEDS_ADJUDICATION)
    cause = f"{counted(len(ruled), 'finding')} ruled benign"
    return replace(result, verdict=Verdict.PASS, cause=cause)


def _reviews(course: Course, staged: bool) -> Iterator[Result]:
    """The gates that are agents. They come last: they cost most, and can only object."""
    for gate in (gate for gate in course.policy.gates if gate.agent):
        rulings = _rulings(course)
        result, keys, findings = reviewing.review(course, gate, rulings)
        result = _ruled(result, keys, rulings) if keys else result
        if result.verdict is Verdict.NEEDS_ADJUDICATION:
            raise Unruled([finding for finding in findings if finding.key not in rulings])
        if result.verdict is not Verdict.PASS:
            course.workshop().outputs.blame(None)
            code = Code.STAGED_CHECK_FAILED if staged else Code.GATE_FAILED
            raise Refusal(code, f"The gate {gate.name} gave {result}.")
        yield result


def store_findings(course: Course, findings: Sequence[Finding]) -> Oid:
    return trees.write_blob(course.git, msgspec.json.encode(findings))


def _refusal(
    course: Course, bench: Bench, result: Result, checked: Checked, staged: bool
) -> Refusal:
    bench.workshop.outputs.blame(checked.output)
    is_criterion = result.name == CRITERION
    code = Code.ACCEPTANCE_FAILED if is_criterion else Code.GATE_FAILED
    message = "The criterion" if is_criterion else f"The gate {result.name}"
    message += f" gave {result}"
    if staged:
        code, message = (
            Code.STAGED_CHECK_FAILED,
            f"{message} in a clean checkout of the staged tree",
        )
    sentences, paths = [f"{message}.", *result.notes], checked.modified
    if course.work.ignored and bench is not course.bench:
        paths += course.work.ignored
        sentences.append(
            f"The work made {listed(course.work.ignored)}, which git ignores and no commit holds."
        )
    hint = bench.workshop.unshared(tail(checked.output))
    return Refusal(Code.TIMEOUT if result.timed_out else code, " ".join(sentences) + hint, paths)
