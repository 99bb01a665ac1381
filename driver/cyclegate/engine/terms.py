"""What a piece of work is held to: a cycle's definition, on one base.

The terms hold no work and no history. So the same rules can judge a build, a round, a draft on a
branch that has moved, the files in a checkout, and a commit that landed long ago.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from msgspec import structs

from cyclegate.config.commands import CRITERION
from cyclegate.config.cycle import Cycle
from cyclegate.config.layout import Layout
from cyclegate.config.policy import Policy
from cyclegate.engine import bounding, protection
from cyclegate.engine.checking import Check
from cyclegate.engine.project import Project, Rules, cycle_of
from cyclegate.git import trees, union
from cyclegate.git.command import Git
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.definition import Definition
from cyclegate.lifecycle.status import Status
from cyclegate.text import listed
from cyclegate.trust.bounds import OffLimits, Violation, grants
from cyclegate.trust.changes import Change, Oid
from cyclegate.trust.digests import Addition
from cyclegate.trust.reasons import Code, Refusal
from cyclegate.trust.rulings import Ruling
from cyclegate.workspace import changed_paths
from cyclegate.workspace.workspace import WorkspaceFactory, task


class FrozenTestConflict(Refusal):
    """A report's frozen test doesn't merge with a new base, and has to be written again."""


@dataclass(frozen=True)
class Terms:
    project: Project
    git: Git
    id: str
    definition: Definition
    base: Oid
    """The commit that the work is checked against, whose policy applies."""
    start: Oid
    """The tree that a build starts from: the base with the frozen files."""

    @classmethod
    def of(cls, project: Project, status: Status) -> "Terms":
        """Return a cycle's terms. Before its first baseline, only ``moved_to`` gives it a base."""
        start = status.candidates.start
        base, tree = (start.base, start.tree) if start else ("", "")
        return cls(project, project.git, status.id, status.definition, base, tree)

    def moved_to(self, base: Oid) -> "Terms":
        """Return the terms on another base. Raises Refusal if the frozen files conflict with it."""
        registration = self.definition.registration
        guarded = list(registration.files)
        if self.project.rules(base).policy.records.commit:
            guarded.append(registration.file)
        now = trees.entries(self.git, base, [file.path for file in guarded])
        if changed := [f.path for f in guarded if now.get(f.path) not in (f.was, f.entry)]:
            message = (
                f"{self.branch} has changed {listed(changed)} since the cycle froze it. "
                "Freeze it again with `cyclegate register --replace`."
            )
            raise Refusal(Code.CONFLICT, message, changed, final=True)
        if self.definition.reproduction:
            return replace(self, base=base, start=self._frozen_test_on(base))
        frozen = {file.path: file.entry for file in registration.files}
        return replace(self, base=base, start=trees.edit(self.git, base, frozen))

    def _frozen_test_on(self, base: Oid) -> Oid:
        old, new = trees.tree_of(self.git, self.base), trees.tree_of(self.git, base)
        tree, conflicts = trees.merge(self.git, old, self.start, new)
        changed = trees.changed_paths(self.git, new, tree)
        if conflicts or not changed.issubset(self.definition.frozen_paths):
            message = f"The reproducing test conflicts with {self.branch}."
            raise FrozenTestConflict(Code.CONFLICT, message)
        return tree

    # The rules

    @cached_property
    def cycle(self) -> Cycle:
        return cycle_of(self.definition)

    @property
    def branch(self) -> str:
        return self.definition.registration.branch

    @property
    def layout(self) -> Layout:
        return self.project.rules(self.base).layout

    @property
    def policy(self) -> Policy:
        return self.project.rules(self.base).policy

    @property
    def criterion(self) -> Check:
        acceptance = self.cycle.acceptance
        return Check(task(CRITERION, acceptance.run, acceptance), acceptance.junit)

    @property
    def max_attempts(self) -> int:
        cap = self.policy.limits.attempts
        return min(self.cycle.attempts or cap, cap)

    def rulings(self, own: Sequence[Ruling] = ()) -> Mapping[str, Ruling]:
        """Return the rulings on the base by key. The cycle's ``own`` replace older ones."""
        return {each.key: each for each in (*self.project.rulings(self.base), *own)}

    # Bounds

    @property
    def allow(self) -> Sequence[str]:
        """The paths that the next piece of work may change."""
        if self.definition.is_reproducing:
            return self.cycle.acceptance.tests
        return self.cycle.allow

    def off_limits(self) -> OffLimits:
        rules, frozen = self.project.rules(self.base), set(self.definition.frozen_paths)
        closed = off_limits(self.project, rules, self.base, frozen, self.cycle)
        if self.definition.preapproved:  # The owner hasn't read this cycle.
            return closed
        granted = grants(self.allow, rules.policy.protect, rules.policy.grantable)
        return closed._replace(granted=granted)

    def violations(self, work: ev.Work) -> list[Violation]:
        """Return every way in which the work is out of bounds."""
        git, changes, closed = self.git, self.changes(work), self.off_limits()
        allow = (*self.allow, *self.cycle.acceptance.written)
        found = bounding.bounds_violations(git, changes, allow, closed)
        if self.definition.preapproved and not found:
            # An exact path unlocks special files, but not when a proposal granted it to itself.
            found = bounding.bounds_violations(git, changes, self.policy.proposals.allow, closed)
        fixed = self.policy.fixed
        return found + bounding.fixed_folder_violations(git, fixed, work.start, work.tree)

    # A piece of work under these terms

    def changes(self, work: ev.Work) -> list[Change]:
        return trees.changes(self.git, work.start, work.tree)

    def changed_paths(self, work: ev.Work) -> frozenset[str]:
        """Return the paths for ``$CYCLEGATE_CHANGED``, and for choosing the gates that apply."""
        paths = changed_paths.of(trees.changes(self.git, self.base, work.tree), self.id)
        return frozenset(paths.union(record.path for record in self.cycle.records))

    def declared_paths(self, work: ev.Work, additions: Sequence[Addition]) -> set[str]:
        """Return the paths of the work, the cycle's file, the frozen files and the records."""
        paths = trees.changed_paths(self.git, work.start, work.tree)
        paths.add(self.definition.registration.file.path)
        paths.update(self.definition.frozen_paths)
        paths.update(addition.path for addition in additions)
        return paths

    def merge(self, work: ev.Work) -> tuple[Oid, list[str]]:
        """Apply work to the tree that a build starts from. Return the tree and any conflicts."""
        return union.merge(self.git, work.start, work.tree, self.start, self.policy.landing.union)

    def rebased(self, work: ev.Work) -> ev.Work:
        """Return the same change on this base. Raises Refusal if it conflicts."""
        tree, conflicts = self.merge(work)
        if conflicts:
            paths = sorted({_without_suffix(path) for path in conflicts})
            message = f"The work conflicts with {self.branch} in {listed(paths)}."
            raise Refusal(Code.CONFLICT, message, paths)
        return structs.replace(work, start=self.start, tree=tree)

    def workspaces(self, work: ev.Work | None = None) -> WorkspaceFactory:
        """Return a factory of workspaces on this base, whose commands are told about the work."""
        return WorkspaceFactory(
            self.project.repo,
            self.policy.workspace,
            self.id,
            self.base,
            attempt=0,
            branch=self.branch,
            changed=self.changed_paths(work) if work else frozenset(),
        )


def off_limits(
    project: Project, rules: Rules, base: Oid, frozen: set[str], cycle: Cycle | None = None
) -> OffLimits:
    """Collect the paths that no work on this base may touch."""
    sealed = cycle.acceptance.sealed if cycle else ()
    declared = OffLimits(rules.layout, rules.policy.protect, frozen, sealed=sealed)
    return protection.with_scripts(declared, project.git, base, rules.policy, cycle)


def _without_suffix(path: str) -> str:
    """When a file meets a folder in a merge, git renames one side to ``path~commit``."""
    name, tilde, commit = path.rpartition("~")
    return name if tilde and len(commit) in (40, 64) else path
