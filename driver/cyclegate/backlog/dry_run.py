"""Checks the work in the checkout as the driver would, but logs nothing.

Reviewing agents are left out, because their cost would have to be logged, and so are workers.
"""

from typing import NamedTuple

from cyclegate.backlog import submission
from cyclegate.engine import baselines, fixers, judging, stacks, steps, test_side, writer
from cyclegate.engine.evaluation import Base
from cyclegate.engine.findings import NeedsRuling
from cyclegate.engine.judging import Place
from cyclegate.engine.project import Project
from cyclegate.engine.runs import Runs
from cyclegate.engine.terms import Terms
from cyclegate.engine.under_test import WorkUnderTest
from cyclegate.git import trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.status import Status, WrongState
from cyclegate.lifecycle.values import replace
from cyclegate.trust.reasons import Delay, Reason, Refusal, loggable
from cyclegate.trust.verdicts import Finding, Result, Verdict


class DryRun(NamedTuple):
    verdict: Verdict
    paths: tuple[str, ...]
    """The paths that the work changes."""
    results: tuple[Result, ...] = ()
    reason: Reason | None = None
    output: str = ""
    """The end of the output that explains the reason."""
    findings: tuple[Finding, ...] = ()


def dry_run(project: Project, cycle_id: str, *, only_allowed: bool = False) -> DryRun:
    status = project.log.read()[cycle_id]
    _require_waiting_for_work(status)
    writer.require_own(project, status)
    work = submission.snapshot_work(project, status, only_allowed=only_allowed)
    paths = loggable(change.path for change in trees.changes(project.git, work.start, work.tree))
    try:
        return DryRun(Verdict.PASS, paths, _check(project, status, work))
    except Refusal as refusal:
        return DryRun(Verdict.FAIL, paths, reason=refusal.reason, output=refusal.output)
    except Delay as delay:
        return DryRun(Verdict.ERROR, paths, reason=delay.reason)
    except NeedsRuling as needed:
        return DryRun(Verdict.NEEDS_ADJUDICATION, paths, findings=tuple(needed.findings))


def _require_waiting_for_work(status: Status) -> None:
    """A dry run may start only the commands that ``submit`` would have led to."""
    if status.registration.builder != "submit":
        raise WrongState(f"{status.id} has a [build], so it doesn't take work from a checkout.")
    if not status.takes_work:
        raise WrongState(
            f"{status.id} is {status.standing}, and a dry run needs it to be waiting for work. "
            f"See `cyclegate status {status.id}`."
        )


def _check(project: Project, status: Status, work: ev.Work) -> tuple[Result, ...]:
    terms = Terms.of(project, status).moved_to(stacks.tip(project, status))
    runs, attempt = Runs(project.repo), status.attempts.used + 1

    def base_for(work: ev.Work | None) -> Base:
        output_name = f"{status.id}@dry-run"
        return Base(replace(terms.workspaces(work), attempt=attempt, output_name=output_name), runs)

    baseline = baselines.before_work(terms, base_for(None))
    work = terms.rebased(work)
    work = fixers.apply(terms, base_for(work).factory, work)
    steps.require_in_bounds(terms, work)
    tested = WorkUnderTest(terms, base_for(work), work, terms.rulings(), baseline)
    if terms.cycle.acceptance.written:
        baselines.after_work(tested)
    results = test_side.first_run(tested).results
    if tested.edited_tests:  # The first run leaves these out.
        return judging.judge(tested, work.tree, Place.UNTRIED).results
    return results
