"""Finds the parts of the work that no check covers, by reverting each file and then each hunk."""

import posixpath
import time
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto

from msgspec.structs import replace

from cyclegate.config.commands import CRITERION
from cyclegate.config.patterns import fits
from cyclegate.controls.probes import Probe
from cyclegate.controls.runner import Runner
from cyclegate.engine.checking import Check
from cyclegate.git import diffs
from cyclegate.git.command import Git
from cyclegate.text import well_formed
from cyclegate.trust.changes import Change, Oid
from cyclegate.trust.control_results import Hunk, Kind, Part, Search
from cyclegate.trust.verdicts import Verdict

Revert = tuple[tuple[Change, ...], Hunk | None]
"""Whole files that are reverted together, or one hunk of one file."""

# Each ecosystem's manifests, and the lock files that have to agree with them.
_LOCK_FILES = {
    "package.json pnpm-workspace.yaml": (
        "package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock bun.lock*"
    ),
    "pyproject.toml Pipfile requirements*.in": (
        "uv.lock poetry.lock pdm.lock pylock*.toml Pipfile.lock requirements*.txt"
    ),
    "Cargo.toml": "Cargo.lock",
    "go.mod": "go.sum",
    "Gemfile *.gemspec": "Gemfile.lock",
    "composer.json": "composer.lock",
    "build.gradle* libs.versions.toml": "gradle.lockfile",
}


class Coverage(Enum):
    """What happened when a part of the work was reverted."""

    WITNESSED = auto()  # A check failed.
    UNWITNESSED = auto()  # Every check passed.
    UNDECIDED = auto()  # No check failed, but one gave no verdict.
    UNTRIED = auto()  # Time ran out.


def search(
    runner: Runner, checks: Sequence[Check], changes: Sequence[Change], budget: float
) -> Search:
    """Classify each part of the changes, for at most ``budget`` seconds."""
    deadline = time.monotonic() + budget
    whole_files = [(unit, None) for unit in group_changes(changes)]
    coverage = _classify(runner, checks, whole_files, deadline)
    for unit, _ in whole_files:
        if coverage[unit, None] is not Coverage.WITNESSED or len(unit) > 1:
            continue
        hunks = diffs.hunks(runner.base.git, runner.tree, unit[0])
        if len(hunks) > 1:
            del coverage[unit, None]
            coverage |= _classify(runner, checks, [(unit, hunk) for hunk in hunks], deadline)
    parts: dict[Coverage, list[Part]] = {kind: [] for kind in Coverage}
    for revert in sorted(coverage, key=lambda revert: revert[0][0].path):
        parts[coverage[revert]] += _parts(revert)
    return Search(
        witnessed=len(parts[Coverage.WITNESSED]),
        unwitnessed=tuple(parts[Coverage.UNWITNESSED]),
        undecided=tuple(parts[Coverage.UNDECIDED]),
        untried=len(parts[Coverage.UNTRIED]),
    )


def group_changes(changes: Sequence[Change]) -> list[tuple[Change, ...]]:
    """Group a lock file with the manifests in and below its folder, and each other file alone.

    Reverting only one of them would fail every check, and so make a needless change look needed.
    """
    groups: dict[object, list[Change]] = defaultdict(list)
    keys: dict[str, object] = {}
    for manifests, locks in _LOCK_FILES.items():
        folders = {posixpath.dirname(f"/{each.path}") for each in _matching(changes, locks)}
        for change in _matching(changes, f"{manifests} {locks}"):
            above = [at for at in folders if f"/{change.path}".startswith(f"{at.rstrip('/')}/")]
            if above:
                keys[change.path] = (locks, max(above, key=len))
    for change in changes:
        groups[keys.get(change.path, change.path)].append(change)
    return [tuple(group) for group in groups.values()]


def _matching(changes: Sequence[Change], patterns: str) -> list[Change]:
    names = patterns.split()
    return [c for c in changes if any(fits(each, posixpath.basename(c.path)) for each in names)]


def _classify(
    runner: Runner, checks: Sequence[Check], reverts: Sequence[Revert], deadline: float
) -> dict[Revert, Coverage]:
    """Run all checks on a few reverts at a time, so that running out of time still decides some."""
    coverage = dict.fromkeys(reverts, Coverage.UNTRIED)
    for first in range(0, len(reverts), runner.base.jobs):
        if time.monotonic() < deadline:
            batch = reverts[first : first + runner.base.jobs]
            coverage |= _classify_batch(runner, checks, batch, deadline)
    return coverage


def _classify_batch(
    runner: Runner, checks: Sequence[Check], reverts: Sequence[Revert], deadline: float
) -> dict[Revert, Coverage]:
    git = runner.base.git
    copies = {revert: _reverted_tree(git, runner.tree, revert) for revert in reverts}
    coverage = dict.fromkeys(reverts, Coverage.UNWITNESSED)
    for check in checks:
        left = [
            each for each in reverts if coverage[each] in (Coverage.UNWITNESSED, Coverage.UNDECIDED)
        ]
        is_parallel = runner.parallel or check.parallel
        groups = [left] if is_parallel else [[each] for each in left]
        for group in groups:
            probes = [
                Probe(label=f"without {_parts(each)[0]}", tree=copies[each], check=check)
                for each in group
            ]
            for each, kind in zip(group, _run_check(runner, check, probes, deadline), strict=True):
                if kind is not Coverage.UNWITNESSED:
                    coverage[each] = kind
    return coverage


def _run_check(
    runner: Runner, check: Check, probes: Sequence[Probe], deadline: float
) -> list[Coverage]:
    if (seconds := deadline - time.monotonic()) <= 0:
        return [Coverage.UNTRIED] * len(probes)
    coverage = []
    probes = [replace(probe, seconds=seconds) for probe in probes]
    for probe, result in zip(probes, runner.probe(probes), strict=True):
        if result.verdict is Verdict.FAIL and check.task.name != CRITERION:
            [result] = runner.probe([probe])  # A flaky test in a whole suite covers nothing.
        if result.verdict.clear:
            coverage.append(Coverage.UNWITNESSED)
        elif result.verdict in Kind.MUTANT.expects:
            # The failure only counts if the check passes with all of the work in place.
            runner.check_unchanged([check])
            coverage.append(Coverage.WITNESSED)
        else:
            is_cut_short = result.timed_out and seconds < check.task.timeout
            coverage.append(Coverage.UNTRIED if is_cut_short else Coverage.UNDECIDED)
    return coverage


def _reverted_tree(git: Git, tree: Oid, revert: Revert) -> Oid:
    unit, hunk = revert
    for change in unit:
        tree = diffs.reverted(git, tree, change, hunk)
    return tree


def _parts(revert: Revert) -> list[Part]:
    unit, hunk = revert
    return [Part(well_formed(change.path), hunk) for change in unit]
