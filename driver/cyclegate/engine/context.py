"""What a step of the driver is given, and the protocols through which it reaches the plug-ins.

A step reads a frozen ``CycleContext`` and returns its event. Two things don't fit that pattern, and
each has its own type. ``Journal`` logs the few events that must be written before their effect,
such as an attempt before its build. ``Carryover`` holds what one step leaves for the next.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple, Protocol

from msgspec import Struct, field

from cyclegate.config.policy import Gate, Policy, Workers
from cyclegate.engine import stacks
from cyclegate.engine.checking import Checked, Copy, RemoteRunner
from cyclegate.engine.digests import Content, content_of
from cyclegate.engine.evaluation import Base
from cyclegate.engine.project import Project
from cyclegate.engine.runs import Runs
from cyclegate.engine.terms import Terms
from cyclegate.engine.under_test import WorkUnderTest
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.status import Status
from cyclegate.lifecycle.values import replace
from cyclegate.trust.changes import Oid
from cyclegate.trust.control_results import Controls
from cyclegate.trust.rulings import Ruling
from cyclegate.trust.verdicts import Finding, Result
from cyclegate.workspace.workspace import Workspace, WorkspaceFactory


class Journal:
    """Appends one cycle's events to the log, and tracks the status that they lead to."""

    def __init__(self, project: Project, status: Status, progress: Progress) -> None:
        self.status = status
        self.attempt_is_open = False
        """Whether an attempt has been counted and its build hasn't ended."""
        self._log = project.log
        self._progress = progress

    def append(self, event: ev.Event) -> None:
        """Raises Superseded if somebody else has logged an event for the cycle meanwhile."""
        # Spending is logged whatever has happened to the cycle since, because the money is gone.
        is_spending = isinstance(event, ev.Spent)
        seen = None if is_spending else self.status
        after = self._log.append(self.status.id, event, seen=seen)[self.status.id]
        if is_spending and after.state is not self.status.state:
            return
        self.status = after
        if not isinstance(event, ev.Spent | ev.Keep):
            self.attempt_is_open = isinstance(event, ev.Attempt)
        self._progress.logged(after, event)


class Carryover(Struct):
    """What the build leaves open for the first run of the checks: its workspace, and its locks."""

    workspace: Workspace | None = None
    resources: ExitStack = field(default_factory=ExitStack)

    def release(self) -> None:
        self.workspace = None
        self.resources.close()


class CycleContext(Struct, frozen=True):
    """What a step is given. The code that it calls takes only the parts that it needs."""

    project: Project
    status: Status
    terms: Terms
    plugins: "Plugins"
    journal: Journal
    progress: Progress
    runs: Runs
    jobs: int = 1
    """How many checks may run side by side."""
    attended: bool = False
    """Whether the owner is waiting for the result, and so can unlock a signing key."""
    commit: Oid | None = None
    """The commit to land, if the queue has already written it and verified other drafts on it."""

    @classmethod
    def of(
        cls, project: Project, status: Status, plugins: "Plugins", progress: Progress
    ) -> "CycleContext":
        terms, journal = Terms.of(project, status), Journal(project, status, progress)
        return cls(project, status, terms, plugins, journal, progress, Runs(project.repo))

    def at(self, status: Status) -> "CycleContext":
        """Return the context for the next step, given the status after this one."""
        return replace(self, status=status, terms=Terms.of(self.project, status))

    @property
    def id(self) -> str:
        return self.status.id

    @property
    def work(self) -> ev.Work:
        """The work that the steps after the build are checking."""
        assert self.status.latest
        return self.status.latest.work

    def tip(self) -> Oid:
        """Read the target branch's tip as it is now or, in a stack, the step under the cycle."""
        return stacks.tip(self.project, self.status)

    def base(self, work: ev.Work | None = None) -> Base:
        """Return the base, for running the commands of the latest attempt on this work."""
        status = self.status
        factory = replace(
            self.terms.workspaces(work),
            progress=self.progress,
            attempt=max(status.runs_so_far, 1),  # Rounds count none, and 0 means without the work.
            round=status.round,
            candidates=status.attempts.total,
        )
        workers = self.plugins.remote_runner(self.terms.policy.workers)
        return Base(factory, self.runs, workers, self.jobs)

    def under_test(self) -> WorkUnderTest:
        """Return the latest work, with what the log says about it."""
        status, latest = self.status, self.status.latest
        assert latest
        return WorkUnderTest(
            self.terms,
            self.base(latest.work),
            latest.work,
            self.terms.rulings(status.decision.rulings),
            baseline=status.baseline,
            first_run=latest.evidence.gated,
            was_verified=latest.was_verified,
            is_hold_overruled=status.decision.is_hold_overruled,
        )

    def content(self) -> Content:
        """Return what an approval of the latest work would cover."""
        additions, last_digest = self.status.evidence.additions, self.status.decision.last_digest
        return content_of(self.terms, self.work, additions, last_digest)


class Builder(Protocol):
    """Runs a coding agent as a cycle's build."""

    def admit(self, context: CycleContext, name: str) -> ev.Attempt:
        """Return the attempt to log. Raises Delay if the ceiling or a budget forbids the run."""

    def secrets(self, context: CycleContext, name: str) -> Sequence[str]:
        """Return the secrets that the agent is given."""

    def run_agent(
        self,
        context: CycleContext,
        workspace: Workspace,
        attempt: ev.Attempt,
        notes: list[str],
        take: Callable[[Sequence[str]], ev.Work],
    ) -> ev.Work:
        """Run the agent. ``take`` snapshots its work, given secrets that it mustn't contain."""

    def give_opinion(
        self,
        context: CycleContext,
        workspace: Workspace,
        name: str,
        take: Callable[[Sequence[str]], ev.Work],
    ) -> ev.Work:
        """Run another agent on the same task. It uses no attempt, and hears of no other fix."""


class Reviewed(NamedTuple):
    """A reviewing agent's answer."""

    result: Result
    """The result if the owner rules none of the findings real."""
    keys: Sequence[str]
    findings: Sequence[Finding] = ()
    """Empty if the owner has already read them."""


class Reviewer(Protocol):
    """Runs a coding agent as a gate."""

    def require_ready(self, policy: Policy, workspace: Workspace, name: str) -> None:
        """Raises SetupError if the agent's program or login is missing."""

    def review(self, context: CycleContext, gate: Gate, rulings: Mapping[str, Ruling]) -> Reviewed:
        """Put the work to the gate's agent, unless it has already answered for this diff."""


class ControlRunner(Protocol):
    """Shows that a cycle's checks can fail."""

    def run_controls(self, tested: WorkUnderTest, tree: Oid, content: Content) -> Controls | None:
        """Return None if no control is configured. Raises Refusal if one is unmet."""


class Plugins(NamedTuple):
    """The parts that the engine calls but may not import. ``cyclegate.plugins`` supplies them."""

    builder: Callable[[], Builder]
    reviewer: Callable[[], Reviewer]
    controls: Callable[[], ControlRunner]
    check_on_worker: Callable[[WorkspaceFactory, Workers, Copy], Checked] | None

    def remote_runner(self, workers: Workers | None) -> RemoteRunner | None:
        send = self.check_on_worker
        if workers is None or send is None:
            return None
        return lambda factory, copy: send(factory, workers, copy)
