"""``--rerun``: the criterion and the gates once more, on the landed tree. Nothing is logged."""

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.core.changes import Oid
from cyclegate.core.formats import FORMAT
from cyclegate.core.verdicts import Result, Verdict
from cyclegate.usecases.audit.logs import Carrier
from cyclegate.usecases.driving import judging
from cyclegate.usecases.driving.course import Course
from cyclegate.usecases.driving.findings import settle
from cyclegate.usecases.progress import Progress
from cyclegate.usecases.project import Project
from cyclegate.usecases.running.checking import Check, Checked, run_check


class Rerun(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    cycle: str
    commit: Oid
    tree: Oid
    sandbox: str
    verdict: Verdict
    results: tuple[Result, ...]
    skipped: tuple[str, ...]
    """The gates that an agent judges: its answer can't be repeated, and costs money."""

    @property
    def exit_code(self) -> int:
        return {Verdict.PASS: 0, Verdict.ERROR: 3}.get(self.verdict, 1)


def rerun(project: Project, carrier: Carrier, progress: Progress) -> Rerun:
    """Under the policy that the commit's parent had, and past the first check that fails."""
    commit = carrier.commit
    course = Course(project, carrier.landing.status, progress)
    course.base = commit.parents[0]
    workshop = course.workshop()
    skipped = tuple(gate.name for gate in course.policy.gates if gate.agent)
    checks = judging.checks(course)
    try:
        with workshop.open(commit.tree, "rerun") as bench:
            results = [_result(course, check, run_check(bench, check.task)) for check in checks]
    finally:
        progress.stopped(course.id)
    return Rerun(
        cycle=course.id,
        commit=commit.oid,
        tree=commit.tree,
        sandbox=workshop.sandbox.level,
        verdict=_verdict(results),
        results=tuple(results),
        skipped=skipped,
    )


def _result(course: Course, check: Check, checked: Checked) -> Result:
    result, report = checked.result, checked.report
    if check.junit and result.verdict.clear and (report is None or report.tests is None):
        return replace(result, verdict=Verdict.FAIL, cause="it wrote no JUnit report")
    return settle(result, checked.findings, course.rulings, course.work.tree)[0]


def _verdict(results: list[Result]) -> Verdict:
    criterion, *gates = (result.verdict for result in results)
    against = {verdict for verdict in (criterion, *gates) if not verdict.clear}
    if against:
        return Verdict.ERROR if against == {Verdict.ERROR} else Verdict.FAIL
    is_checked = criterion is Verdict.PASS and Verdict.PASS in gates
    return Verdict.PASS if is_checked else Verdict.UNSCORABLE
