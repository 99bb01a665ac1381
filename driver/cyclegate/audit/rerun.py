"""``audit --rerun``: runs the criterion and the gates on a landed tree, and logs nothing."""

import os

from msgspec import Struct

from cyclegate.audit.logs import MatchedCommit
from cyclegate.config.formats import FORMAT
from cyclegate.engine import blaming, judging
from cyclegate.engine.checking import Check, Checked
from cyclegate.engine.evaluation import Base, evaluate
from cyclegate.engine.project import Project
from cyclegate.engine.terms import Terms
from cyclegate.engine.under_test import WorkUnderTest
from cyclegate.errors import Refused
from cyclegate.lifecycle.events import Work
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.values import replace
from cyclegate.text import as_toml, listed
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


def rerun(
    project: Project, matched: MatchedCommit, progress: Progress, *, is_trusted: bool
) -> Rerun:
    """Run every check, even after one fails, under the policy of the commit's parent."""
    commit = matched.commit
    status, project = matched.landing.status, project.under(matched.landing.policy)
    assert status.latest
    # A clone has only the commit, and not the trees that led to it.
    work = Work(commit.parents[0], commit.tree)
    terms = replace(Terms.of(project, status), base=work.start, start=work.start)
    if not (is_trusted or _has_written_the_log(project)):
        _require_harmless(terms)
    factory = replace(
        terms.workspaces(work),
        progress=progress,
        attempt=max(status.attempts.used, 1),
        candidates=status.attempts.total,
    )
    tested = WorkUnderTest(terms, Base.of(factory), work, terms.rulings(status.decision.rulings))
    try:
        runs = list(evaluate(tested.base, commit.tree, tested.checks, "rerun"))
        results = [
            _result(tested, check, checked, status.latest.work.tree)
            for check, checked in zip(tested.checks, runs, strict=True)
        ]
    finally:
        progress.stopped(status.id)
    return Rerun(
        cycle=status.id,
        commit=commit.oid,
        tree=commit.tree,
        sandbox=factory.sandbox.level,
        verdict=overall(results),
        results=judging.with_skipped(terms.policy, results),
        skipped=tuple(gate.name for gate in terms.policy.gates if gate.agent),
    )


def _has_written_the_log(project: Project) -> bool:
    """Whether the driver has run in this clone. A reflog can't be fetched from another."""
    query = ("reflog", "--format=%gs", f"refs/heads/{project.log.branch}", "--")
    return b"cyclegate: log" in project.git.attempt(*query).stdout.splitlines()


def _require_harmless(terms: Terms) -> None:
    """Raise unless somebody else's commands would be confined, and given nothing of this user's."""
    policy, workspace = terms.policy, terms.policy.workspace
    asked = []
    if workspace.sandbox not in ("auto", "bubblewrap", "landlock"):
        asked.append(f"sandbox = {as_toml(workspace.sandbox)}")
    if workspace.read:
        asked.append(f"read = {as_toml(workspace.read)}")
    names = set(workspace.pass_env)
    for command in (*workspace.preparations, *policy.gates, terms.cycle.acceptance):
        names.update(command.pass_env)
    if passed := sorted(names.intersection(os.environ)):
        asked.append(f"pass_env = {as_toml(passed)}")
    if asked:
        raise Refused(
            f"Nothing was run, because this repository's checks ask for {listed(asked)}. "
            "If you trust it with that, add --trust-policy.",
            code="untrusted-policy",
        )


def _result(tested: WorkUnderTest, check: Check, checked: Checked, work: Oid) -> Result:
    checked = blaming.tolerate(tested, check, checked)
    result = require_junit(checked.result, checked.report) if check.junit else checked.result
    return apply_rulings(result, checked.findings, tested.rulings, work)[0]
