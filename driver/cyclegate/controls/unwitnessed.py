"""Finds the parts of the work that no check covers, by reverting each file and then each hunk."""

import time
from collections.abc import Sequence
from enum import Enum, auto

from msgspec.structs import replace

from cyclegate.controls.runner import Probe, Runner
from cyclegate.engine.checking import Check
from cyclegate.git import diffs
from cyclegate.text import well_formed
from cyclegate.trust.changes import Change
from cyclegate.trust.control_results import Hunk, Kind, Part, Search

Revert = tuple[Change, Hunk | None]


class Coverage(Enum):
    WITNESSED = auto()
    UNWITNESSED = auto()
    UNDECIDED = auto()
    UNTRIED = auto()


def search(
    runner: Runner, checks: Sequence[Check], changes: Sequence[Change], budget: float
) -> Search:
    """Classify each part of the changes, for at most ``budget`` seconds."""
    deadline = time.monotonic() + budget
    coverage = _classify(runner, checks, [(change, None) for change in changes], deadline)
    for change in [change for (change, _), kind in coverage.items() if kind is Coverage.WITNESSED]:
        hunks = diffs.hunks(runner.factory.repo.git, runner.tree, change)
        if len(hunks) > 1:
            del coverage[change, None]
            coverage |= _classify(runner, checks, [(change, hunk) for hunk in hunks], deadline)
    parts: dict[Coverage, list[Part]] = {kind: [] for kind in Coverage}
    for revert in sorted(coverage, key=lambda revert: revert[0].path):
        parts[coverage[revert]].append(_part(revert))
    return Search(
        witnessed=len(parts[Coverage.WITNESSED]),
        unwitnessed=tuple(parts[Coverage.UNWITNESSED]),
        undecided=tuple(parts[Coverage.UNDECIDED]),
        untried=len(parts[Coverage.UNTRIED]),
    )


def _classify(
    runner: Runner, checks: Sequence[Check], reverts: Sequence[Revert], deadline: float
) -> dict[Revert, Coverage]:
    """Run all checks on a few reverts at a time, so that running out of time still decides some."""
    coverage = dict.fromkeys(reverts, Coverage.UNTRIED)
    for first in range(0, len(reverts), runner.jobs):
        if time.monotonic() < deadline:
            coverage |= _classify_batch(
                runner, checks, reverts[first : first + runner.jobs], deadline
            )
    return coverage


def _classify_batch(
    runner: Runner, checks: Sequence[Check], reverts: Sequence[Revert], deadline: float
) -> dict[Revert, Coverage]:
    git = runner.factory.repo.git
    copies = {revert: diffs.reverted(git, runner.tree, *revert) for revert in reverts}
    coverage = dict.fromkeys(reverts, Coverage.UNWITNESSED)
    for check in checks:
        left = [
            each for each in reverts if coverage[each] in (Coverage.UNWITNESSED, Coverage.UNDECIDED)
        ]
        for group in [left] if runner.parallel or check.parallel else [[each] for each in left]:
            probes = [
                Probe(label=f"without {_part(each)}", tree=copies[each], check=check.task)
                for each in group
            ]
            for each, kind in zip(group, _run_check(runner, check, probes, deadline), strict=True):
                coverage[each] = coverage[each] if kind is Coverage.UNWITNESSED else kind
    return coverage


def _run_check(
    runner: Runner, check: Check, probes: Sequence[Probe], deadline: float
) -> list[Coverage]:
    if (seconds := deadline - time.monotonic()) <= 0:
        return [Coverage.UNTRIED] * len(probes)
    task = replace(check.task, timeout=min(check.task.timeout, seconds))
    coverage = []
    for result in runner.probe([(check, replace(probe, check=task)) for probe in probes]):
        if result.verdict.clear:
            coverage.append(Coverage.UNWITNESSED)
        elif result.verdict in Kind.MUTANT.expects:
            # The failure only counts if the check passes with all of the work in place.
            runner.check_unchanged([check])
            coverage.append(Coverage.WITNESSED)
        else:
            is_cut_short = result.timed_out and task.timeout < check.task.timeout
            coverage.append(Coverage.UNTRIED if is_cut_short else Coverage.UNDECIDED)
    return coverage


def _part(revert: Revert) -> Part:
    change, hunk = revert
    return Part(well_formed(change.path), hunk)
