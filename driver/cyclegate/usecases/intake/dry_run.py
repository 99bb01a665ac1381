"""What the driver would say of the work in the checkout. Nothing is logged, and no attempt used."""

from typing import NamedTuple

from msgspec.structs import replace

from cyclegate.core import events as ev
from cyclegate.core.reasons import Delay, Reason, Refusal, loggable
from cyclegate.core.schema.policy import Policy
from cyclegate.core.states import State, sources
from cyclegate.core.status import Status, WrongState, apply
from cyclegate.core.verdicts import Finding, Result, Verdict
from cyclegate.effects.outputs import Outputs
from cyclegate.usecases.driving import building, judging, steps
from cyclegate.usecases.driving.course import Course
from cyclegate.usecases.driving.findings import Unruled
from cyclegate.usecases.intake import submission
from cyclegate.usecases.project import Project
from cyclegate.usecases.running.workshop import Workshop


class DryRun(NamedTuple):
    verdict: Verdict
    paths: tuple[str, ...]
    """What the work changes."""
    results: tuple[Result, ...] = ()
    reason: Reason | None = None
    output: str = ""
    """The end of the output that explains the reason."""
    findings: tuple[Finding, ...] = ()


class _Aside(Workshop):
    @property
    def outputs(self) -> Outputs:
        return Outputs(self.repo, f"{self.cycle_id}@dry-run")


class _Unlogged(Course):
    """A course whose events go no further than its own status."""

    def append(self, event: ev.Event) -> None:
        self.status = apply(self.status, event)

    @property
    def policy(self) -> Policy:
        """Without its agents' gates: what they cost would have to be logged."""
        policy = super().policy
        gates = tuple(gate for gate in policy.gates if not gate.agent)
        return policy.model_copy(update={"gates": gates, "workers": None})

    def workshop(self, attempt: int | None = None) -> Workshop:
        return _Aside(**vars(super().workshop(attempt)))


def dry_run(project: Project, cycle_id: str, *, only_allowed: bool = False) -> DryRun:
    status = project.log.read()[cycle_id]
    _require_open_to_work(status)
    work = submission.take(project, status, only_allowed=only_allowed)
    registration = replace(status.registration, after=())
    fresh = Status(id=status.id, state=State.REGISTERED, registration=registration, opened=0)
    course = _Unlogged(project, replace(fresh, attempts=status.attempts + 1))
    course.base = project.tip(status.branch)
    paths = loggable(change.path for change in course.changes(work.start, work.tree))
    outputs = course.workshop().outputs
    outputs.blame(None)
    try:
        return DryRun(Verdict.PASS, paths, _results(course, work))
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


def _results(course: Course, work: ev.Work) -> tuple[Result, ...]:
    course.append(steps.baseline(course))
    course.append(ev.Build(work=building.carry(course, work)))
    course.append(steps.bound(course))
    if course.cycle.acceptance.written:
        with course.workshop(0).open(judging.criterion_tree(course), "baseline") as bench:
            judging.take_baseline(course, bench)
    with course.workshop().open(course.work.tree, "workspace") as bench:
        return judging.judge(course, bench, staged=False)
