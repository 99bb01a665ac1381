"""Checks the work in the checkout as the driver would, but logs nothing.

It calls the driver's own steps, and folds their events into a status that is then thrown away.
Reviewing agents are left out, because their cost would have to be logged, and so are workers.
"""

from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from cyclegate.backlog import submission
from cyclegate.engine import building, judging, steps, writer
from cyclegate.engine.context import CycleContext
from cyclegate.engine.dispatch import Place
from cyclegate.engine.findings import NeedsRuling
from cyclegate.engine.project import Project
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.fold import apply
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status, WrongState
from cyclegate.plugins import PLUGINS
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
    fresh = Status(
        id=status.id,
        state=State.REGISTERED,
        registration=structs.replace(status.registration, after=()),
        opened=0,
        attempts=status.attempts + 1,
        base=project.tip(status.branch),
    )
    context = CycleContext.of(project, fresh, PLUGINS._replace(check_on_worker=None))
    context = replace(context, output_name=f"{status.id}@dry-run")
    paths = loggable(change.path for change in context.changes(work.start, work.tree))
    outputs = context.factory().outputs
    outputs.blame(None)
    try:
        return DryRun(Verdict.PASS, paths, _check(context, work))
    except Refusal as refusal:
        return DryRun(Verdict.FAIL, paths, reason=refusal.reason, output=outputs.blamed())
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
            f"{status.id} is {status.state}, and a dry run needs it to be waiting for work. "
            f"See `cyclegate status {status.id}`."
        )


def _check(context: CycleContext, work: ev.Work) -> tuple[Result, ...]:
    context = _advance(context, steps.baseline(context))
    context = _advance(context, ev.Build(work=building.rebase(context, work)))
    context = _advance(context, steps.bound(context))
    judging.take_written_baseline(context)
    with context.factory().open(context.work.tree, "workspace") as workspace:
        return judging.run_commands(context, workspace, Place.CHECKOUT)


def _advance(context: CycleContext, event: ev.Event) -> CycleContext:
    return context.at(apply(context.status, event))
