"""What a piece of work is held to: a cycle's definition, on one base.

The terms hold no work and no history. So the same rules can judge a build, a round, a draft on a
branch that has moved, the files in a checkout, and a commit that landed long ago.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import Struct

from cyclegate.config import commands
from cyclegate.config.commands import CRITERION
from cyclegate.config.cycle import Cycle
from cyclegate.config.layout import Layout
from cyclegate.config.patterns import covered, matches_any
from cyclegate.config.policy import Policy
from cyclegate.engine import bounding, protection
from cyclegate.engine.checking import Check
from cyclegate.engine.project import Project, Rules, cycle_of, parse_cycle
from cyclegate.git import trees, union
from cyclegate.git.command import Git
from cyclegate.lifecycle import events as ev
from cyclegate.lifecycle.definition import Definition
from cyclegate.lifecycle.status import Status
from cyclegate.lifecycle.values import replace
from cyclegate.text import listed
from cyclegate.trust.bounds import OffLimits, Violation, grants
from cyclegate.trust.changes import Change, Oid
from cyclegate.trust.digests import Addition
from cyclegate.trust.reasons import Code, Refusal, TestAtFault
from cyclegate.trust.rulings import Ruling
from cyclegate.trust.test_edits import lost_lines
from cyclegate.workspace import changed_paths
from cyclegate.workspace.workspace import WorkspaceFactory, task


class Terms(Struct, frozen=True, dict=True):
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

    @property
    def base_tree(self) -> Oid:
        return trees.tree_of(self.git, self.base)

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
        # Before its first baseline, a cycle's only frozen test is one that is on the branch.
        if self.definition.reproduction and self.base:
            return replace(self, base=base, start=self._frozen_test_on(base))
        frozen = {file.path: file.entry for file in registration.files}
        return replace(self, base=base, start=trees.edit(self.git, base, frozen))

    def _frozen_test_on(self, base: Oid) -> Oid:
        old, new = self.base_tree, trees.tree_of(self.git, base)
        tree, conflicts = trees.merge(self.git, old, self.start, new)
        changed = trees.changed_paths(self.git, new, tree)
        if conflicts or not changed.issubset(self.definition.frozen_paths):
            message = f"The reproducing test conflicts with {self.branch}."
            raise TestAtFault(Code.CONFLICT, message)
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
    def max_attempts(self) -> int:
        cap = self.policy.limits.attempts
        return min(self.cycle.attempts or cap, cap)

    def rulings(self, own: Sequence[Ruling] = ()) -> Mapping[str, Ruling]:
        """Return the rulings on the base by key. The cycle's ``own`` replace older ones."""
        return {each.key: each for each in (*self.project.rulings(self.base), *own)}

    # The criterion

    @property
    def criterion(self) -> Check | None:
        """None if the owner has excused the cycle from having a test of its own."""
        if self.definition.registration.no_test:
            return None
        if self.definition.reproduction:
            return self.criterion_of(self.definition.reproduction)
        return self._as_criterion(self.cycle.acceptance.run)

    def criterion_of(self, test: ev.Reproduction) -> Check:
        check = self.test_command(test.runner_files)
        return replace(check, task=replace(check.task, selection=test.selection))

    def test_command(self, files: Sequence[str]) -> Check:
        """Return a report's test command, for these files. With none, it runs every test."""
        registration = self.definition.registration
        command = parse_cycle(registration.text, registration.file.path).acceptance.run
        return self._as_criterion(command_for_tests(self.policy, command, files))

    def command_for_files(self, files: Sequence[str]) -> Check | None:
        """Return a command that runs only these test files, if the project has one."""
        if self.definition.registration.reproduces:
            narrow = self.test_command(files)
            return narrow if narrow != self.test_command(()) else None
        backlog = self.policy.backlog
        if backlog and commands.takes_files(backlog.run):
            return self._as_criterion(commands.with_files(backlog.run, files))
        return None

    def _as_criterion(self, command: commands.Command) -> Check:
        acceptance = self.cycle.acceptance
        return Check(task(CRITERION, command, acceptance), acceptance.junit)

    # The test side

    def is_test_side(self, path: str) -> bool:
        """Whether a file judges the code: a test, a helper, expected output or a setting."""
        registered = (file.path for file in self.definition.registration.files)
        return matches_any(self._test_patterns, path) or path in registered

    @cached_property
    def _test_patterns(self) -> list[str]:
        """The policy's ``tests``, and wherever else a report's test may be written."""
        patterns, backlog = list(self.policy.tests), self.policy.backlog
        places = [(self.cycle.acceptance.tests, self.cycle.allow)]
        if backlog:
            places.append((backlog.tests, backlog.allow))
        for tests, allow in places:
            # Some languages keep tests inside the code's own files. Those count as code.
            patterns += [each for each in tests if not any(covered(x, [each]) for x in allow)]
        return patterns

    def with_test_side(self, tree: Oid, source: Oid) -> Oid:
        """Return a tree with its own code, and the test side of another."""
        changes = trees.changes(self.git, source, tree)
        edits = {path: old for path, old, _ in changes if self.is_test_side(path)}
        return trees.edit(self.git, tree, edits) if edits else tree

    def without_edits_to_tests(self, work: ev.Work) -> ev.Work:
        """Return a fix with the test files that it adds, but not its edits to existing ones."""
        edits = {
            path: old for path, old, _ in self.changes(work) if old and self.is_test_side(path)
        }
        return replace(work, tree=trees.edit(self.git, work.tree, edits))

    def builder_may_change_expectations(self, work: ev.Work) -> bool:
        """Whether the work may change what old tests expect. A fix for a report usually may not."""
        registration = self.definition.registration
        return not registration.reproduces or (registration.no_test and work.is_revised)

    # Bounds

    @property
    def allow(self) -> Sequence[str]:
        """The paths that the next piece of work may change. A report's builder may add tests."""
        own = () if self.definition.is_reproducing else self.cycle.allow
        widened = self.definition.registration.also_allow
        return tuple(dict.fromkeys([*own, *self.cycle.acceptance.tests, *widened]))

    def off_limits(self) -> OffLimits:
        rules, frozen = self.project.rules(self.base), set(self.definition.frozen_paths)
        closed = off_limits(self.project, rules, self.base, frozen, self.cycle)
        asked = self.allow
        if self.definition.preapproved:  # The owner hasn't read what this cycle asks for.
            asked = self.definition.registration.also_allow
        return closed._replace(granted=grants(asked, rules.policy.protect, rules.policy.grantable))

    def violations(self, work: ev.Work) -> list[Violation]:
        """Return every way in which the work is out of bounds."""
        git, changes, closed = self.git, self.changes(work), self.off_limits()
        opened: Sequence[str] = ()
        if self.definition.reproduction or work.is_revised:
            opened, closed = self.definition.frozen_paths, closed._replace(frozen=frozenset())
        allow = (*self.allow, *self.cycle.acceptance.written, *opened)
        found = bounding.bounds_violations(git, changes, allow, closed)
        if self.definition.preapproved and not found:
            # An exact path unlocks special files, but not when a proposal granted it to itself.
            registration = self.definition.registration
            approved = (
                backlog_paths(self.policy) if registration.plan else self.policy.proposals.allow
            )
            owners = (*approved, *registration.also_allow)
            found = bounding.bounds_violations(git, changes, (*owners, *opened), closed)
        if self.definition.reproduction and not work.is_revised:
            found += self._edits_to_frozen_lines(changes)
        fixed = self.policy.fixed
        return found + bounding.fixed_folder_violations(git, fixed, work.start, work.tree)

    def _edits_to_frozen_lines(self, changes: Sequence[Change]) -> Iterator[Violation]:
        """Yield a violation for each file of a report's test whose frozen lines were changed."""
        for path, old, new in changes:
            if path not in self.definition.frozen_paths:
                continue
            if old and new and old.mode == new.mode:
                before = trees.read(self.git, self.base, path) or b""
                if not lost_lines(before, *trees.read_blobs(self.git, [old.oid, new.oid])):
                    continue
            yield Violation(path, "it changes the frozen test's own lines")

    # A piece of work under these terms

    def changes(self, work: ev.Work) -> list[Change]:
        return trees.changes(self.git, work.start, work.tree)

    def changed_paths(self, work: ev.Work) -> frozenset[str]:
        """Return the paths for ``$CYCLEGATE_CHANGED``, and for choosing the gates that apply."""
        paths = changed_paths.of(trees.changes(self.git, self.base_tree, work.tree), self.id)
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
        return replace(work, start=self.start, tree=tree)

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
            is_on_draft=self.policy.workspace.cache is not None and not self._is_base_on_branch,
        )

    @cached_property
    def _is_base_on_branch(self) -> bool:
        tip = self.project.target(self.branch)
        return tip is not None and self.project.repo.is_ancestor(self.base, tip)


def command_for_tests(
    policy: Policy, command: commands.Command, files: Sequence[str]
) -> commands.Command:
    """Fill in a report's test command. With no files, it runs every test.

    Some runners then do nothing, so a gate that has the same runner takes its place.
    """
    if not files and commands.takes_files(command):
        program = commands.calls(command)[0][0]
        for gate in policy.gates:
            if gate.run and gate.junit and any(program in x for x in commands.calls(gate.run)):
                return gate.run
    return commands.with_files(command, files)


def backlog_paths(policy: Policy) -> Sequence[str]:
    """Return the paths that ``[backlog]`` lets an agent change: the code, and the tests."""
    backlog = policy.backlog
    return (*backlog.allow, *(backlog.tests or policy.tests)) if backlog else ()


def off_limits(
    project: Project, rules: Rules, base: Oid, frozen: set[str], cycle: Cycle | None = None
) -> OffLimits:
    """Collect the paths that no work on this base may touch."""
    sealed = cycle.acceptance.sealed if cycle else ()
    declared = OffLimits(rules.layout, rules.policy.protect, frozen, sealed=sealed)
    return protection.with_scripts(declared, project.git, base, rules.policy, cycle)


def _without_suffix(path: str) -> str:
    """Remove the ``~commit`` that git adds to a path when a file meets a folder in a merge."""
    name, tilde, commit = path.rpartition("~")
    return name if tilde and len(commit) in (40, 64) else path
