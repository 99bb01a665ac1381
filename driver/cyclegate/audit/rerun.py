"""``audit --rerun``: runs the criterion and the gates on a landed tree, and logs nothing."""

from msgspec import Struct, structs

from cyclegate.audit.logs import MatchedCommit
from cyclegate.config.formats import FORMAT
from cyclegate.engine import blaming, judging
from cyclegate.engine.checking import Check, Checked, run_check
from cyclegate.engine.context import CycleContext
from cyclegate.engine.project import Project
from cyclegate.lifecycle.events import Work
from cyclegate.lifecycle.progress import Progress
from cyclegate.plugins import PLUGINS
from cyclegate.trust.changes import Oid
from cyclegate.trust.reports import require_junit
from cyclegate.trust.rulings import apply_rulings
from cyclegate.trust.verdicts import Result, Verdict, overall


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


def rerun(project: Project, matched: MatchedCommit, progress: Progress) -> Rerun:
    """Run every check, even after one fails, under the policy of the commit's parent."""
    commit = matched.commit
    status, base = matched.landing.status, commit.parents[0]
    assert status.work
    # A clone has only the commit, and not the trees that led to it.
    landed = structs.replace(status, base=base, work=Work(base, commit.tree))
    context = CycleContext.of(project.under(matched.landing.policy), landed, PLUGINS, progress)
    factory = context.factory()
    skipped = tuple(gate.name for gate in context.policy.gates if gate.agent)
    checks = judging.checks(context)
    try:
        with factory.open(commit.tree, "rerun") as workspace:
            results = [
                _result(context, check, run_check(workspace, check.task), status.work.tree)
                for check in checks
            ]
    finally:
        progress.stopped(context.id)
    return Rerun(
        cycle=context.id,
        commit=commit.oid,
        tree=commit.tree,
        sandbox=factory.sandbox.level,
        verdict=overall(results),
        results=judging.with_skipped(context, results),
        skipped=skipped,
    )


def _result(context: CycleContext, check: Check, checked: Checked, work: Oid) -> Result:
    checked = blaming.tolerate(context, check, checked)
    result = require_junit(checked.result, checked.report) if check.junit else checked.result
    return apply_rulings(result, checked.findings, context.rulings, work)[0]
