"""``--rerun``: the criterion and the gates once more, on the landed tree. Nothing is logged."""

from msgspec import Struct
from msgspec.structs import replace

from cyclegate.audit.logs import MatchedCommit
from cyclegate.config.formats import FORMAT
from cyclegate.engine import judging
from cyclegate.engine.checking import Check, Checked, run_check
from cyclegate.engine.context import CycleContext
from cyclegate.engine.findings import settle
from cyclegate.engine.project import Project
from cyclegate.lifecycle.progress import Progress
from cyclegate.trust.changes import Oid
from cyclegate.trust.verdicts import Result, Verdict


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


def rerun(project: Project, carrier: MatchedCommit, progress: Progress) -> Rerun:
    """Under the policy that the commit's parent had, and past the first check that fails."""
    commit = carrier.commit
    context = CycleContext(project, carrier.landing.status, progress)
    context.base = commit.parents[0]
    factory = context.factory()
    skipped = tuple(gate.name for gate in context.policy.gates if gate.agent)
    checks = judging.checks(context)
    try:
        with factory.open(commit.tree, "rerun") as workspace:
            results = [
                _result(context, check, run_check(workspace, check.task)) for check in checks
            ]
    finally:
        progress.stopped(context.id)
    return Rerun(
        cycle=context.id,
        commit=commit.oid,
        tree=commit.tree,
        sandbox=factory.sandbox.level,
        verdict=_verdict(results),
        results=tuple(results),
        skipped=skipped,
    )


def _result(context: CycleContext, check: Check, checked: Checked) -> Result:
    result, report = checked.result, checked.report
    if check.junit and result.verdict.clear and (report is None or report.tests is None):
        return replace(result, verdict=Verdict.FAIL, cause="it wrote no JUnit report")
    return settle(result, checked.findings, context.rulings, context.work.tree)[0]


def _verdict(results: list[Result]) -> Verdict:
    criterion, *gates = (result.verdict for result in results)
    against = {verdict for verdict in (criterion, *gates) if not verdict.clear}
    if against:
        return Verdict.ERROR if against == {Verdict.ERROR} else Verdict.FAIL
    is_checked = criterion is Verdict.PASS and Verdict.PASS in gates
    return Verdict.PASS if is_checked else Verdict.UNSCORABLE
