"""The search for work that no check notices: revert each file, and then each hunk."""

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


class Seen(Enum):
    WITNESSED = auto()
    UNWITNESSED = auto()
    UNDECIDED = auto()
    UNTRIED = auto()


def search(
    runner: Runner, checks: Sequence[Check], changes: Sequence[Change], budget: float
) -> Search:
    deadline = time.monotonic() + budget
    seen = _each(runner, checks, [(change, None) for change in changes], deadline)
    for change in [change for (change, _), how in seen.items() if how is Seen.WITNESSED]:
        hunks = diffs.hunks(runner.factory.repo.git, runner.tree, change)
        if len(hunks) > 1:
            del seen[change, None]
            seen |= _each(runner, checks, [(change, hunk) for hunk in hunks], deadline)
    parts: dict[Seen, list[Part]] = {how: [] for how in Seen}
    for revert in sorted(seen, key=lambda revert: revert[0].path):
        parts[seen[revert]].append(_part(revert))
    return Search(
        witnessed=len(parts[Seen.WITNESSED]),
        unwitnessed=tuple(parts[Seen.UNWITNESSED]),
        undecided=tuple(parts[Seen.UNDECIDED]),
        untried=len(parts[Seen.UNTRIED]),
    )


def _each(
    runner: Runner, checks: Sequence[Check], reverts: Sequence[Revert], deadline: float
) -> dict[Revert, Seen]:
    """A few at a time, through all the checks, so that a search cut short has settled some."""
    seen = dict.fromkeys(reverts, Seen.UNTRIED)
    for first in range(0, len(reverts), runner.jobs):
        if time.monotonic() < deadline:
            seen |= _batch(runner, checks, reverts[first : first + runner.jobs], deadline)
    return seen


def _batch(
    runner: Runner, checks: Sequence[Check], reverts: Sequence[Revert], deadline: float
) -> dict[Revert, Seen]:
    git = runner.factory.repo.git
    copies = {revert: diffs.reverted(git, runner.tree, *revert) for revert in reverts}
    seen = dict.fromkeys(reverts, Seen.UNWITNESSED)
    for check in checks:
        left = [each for each in reverts if seen[each] in (Seen.UNWITNESSED, Seen.UNDECIDED)]
        for group in [left] if runner.parallel or check.parallel else [[each] for each in left]:
            probes = [
                Probe(label=f"without {_part(each)}", tree=copies[each], check=check.task)
                for each in group
            ]
            for each, how in zip(group, _look(runner, check, probes, deadline), strict=True):
                seen[each] = seen[each] if how is Seen.UNWITNESSED else how
    return seen


def _look(runner: Runner, check: Check, probes: Sequence[Probe], deadline: float) -> list[Seen]:
    if (seconds := deadline - time.monotonic()) <= 0:
        return [Seen.UNTRIED] * len(probes)
    task = replace(check.task, timeout=min(check.task.timeout, seconds))
    seen = []
    for probed in runner.probe([(check, replace(probe, check=task)) for probe in probes]):
        if probed.verdict.clear:
            seen.append(Seen.UNWITNESSED)
        elif probed.verdict in Kind.MUTANT.expects:
            runner.prove([check])  # Only now does it matter that it passes with all the work.
            seen.append(Seen.WITNESSED)
        else:
            is_cut_short = probed.timed_out and task.timeout < check.task.timeout
            seen.append(Seen.UNTRIED if is_cut_short else Seen.UNDECIDED)
    return seen


def _part(revert: Revert) -> Part:
    change, hunk = revert
    return Part(well_formed(change.path), hunk)
