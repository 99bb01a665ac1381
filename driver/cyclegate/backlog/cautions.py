"""Warns about things in a new cycle that are allowed, but will probably make it fail."""

import re
from collections.abc import Iterator

from cyclegate.agents import sessions
from cyclegate.config import commands
from cyclegate.config.cycle import Cycle
from cyclegate.config.patterns import covered, matches_any, within
from cyclegate.engine.building import uncommitted_build, uncommitted_files
from cyclegate.engine.project import Project, cycle_of
from cyclegate.engine.terms import off_limits
from cyclegate.errors import SetupError
from cyclegate.git import checkout, trees
from cyclegate.lifecycle.status import Status
from cyclegate.text import listed
from cyclegate.trust.bounds import grants
from cyclegate.trust.changes import is_test

_FILE_NAME = re.compile(r"\w[\w./-]*\.\w+")


def cautions(project: Project, status: Status) -> list[str]:
    cycle = cycle_of(status.definition)
    return [
        *_uncommitted_warnings(project, status, cycle),
        *filter(None, [uncommitted_build(project, cycle)]),
        *_missing_test_warnings(project, status, cycle),
        *_allow_warnings(project, status, cycle),
        *_ceiling_warnings(project, status, cycle),
    ]


def _missing_test_warnings(project: Project, status: Status, cycle: Cycle) -> Iterator[str]:
    """The baseline can't catch a missing test, because it fails there just as a real one does."""
    words = commands.words_as_paths(cycle.acceptance.run)
    if "cd" in words:
        return  # The paths are relative to another folder.
    named = sorted(word for word in words if _FILE_NAME.fullmatch(word) and is_test(word))
    known = {
        *trees.entries(project.git, project.tip(status.branch), named),
        *cycle.acceptance.written,
    }
    root = project.repo.root
    if missing := [path for path in named if path not in known and not checkout.kind(root, path)]:
        yield (
            f"The criterion names {listed(missing)}, which doesn't exist. Write it, or list it in "
            "acceptance.written if the work is to supply it. Then run `register --replace`."
        )


def _allow_warnings(project: Project, status: Status, cycle: Cycle) -> Iterator[str]:
    tip = project.tip(status.branch)
    rules = project.rules(tip)
    protect = rules.policy.protect
    folders = (*protect, rules.layout.gates, rules.layout.cycles)
    patterns = [*protect, *(f"{folder}/**" for folder in folders)]
    protected = off_limits(project, rules, tip, set(status.definition.frozen_paths), cycle)

    def is_protected(pattern: str) -> bool:
        return covered(pattern, patterns) if "*" in pattern else bool(protected.why(pattern))

    granted = grants(cycle.allow, protect, rules.policy.grantable)
    if all(map(is_protected, cycle.allow)) and not granted:
        yield (
            f"No work can pass: every path in allow is protected ({listed(cycle.allow)}). "
            "Allow other paths with `register --replace`, or change the policy."
        )


def _uncommitted_warnings(project: Project, status: Status, cycle: Cycle) -> Iterator[str]:
    supplied = [*(file.path for file in status.registration.files), *cycle.acceptance.written]
    unseen = [
        path
        for path in uncommitted_files(project, cycle.acceptance.run)
        if not any(within(path, each) for each in supplied) and not matches_any(cycle.allow, path)
    ]
    if unseen:
        yield (
            f"The criterion won't see your copy of {listed(unseen)}: it is neither committed nor "
            "in acceptance.files. Commit it before you run the cycle."
        )


def _ceiling_warnings(project: Project, status: Status, cycle: Cycle) -> Iterator[str]:
    # A forecast runs the sandbox, and an unaccepted proposal's branch could make that any program.
    if status.definition.objections or not (cycle.build and cycle.build.agent):
        return
    policy = project.rules(project.tip(status.branch)).policy
    try:
        ceiling = sessions.forecast(project, policy, cycle.build.agent, cycle)
    except SetupError as error:
        yield error.message
    else:
        if ceiling.is_exceeded or not ceiling.permits:
            yield ceiling.sentence
