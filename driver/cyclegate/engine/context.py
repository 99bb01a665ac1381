"""One cycle in the driver's hands: what the steps read, and the only way that they write."""

from contextlib import ExitStack

from cyclegate.config import commands
from cyclegate.config.cycle import Cycle
from cyclegate.config.layout import Layout
from cyclegate.config.policy import Policy
from cyclegate.engine.checking import Checked
from cyclegate.engine.project import Project, Rules, cycle_of
from cyclegate.git import trees
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.progress import Progress
from cyclegate.lifecycle.status import Status
from cyclegate.trust.bounds import OffLimits
from cyclegate.trust.changes import FOLDER, Change, Oid
from cyclegate.trust.rulings import Ruling, parse_rulings
from cyclegate.workspace.workspace import Workspace, WorkspaceFactory


class CycleContext:
    def __init__(
        self, project: Project, status: Status, progress: Progress | None = None, jobs: int = 1
    ) -> None:
        self.project = project
        self.git = project.git
        self.status = status
        self.progress = progress or Progress()
        self.jobs = jobs
        """How many checks may run side by side."""
        self.cycle: Cycle = cycle_of(status)
        self.base: Oid = status.base or ""
        """The commit that the cycle stands on, or is about to."""
        self.workspace: Workspace | None = None
        """The build's workspace, kept for the first run of the checks."""
        self.held = ExitStack()
        self.earlier: dict[tuple[Oid, str], Checked] = {}
        """How checks ended on trees without the work, for their lists of tests."""
        self.counted = False
        """Whether an attempt has been counted whose build hasn't ended."""
        self._changes: dict[tuple[Oid, Oid], list[Change]] = {}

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
        assert self.status.start
        return self.status.start

    @property
    def work(self) -> ev.Work:
        assert self.status.work
        return self.status.work

    @property
    def max_attempts(self) -> int:
        cap = self.policy.limits.attempts
        return min(self.cycle.attempts or cap, cap)

    @property
    def standing_rulings(self) -> list[Ruling]:
        """Those on the base, which the work can't touch."""
        path = self.layout.adjudications
        return parse_rulings(trees.read(self.git, self.base, path), path)

    @property
    def rulings(self) -> dict[str, Ruling]:
        """By key. The cycle's own take the place of older ones."""
        return {each.key: each for each in (*self.standing_rulings, *self.status.rulings)}

    def factory(self, attempt: int | None = None) -> WorkspaceFactory:
        number = self.status.attempts if attempt is None else attempt
        repo, settings = self.project.repo, self.policy.workspace
        return WorkspaceFactory(repo, settings, self.id, self.base, number, self.progress)

    def changes(self, old: Oid, new: Oid) -> list[Change]:
        if (old, new) not in self._changes:
            self._changes[old, new] = trees.changes(self.git, old, new)
        return self._changes[old, new]

    @property
    def work_changes(self) -> list[Change]:
        return self.changes(self.work.start, self.work.tree)

    def off_limits(self) -> OffLimits:
        frozen = {file.path for file in self.status.registration.files}
        return off_limits(self.project, self.project.rules(self.base), self.base, frozen)

    def append(self, event: ev.Event) -> None:
        # What was spent is a fact, whatever has become of the cycle meanwhile.
        seen = None if isinstance(event, ev.Spent) else self.status
        after = self.project.log.append(self.id, event, seen=seen)[self.id]
        if seen is None and after.state is not self.status.state:
            return
        self.status = after
        self.counted = isinstance(event, ev.Attempt) or (self.counted and seen is None)
        self.progress.logged(self.status, event)

    def release(self) -> None:
        self.workspace = None
        self.held.close()


def off_limits(project: Project, rules: Rules, base: Oid, frozen: set[str]) -> OffLimits:
    named = {path for gate in rules.policy.gates if gate.run for path in commands.scripts(gate.run)}
    tracked = trees.entries(project.git, base, named) if named else {}
    scripts = {path for path, entry in tracked.items() if entry.mode != FOLDER}
    return OffLimits(rules.layout, rules.policy.protect, frozen, scripts)
