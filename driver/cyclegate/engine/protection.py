"""Follows the commands that will judge the work through a tree, to put what they run off limits."""

import functools
from collections import defaultdict

from cyclegate.config.commands import Command, written
from cyclegate.config.cycle import Cycle
from cyclegate.config.patterns import matches_any
from cyclegate.config.policy import Policy, WorkspaceSettings
from cyclegate.git import trees
from cyclegate.git.command import Git
from cyclegate.trust.bounds import OffLimits
from cyclegate.trust.changes import Oid, is_test
from cyclegate.trust.scripts import Reach, Tree, reach


def with_scripts(
    off_limits: OffLimits, git: Git, base: Oid, policy: Policy, cycle: Cycle | None
) -> OffLimits:
    """Add what the policy's commands, and a cycle's records and criterion, run on this base."""
    scripts: dict[str, str] = {}
    suspected: dict[str, str] = {}
    tasks: dict[str, set[str]] = defaultdict(set)
    for user, found in reaches(git, base, policy, cycle):
        scripts = dict.fromkeys(found.run, user) | scripts
        suspected = dict.fromkeys(found.suspected, user) | suspected
        for path, names in found.tasks.items():
            tasks[path] |= names
    if cycle:
        tests = _tests_of_criterion(git, base, policy, cycle)
        suspected = dict.fromkeys(tests, "the criterion") | suspected
        inner = _inner_programs(git, base, policy, cycle) - tests
        off_limits = off_limits._replace(inner_programs=inner)
    files = [pattern for gate in policy.gates for pattern in gate.files]
    return off_limits._replace(scripts=scripts, suspected=suspected, tasks=tasks, gate_files=files)


def _inner_programs(git: Git, base: Oid, policy: Policy, cycle: Cycle) -> set[str]:
    """Return the files that gates and records run in turn, where runs can tell if an edit is fair.

    A fixer is given source files too, and what it writes is checked like any other work. But no
    check shows what an edit does to the set-up or a service, so their files stay out.
    """
    candidates: set[str] = set()
    closed: set[str] = set()
    checked = [gate.run for gate in policy.gates] + [fixer.run for fixer in policy.fixers]
    for _, command in policy.all_commands():
        found = follow(git, base, policy, command)
        inner = found.inner_programs if command in checked else set()
        candidates |= inner
        closed |= found.scripts - inner
    test_side = [*policy.tests, *(policy.backlog.tests if policy.backlog else ())]
    for command in filter(None, (record.run for record in cycle.records)):
        found = follow(git, base, policy, command)
        candidates |= found.inner_programs
        closed |= found.scripts - found.inner_programs
        # A record runs only on the work's test side, so an edit there would count.
        closed.update(path for path in found.scripts if matches_any(test_side, path))
    return candidates - closed


def _tests_of_criterion(git: Git, base: Oid, policy: Policy, cycle: Cycle) -> set[str]:
    """Return the test files that the criterion runs, but not the program that is to be fixed.

    A report's criterion is a test that was added to those files, and has rules of its own.
    """
    if cycle.acceptance.tests:
        return set()
    return set(filter(is_test, follow(git, base, policy, cycle.acceptance.run).scripts))


def reaches(
    git: Git, base: Oid, policy: Policy, cycle: Cycle | None = None
) -> list[tuple[str, Reach]]:
    """Return the files that each command of the policy or a record reaches, with its owner."""
    records = [(f"the record {r.path}", r.run) for r in (cycle.records if cycle else ()) if r.run]
    commands = [*policy.all_commands(), *records]
    return [(user, follow(git, base, policy, command)) for user, command in commands]


def follow(git: Git, base: Oid, policy: Policy, command: Command) -> Reach:
    """Return the files that a command reaches in a commit or a tree."""
    return _reach_in(git, base, command, tuple(policy.workspace.env.items()))


def names(
    git: Git, tree: Oid, settings: WorkspaceSettings, command: Command, variable: str
) -> bool:
    """Whether a command names a variable: by itself, in a script, or through the policy's own."""
    if any(variable in text for text in (written(command), *settings.env.values())):
        return True
    scripts = _reach_in(git, tree, command, tuple(settings.env.items())).scripts
    return any(variable.encode() in (trees.read(git, tree, path) or b"") for path in scripts)


@functools.lru_cache(maxsize=256)  # An id names one content, so the answer can't go stale.
def _reach_in(git: Git, base: Oid, command: Command, env: tuple[tuple[str, str], ...]) -> Reach:
    tree = Tree(
        functools.cache(lambda folder: trees.listings(git, base, [folder])[folder]),
        functools.cache(lambda path: trees.read(git, base, path) or b""),
    )
    return reach(command, tree, dict(env))
