"""What a step of the driver is given, and the protocols through which it reaches the plug-ins.

A step reads a frozen ``CycleContext`` and returns its event. Two things don't fit that pattern, and
each has its own type. ``Journal`` logs the few events that must be written before their effect,
such as an attempt before its build. ``Carryover`` holds what one step leaves for the next.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Protocol

from cyclegate.config.cycle import Cycle
from cyclegate.config.layout import Layout
from cyclegate.config.policy import Gate, Policy, Workers
from cyclegate.engine import bounding, protection
from cyclegate.engine.checking import BaseRuns, Check, Checked, Copy, RemoteRunner
from cyclegate.engine.project import Project, Rules, cycle_of
from cyclegate.git import trees, union
from cyclegate.git.command import Git
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.states import State
from cyclegate.lifecycle.status import Status
from cyclegate.trust.bounds import OffLimits, Violation, grants
from cyclegate.trust.changes import Change, Oid
from cyclegate.trust.control_results import Controls
from cyclegate.trust.rulings import Ruling
from cyclegate.trust.verdicts import Finding, Result
from cyclegate.workspace import changed_paths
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


@dataclass
class Carryover:
    """What the build leaves open for the first run of the checks: its workspace, and its locks."""

    workspace: Workspace | None = None
    resources: ExitStack = field(default_factory=ExitStack)

    def release(self) -> None:
        self.workspace = None
        self.resources.close()


@dataclass(frozen=True)
class CycleContext:
    """Everything that a step may need: the cycle, its status, its base, and that base's policy."""

    project: Project
    git: Git
    status: Status
    cycle: Cycle
    base: Oid
    """The commit that the cycle is checked against, whose policy applies."""
    plugins: "Plugins"
    journal: Journal
    progress: Progress
    jobs: int = 1
    """How many checks may run side by side."""
    attended: bool = False
    """Whether the owner is waiting for the result, and so can unlock a signing key."""
    commit: Oid | None = None
    """The commit to land, if the queue has already written it and verified other drafts on it."""
    output_name: str | None = None
    """A name under which to keep the commands' output, apart from the cycle's own."""
    base_runs: BaseRuns = field(default_factory=BaseRuns)
    _changes: dict[tuple[Oid, Oid], list[Change]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, project: Project, status: Status, plugins: "Plugins", progress: Progress | None = None
    ) -> "CycleContext":
        progress = progress or Progress()
        journal = Journal(project, status, progress)
        cycle, base = cycle_of(status), status.base or ""
        return cls(project, project.git, status, cycle, base, plugins, journal, progress)

    def at(self, status: Status) -> "CycleContext":
        """Return the context for the next step, given the status after this one."""
        old = self.status
        is_same = (status.registration, status.reproduction) == (old.registration, old.reproduction)
        cycle = self.cycle if is_same else cycle_of(status)  # A caller may have narrowed `cycle`.
        return replace(self, status=status, cycle=cycle, base=status.base or "")

    @property
    def id(self) -> str:
        return self.status.id

    @property
    def layout(self) -> Layout:
        return self.project.rules(self.base).layout

    @property
    def policy(self) -> Policy:
        return self.project.rules(self.base).policy

    @property
    def start(self) -> Oid:
        """The tree that a build starts from: the base with the frozen files."""
        assert self.status.start
        return self.status.start

    @property
    def work(self) -> ev.Work:
        assert self.status.work
        return self.status.work

    @property
    def work_changes(self) -> list[Change]:
        return self.changes(self.work.start, self.work.tree)

    @property
    def declared_paths(self) -> set[str]:
        """The paths of the work, the cycle's file, the frozen files and the applied records."""
        status = self.status
        return {
            *(change.path for change in self.work_changes),
            *(status.registration.file.path, *status.frozen_paths),
            *(addition.path for addition in status.additions),
        }

    @cached_property
    def changed_paths(self) -> frozenset[str]:
        """The paths for ``$CYCLEGATE_CHANGED`` and gates' ``paths``. Empty until a build ends."""
        if not self.status.work or self.status.state in (State.REGISTERED, State.BASELINED):
            return frozenset()
        paths = changed_paths.of(self.changes(self.base, self.work.tree), self.id)
        return frozenset(paths.union(record.path for record in self.cycle.records))

    @property
    def max_attempts(self) -> int:
        cap = self.policy.limits.attempts
        return min(self.cycle.attempts or cap, cap)

    @property
    def standing_rulings(self) -> list[Ruling]:
        """The rulings that are committed on the base, where the work can't change them."""
        return self.project.rulings(self.base)

    @property
    def rulings(self) -> dict[str, Ruling]:
        """All rulings by key. The cycle's own replace older ones."""
        return {each.key: each for each in (*self.standing_rulings, *self.status.rulings)}

    @property
    def workers(self) -> RemoteRunner | None:
        """Runs a check on a worker, if the policy has workers."""
        return self.plugins.remote_runner(self.policy.workers)

    def workers_for(self, check: Check) -> RemoteRunner | None:
        return self.workers if check.parallel else None

    def tip(self) -> Oid:
        """Read the target branch's tip as it is now."""
        return self.project.tip(self.status.branch)

    def factory(self, attempt: int | None = None) -> WorkspaceFactory:
        """Return the factory of an attempt's workspaces. Attempt 0 is a run without the work."""
        least = 1 if self.cycle.rounds else 0  # Rounds count no attempt.
        number = max(self.status.attempts, least) if attempt is None else attempt
        repo, settings = self.project.repo, self.policy.workspace
        return WorkspaceFactory(
            repo,
            settings,
            self.id,
            self.base,
            number,
            self.progress,
            output_name=self.output_name,
            branch=self.status.branch,
            changed=self.changed_paths,
            round=self.status.round if number else 0,
            candidates=self.status.candidates if number else 0,
        )

    def changes(self, old: Oid, new: Oid) -> list[Change]:
        """Return the files that differ between two commits or trees. Each pair is diffed once."""
        pair = trees.tree_of(self.git, old), trees.tree_of(self.git, new)
        if pair not in self._changes:
            self._changes[pair] = trees.changes(self.git, *pair)
        return self._changes[pair]

    def all_paths(self, tree: Oid) -> list[str]:
        return [change.path for change in self.changes(trees.empty_tree(self.git), tree)]

    def merge(self, work: ev.Work) -> tuple[Oid, list[str]]:
        """Apply work to the tree that a build starts from. Return the tree and any conflicts."""
        return union.merge(self.git, work.start, work.tree, self.start, self.policy.landing.union)

    def off_limits(self) -> OffLimits:
        frozen = set(self.status.frozen_paths)
        rules, policy = self.project.rules(self.base), self.policy
        closed = off_limits(self.project, rules, self.base, frozen, self.cycle)
        if self.status.preapproved:  # The owner hasn't read this cycle.
            return closed
        return closed._replace(granted=grants(self.cycle.allow, policy.protect, policy.grantable))

    def work_violations(self) -> list[Violation]:
        """Return every way in which the work is out of bounds."""
        git, work, changes, closed = self.git, self.work, self.work_changes, self.off_limits()
        allow = (*self.cycle.allow, *self.cycle.acceptance.written)
        found = bounding.bounds_violations(git, changes, allow, closed)
        if self.status.preapproved and not found:
            # An exact path unlocks special files, but not when a proposal granted it to itself.
            found = bounding.bounds_violations(git, changes, self.policy.proposals.allow, closed)
        fixed = self.policy.fixed
        return found + bounding.fixed_folder_violations(git, fixed, work.start, work.tree)


def off_limits(
    project: Project, rules: Rules, base: Oid, frozen: set[str], cycle: Cycle | None = None
) -> OffLimits:
    """Collect the paths that no work on this base may touch."""
    sealed = cycle.acceptance.sealed if cycle else ()
    declared = OffLimits(rules.layout, rules.policy.protect, frozen, sealed=sealed)
    return protection.with_scripts(declared, project.git, base, rules.policy, cycle)


class Builder(Protocol):
    """Runs a coding agent as a cycle's build."""

    def admit(self, context: CycleContext, name: str) -> ev.Attempt:
        """Return the attempt to log. Raises Delay if the ceiling or a budget forbids the run."""

    def run_agent(
        self,
        context: CycleContext,
        workspace: Workspace,
        attempt: ev.Attempt,
        notes: list[str],
        take: Callable[[Sequence[str]], ev.Work],
    ) -> ev.Work:
        """Run the agent. ``take`` snapshots its work, given secrets that it mustn't contain."""


class Reviewed(NamedTuple):
    """A reviewing agent's answer."""

    result: Result
    """The result if the owner rules none of the findings real."""
    keys: Sequence[str]
    findings: Sequence[Finding] = ()
    """Empty if the owner has already read them."""


class Reviewer(Protocol):
    """Runs a coding agent as a gate."""

    def require_ready(self, context: CycleContext, workspace: Workspace, name: str) -> None:
        """Raises SetupError if the agent's program or login is missing."""

    def review(self, context: CycleContext, gate: Gate, rulings: Mapping[str, Ruling]) -> Reviewed:
        """Put the work to the gate's agent, unless it has already answered for this diff."""


class ControlRunner(Protocol):
    """Shows that a cycle's checks can fail."""

    def run_controls(self, context: CycleContext, tree: Oid) -> Controls | None:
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
