"""What the driver would say of the work in the checkout. Nothing is logged, and no attempt used."""

from typing import NamedTuple

from msgspec.structs import replace

from cyclegate.backlog import submission
from cyclegate.config.policy import Policy
from cyclegate.engine import building, judging, steps
from cyclegate.engine.context import CycleContext
from cyclegate.engine.findings import Unruled
from cyclegate.engine.project import Project
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.states import State, sources
from cyclegate.lifecycle.status import Status, WrongState, apply
from cyclegate.trust.reasons import Delay, Reason, Refusal, loggable
from cyclegate.trust.verdicts import Finding, Result, Verdict
from cyclegate.workspace.outputs import Outputs
from cyclegate.workspace.workspace import WorkspaceFactory


class DryRun(NamedTuple):
    verdict: Verdict
    paths: tuple[str, ...]
    """What the work changes."""
    results: tuple[Result, ...] = ()
    reason: Reason | None = None
    output: str = ""
    """The end of the output that explains the reason."""
    findings: tuple[Finding, ...] = ()


class _Aside(WorkspaceFactory):
    @property
    def outputs(self) -> Outputs:
        return Outputs(self.repo, f"{self.cycle_id}@dry-run")


class _Unlogged(CycleContext):
    """A course whose events go no further than its own status."""

    def append(self, event: ev.Event) -> None:
        self.status = apply(self.status, event)

    @property
    def policy(self) -> Policy:
        """Without its agents' gates: what they cost would have to be logged."""
        policy = super().policy
        gates = tuple(gate for gate in policy.gates if not gate.agent)
        return policy.model_copy(update={"gates": gates, "workers": None})

    def factory(self, attempt: int | None = None) -> WorkspaceFactory:
        return _Aside(**vars(super().factory(attempt)))


def dry_run(project: Project, cycle_id: str, *, only_allowed: bool = False) -> DryRun:
    status = project.log.read()[cycle_id]
    _require_open_to_work(status)
    work = submission.take(project, status, only_allowed=only_allowed)
    registration = replace(status.registration, after=())
    fresh = Status(id=status.id, state=State.REGISTERED, registration=registration, opened=0)
    context = _Unlogged(project, replace(fresh, attempts=status.attempts + 1))
    context.base = project.tip(status.branch)
    paths = loggable(change.path for change in context.changes(work.start, work.tree))
    outputs = context.factory().outputs
    outputs.blame(None)
    try:
        return DryRun(Verdict.PASS, paths, _results(context, work))
    except Refusal as refusal:
        return DryRun(Verdict.FAIL, paths, reason=refusal.reason, output=outputs.blamed())
    except Delay as delay:
        return DryRun(Verdict.ERROR, paths, reason=delay.reason)
    except Unruled as unruled:
        return DryRun(Verdict.NEEDS_ADJUDICATION, paths, findings=tuple(unruled.findings))


def _require_open_to_work(status: Status) -> None:
    """A dry run starts no command that ``submit`` couldn't have had started."""
    if status.registration.builder != "submit":
        raise WrongState(f"{status.id} has a build of its own, and takes no work from a checkout.")
    if status.state not in sources("submit"):
        raise WrongState(
            f"{status.id} is {status.state}, and a dry run needs it to be waiting for work. "
            f"See `cyclegate status {status.id}`."
        )


def _results(context: CycleContext, work: ev.Work) -> tuple[Result, ...]:
    context.append(steps.baseline(context))
    context.append(ev.Build(work=building.carry(context, work)))
    context.append(steps.bound(context))
    if context.cycle.acceptance.written:
        with context.factory(0).open(judging.criterion_tree(context), "baseline") as workspace:
            judging.take_baseline(context, workspace)
    with context.factory().open(context.work.tree, "workspace") as workspace:
        return judging.judge(context, workspace, staged=False)
